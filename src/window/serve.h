/* The target's side of a window's active messages. */
#pragma once

#include "window/window.h"

void window_listen(void);

/* Counts a fence as left, and handles the requests that have waited for that. */
void window_leave_fence(struct win *win);

/* Tells the origin of an error of the driver's. One in a write also fails the call that ends this member's exposure
 * epoch; a passive-target epoch has no such call, so the next epoch begins by forgetting it. */
void window_tell_failure(struct win *win, int rank, bool writes, const char *why) COLD;
void window_forget_missed_write(struct win *win) COLD;

/* Between these two calls, the service thread handles the messages while the program is outside MPI. */
void window_start_serving(struct win *win);
void window_stop_serving(struct win *win);
