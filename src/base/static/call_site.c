/* The call site in a statically linked program. It has no dynamic symbols, so the MPI function stays unnamed. */
#include "base/call_site.h"

#include "base/compiler.h"

#include <limits.h>
#include <link.h>
#include <unistd.h>
#include <unwind.h>

/* The linker marks the ends of the section in which cmake/static.cmake puts the library's code. */
extern const char code_start[] __asm__("__start_" STATIC_SECTION), code_end[] __asm__("__stop_" STATIC_SECTION);

bool call_site_is_in_mpi(uintptr_t address, const char *file UNUSED)
{
    return address >= (uintptr_t)code_start && address < (uintptr_t)code_end;
}

static _Unwind_Reason_Code examine_frame(struct _Unwind_Context *context, void *argument)
{
    uintptr_t address = _Unwind_GetIP(context) - 1;
    if (call_site_is_in_mpi(address, ""))
        return _URC_NO_REASON;
    *(uintptr_t *)argument = address;
    return _URC_END_OF_STACK;
}

/* The program is the first object. */
static int subtract_base(struct dl_phdr_info *program, size_t size UNUSED, void *address)
{
    *(uintptr_t *)address -= program->dlpi_addr;
    return 1;
}

struct call_site call_site_find(void)
{
    static char program[PATH_MAX];
    uintptr_t address = 0;
    _Unwind_Backtrace(examine_frame, &address);
    if (!address || readlink("/proc/self/exe", program, sizeof program - 1) < 0)
        return (struct call_site){UNKNOWN_CALL, "", 0};
    dl_iterate_phdr(subtract_base, &address);
    return (struct call_site){UNKNOWN_CALL, program, address};
}
