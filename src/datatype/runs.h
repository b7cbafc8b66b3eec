/* A datatype as runs of bytes, in type-map order, for memory that cannot be addressed: a file or a remote window. */
#pragma once

#include "datatype/datatype.h"

/* `count` runs of `length` bytes, `stride` apart. */
struct runs {
    int64_t at, length, count, stride;
};

/* The next runs of an array from `offset` in its packed stream. They cover from 1 to `bytes` bytes. */
struct runs datatype_runs_at(const struct datatype *type, int64_t offset, int64_t bytes);
