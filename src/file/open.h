/* Opening, closing and deleting files. */
#pragma once

#include "file/file.h"

/* The object that has the error handler for `file`, which is null for MPI_FILE_NULL. */
struct object *file_owner(struct file *file);

int file_open(struct comm *comm, const char *name, int mode, const struct info *info, struct file **opened);
int file_close(struct file *file);
int file_delete(const char *name);
