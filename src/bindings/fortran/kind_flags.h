/* Which of Fortran's types gfortran's flags give another size than MPI's datatypes have. mpifort uses this too. */
#pragma once

#include "base/text.h"

enum resized {
    RESIZED_INTEGER = 1 << 0, /* and LOGICAL */
    RESIZED_INTEGER4 = 1 << 1,
    RESIZED_REAL = 1 << 2, /* each of the reals with its COMPLEX */
    RESIZED_REAL4 = 1 << 3,
    RESIZED_DOUBLE = 1 << 4,
    RESIZED_REAL8 = 1 << 5,
};

#define DOUBLE_PRECISION_WARNING                                                                                 \
    "warning: with -fdefault-real-8 or its like, DOUBLE PRECISION has 16 bytes but MPI_DOUBLE_PRECISION has 8, " \
    "so it suits only REAL(8); add -fdefault-double-8, or use MPI_REAL16 for DOUBLE PRECISION"

struct kind_flags {
    bool integer_8, integer_4_to_8, wide_real, double_8, real_4_to_other, real_8_to_other;
};

/* `word` may go on after a space. */
static inline void kind_flags_add(struct kind_flags *flags, const char *word)
{
    bool is_on = !text_after(word, "-fno-");
    const char *name = text_after(word, is_on ? "-f" : "-fno-");
    if (!name)
        return;
    if (text_after(name, "default-integer-8"))
        flags->integer_8 = is_on;
    if (text_after(name, "default-real-"))
        flags->wide_real = is_on;
    if (text_after(name, "default-double-8"))
        flags->double_8 = is_on;
    flags->integer_4_to_8 |= text_after(name, "integer-4-integer-8") != NULL;
    flags->real_4_to_other |= text_after(name, "real-4-real-") != NULL;
    flags->real_8_to_other |= text_after(name, "real-8-real-") != NULL;
}

/* A set of `enum resized`. */
static inline unsigned kind_flags_resize(struct kind_flags flags)
{
    return (flags.integer_8 ? RESIZED_INTEGER : 0) | (flags.integer_4_to_8 ? RESIZED_INTEGER | RESIZED_INTEGER4 : 0) |
           (flags.wide_real ? RESIZED_REAL : 0) | (flags.real_4_to_other ? RESIZED_REAL | RESIZED_REAL4 : 0) |
           (flags.real_8_to_other ? RESIZED_REAL8 : 0) |
           ((flags.wide_real || flags.real_8_to_other) && !flags.double_8 ? RESIZED_DOUBLE : 0);
}
