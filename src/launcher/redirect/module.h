/* How a program that was built for another MPI gets Tutti's library, and which names are an MPI's.
 *
 * The redirect folder has a stub for each soname that Tutti serves: an empty library that needs the real one. The
 * folder is in LD_LIBRARY_PATH, which is enough unless a DT_RPATH, an earlier folder or a path leads to another MPI.
 * Then the stub is loaded first, since the loader does not search for a soname that it already has. mpiexec does that
 * for a rank's program, and a preloaded module for what follows: in exec (exec.c), in dlopen (dlopen.c), and as a last
 * resort at a program's start (start.c). Being empty, a stub takes no symbol from a profiling library.
 *
 * An LD_AUDIT module would be simpler. But with any auditor glibc sizes static TLS before it has seen the program's
 * libraries, which stops jemalloc and the sanitizers, and before 2.35 it resolves a function anew at each call. */
#pragma once

#include "base/text.h"

/* The folder is below the tree's lib/, which the variable names. The module does nothing where that is not set. */
#define REDIRECT_VARIABLE "LD_TUTTI"
#define REDIRECT_FOLDER "/tutti/redirect"
#define REDIRECT_MODULE "tutti-redirect.so"
/* This and a soname is a second name of the stub, which no DT_RPATH folder has. A path would not do for LD_PRELOAD,
 * where a space ends it. */
#define REDIRECT_STUB "tutti-"

#define REDIRECT_UNKNOWN ", an MPI library that Tutti does not replace"
#define REDIRECT_WAY_OUT "; rebuild it with Tutti's mpicc or mpifort, or start it with the launcher of its own MPI"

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
