/* The MPIR process table, to which each agent contributes the processes of its host. */
#include "launcher/agent/mpir.h"

#include "base/memory.h"
#include "launcher/agent/ranks.h"

#include <limits.h>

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

struct host_processes {
    char **paths; /* of each program; empty for one that does not run there */
    struct rank_process {
        int rank, pid;
    } * ranks;
    int count;
};

static void pass_process(struct serial *serial, void *object)
{
    struct rank_process *process = object;
    pass_int(serial, &process->rank, 0, INT_MAX);
    pass_int(serial, &process->pid, 0, INT_MAX);
}

static void pass_processes(struct serial *serial, void *object)
{
    struct host_processes *host = object;
    pass_list(serial, &host->paths, 0);
    host->ranks = pass_array(serial, host->ranks, &host->count, 0, sizeof *host->ranks, pass_process);
}

void mpir_send_processes(struct channel *root, const struct launch *launch, const struct local_ranks *locals,
                         const struct setup *setups)
{
    struct host_processes host = {allocate_zeroed((size_t)launch->program_count + 1, sizeof *host.paths),
                                  allocate((size_t)locals->count, sizeof *host.ranks), locals->count};
    for (int i = 0; i < launch->program_count; i++)
        host.paths[i] = setups[i].real_path ? (char *)setups[i].real_path : "";
    for (int i = 0; i < host.count; i++)
        host.ranks[i] = (struct rank_process){locals->ranks[i], ranks_pid(i)};
    channel_send_object(root, (struct control_message){CONTROL_PROCESSES, .host = launch->first_host}, pass_processes,
                        &host);
    free(host.paths);
    free(host.ranks);
}

static void enter_host(const struct launch *launch, const struct control_message *message)
{
    struct host_processes host = {0};
    char *bytes = duplicate(message->bytes, message->length, 1); /* the table points into them */
    bool is_whole = deserialize(pass_processes, &host, bytes, message->length);
    for (int i = 0; is_whole && i < launch->program_count; i++)
        is_whole = host.paths[i];
    for (const struct rank_process *each = host.ranks; is_whole && each < host.ranks + host.count; each++)
        if (each->rank < launch->map.size)
            MPIR_proctable[each->rank] = (MPIR_PROCDESC){launch_host_name(launch, message->host),
                                                         host.paths[launch_program_of(launch, each->rank)], each->pid};
    free(host.paths);
    free(host.ranks);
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

char *mpir_describe_processes(void)
{
    char *text = NULL;
    for (int rank = 0; rank < MPIR_proctable_size; rank++) {
        const MPIR_PROCDESC *process = &MPIR_proctable[rank];
        if (process->host_name)
            append_text(&text, "rank %d on %s is process %d: %s\n", rank, process->host_name, process->pid,
                        process->executable_name);
    }
    return text ? text : duplicate_text("");
}

void mpir_announce_abort(const char *why)
{
    if (!MPIR_being_debugged)
        return;
    MPIR_debug_abort_string = why;
    MPIR_debug_state = MPIR_DEBUG_ABORTING;
    MPIR_Breakpoint();
}
