/* Finding the call site, by unwinding to the first frame outside MPI's libraries. */
#include "base/call_site.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <string.h>
#include <unistd.h>
#include <unwind.h>

bool call_site_is_in_mpi(uintptr_t address UNUSED, const char *file)
{
    return strstr(file, "/libmpi");
}

static _Unwind_Reason_Code examine_frame(struct _Unwind_Context *context, void *argument)
{
    static char program[PATH_MAX];
    struct call_site *site = argument;
    uintptr_t address = _Unwind_GetIP(context) - 1;
    Dl_info found, own;
    struct link_map *map;
    if (!dladdr1((void *)address, &found, (void **)&map, RTLD_DL_LINKMAP) || !dladdr(program, &own))
        return _URC_END_OF_STACK;
    const char *name = found.dli_sname ? found.dli_sname + (*found.dli_sname == 'P') : "";
    if (found.dli_fbase == own.dli_fbase && strncmp(name, "MPI", strlen("MPI")) == 0)
        site->call = name;
    if (found.dli_fbase == own.dli_fbase || call_site_is_in_mpi(address, map->l_name))
        return _URC_NO_REASON;
    ssize_t length = *map->l_name ? 0 : readlink("/proc/self/exe", program, sizeof program - 1);
    program[max64(length, 0)] = '\0';
    site->file = *map->l_name ? map->l_name : program;
    site->offset = address - map->l_addr;
    return _URC_END_OF_STACK;
}

struct call_site call_site_find(void)
{
    struct call_site site = {UNKNOWN_CALL, "", 0};
    _Unwind_Backtrace(examine_frame, &site);
    return site;
}
