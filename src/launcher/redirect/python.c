/* Makes Python's output line-buffered from its first statement, whether or not it ever loads MPI. */
#include "base/python.h"

#include <dlfcn.h>
#include <unistd.h>

static __typeof__(isatty) *next;

/* Done early, since dlsym takes a lock, and a crash handler may call isatty. */
__attribute__((constructor)) static void find_next(void)
{
    next = (__typeof__(isatty) *)dlsym(RTLD_NEXT, "isatty");
}

/* As it starts, Python asks this of each standard stream that it makes, and last of stderr. The answer is unchanged. */
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): the header's names are reserved ones
EXPORTED int isatty(int descriptor)
{
    if (!next)
        find_next();
    if (descriptor == STDERR_FILENO && Py_IsInitialized && !Py_IsInitialized() && PyGILState_GetThisThreadState())
        python_buffer_by_lines();
    return next(descriptor);
}
