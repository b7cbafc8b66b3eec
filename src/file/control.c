/* What a file's mode allows, and the calls that act on a file as a whole. */
#include "file/control.h"

#include "base/lock.h"
#include "collective/collective.h"
#include "file/cache.h"
#include "file/locking.h"
#include "file/nonblocking.h"
#include "file/worker.h"
#include "object/error.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

static int check_mode(int mode)
{
    int direction = mode & (MPI_MODE_RDONLY | MPI_MODE_RDWR | MPI_MODE_WRONLY);
    int options = MPI_MODE_CREATE | MPI_MODE_EXCL | MPI_MODE_DELETE_ON_CLOSE | MPI_MODE_UNIQUE_OPEN |
                  MPI_MODE_SEQUENTIAL | MPI_MODE_APPEND;
    const char *fault = NULL;
    if (mode & ~(direction | options))
        fault = "has bits that are no file mode";
    else if (__builtin_popcount((unsigned)direction) != 1)
        fault = "must have exactly one of MPI_MODE_RDONLY, MPI_MODE_RDWR and MPI_MODE_WRONLY";
    else if (direction == MPI_MODE_RDONLY && mode & (MPI_MODE_CREATE | MPI_MODE_EXCL))
        fault = "joins MPI_MODE_RDONLY with MPI_MODE_CREATE or MPI_MODE_EXCL";
    else if (direction == MPI_MODE_RDWR && mode & MPI_MODE_SEQUENTIAL)
        fault = "joins MPI_MODE_RDWR with MPI_MODE_SEQUENTIAL";
    return fault ? fail(MPI_ERR_AMODE, "amode is %d, which %s", mode, fault) : MPI_SUCCESS;
}

static int check_equal(const char *name, int64_t own, int64_t first)
{
    if (own == first)
        return MPI_SUCCESS;
    return fail(MPI_ERR_NOT_SAME, "%s is %" PRId64 ", but %" PRId64 " on rank 0", name, own, first);
}

/* Collective. Gives an error only to the ranks that differ from rank 0. */
static int check_same(const struct file *file, const char *name, int64_t own)
{
    int64_t first = own;
    int error = collective_bcast_bytes(&first, sizeof first, 0, file->comm);
    return error ? error : check_equal(name, own, first);
}

/* Collective, like check_same. The ranks compare bits that are the same in every ABI. */
static int check_same_mode(const struct file *file)
{
    static const int modes[] = {MPI_MODE_APPEND,     MPI_MODE_CREATE,      MPI_MODE_DELETE_ON_CLOSE,
                                MPI_MODE_EXCL,       MPI_MODE_RDONLY,      MPI_MODE_RDWR,
                                MPI_MODE_SEQUENTIAL, MPI_MODE_UNIQUE_OPEN, MPI_MODE_WRONLY};
    int32_t bits = 0;
    for (size_t i = 0; i < COUNT_OF(modes); i++)
        bits |= (file->mode & modes[i]) ? 1 << i : 0;
    int error = collective_bcast_bytes(&bits, sizeof bits, 0, file->comm);
    int first = file->mode;
    for (size_t i = 0; i < COUNT_OF(modes); i++)
        first = bits >> i & 1 ? first | modes[i] : first & ~modes[i];
    return error ? error : check_equal("amode", file->mode, first);
}

int file_agree_on_mode(const struct file *file)
{
    int error = check_same_mode(file);
    return file_agree(file, error ? error : check_mode(file->mode));
}

int file_check_no_split(const struct file *file)
{
    if (file->split)
        return fail(MPI_ERR_IO, "a split collective on %s has begun, and must be ended first", file->path);
    return MPI_SUCCESS;
}

int file_check_random_access(const struct file *file)
{
    if (file->mode & MPI_MODE_SEQUENTIAL)
        return fail(MPI_ERR_UNSUPPORTED_OPERATION,
                    "%s was opened with MPI_MODE_SEQUENTIAL, which allows only shared and ordered access", file->path);
    return MPI_SUCCESS;
}

int file_check_direction(const struct file *file, bool writes)
{
    if (writes && file->mode & MPI_MODE_RDONLY)
        return fail(MPI_ERR_READ_ONLY, "%s was opened with MPI_MODE_RDONLY", file->path);
    if (!writes && file->mode & MPI_MODE_WRONLY)
        return fail(MPI_ERR_ACCESS, "%s was opened with MPI_MODE_WRONLY", file->path);
    return MPI_SUCCESS;
}

static void refresh_cache(struct file *file)
{
    lock_release();
    cache_distrust(file);
    lock_acquire();
}

