/* Accesses that go on after their calls have returned.
 *
 * One that gathers starts with a vote, a nonblocking allreduce, on whether any rank has data left to move. It joins the
 * worker's queue only after that, so nothing in a queue waits for a call that some rank has yet to make. */
#pragma once

#include "file/locking.h"
#include "file/representation.h"
#include "file/transfer.h"

/* A worker runs no function of the program's, and cannot wait for a window's lock. */
static inline bool nonblocking_is_possible(const struct file *file)
{
    return !file->view.representation->extent && !(file->lock_window && locking_is_needed(file));
}

/* Whether it would take much longer than handing it to a worker. */
bool nonblocking_is_long(const struct file *file, const struct file_access *access);

/* Whether it may touch the bytes of an unfinished access, and one of the two writes. */
bool nonblocking_conflicts(const struct file *file, const struct file_access *access);

/* A collective access needs no vote if all ranks have begun it, and have no votes pending. */
struct request *nonblocking_start(struct file *file, const struct file_access *access, bool votes);

/* Takes part in the others' gathering, for a rank that has no data to add. `done` is the request of the access that it
 * has made by itself, or null if that failed. Far ahead of the others, it is exchanged for one that waits for them. */
void nonblocking_assist(struct file *file, bool writes, struct request **done);

/* Gives, once, the first error that no request was left to report. */
int nonblocking_take_failure(struct file *file);

/* For the end of the last session: finishes what the program has left. */
void nonblocking_stop(void);
