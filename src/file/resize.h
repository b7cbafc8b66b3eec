/* One process's part in MPI_File_set_size and MPI_File_preallocate. */
#pragma once

#include "file/file.h"

int resize_alone(struct file *file, int64_t size, bool preallocates);
