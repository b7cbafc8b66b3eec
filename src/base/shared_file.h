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

/* A mapping of a whole shared file. */
struct shared_mapping {
    char *start;
    size_t bytes, accessible;
    int *file; /* where its owner keeps the descriptor, or -1 */
};

/* Under the library's lock: keeps a descriptor for a checkpoint, or closes it and gives -1. It raises ulimit -n to make
 * up for that. At the hard limit, such files get at most a quarter. */
int shared_file_keep(int file);
void shared_file_give_up(int kept);

/* ulimit -f, in bytes. */
uint64_t shared_file_size_limit(void);

/* Reads on in a /proc/PID/fd, and returns the next entry that is a file made with this label, or null. */
const char *shared_file_find(DIR *descriptors, const char *label);
