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

#include "base/abis.h"

/* The folder is below the tree's lib/, which the variable names. The module does nothing where that is not set. */
#define REDIRECT_VARIABLE "LD_TUTTI"
#define REDIRECT_FOLDER "/tutti/redirect"
#define REDIRECT_MODULE "tutti-redirect.so"
/* A stub is preloaded by its second name. A path would not do for LD_PRELOAD, where a space ends it. */
#define REDIRECT_STUB STUB_PREFIX

#define REDIRECT_UNKNOWN ", an MPI library that Tutti does not replace"
#define REDIRECT_WAY_OUT \
    "; rebuild it with Tutti's mpicc or mpifort, or keep its own MPI with mpiexec --set redirect=never"
