/* What the file of a program or library tells about the kinds that its Fortran was compiled with. */
#pragma once

#include "bindings/fortran/kind_flags.h"

/* Sets of `enum resized`, which are empty if the file does not tell. */
struct compiled {
    unsigned in_all_units, in_some_units;
};

struct compiled fortran_compiled(const char *path);
