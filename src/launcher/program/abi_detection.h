/* Which MPI a program was built for, and whether it can run on Tutti. */
#pragma once

#include <stdbool.h>

struct detected_abi {
    const char *family; /* such as "Open MPI"; NULL if the file shows no MPI, or one that is not known */
    bool is_static;     /* it holds another MPI, which mpiexec can serve by PMI or PMIx */
    char *refusal;      /* why it cannot run on Tutti and what to do, or NULL; the caller frees it */
};

/* Judges the executable, not the libraries that it loads. It finds nothing in a script, in a file of another word size
 * or byte order or without section headers, or in a table or section of more than 64 MiB. Only when an MPI name is
 * missing from Tutti's libraries does it start a process: the loader, which runs none of the program. */
struct detected_abi abi_detect(const char *path);

/* Why the file and the libraries that it needs cannot share a process, which the caller frees; NULL if they can. */
char *abi_find_mix(const char *path);

/* Whether the executable itself needs a library of the standard ABI. This is much quicker. */
bool abi_is_standard(const char *path);
