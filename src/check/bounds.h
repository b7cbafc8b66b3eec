/* Finds buffers and windows that reach beyond their memory. */
#pragma once

void bounds_start(void);
