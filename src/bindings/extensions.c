/* The functions of extensions.def. Callers pass arguments that these do not declare, which every C ABI allows. */
#include "abi/abi.h"
#include "base/diagnostic.h"

#if !ABI_IS_STANDARD
#include <stdatomic.h>

#ifdef ABI_IS_MPICH
/* Without the arguments no error handler is known, so this also warns, for callers that ignore the result. */
static int refuse(const char *name, atomic_flag *has_warned)
{
    if (!atomic_flag_test_and_set(has_warned))
        report("%s is an extension that Tutti lacks; it returns MPI_ERR_UNSUPPORTED_OPERATION", name);
    return MPI_ERR_UNSUPPORTED_OPERATION;
}
#endif

#define UNSUPPORTED(name)                                                        \
    EXPORTED int PMPIX_##name(void);                                             \
    EXPORTED int MPIX_##name(void) __attribute__((weak, alias("PMPIX_" #name))); \
    int PMPIX_##name(void)                                                       \
    {                                                                            \
        static atomic_flag has_warned = ATOMIC_FLAG_INIT;                        \
        return refuse("MPIX_" #name, &has_warned);                               \
    }

/* The linker adds these names; see cmake/library.cmake. */
#define RENAMED(abi, name, standard_name)

#include "bindings/extensions.def"
#endif
