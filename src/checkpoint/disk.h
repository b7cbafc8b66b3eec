/* Private files that reach the disk whole. Results of type char * are as in checkpoint.h. */
#pragma once

#include "base/serial.h"

#include <stdlib.h>
#include <sys/stat.h>

static inline void free_at(void *variable)
{
    free(*(void **)variable);
}

void close_at(const int *descriptor);

/* On a variable: releases it as its scope ends. */
#define FREED __attribute__((cleanup(free_at)))
#define CLOSED __attribute__((cleanup(close_at)))

/* "cannot VERB PATH", and errno's meaning. */
char *disk_failure(const char *verb, const char *path);

/* `what` follows the path. */
char *disk_damage(const char *path, const char *what);

/* Refuses what another user owns or can write. */
char *disk_check_owner(const char *path, const struct stat *status);
char *disk_check_folder(const char *path);

/* Opens a regular file of a checkpoint, and checks its owner. `*file` is to be closed even after a failure. */
char *disk_open(const char *path, int *file, struct stat *status);

/* Adds a zero after the end. The caller frees the bytes, also after a failure. */
char *disk_read(const char *path, struct blob *bytes);
char *disk_check_sum(const char *path, int64_t size /* or -1 */, uint64_t sum);

/* These two sync nothing. The folder may exist. */
char *disk_write(const char *path, struct blob bytes);
char *disk_make_folder(const char *path);

/* As mkdir -p, and synced. */
char *disk_make_folders(const char *folder);

/* Copies `length` bytes to a new file, and syncs that. A failure leaves no file. */
char *disk_copy(int from, int64_t start, int64_t length, const char *path, mode_t mode);

/* Of a file or a folder, or of the folder that holds it. */
char *disk_sync(const char *path);
char *disk_sync_parent(const char *path);

/* With all that is in it, as far as it can. */
void disk_remove(const char *path);

/* These two are malloc'ed. The second is a path beside `path` that no other host will choose. */
char *disk_parent(const char *path);
char *disk_temporary(const char *path);
