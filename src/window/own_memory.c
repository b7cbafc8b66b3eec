/* The bytes go through a pipe, since the kernel gives an error where a load would crash. Unlike process_vm_readv, that
 * works in every sandbox. */
#include "window/serve.h"

#include "base/process.h"
#include "net/events.h"
#include "window/wire.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/syscall.h>
#include <unistd.h>

/* An empty pipe takes PIPE_BUF bytes whole. A sanitizer's write() would report the program's read as the library's. */
static bool read_run(const int ends[2], char *to, uint64_t address, size_t length)
{
    for (size_t done = 0, step; done < length; done += step) {
        step = (size_t)min64((int64_t)(length - done), PIPE_BUF);
        errno = EFAULT;
        if (syscall(SYS_write, ends[1], (uintptr_t)(address + done), step) != (long)step ||
            read(ends[0], to + done, step) != (ssize_t)step)
            return false;
    }
    return true;
}

bool own_memory_read(char *packed, const char *list, uint32_t run_count)
{
    int ends[2];
    while (pipe2(ends, O_CLOEXEC | O_NONBLOCK) != 0)
        if (!more_descriptors())
            return false;
    bool is_readable = true;
    for (uint32_t i = 0; i < run_count && is_readable; i++) {
        struct runs runs = runs_of(list, i);
        for (uint64_t run = 0; run < (uint64_t)runs.count && is_readable; run++, packed += runs.length)
            is_readable = read_run(ends, packed, (uint64_t)runs.at + run * (uint64_t)runs.stride, (size_t)runs.length);
    }
    int error = errno;
    close(ends[0]);
    close(ends[1]);
    errno = error;
    return is_readable;
}
