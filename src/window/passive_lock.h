/* The lock that a passive-target epoch takes on a target. */
#pragma once

#include "window/window.h"

int passive_lock(struct win *win, int rank, bool exclusive);

/* Shares the lock of every target of a mapped window. */
int passive_lock_all(struct win *win);

/* Also withdraws a request. */
void passive_unlock(struct win *win, int rank);
void passive_unlock_all(struct win *win);

/* For a mapped window that is to go on by messages: takes over this member's queue, and the grants so far. */
void passive_locks_leave_mapping(struct win *win);
