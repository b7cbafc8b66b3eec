/* Data representations: the three of the standard, and those that a program registers. */
#pragma once

#include "file/file.h"

/* A generic type for conversion functions with int and with MPI_Count counts. */
typedef void conversion_function(void);

struct representation {
    char name[MPI_MAX_DATAREP_STRING];
    bool converts;
    bool is_wide;
    conversion_function *read, *write;
    MPI_Datarep_extent_function *extent; /* null unless it is a program's */
    void *state;
};

extern HIDDEN const struct representation representation_native;

int representation_register(const char *name, conversion_function *read, conversion_function *write,
                            MPI_Datarep_extent_function *extent, void *state, bool is_wide);
int representation_find(const char *name, const struct representation **found);

/* Gives a reference to a type whose bytes lie as those of `type` do in a file. */
int representation_image(const struct representation *representation, struct datatype *type, struct datatype **image);

/* What one of `type` takes in a file. */
int representation_size(const struct representation *representation, struct datatype *type, int64_t *size);

/* independent_transfer(), through the view's representation. `bytes` and `moved` count memory, and `file_bytes` is
 * what `bytes` become. */
int representation_transfer(struct file *file, bool writes, int64_t stream_offset, void *base, struct datatype *type,
                            int64_t bytes, int64_t file_bytes, int64_t *moved);
