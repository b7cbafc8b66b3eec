/* The common blocks that hold the special addresses of mpif.h and of the module mpi. */
#pragma once

#include "base/compiler.h"

struct common_block {
    const char *symbol;
    void *start;
    size_t size;
};

/* True where the program was linked with this library. Then there is no need for the function below. */
extern HIDDEN bool fortran_blocks_are_unique;

/* If `address` is in some library's copy of a block, the same place in the block; otherwise `address`. */
void *fortran_block_original(const struct common_block *blocks, size_t count, void *address);
