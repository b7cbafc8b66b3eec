/* The manifest: the one file of a checkpoint that every later release reads (docs/checkpoint-format.md). */
#pragma once

#include "base/serial.h"

#define MANIFEST_NAME "tutti-checkpoint"

enum { MANIFEST_FORMAT = 1, MANIFEST_FILES_MAX = 16 };

/* Paths are relative to the folder. */
struct manifest {
    const char *release, *machine, *generation;
    uint64_t lineage;
    int64_t number, time;
    struct manifest_file {
        const char *path;
        uint64_t sum;
    } files[MANIFEST_FILES_MAX]; /* the kept mpiexec, and then what it needs */
    int file_count;
};

/* The caller frees the bytes. */
struct blob manifest_encode(const struct manifest *manifest);

/* Works in place, on a text with a zero after its end. Returns NULL, or a message about `path` to free. */
char *manifest_decode(struct blob text, const char *path, struct manifest *manifest);
