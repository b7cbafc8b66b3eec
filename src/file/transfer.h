/* A read or a write that has been checked and placed, and how its data is moved. */
#pragma once

#include "file/file.h"

/* Without FILE_AT or FILE_SHARED, the individual pointer is used. FILE_SHARED with FILE_ALL is ordered access. */
enum { FILE_READ = 1, FILE_WRITE = 2, FILE_AT = 4, FILE_SHARED = 8, FILE_ALL = 16 };

struct file_access {
    int flags;
    bool writes;
    bool gathers; /* it is for two-phase I/O, as on all other ranks */
    void *base;
    struct datatype *type;
    int64_t position;
    int64_t bytes, file_bytes, moved;
};

/* Collective if it gathers or has FILE_ALL. It may run in a worker. */
int transfer_data(struct file *file, struct file_access *access);
