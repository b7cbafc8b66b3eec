/* The checksum of the checkpoint folder: XXH64 with seed 0, as `xxhsum -H1` prints it. It finds damage and changes at
 * the speed of memory; the folder's modes are what keeps others out. */
#pragma once

#include "base/compiler.h"

#include <inttypes.h>

#define SUM_FORMAT "%016" PRIx64

uint64_t checksum_of(const void *bytes, size_t length);

/* Of the file's bytes from `start` to `end`. With `flushes` it starts their writeback as it goes. False with errno
 * set, to ENODATA if the file is shorter. */
bool checksum_of_file(int file, int64_t start, int64_t end, bool flushes, uint64_t *sum);

/* Of a whole file. */
bool checksum_of_path(const char *path, uint64_t *sum);
