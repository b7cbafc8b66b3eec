/* The shared file pointer: a counter of etypes, in a window on rank 0. */
#pragma once

#include "file/file.h"

/* Collective. The pointer has no value until it is set. */
int shared_pointer_create(struct file *file);
int shared_pointer_close(struct file *file);

/* Rank 0's value counts. The caller synchronizes the ranks before and after. */
int shared_pointer_set(struct file *file, int64_t position);

int shared_pointer_get(struct file *file, MPI_Offset *position);
int shared_pointer_advance(struct file *file, int64_t etypes, int64_t *before);

/* Collective. */
int shared_pointer_advance_in_order(struct file *file, int64_t etypes, int64_t *before);
