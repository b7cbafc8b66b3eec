/* Performance variables. A level is worked out when it is read. A total only grows, and a handle keeps how much it has
 * grown while the handle was started. */
#include "tools/tools.h"

#include "base/activity.h"
#include "base/clock.h"
#include "base/memory.h"
#include "message/core/state.h"

struct pvar {
    struct entry entry;
    int variable_class;
    size_t queue; /* where a list is in each channel, or 0 */
    const size_t *level;
    const uint64_t *total;
};

/* The program's handles are the addresses of these two, and so of their links. */
struct pvar_session {
    struct list link, meters;
};

struct meter {
    struct list link;
    const struct pvar *pvar;
    bool is_started;
    uint64_t value, total_then;
};

static struct list sessions = LIST_EMPTY(sessions);

#define TRAFFIC(name, text) {#name, text, CATEGORY_TRANSPORTS}, MPI_T_PVAR_CLASS_AGGREGATE, .total = &activity.name

static const struct pvar pvars[] = {
    {{"posted_receives", "Receives that wait for a message.", CATEGORY_MESSAGES},
     MPI_T_PVAR_CLASS_LEVEL,
     .queue = offsetof(struct message_channel, posted_receives)},
    {{"early_messages", "Messages that wait for a receive.", CATEGORY_MESSAGES},
     MPI_T_PVAR_CLASS_LEVEL,
     .queue = offsetof(struct message_channel, unexpected_queue)},
    {{"early_bytes", "The memory of early messages that counts against unexpected_limit.", CATEGORY_MESSAGES},
     MPI_T_PVAR_CLASS_LEVEL,
     .level = &main_channel.held_bytes},
    {{"time_asleep", "Seconds that waits have slept, after spinning.", CATEGORY_MESSAGES},
     MPI_T_PVAR_CLASS_TIMER,
     .total = &activity.nanoseconds_asleep},
    {TRAFFIC(shm_bytes_sent, "Bytes put into queues in shared memory, without headers.")},
    {TRAFFIC(tcp_bytes_sent, "Bytes written to TCP connections, with headers.")},
    {TRAFFIC(kernel_copy_bytes, "Bytes that the kernel copied straight from or to another rank's memory.")},
    {TRAFFIC(fabric_bytes_sent, "Bytes sent over the fabric, with headers.")},
    {TRAFFIC(fabric_bytes_read, "Bytes of messages read over the fabric from their senders' memory.")},
    {TRAFFIC(shared_heap_bytes, "Bytes of messages copied straight from or into other ranks' MPI_Alloc_mem memory.")},
    {TRAFFIC(gpu_bytes_staged, "Bytes copied between GPU memory and host memory.")},
    {TRAFFIC(gpu_bytes_direct, "Bytes copied from GPU memory to GPU memory.")},
};

struct entry pvar_entry(int index)
{
    return (size_t)index < COUNT_OF(pvars) ? pvars[index].entry : (struct entry){0};
}

static bool is_timer(const struct pvar *pvar)
{
    return pvar->variable_class == MPI_T_PVAR_CLASS_TIMER;
}

int pvar_get_index(const char *name, int variable_class, int *index)
{
    int found;
    if (catalogue_find(pvar_entry, name, &found) || pvars[found].variable_class != variable_class)
        return MPI_T_ERR_INVALID_NAME;
    *index = found;
    return MPI_SUCCESS;
}

int pvar_get_info(int index, char *name, int *name_length, int *verbosity, int *variable_class, MPI_Datatype *datatype,
                  MPI_T_enum *enumeration, char *description, int *description_length, int *bind, int *readonly,
                  int *continuous, int *atomic)
{
    if (!pvar_entry(index).name)
        return MPI_T_ERR_INVALID_INDEX;
    const struct pvar *pvar = &pvars[index];
    SET_IF_ASKED(verbosity, MPI_T_VERBOSITY_USER_BASIC);
    SET_IF_ASKED(variable_class, pvar->variable_class);
    SET_IF_ASKED(datatype, is_timer(pvar) ? MPI_DOUBLE : MPI_UNSIGNED_LONG_LONG);
    SET_IF_ASKED(enumeration, MPI_T_ENUM_NULL);
    SET_IF_ASKED(bind, MPI_T_BIND_NO_OBJECT);
    SET_IF_ASKED(readonly, !pvar->total);
    SET_IF_ASKED(continuous, !pvar->total);
    SET_IF_ASKED(atomic, pvar->total != NULL);
    return catalogue_describe(pvar_entry, index, name, name_length, description, description_length);
}

