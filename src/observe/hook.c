/* Turns an entry point's arguments into a struct call. */
#include "observe/hook.h"

#include "base/lock.h"
#include "datatype/device.h"
#include "observe/arguments.h"

#include <stdarg.h>

void hook_enter(const struct function *function, const void *return_address, ...)
{
    if (gpu_is_possible() && (function->layouts[0] || function->layouts[1]))
        gpu_look(); /* which must come before the lock */
    lock_acquire();
    if (!call_observers && !(function->flags & CALL_INITIALIZES))
        return;
    struct call *call = call_push(function, function->name);
    call->origin = (struct call_origin){return_address, __builtin_return_address(0), __builtin_frame_address(0)};
    uint64_t roles = 0;
    va_list arguments;
    va_start(arguments, return_address);
    const uint8_t *next = (const uint8_t *)function->name + function->name_size;
#pragma GCC unroll 16 /* Where each argument lies is then known. No function has more. */
    for (int i = 0; i < 16; i++) {
        unsigned role = next[i];
        if (role == ROLES)
            break;
        roles |= (uint64_t)1 << role;
        call->arguments[role] = va_arg(arguments, int64_t);
    }
    va_end(arguments);
    call->roles = roles;
    if (call_has(call, ARG_FREED))
        call_keep_freed(call);
    if (function->flags & CALL_COMPLETES_REQUESTS)
        call_keep_requests(call);
    call_begin(call);
}

MPI_Status *hook_status(MPI_Status *status)
{
    static _Thread_local MPI_Status spare;
    if (!call_observers || (status && status != MPI_STATUS_IGNORE))
        return status;
    call_current()->arguments[ARG_STATUS] = (int64_t)(uintptr_t)&spare;
    return &spare;
}
