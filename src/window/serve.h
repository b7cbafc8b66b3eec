/* The target's side of a window's active messages. */
#pragma once

#include "window/window.h"

void window_listen(void);

/* Counts a fence as left, and handles the requests that have waited for that. */
void window_leave_fence(struct win *win);

/* Between these two calls, the service thread handles the messages while the program is outside MPI. */
void window_start_serving(struct win *win);
void window_stop_serving(struct win *win);
