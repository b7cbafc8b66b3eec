/* The functions of extensions.def. Callers pass arguments that these do not declare, which every C ABI allows. */
#include "abi/abi.h"
#include "base/diagnostic.h"
#include "base/loaded.h"

#if !ABI_IS_STANDARD
#include <stdatomic.h>
#include <string.h>

/* Without the arguments no error handler is known, so this also warns, for callers that ignore the result. */
static int refuse(const char *name, atomic_flag *has_warned)
{
    if (!atomic_flag_test_and_set(has_warned))
        report("%s is an extension that Tutti lacks; it returns MPI_ERR_UNSUPPORTED_OPERATION", name);
    return MPI_ERR_UNSUPPORTED_OPERATION;
}

struct import {
    const char *name;
    bool is_weak, is_strong;
};

static int find_import(struct dl_phdr_info *object, size_t size UNUSED, void *argument)
{
    struct import *import = argument;
    const ElfW(Sym) *symbols = loaded_table(object, DT_SYMTAB);
    const char *names = loaded_table(object, DT_STRTAB);
    const uint32_t *hash = loaded_table(object, DT_GNU_HASH);

    /* The table's second word is the first hashed symbol, and imports come before that. */
    for (size_t i = 0; hash && i < hash[1]; i++)
        if (strcmp(names + symbols[i].st_name, import->name) == 0)
            *(ELF32_ST_BIND(symbols[i].st_info) == STB_WEAK ? &import->is_weak : &import->is_strong) = true;
    return 0;
}

/* Runs as the loader binds an import. mpi4py 4.0 cannot load without these names, while 4.1 has working substitutes
 * that it uses only if they are null. */
static bool is_imported_only_weakly(const char *name)
{
    struct import import = {.name = name};
    dl_iterate_phdr(find_import, &import);
    return import.is_weak && !import.is_strong;
}

#define EXTENSION(name, parameters)                                                   \
    EXPORTED int PMPIX_##name parameters;                                             \
    EXPORTED int MPIX_##name parameters __attribute__((weak, alias("PMPIX_" #name))); \
    int PMPIX_##name parameters

#define UNSUPPORTED(name)                                 \
    EXTENSION(name, (void))                               \
    {                                                     \
        static atomic_flag has_warned = ATOMIC_FLAG_INIT; \
        return refuse("MPIX_" #name, &has_warned);        \
    }

#define UNSUPPORTED_UNLESS_WEAK(name)                                         \
    static int refuse_##name(void)                                            \
    {                                                                         \
        static atomic_flag has_warned = ATOMIC_FLAG_INIT;                     \
        return refuse("MPIX_" #name, &has_warned);                            \
    }                                                                         \
    __attribute__((used)) static int (*resolve_##name(void))(void)            \
    {                                                                         \
        return is_imported_only_weakly("MPIX_" #name) ? NULL : refuse_##name; \
    }                                                                         \
    EXPORTED int MPIX_##name(void) __attribute__((ifunc("resolve_" #name)));  \
    EXPORTED int PMPIX_##name(void) __attribute__((alias("refuse_" #name)));

#define ABSENT_GPU(name)    \
    EXTENSION(name, (void)) \
    {                       \
        return 0;           \
    }

/* The linker adds these names; see cmake/library.cmake. */
#define RENAMED(abi, name, standard_name)

#include "bindings/extensions.def"

#ifdef ABI_IS_MPICH
EXTENSION(GPU_query_support, (int kind UNUSED, int *is_supported))
{
    *is_supported = 0;
    return MPI_SUCCESS;
}
#endif
#endif
