/* Checks the buffers of the program's calls: for aliases, for overlaps with pending operations, and for changes. */
#pragma once

/* For good. It comes before other observers, since it may exchange the request that a call has made. */
void buffer_checks_start(void);
