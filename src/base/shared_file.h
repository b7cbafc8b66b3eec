/* Files with no name in the file system, whose memory processes share. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* An empty one that closes on exec, or -1 with errno. The label shows in /proc. */
int shared_file_create(const char *label);

/* The same with `bytes` of zeroes. Past ulimit -f it fails with EFBIG, where the kernel would raise SIGXFSZ. */
int shared_file_of_size(const char *label, size_t bytes);

/* ulimit -f, in bytes. */
uint64_t shared_file_size_limit(void);

/* Whether `target`, what a link in /proc/PID/fd says, is that of a file made with this label. */
bool shared_file_has_label(const char *target, const char *label);
