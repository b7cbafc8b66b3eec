/* The MPIR process table. A host describes itself with a path for each program, each ending in a zero byte, and then
 * the number and the pid of each of its ranks, in network order. */
#include "launcher/agent/mpir.h"

#include "base/memory.h"
#include "launcher/agent/ranks.h"

#include <arpa/inet.h>
#include <event2/buffer.h>
#include <string.h>

/* Debuggers know these names, types and values. Nothing in mpiexec refers to some of them. */
#define FOR_DEBUGGERS EXPORTED __attribute__((used))

typedef struct {
    const char *host_name, *executable_name;
    int pid;
} MPIR_PROCDESC;

enum { MPIR_DEBUG_SPAWNED = 1, MPIR_DEBUG_ABORTING = 2 };

FOR_DEBUGGERS MPIR_PROCDESC *MPIR_proctable;
FOR_DEBUGGERS int MPIR_proctable_size;
FOR_DEBUGGERS volatile int MPIR_being_debugged, MPIR_debug_state;
FOR_DEBUGGERS const char *MPIR_debug_abort_string;
/* That these exist says that mpiexec is no rank, and that ranks go on without the debugger attaching to each. */
FOR_DEBUGGERS int MPIR_i_am_starter, MPIR_partial_attach_ok;

FOR_DEBUGGERS void MPIR_Breakpoint(void);

NOINLINE void MPIR_Breakpoint(void)
{
    __asm__ volatile("" ::: "memory"); /* keeps the call, and the stores before it */
}

void mpir_describe(const struct launch *launch, const struct residents *residents, const struct setup *setups,
                   struct evbuffer *bytes)
{
    for (int i = 0; i < launch->program_count; i++) {
        const char *path = setups[i].real_path ? setups[i].real_path : "";
        evbuffer_add(bytes, path, strlen(path) + 1);
    }
    for (int i = 0; i < residents->count; i++) {
        uint32_t process[] = {htonl((uint32_t)residents->ranks[i]), htonl((uint32_t)ranks_pid(i))};
        evbuffer_add(bytes, process, sizeof process);
    }
}

bool mpir_is_debugged(void)
{
    return MPIR_being_debugged;
}

static void enter_host(const struct launch *launch, const struct control_message *message)
{
    char **paths = allocate_zeroed((size_t)launch->program_count, sizeof *paths);
    const char *next = message->bytes, *end = next + message->length;
    for (int i = 0; i < launch->program_count && next < end; i++) {
        int length = (int)strnlen(next, (size_t)(end - next));
        paths[i] = length ? format_text("%.*s", length, next) : NULL;
        next += length + 1;
    }
    for (uint32_t process[2]; end - next >= (ptrdiff_t)sizeof process; next += sizeof process) {
        memcpy(process, next, sizeof process);
        uint32_t rank = ntohl(process[0]);
        if (rank < (uint32_t)launch->map.size)
            MPIR_proctable[rank] = (MPIR_PROCDESC){launch_host(launch, message->host)->login.name,
                                                   paths[launch_program_of(launch, (int)rank)], (int)ntohl(process[1])};
    }
    free(paths);
}

bool mpir_on_message(const struct launch *launch, const struct control_message *message)
{
    static int hosts_heard;
    if (!MPIR_proctable)
        MPIR_proctable = allocate_zeroed((size_t)launch->map.size, sizeof *MPIR_proctable);
    enter_host(launch, message);
    if (++hosts_heard != launch->host_count)
        return false;
    MPIR_proctable_size = launch->map.size;
    MPIR_debug_state = MPIR_DEBUG_SPAWNED;
    MPIR_Breakpoint();
    return true;
}

void mpir_announce_abort(const char *why)
{
    if (!MPIR_being_debugged)
        return;
    MPIR_debug_abort_string = why;
    MPIR_debug_state = MPIR_DEBUG_ABORTING;
    MPIR_Breakpoint();
}
