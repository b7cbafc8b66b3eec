/* Locking for atomic mode, and for a file that is written through a cache that cannot be bypassed. */
#pragma once

#include "file/file.h"

/* Collective, before the first locking_begin. It finds out whether the file system's locks reach from rank to rank. */
int locking_prepare(struct file *file);

/* Collective. */
int locking_close(struct file *file);

static inline bool locking_is_needed(const struct file *file)
{
    return file->is_atomic || file->always_locks;
}

/* Between these two, no locked access of another thread or process touches these bytes of the stream, and the cache
 * agrees with the server. The second passes on `error`, the outcome of the access, or else gives its own. */
int locking_begin(struct file *file, bool writes, int64_t stream_offset, int64_t bytes);
int locking_end(struct file *file, bool writes, int error);
