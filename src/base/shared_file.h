/* Files with no name in the file system, whose memory processes share. */
#pragma once

#include <dirent.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* An empty one that closes on exec, or -1 with errno. The label shows in /proc. */
int shared_file_create(const char *label);

/* The same with `bytes` of zeroes. Past ulimit -f it fails with EFBIG, where the kernel would raise SIGXFSZ. */
int shared_file_of_size(const char *label, size_t bytes);

/* ulimit -f, in bytes. */
uint64_t shared_file_size_limit(void);

/* Reads on in a /proc/PID/fd, and returns the next entry that is a file made with this label, or null. */
const char *shared_file_find(DIR *descriptors, const char *label);
