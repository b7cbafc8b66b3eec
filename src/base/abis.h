/* The three ABIs as commands see them, which sonames are an MPI's, and the verdict on a process that mixes ABIs. */
#pragma once

#include "base/text.h"

static const struct abi_description {
    const char *name;   /* as in TUTTI_ABI */
    const char *family; /* as in a sentence */
    const char *folder; /* of its libraries, in the tree */
} abis[] = {
    {"standard", "the standard ABI", "lib"},
    {"mpich", "MPICH", "lib/tutti/mpich"},
    {"openmpi", "Open MPI", "lib/tutti/openmpi"},
};

enum { STANDARD_ABI, MPICH_ABI, OPENMPI_ABI };

/* These are the only sonames that Tutti has in lib/ itself, which another MPI may share. */
static inline bool is_standard_soname(const char *soname)
{
    return text_after(soname, "libmpi_abi.so") || text_after(soname, "libmpifort_abi.so");
}

/* The C and Fortran libraries of MPIs, in any version. `libmpi-` is a copy inside a Python wheel. */
static inline bool is_mpi_soname(const char *soname)
{
    static const char *const stems[] = {".so",    "-",       "ch.so", "_abi.so", "fort", "chfort",
                                        "_mpifh", "_usempi", "_cray", "_gnu",    "_ibm", "_intel"};
    const char *rest = text_after(soname, "libmpi");
    for (size_t i = 0; rest && i < COUNT_OF(stems); i++)
        if (text_after(rest, stems[i]))
            return true;
    return false;
}

/* This and a soname is a second name of a stub (launcher/redirect/module.h), which no other MPI's folder has. */
#define STUB_PREFIX "tutti-"

/* The ABI of a library that a file needs by this name, or NULL if it is none that Tutti serves. */
const struct abi_description *abi_of_soname(const char *needed);

/* The first file of a process that uses MPI, and the first that does so by another ABI. */
struct abi_mix {
    struct abi_user {
        const char *path;
        const struct abi_description *abi;
    } first, other;
};

/* `path` is not copied, and `abi` may be NULL. */
void abi_mix_add(struct abi_mix *mix, const char *path, const struct abi_description *abi);

/* NULL unless two ABIs have been added; otherwise what to tell the user, which the caller frees. */
char *abi_mix_refusal(const struct abi_mix *mix);
