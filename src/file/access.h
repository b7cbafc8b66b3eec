/* All of MPI's calls that read and write files, as one function with flags. */
#pragma once

#include "file/file.h"

/* Without FILE_AT or FILE_SHARED, the individual pointer is used. FILE_SHARED with FILE_ALL is ordered access. */
enum { FILE_READ = 1, FILE_WRITE = 2, FILE_AT = 4, FILE_SHARED = 8, FILE_ALL = 16 };

/* `offset` matters only with FILE_AT. */
int file_access(int flags, struct file *file, int64_t offset, const void *buffer, int64_t count, struct datatype *type,
                MPI_Status *status);

/* Does the work at once, so that the request is complete. It never waits for other ranks. */
int file_access_nonblocking(int flags, struct file *file, int64_t offset, const void *buffer, int64_t count,
                            struct datatype *type, struct request **request);

/* The two halves of a split collective. The first does the work. */
int file_access_begin(int flags, struct file *file, int64_t offset, const void *buffer, int64_t count,
                      struct datatype *type);
int file_access_end(int flags, struct file *file, MPI_Status *status);
