/* Epochs: MPI's three ways of synchronizing a window. */
#pragma once

#include "window/window.h"

int epoch_admit_slowly(struct win *win, int rank);

static inline bool epoch_is_under_way(const struct win *win, const struct target *target)
{
    return target->access != ACCESS_NONE || win->has_fence_operations ||
           (win->is_locked_all && (!win->locks_lazily || target->lock == LOCK_HELD));
}

/* Checks that an epoch on `rank` is open. Under MPI_Win_lock_all, the first operation takes the lock. */
static inline int epoch_admit(struct win *win, int rank)
{
    return likely(epoch_is_under_way(win, &win->targets[rank])) ? MPI_SUCCESS : epoch_admit_slowly(win, rank);
}

int epoch_fence(int assertion, struct win *win);

int epoch_post(struct group *group, int assertion, struct win *win);
int epoch_start(struct group *group, int assertion, struct win *win);
int epoch_complete(struct win *win);
/* Waits if `flag` is null. */
int epoch_wait(struct win *win, int *flag);

int epoch_lock(int type, int rank, int assertion, struct win *win);
int epoch_unlock(int rank, struct win *win);
int epoch_lock_all(int assertion, struct win *win);
int epoch_unlock_all(struct win *win);

int epoch_flush(int rank, struct win *win, bool at_target);
int epoch_flush_all(struct win *win, bool at_target);
void epoch_sync(void);

/* Collective, before the window is freed. */
int epoch_close_all(struct win *win);
