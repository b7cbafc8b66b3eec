/* Starting and ending sessions, and what they know of process sets. Neither end waits for another process to do the
 * same. */
#include "runtime/runtime.h"

#include "base/memory.h"
#include "check/handles.h"
#include "check/threads.h"
#include "comm/memory_kinds.h"
#include "comm/process_set.h"
#include "message/inspect/inspect.h"
#include "message/p2p/buffered.h"
#include "object/errhandler.h"
#include "object/error.h"

#include <stdio.h>

static void session_destroy(struct object *object)
{
    send_buffer_discard(&((struct session *)object)->send_buffer);
    free(((struct session *)object)->memory_kinds);
}

int session_init(const struct info *info, struct errhandler *errhandler, struct session **created)
{
    const char *wanted = info_value(info, "thread_level");
    int level = MPI_THREAD_MULTIPLE;
    if (wanted && !thread_level_named(wanted, &level))
        return fail(MPI_ERR_INFO_VALUE,
                    "thread_level is \"%s\", but must be MPI_THREAD_SINGLE, MPI_THREAD_FUNNELED, "
                    "MPI_THREAD_SERIALIZED or MPI_THREAD_MULTIPLE",
                    wanted);
    struct session *session = object_create(OBJECT_SESSION, sizeof *session, session_destroy);
    int error = errhandler_set(&session->object, errhandler ? errhandler : errhandler_initial());
    if (error) {
        object_release(&session->object);
        return error;
    }
    const char *kinds = info_value(info, MEMORY_KINDS_KEY);
    session->memory_kinds = kinds ? duplicate_text(kinds) : NULL;
    session->threads.level = level;
    wait_report_note_thread_level(
        MPI_THREAD_MULTIPLE); /* Its level does not bind a thread with a session of its own. */
    runtime_enter();
    if (origins_are_kept())
        threads_watch(session, level);
    *created = session;
    return MPI_SUCCESS;
}

int session_finalize(struct session *session)
{
    int error = send_buffer_release(&session->send_buffer);
    if (error)
        return error;
    if (origins_are_kept())
        leaks_report(session);
    runtime_leave(session);
    return MPI_SUCCESS;
}

void session_get_info(const struct session *session, struct info **created)
{
    info_create(created);
    info_set(*created, "thread_level", thread_level_name(session->threads.level));
    memory_kinds_describe(*created, session);
}

void session_count_process_sets(int *count)
{
    *count = PROCESS_SETS;
}

int session_name_process_set(int n, int *room, char *name)
{
    if (n >= PROCESS_SETS)
        return fail(MPI_ERR_ARG, "n is %d, but there are %d process sets", n, PROCESS_SETS);
    if (*room < 0)
        return fail(MPI_ERR_ARG, "pset_len is %d, but must be at least 0", *room);
    *room = snprintf(name, (size_t)*room, "%s", process_set_at(n).name) + 1;
    return MPI_SUCCESS;
}

static int find_process_set(const char *name, struct process_set *set)
{
    if (process_set_find(name, set))
        return MPI_SUCCESS;
    return fail(MPI_ERR_ARG, "there is no process set \"%s\"; MPI_Session_get_nth_pset lists them", name);
}

int session_describe_process_set(const char *name, struct info **created)
{
    struct process_set set;
    int error = find_process_set(name, &set);
    if (error)
        return error;
    char size[sizeof "-2147483648"];
    (void)snprintf(size, sizeof size, "%d", set.size);
    info_create(created);
    return info_set(*created, "mpi_size", size);
}

int session_group(struct session *session, const char *name, struct group **created)
{
    struct process_set set;
    int error = find_process_set(name, &set);
    if (!error)
        *created = group_in_session(group_of_range(set.first, 1, set.size), session);
    return error;
}
