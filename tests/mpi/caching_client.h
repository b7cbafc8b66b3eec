/* Makes each process a client of a network file system, for one open file at a time whose name ends in ".shared".
 *
 * It stands in for the C library's calls. Like Linux's NFS client, it keeps pages, the size and the absence of a name
 * until it is told otherwise, writes whole pages back, and learns of a full disk only then.
 *   CLIENT=nfs      is known to the library, and has O_DIRECT
 *   CLIENT=unknown  is not, and has none
 *   LOCKS=local     makes locks succeed without keeping other processes out, and LOCKS=none makes them fail */
#pragma once

#include "check.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>

enum { CLIENT_PAGE = 4096, CLIENT_PAGES = 4096, SERVER_BYTES = 8 << 20 };
enum page_state { PAGE_ABSENT, PAGE_CLEAN, PAGE_DIRTY };

static atomic_int client_descriptor = -1;
static atomic_int costly_calls; /* that only a cache makes necessary */
static bool is_called_local;
static struct {
    int server; /* a descriptor that may read and write */
    bool is_direct, knows_name_as_missing;
    off_t size;
    enum page_state states[CLIENT_PAGES];
    char bytes[CLIENT_PAGES * CLIENT_PAGE];
} client;

static inline bool variable_is(const char *name, const char *value)
{
    const char *text = getenv(name);
    return text && strcmp(text, value) == 0;
}

static inline off_t smaller(off_t one, off_t other)
{
    return one < other ? one : other;
}

static inline bool is_client(int descriptor)
{
    return descriptor >= 0 && descriptor == client_descriptor;
}

static inline int refuse(int reason)
{
    errno = reason;
    return -1;
}

static inline ssize_t server_write(const void *bytes, size_t count, off_t at)
{
    return at + (off_t)count > SERVER_BYTES ? refuse(ENOSPC) : syscall(SYS_pwrite64, client.server, bytes, count, at);
}

static inline int client_flush(void)
{
    int reason = 0;
    for (off_t page = 0, at = 0; at < client.size; page++, at += CLIENT_PAGE)
        if (client.states[page] == PAGE_DIRTY) {
            client.states[page] = PAGE_CLEAN;
            if (server_write(client.bytes + at, (size_t)smaller(CLIENT_PAGE, client.size - at), at) < 0)
                reason = errno;
        }
    return reason ? refuse(reason) : 0;
}

static inline void client_load(off_t at, off_t end)
{
    for (off_t page = at / CLIENT_PAGE; page * CLIENT_PAGE < end; page++)
        if (client.states[page] == PAGE_ABSENT) {
            char *bytes = memset(client.bytes + page * CLIENT_PAGE, 0, CLIENT_PAGE);
            syscall(SYS_pread64, client.server, bytes, (size_t)CLIENT_PAGE, page * CLIENT_PAGE);
            client.states[page] = PAGE_CLEAN;
        }
}

static inline void client_fetch_size(void)
{
    client.size = syscall(SYS_lseek, client.server, 0L, SEEK_END);
}

static _Atomic enum { READ_IS_OVER, READ_IS_DUE, READ_IS_UNDER_WAY } slow_read;

#pragma GCC visibility push(default)
/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
int open(const char *path, int flags, ...)
{
    va_list arguments;
    va_start(arguments, flags);
    mode_t mode = flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(arguments, mode_t) : 0;
    va_end(arguments);
    const char *ending = strrchr(path, '.');
    bool is_served = ending && strcmp(ending, ".shared") == 0 && getenv("CLIENT");
    if (is_served && client.knows_name_as_missing && !(flags & O_CREAT))
        return refuse(ENOENT);
    int descriptor = (int)syscall(SYS_openat, AT_FDCWD, path, flags, mode);
    if (!is_served || (client.knows_name_as_missing = descriptor < 0))
        return descriptor;
    CHECK(client_descriptor < 0, "two files are open");
    client_descriptor = descriptor;
    client.server = (int)syscall(SYS_openat, AT_FDCWD, path, O_RDWR);
    client.is_direct = false;
    memset(client.states, 0, sizeof client.states);
    client_fetch_size();
    return descriptor;
}

int close(int descriptor)
{
    if (!is_client(descriptor))
        return (int)syscall(SYS_close, descriptor);
    int result = client_flush();
    client_descriptor = -1;
    syscall(SYS_close, client.server);
    syscall(SYS_close, descriptor);
    return result;
}

