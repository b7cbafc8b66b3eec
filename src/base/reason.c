/* Names the limit behind each error that has one. */
#include "base/reason.h"

#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MEMORY_ADVICE "check ulimit -v and the memory of the host"
#define MAPPINGS_ADVICE "raise the sysctl vm.max_map_count"

/* It cannot use stdio, which would need memory. */
static bool is_out_of_mappings(void)
{
    enum { MAPPINGS_PER_CALL = 4 };
    char text[4096] = "";
    int file = open("/proc/sys/vm/max_map_count", O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return false;
    long left = read(file, text, sizeof text - 1) > 0 ? strtol(text, NULL, 10) : 0;
    close(file);
    if (left <= 0 || (file = open("/proc/self/maps", O_RDONLY | O_CLOEXEC)) < 0)
        return false;
    for (ssize_t length; (length = read(file, text, sizeof text)) > 0;)
        while (length--)
            left -= text[length] == '\n';
    close(file);
    return left < MAPPINGS_PER_CALL;
}

const char *memory_advice(void)
{
    return is_out_of_mappings() ? MAPPINGS_ADVICE : MEMORY_ADVICE;
}

const char *reason_of(int error)
{
    switch (error) {
    case EMFILE:
        return "Too many open files; raise ulimit -n";
    case ETOOMANYREFS:
        return "Too many descriptors in flight; raise ulimit -n";
    case ENFILE:
        return "Too many open files in system; raise the sysctl fs.file-max";
    case ENOMEM:
        return is_out_of_mappings() ? "Too many mappings in one process; " MAPPINGS_ADVICE
                                    : "Cannot allocate memory; " MEMORY_ADVICE;
    case EFBIG:
        return "File too large; check ulimit -f";
    default:
        return strerror(error);
    }
}

const char *reason_of_start(int error)
{
    return error == EAGAIN ? "Too many processes and threads; check ulimit -u and the cgroup's pids.max"
                           : reason_of(error);
}
