/* The functions of extensions.def. Callers pass arguments that these do not declare, which every C ABI allows. */
#include "abi/abi.h"
#include "base/diagnostic.h"

#if !ABI_IS_STANDARD
#include <link.h>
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

/* The loader relocates these addresses in place, unless the dynamic section is read-only. */
static const void *dynamic_table(const struct dl_phdr_info *object, const ElfW(Dyn) * entry, intptr_t tag)
{
    for (; entry && entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == tag)
            return (const void *)(entry->d_un.d_ptr + (entry->d_un.d_ptr < object->dlpi_addr ? object->dlpi_addr : 0));
    return NULL;
}

static int find_import(struct dl_phdr_info *object, size_t size UNUSED, void *argument)
{
    struct import *import = argument;
    const ElfW(Dyn) *dynamic = NULL;
    for (size_t i = 0; i < object->dlpi_phnum; i++)
        if (object->dlpi_phdr[i].p_type == PT_DYNAMIC)
            dynamic = (const void *)(object->dlpi_addr + object->dlpi_phdr[i].p_vaddr);
    const ElfW(Sym) *symbols = dynamic_table(object, dynamic, DT_SYMTAB);
    const char *names = dynamic_table(object, dynamic, DT_STRTAB);
    const uint32_t *hash = dynamic_table(object, dynamic, DT_GNU_HASH);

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
