/* Truncating and allocating. Where the file system cannot allocate, posix_fallocate would trust a cached size, need the
 * right to read, and make a request for each block. */
#include "file/control.h"

#include "base/lock.h"
#include "file/cache.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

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

int resize_alone(struct file *file, int64_t size, bool preallocates)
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
