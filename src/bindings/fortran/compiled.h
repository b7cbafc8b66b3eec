/* What the file of a program or library tells about how its Fortran was compiled. */
#pragma once

#include "bindings/fortran/kind_flags.h"

struct compiled {
    unsigned in_all_units, in_some_units; /* sets of `enum resized`, which are empty if the file does not tell */
    bool has_own_mpif_h;
};

struct compiled fortran_compiled(const char *path);
