/* What a program leaves undone when it finalizes. */
#pragma once

/* Reports the messages that this process has not received and the requests that it has not finished, if any. */
void leftovers_report(void);