ssize_t pread(int descriptor, void *bytes, size_t count, off_t at)
{
    if (slow_read == READ_IS_DUE) {
        slow_read = READ_IS_UNDER_WAY;
        sleep_microseconds(20000);
        slow_read = READ_IS_OVER;
    }
    if (!is_client(descriptor) || client.is_direct)
        return syscall(SYS_pread64, descriptor, bytes, count, at);
    off_t end = smaller(at + (off_t)count, client.size);
    if (end <= at)
        return 0;
    client_load(at, end);
    memcpy(bytes, client.bytes + at, (size_t)(end - at));
    return end - at;
}

ssize_t pwrite(int descriptor, const void *bytes, size_t count, off_t at)
{
    if (!is_client(descriptor))
        return syscall(SYS_pwrite64, descriptor, bytes, count, at);
    if (client.is_direct)
        return server_write(bytes, count, at);
    off_t end = at + (off_t)count;
    client_load(at, end);
    memcpy(client.bytes + at, bytes, count);
    for (off_t page = at / CLIENT_PAGE; page * CLIENT_PAGE < end; page++)
        client.states[page] = PAGE_DIRTY;
    client.size = end > client.size ? end : client.size;
    return (ssize_t)count;
}

int fdatasync(int descriptor)
{
    costly_calls++;
    return is_client(descriptor) ? client_flush() : (int)syscall(SYS_fdatasync, descriptor);
}

int fsync(int descriptor)
{
    return is_client(descriptor) ? client_flush() : (int)syscall(SYS_fsync, descriptor);
}

int posix_fadvise(int descriptor, off_t at, off_t count, int advice)
{
    costly_calls++;
    for (int page = 0; page < CLIENT_PAGES && is_client(descriptor) && advice == POSIX_FADV_DONTNEED; page++)
        if (client.states[page] == PAGE_CLEAN && page >= at / CLIENT_PAGE &&
            (!count || page < (at + count) / CLIENT_PAGE))
            client.states[page] = PAGE_ABSENT;
    return 0;
}

int fallocate(int descriptor, int mode, off_t at, off_t count)
{
    return is_client(descriptor) ? refuse(EOPNOTSUPP) : (int)syscall(SYS_fallocate, descriptor, mode, at, count);
}

int fstat(int descriptor, struct stat *facts)
{
    int result = fstatat(descriptor, "", facts, AT_EMPTY_PATH);
    if (is_client(descriptor))
        facts->st_size = client.size;
    return result;
}

off_t lseek(int descriptor, off_t offset, int whence)
{
    return is_client(descriptor) && whence == SEEK_END ? client.size + offset
                                                       : syscall(SYS_lseek, descriptor, offset, whence);
}

int statx(int descriptor, const char *path, int flags, unsigned mask, struct statx *facts)
{
    costly_calls++;
    if (flags & AT_STATX_FORCE_SYNC && is_client(descriptor) && client_flush() == 0)
        client_fetch_size();
    if (flags & AT_STATX_FORCE_SYNC && strcmp(path, ".") == 0)
        client.knows_name_as_missing = false;
    return (int)syscall(SYS_statx, descriptor, path, flags, mask, facts);
}

int fstatfs(int descriptor, struct statfs *facts)
{
    int result = (int)syscall(SYS_fstatfs, descriptor, facts);
    if (is_client(descriptor))
        facts->f_type = is_called_local                ? EXT4_SUPER_MAGIC
                        : variable_is("CLIENT", "nfs") ? NFS_SUPER_MAGIC
                                                       : 0x12345678;
    return result;
}

int fcntl(int descriptor, int command, ...)
{
    va_list arguments;
    va_start(arguments, command);
    void *argument = va_arg(arguments, void *);
    va_end(arguments);
    costly_calls += is_client(descriptor);
    if (is_client(descriptor) && command == F_SETFL)
        return (client.is_direct = variable_is("CLIENT", "nfs")) ? 0 : refuse(EINVAL);
    if (!is_client(descriptor) || !getenv("LOCKS"))
        return (int)syscall(SYS_fcntl, descriptor, command, argument);
    if (command == F_OFD_GETLK)
        ((struct flock *)argument)->l_type = F_UNLCK;
    return variable_is("LOCKS", "local") ? 0 : refuse(ENOLCK);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
#pragma GCC visibility pop
