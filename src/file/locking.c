/* Three locks, taken in this order: a mutex among the threads that share a handle, since an fcntl lock belongs to the
 * descriptor; a window's lock among the ranks, unless fcntl locks are enough; and the fcntl lock. */
#include "file/locking.h"

#include "base/lock.h"
#include "collective/collective.h"
#include "file/cache.h"
#include "job/link.h"
#include "window/epoch.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

enum { FAILS_TO_REACH = 1, WAITS_BADLY = 2, UNTRIED_BETWEEN_HOSTS = 4 };

/* Gives 0 or an errno. */
static int lock_fcntl(const struct file *file, int command, struct flock *range)
{
    lock_release();
    int reason = TEMP_FAILURE_RETRY(fcntl(file->descriptor, command, range)) ? errno : 0;
    lock_acquire();
    return reason;
}

/* Rank 0 locks a byte beyond any data, and the others look for that lock. Each open file has a byte of its own. */
static int try_locks(const struct file *file, int *faults)
{
    struct comm *comm = file->comm;
    int64_t byte = INT64_MAX - 1 - (int64_t)(comm->context >> 32);
    struct flock range = {.l_type = F_WRLCK, .l_start = byte, .l_len = 1};
    if (comm->rank == 0) {
        range.l_type = file->mode & MPI_MODE_RDONLY ? F_RDLCK : F_WRLCK;
        if (lock_fcntl(file, F_OFD_SETLK, &range))
            *faults |= FAILS_TO_REACH;
    }
    int error = file_agree(file, MPI_SUCCESS);
    if (comm->rank != 0 && (lock_fcntl(file, F_OFD_GETLK, &range) || range.l_type == F_UNLCK || range.l_start != byte))
        *faults |= FAILS_TO_REACH;
    if (!error)
        error = collective_allreduce(MPI_IN_PLACE, faults, 1, datatype_named(MPI_INT), op_named(MPI_BOR), comm,
                                     FORM_BLOCKING, NULL);
    if (comm->rank == 0)
        lock_fcntl(file, F_OFD_SETLK, &(struct flock){.l_type = F_UNLCK, .l_start = byte, .l_len = 1});
    return error;
}

int locking_prepare(struct file *file)
{
    if (file->lock_reach != REACH_UNKNOWN)
        return MPI_SUCCESS;
    void *base;
    /* An NFS client that is refused a lock may not ask again for 30 s, so the ranks should not compete at a server. */
    int faults = file->caching == CACHING_COHERENT ? 0 : WAITS_BADLY;
    if (job_is_savable() && group_member_elsewhere(file->comm->group) < 0) /* a restart may spread the ranks */
        faults |= UNTRIED_BETWEEN_HOSTS;
    int error = try_locks(file, &faults);
    file->locks_on_one_host = faults == UNTRIED_BETWEEN_HOSTS;
    if (!error && faults && file->comm->size > 1)
        error = window_allocate(0, 1, NULL, file->comm, &base, &file->lock_window, MPI_WIN_FLAVOR_ALLOCATE);
    if (!error)
        file->lock_reach = faults & FAILS_TO_REACH ? REACH_TOO_SHORT : REACH_ALL_RANKS;
    return error;
}

int locking_close(struct file *file)
{
    if (!file->lock_window)
        return MPI_SUCCESS;
    int error = window_close(file->lock_window);
    object_release(&file->lock_window->object);
    file->lock_window = NULL;
    return error;
}

static int lock_range(const struct file *file, bool writes, int64_t stream_offset, int64_t bytes)
{
    /* A cache writes back in units that only it knows, so then the lock is for the whole file. */
    struct flock range = {.l_type = writes ? F_WRLCK : F_RDLCK};
    if (file->view.ascends && !file->always_locks) {
        range.l_start = view_runs_at(&file->view, stream_offset, 1).at;
        range.l_len = view_runs_at(&file->view, stream_offset + bytes - 1, 1).at + 1 - range.l_start;
    }
    int reason = lock_fcntl(file, F_OFD_SETLKW, &range);
    return reason && file->lock_reach == REACH_ALL_RANKS ? file_fail("lock", file->path, reason) : MPI_SUCCESS;
}

static int release_locks(struct file *file, int error)
{
    /* This fails only if the window is broken, and then no other rank gets its lock. */
    if (file->lock_window && !file->lock_window->failure)
        (void)epoch_unlock(0, file->lock_window);
    pthread_mutex_unlock(&file->locker);
    return error;
}

int locking_begin(struct file *file, bool writes, int64_t stream_offset, int64_t bytes)
{
    lock_release();
    pthread_mutex_lock(&file->locker);
    lock_acquire();
    bool trusts_fcntl = file->locks_on_one_host && !file->has_spread;
    int type = writes && !trusts_fcntl ? MPI_LOCK_EXCLUSIVE : MPI_LOCK_SHARED;
    int error = file->lock_window ? epoch_lock(type, 0, 0, file->lock_window) : MPI_SUCCESS;
    if (error && file->lock_reach != REACH_ALL_RANKS) { /* after a loss, an fcntl lock that reaches all will do */
        pthread_mutex_unlock(&file->locker);
        return error;
    }
    if ((error = lock_range(file, writes, stream_offset, bytes)))
        return release_locks(file, error);
    if (trusts_fcntl && file->has_spread) {
        locking_end(file, false, MPI_SUCCESS);
        return locking_begin(file, writes, stream_offset, bytes);
    }
    lock_release();
    cache_refresh(file);
    lock_acquire();
    return MPI_SUCCESS;
}

int locking_end(struct file *file, bool writes, int error)
{
    lock_release();
    int reason = writes ? cache_flush(file) : 0;
    lock_acquire();
    lock_fcntl(file, F_OFD_SETLK, &(struct flock){.l_type = F_UNLCK});
    return release_locks(file, reason && !error ? file_fail("write", file->path, reason) : error);
}