void pvar_session_create(MPI_T_pvar_session *created)
{
    struct pvar_session *session = allocate(1, sizeof *session);
    list_init(&session->meters);
    list_append(&sessions, &session->link);
    *created = (MPI_T_pvar_session)session;
}

static struct list *meters_of(void *session)
{
    return &((struct pvar_session *)session)->meters;
}

static void destroy_session(void *session)
{
    LIST_FOR_EACH(meter, meters_of(session))
        free(meter);
    list_remove(session);
    free(session);
}

int pvar_session_free(MPI_T_pvar_session *session)
{
    if (!tools_list_has(&sessions, *session))
        return MPI_T_ERR_INVALID_SESSION;
    destroy_session(*session);
    *session = MPI_T_PVAR_SESSION_NULL;
    return MPI_SUCCESS;
}

void pvar_sessions_free_all(void)
{
    LIST_FOR_EACH(session, &sessions)
        destroy_session(session);
}

int pvar_handle_alloc(MPI_T_pvar_session session, int index, MPI_T_pvar_handle *created, int *count)
{
    if (!tools_list_has(&sessions, session))
        return MPI_T_ERR_INVALID_SESSION;
    if (!pvar_entry(index).name)
        return MPI_T_ERR_INVALID_INDEX;
    struct meter *meter = allocate_zeroed(1, sizeof *meter);
    meter->pvar = &pvars[index];
    list_append(meters_of(session), &meter->link);
    *created = (MPI_T_pvar_handle)meter;
    *count = 1;
    return MPI_SUCCESS;
}

static int check_handle(MPI_T_pvar_session session, MPI_T_pvar_handle handle)
{
    if (!tools_list_has(&sessions, session))
        return MPI_T_ERR_INVALID_SESSION;
    return tools_list_has(meters_of(session), handle) ? MPI_SUCCESS : MPI_T_ERR_INVALID_HANDLE;
}

int pvar_handle_free(MPI_T_pvar_session session, MPI_T_pvar_handle *handle)
{
    int error = check_handle(session, *handle);
    if (error)
        return error;
    list_remove((struct list *)*handle);
    free(*handle);
    *handle = MPI_T_PVAR_HANDLE_NULL;
    return MPI_SUCCESS;
}

static size_t length_in_all_channels(size_t queue)
{
    size_t length = 0;
    for (const struct message_channel *channel = &main_channel; channel; channel = channel->next)
        length += list_length(displace(channel, (int64_t)queue));
    return length;
}

static int act_on_level(enum pvar_action action, const struct pvar *pvar, void *value)
{
    if (!value || action != PVAR_READ)
        return action == PVAR_START || action == PVAR_STOP ? MPI_T_ERR_PVAR_NO_STARTSTOP : MPI_T_ERR_PVAR_NO_WRITE;
    *(unsigned long long *)value = pvar->queue ? length_in_all_channels(pvar->queue) : *pvar->level;
    return MPI_SUCCESS;
}

static int write_meter(struct meter *meter, const void *value)
{
    if (!is_timer(meter->pvar)) {
        meter->value = *(const unsigned long long *)value;
        return MPI_SUCCESS;
    }
    double nanoseconds = *(const double *)value * SECOND;
    if (!(nanoseconds >= 0 && nanoseconds < (double)INT64_MAX))
        return MPI_T_ERR_INVALID;
    meter->value = (uint64_t)nanoseconds;
    return MPI_SUCCESS;
}

static int act(enum pvar_action action, struct meter *meter, void *value)
{
    const struct pvar *pvar = meter->pvar;
    if (!pvar->total)
        return act_on_level(action, pvar, value);
    if (meter->is_started)
        meter->value += *pvar->total - meter->total_then;
    meter->total_then = *pvar->total;

    if (value && action == PVAR_WRITE)
        return write_meter(meter, value);
    if (value && is_timer(pvar))
        *(double *)value = (double)meter->value / SECOND;
    else if (value)
        *(unsigned long long *)value = meter->value;
    if (action == PVAR_START || action == PVAR_STOP)
        meter->is_started = action == PVAR_START;
    else if (action != PVAR_READ)
        meter->value = 0;
    return MPI_SUCCESS;
}

int pvar_act(enum pvar_action action, MPI_T_pvar_session session, MPI_T_pvar_handle handle, const void *value)
{
    int error = check_handle(session, handle);
    if (!error)
        return act(action, (struct meter *)handle, (void *)value);
    if (error == MPI_T_ERR_INVALID_SESSION || handle != MPI_T_PVAR_ALL_HANDLES || value)
        return error;
    LIST_FOR_EACH(meter, meters_of(session))
        if (((struct meter *)meter)->pvar->total)
            act(action, (struct meter *)meter, NULL);
    return MPI_SUCCESS;
}
