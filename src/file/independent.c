/* One process's reads and writes, through its view. */
#include "file/file.h"

#include "base/lock.h"
#include "datatype/device.h"
#include "file/cache.h"
#include "file/worker.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    STAGE_BYTES = 1 << 20,
    SIEVE_BYTES = 256 << 10,
    SIEVE_STEP = 8 << 10, /* data sieving: pieces this close are read as one, since a system call costs as much */
    LONGEST_CALL = 1 << 30
};

/* One read or write. It runs without the lock, so it keeps an errno to report later. */
struct file_io {
    struct file *file;
    bool writes;
    int reason;
    int error;   /* of a copy from or to GPU memory */
    char *sieve; /* holds the file from `sieve_start` to `sieve_end` */
    int64_t sieve_start, sieve_end;
};

/* After a fork during a direct read, a store beside the buffer would copy a page, and the data go to the old one. */
static ssize_t read_range(const struct file *file, char *memory, size_t bytes, int64_t at)
{
    if (file->caching == CACHING_COHERENT)
        return pread(file->descriptor, memory, bytes, at);
    worker_hold_up_forks(true);
    ssize_t result = pread(file->descriptor, memory, bytes, at);
    int reason = errno;
    worker_hold_up_forks(false);
    errno = reason;
    return result;
}

static int64_t move_range(struct file_io *io, int64_t at, char *memory, int64_t bytes)
{
    int64_t done = 0;
    while (done < bytes) {
        size_t asked = (size_t)min64(bytes - done, LONGEST_CALL);
        ssize_t result = io->writes ? pwrite(io->file->descriptor, memory + done, asked, at + done)
                                    : read_range(io->file, memory + done, asked, at + done);
        if (result > 0) {
            done += result;
        } else if (result == 0 && io->file->caching == CACHING_UNTIL_SYNC) {
            cache_distrust(io->file); /* the cached size may be old */
        } else if (result == 0 || errno != EINTR) {
            io->reason = result < 0 ? errno : io->writes ? ENOSPC : 0;
            break;
        }
    }
    return done;
}

/* `next` is where the following piece starts, and `limit` where the last one ends. */
static int64_t move_piece(struct file_io *io, int64_t at, char *memory, int64_t bytes, int64_t next, int64_t limit)
{
    if (!io->sieve || at < io->sieve_start || at + bytes > io->sieve_end) {
        bool sieves = !io->writes && io->file->view.ascends && next > at && next - at <= SIEVE_STEP;
        if (!sieves || (!io->sieve && !(io->sieve = malloc(SIEVE_BYTES))))
            return move_range(io, at, memory, bytes);
        io->sieve_start = at;
        io->sieve_end = at + move_range(io, at, io->sieve, min64(SIEVE_BYTES, limit - at));
        bytes = min64(bytes, io->sieve_end - at);
    }
    memcpy(memory, io->sieve + (at - io->sieve_start), (size_t)bytes);
    return bytes;
}

/* Runs that touch are moved as one piece. */
static int64_t move_packed(struct file_io *io, int64_t offset, char *memory, int64_t bytes)
{
    const struct view *view = &io->file->view;
    int64_t limit = view_runs_at(view, offset + bytes - 1, 1).at + 1;
    int64_t done = 0, start = 0, length = 0;
    while (done + length < bytes) {
        struct runs runs = view_runs_at(view, offset + done + length, bytes - done - length);
        for (int64_t i = 0; i < runs.count; i++, length += runs.length) {
            int64_t at = runs.at + i * runs.stride;
            if (at == start + length)
                continue;
            int64_t moved = length ? move_piece(io, start, memory + done, length, at, limit) : 0;
            done += moved;
            if (moved < length || io->reason)
                return done;
            start = at;
            length = 0;
        }
    }
    return done + move_piece(io, start, memory + done, length, start, limit);
}

static int64_t move_staged(struct file_io *io, int64_t offset, void *base, const struct datatype *type, int64_t bytes)
{
    char *stage = malloc((size_t)min64(bytes, STAGE_BYTES));
    int64_t done = 0;
    io->reason = stage ? 0 : ENOMEM;
    while (done < bytes && !io->reason) {
        int64_t asked = min64(bytes - done, STAGE_BYTES);
        if (io->writes)
            datatype_pack(type, base, done, stage, (size_t)asked);
        if ((io->error = device_take_failure()))
            break;
        int64_t moved = move_packed(io, offset + done, stage, asked);
        if (!io->writes && moved)
            datatype_unpack(type, base, done, stage, (size_t)moved);
        if ((io->error = device_take_failure()))
            break;
        done += moved;
        if (moved < asked)
            break;
    }
    free(stage);
    return done;
}

static int conclude(const struct file_io *io)
{
    free(io->sieve);
    if (!io->reason)
        return io->error;
    return file_fail(io->writes ? "write" : "read", io->file->path, io->reason);
}

int independent_transfer(struct file *file, bool writes, int64_t stream_offset, void *base, struct datatype *type,
                         int64_t bytes, int64_t *moved)
{
    struct file_io io = {.file = file, .writes = writes};
    *moved = 0;
    if (!bytes)
        return MPI_SUCCESS;
    lock_release();
    *moved = type->direct ? move_packed(&io, stream_offset, displace(base, type->true_lb), bytes)
                          : move_staged(&io, stream_offset, base, type, bytes);
    lock_acquire();
    return conclude(&io);
}

int file_move_range(struct file *file, bool writes, int64_t at, void *memory, int64_t bytes, int64_t *moved)
{
    struct file_io io = {.file = file, .writes = writes};
    lock_release();
    *moved = move_range(&io, at, memory, bytes);
    lock_acquire();
    return conclude(&io);
}

int file_get_size(const struct file *file, int64_t *size)
{
    lock_release();
    int64_t found = cache_true_size(file);
    int reason = errno;
    lock_acquire();
    if (found < 0)
        return file_fail("find the size of", file->path, reason);
    *size = found;
    return MPI_SUCCESS;
}