enum { CHUNK_BYTES = 1 << 20, SECTOR_BYTES = 512 };

static bool is_zero(const char *bytes, int64_t count)
{
    return !bytes[0] && memcmp(bytes, bytes + 1, (size_t)count - 1) == 0;
}

/* Writes the sectors of a chunk that are zero, and so may be holes. */
static int fill_holes(struct file *file, int64_t at, char *chunk, int64_t bytes)
{
    int error = MPI_SUCCESS;
    for (int64_t start = 0, end, moved; start < bytes && !error; start = end + SECTOR_BYTES) {
        for (end = start; end < bytes && is_zero(chunk + end, min64(bytes - end, SECTOR_BYTES));)
            end = min64(end + SECTOR_BYTES, bytes);
        error = file_move_range(file, true, at + start, chunk + start, end - start, &moved);
    }
    return error;
}

/* Where the file system cannot allocate, posix_fallocate would trust a cached size, need the right to read, and make a
 * request for each block. */
static int allocate_by_writing(struct file *file, int64_t size)
{
    int64_t at = 0;
    int error = file->mode & MPI_MODE_WRONLY ? file_get_size(file, &at) : MPI_SUCCESS;
    char *chunk = malloc(CHUNK_BYTES);
    if (!chunk)
        return file_fail("allocate space for", file->path, ENOMEM);
    for (int64_t bytes, moved; at < size && !error; at += bytes) {
        bytes = min64(size - at, CHUNK_BYTES);
        memset(chunk, 0, (size_t)bytes);
        if (file->mode & MPI_MODE_RDWR)
            error = file_move_range(file, false, at, chunk, bytes, &moved);
        if (!error)
            error = fill_holes(file, at, chunk, bytes);
    }
    free(chunk);
    lock_release();
    int reason = cache_flush(file);
    lock_acquire();
    return reason && !error ? file_fail("allocate space for", file->path, reason) : error;
}

/* One process's part in file_resize. */
static int resize_alone(struct file *file, int64_t size, bool preallocates)
{
    if (preallocates && !size)
        return MPI_SUCCESS;
    int descriptor = file->descriptor;
    lock_release();
    cache_refresh(file);
    long result = TEMP_FAILURE_RETRY(preallocates ? fallocate(descriptor, 0, 0, size) : ftruncate(descriptor, size));
    int reason = result ? errno : 0;
    lock_acquire();
    if (preallocates && reason == EOPNOTSUPP)
        return allocate_by_writing(file, size);
    return reason ? file_fail(preallocates ? "allocate space for" : "resize", file->path, reason) : MPI_SUCCESS;
}

int file_resize(struct file *file, int64_t size, bool preallocates)
{
    worker_await_all(file);
    int error = check_same(file, "size", size);
    if (size < 0)
        error = fail(MPI_ERR_ARG, "size is %" PRId64 ", but must not be negative", size);
    if (!error && !(error = file_check_direction(file, true)) && !(error = file_check_random_access(file)))
        error = file_check_no_split(file);
    if ((error = file_agree(file, error)))
        return error;
    error = file_agree(file, file->comm->rank == 0 ? resize_alone(file, size, preallocates) : MPI_SUCCESS);
    refresh_cache(file);
    return error;
}

int file_sync(struct file *file)
{
    worker_await_all(file);
    int error = file_check_no_split(file);
    if (!error && !(file->mode & MPI_MODE_RDONLY)) {
        lock_release();
        int reason = TEMP_FAILURE_RETRY(fsync(file->descriptor)) ? errno : 0;
        lock_acquire();
        if (reason && reason != EINVAL) /* a device such as /dev/null has nothing to store */
            error = file_fail("store", file->path, reason);
    }
    error = file_agree(file, error ? error : nonblocking_take_failure(file));
    refresh_cache(file);
    return error;
}

int file_set_atomicity(struct file *file, int flag)
{
    worker_await_all(file);
    int error = file_agree(file, check_same(file, "flag", flag != 0));
    if (error || (flag && (error = locking_prepare(file))))
        return error;
    if (flag)
        refresh_cache(file);
    file->is_atomic = flag;
    return MPI_SUCCESS;
}

int file_report_size(const struct file *file, MPI_Offset *size)
{
    int64_t bytes;
    worker_await_queue(file);
    int error = file_get_size(file, &bytes);
    if (!error)
        *size = bytes;
    return error;
}

int file_report_position(const struct file *file, MPI_Offset *position)
{
    *position = file->position;
    return file_check_random_access(file);
}
