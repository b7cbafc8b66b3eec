/* The record of an open file, and the helpers that all kinds of access share. */
#pragma once

#include "datatype/datatype.h"
#include "message/core/request.h"
#include "object/info.h"

#include <pthread.h>

/* What a process sees of a file: a stream of bytes, which are those of `tile` repeated from `displacement` on. */
struct view {
    int64_t displacement;
    struct datatype *etype, *filetype; /* as the program gave them */
    struct datatype *tile;             /* the filetype in the file's representation */
    bool ascends;       /* each byte lies after the one before, also from tile to tile; two-phase transfers need that */
    int64_t etype_size; /* in the file */
    const struct representation *representation;
};

/* What this rank does about its host's cache of the file (cache.h). */
enum caching {
    CACHING_COHERENT,   /* nothing */
    CACHING_BYPASSED,   /* O_DIRECT */
    CACHING_UNTIL_SYNC, /* a read-only file uses the cache until a sync, atomic mode, or a read past its end */
    CACHING_FLUSHED     /* the cache is dropped at a sync and before a locked access, and flushed after a write */
};

/* Which ranks an fcntl lock excludes. With NFS's `nolock` or Lustre's `localflock`, only those on its host. */
enum lock_reach { REACH_UNKNOWN, REACH_ALL_RANKS, REACH_TOO_SHORT };

/* The tasks of a file's worker (worker.h). */
struct file_queue {
    struct list tasks;
    struct list unserved; /* among the files that wait for a worker */
    uint64_t queued, finished;
    bool is_served;
};

/* The accesses that have outlasted their calls (nonblocking.h). */
struct file_backlog {
    int64_t count;
    int64_t first, end; /* they touch no more of the view's stream than this */
    bool writes;
    struct list voting;      /* the collective ones that some rank may not have started */
    struct request *failure; /* the first among those whose requests the program had freed */
};

struct file {
    struct object object;
    struct comm *comm;        /* private to the file */
    struct comm *worker_comm; /* the same ranks, for their workers; null until those need it */
    char *path;
    int descriptor, mode;
    bool is_atomic;
    int64_t block_size; /* the file system's preferred unit, the same on all ranks */
    struct view view;
    bool may_gather; /* the ranks' views allow two-phase I/O, and some view has holes */
    struct file_queue queue;
    struct file_backlog backlog;

    _Atomic enum caching caching;
    uint32_t file_system;    /* by statfs, if `caching` follows from it; else 0 */
    bool is_called_coherent; /* by the hint coherent_cache */
    bool always_locks;       /* the file may be written, and some rank has CACHING_FLUSHED */
    enum lock_reach lock_reach;
    pthread_mutex_t locker;  /* held by the thread that has the other locks */
    struct win *lock_window; /* null if fcntl locks are enough; else its lock at rank 0 comes first */
    bool locks_on_one_host;  /* they are enough there, so the window's lock is shared until `has_spread` */
    bool has_spread;         /* the ranks have been on several hosts after a checkpoint */

    struct info *hints;
    int64_t buffer_size; /* the hint cb_buffer_size, the same on all ranks */
    int aggregators;     /* the hint cb_nodes, likewise; at most the number of ranks */

    int64_t position;       /* the individual pointer, in etypes */
    int64_t shared_pointer; /* of a file that one process has opened */
    struct win *window;     /* holds the shared pointer if there are several processes */

    int split; /* which split collective has begun; 0 if none */
    struct request *split_request;
};

/* The next runs in the file from `offset` in the view's stream. They cover from 1 to `bytes` bytes. */
static inline struct runs view_runs_at(const struct view *view, int64_t offset, int64_t bytes)
{
    struct runs runs = datatype_runs_at(view->tile, offset, bytes);
    runs.at += view->displacement;
    return runs;
}

/* Moves the first `bytes` of the array at `base`, unconverted, to or from the view's stream at `stream_offset`. A
 * read stops at the end of the file. */
int independent_transfer(struct file *file, bool writes, int64_t stream_offset, void *base, struct datatype *type,
                         int64_t bytes, int64_t *moved);

/* Moves one range of the file, whatever the view, with the lock dropped. Only a read at the end falls short. */
int file_move_range(struct file *file, bool writes, int64_t at, void *memory, int64_t bytes, int64_t *moved);

int file_get_size(const struct file *file, int64_t *size);

/* Records the failure of a system call as "cannot VERB PATH: REASON", and returns its error class. */
int file_fail(const char *verb, const char *path, int reason) COLD;

/* Views and representations follow a datatype by recursion, so they refuse one that is nested more deeply. */
enum { NESTING_LIMIT = 10000 };
int file_fail_nesting(const char *name) COLD;

/* Collective: if any rank gives an error, all get the class and the explanation of the lowest such rank. */
int file_agree(const struct file *file, int error);
/* The same for MPI_File_close. As an internal collective, it cannot match another call on the file. */
int file_agree_to_close(const struct file *file, int error);

/* The collective form of independent_transfer, for views that ascend. It takes no locks. If any rank fails, all get its
 * error. */
int two_phase_transfer(struct file *file, bool writes, int64_t stream_offset, void *base, struct datatype *type,
                       int64_t bytes, int64_t *moved);
