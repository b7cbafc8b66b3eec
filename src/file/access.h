/* All of MPI's calls that read and write files, as one function with flags. */
#pragma once

#include "file/transfer.h"

/* `offset` matters only with FILE_AT. */
int file_access(int flags, struct file *file, int64_t offset, const void *buffer, int64_t count, struct datatype *type,
                MPI_Status *status);

/* Does a short access at once, and leaves a long one to a worker. It never waits for the calls of other ranks. */
int file_access_nonblocking(int flags, struct file *file, int64_t offset, const void *buffer, int64_t count,
                            struct datatype *type, struct request **request);

/* Has this thread's next nonblocking or split access end within its call, since the buffer will then be gone. */
void file_access_expect_temporary(void);

/* The two halves of a split collective. The first waits for the other ranks, and the second only for the data. */
int file_access_begin(int flags, struct file *file, int64_t offset, const void *buffer, int64_t count,
                      struct datatype *type);
int file_access_end(int flags, struct file *file, MPI_Status *status);
