/* Events happen deep in the library, some on its service thread. They are queued there with their time, and a task
 * hands them to the callbacks: in order, on a thread of the program's, and without the lock. */
#include "tools/tools.h"

#include "base/activity.h"
#include "base/clock.h"
#include "base/lock.h"
#include "base/memory.h"
#include "message/core/progress.h"

#include <string.h>

enum { SAFETY_LEVELS = 4, MOST_QUEUED = 4096 };

struct registration {
    struct list link; /* first: its address is the handle */
    enum happening type;
    struct callback {
        MPI_T_event_cb_function *function;
        void *user_data;
    } callbacks[SAFETY_LEVELS];
    MPI_T_event_dropped_cb_function *on_dropped;
    MPI_T_event_free_cb_function *on_free;
    void *free_data;
    int queued;
    MPI_Count dropped;
};

struct instance {
    struct list link;
    struct registration *registration;
    bool ends_registration; /* no event, but the end of the registration */
    int peer;
    int64_t time;
};

static const MPI_T_cb_safety safety_levels[SAFETY_LEVELS] = {MPI_T_CB_REQUIRE_NONE, MPI_T_CB_REQUIRE_MPI_RESTRICTED,
                                                             MPI_T_CB_REQUIRE_THREAD_SAFE,
                                                             MPI_T_CB_REQUIRE_ASYNC_SIGNAL_SAFE};

static const struct entry types[HAPPENINGS] = {
    [CONNECTION_MADE] = {"connection_made", "A TCP connection to this process is ready.", CATEGORY_TRANSPORTS},
    [PEER_LOST] = {"peer_lost", "This process has died or cannot be reached.", CATEGORY_TRANSPORTS},
    [SENDER_PAUSED] = {"sender_paused", "This process must wait for receives, as unexpected_limit is passed.",
                       CATEGORY_MESSAGES},
    [SENDER_RESUMED] = {"sender_resumed", "This process may send ahead again.", CATEGORY_MESSAGES},
};

static struct list registrations = LIST_EMPTY(registrations), queue = LIST_EMPTY(queue);
static struct instance *current;
static bool is_task_deferred;

struct entry event_entry(int index)
{
    return index >= 0 && index < HAPPENINGS ? types[index] : (struct entry){0};
}

struct entry source_entry(int index)
{
    return index == 0 ? (struct entry){"tutti", "The library, by the monotonic clock.", CATEGORIES} : (struct entry){0};
}

int source_get_info(int index, char *name, int *name_length, char *description, int *description_length,
                    MPI_T_source_order *ordering, MPI_Count *ticks_per_second, MPI_Count *max_ticks, MPI_Info *info)
{
    if (!source_entry(index).name)
        return MPI_T_ERR_INVALID_INDEX;
    SET_IF_ASKED(ordering, MPI_T_SOURCE_ORDERED);
    SET_IF_ASKED(ticks_per_second, SECOND);
    SET_IF_ASKED(max_ticks, INT64_MAX);
    tools_return_no_hints(info);
    return catalogue_describe(source_entry, index, name, name_length, description, description_length);
}

int source_get_timestamp(int index, MPI_Count *timestamp)
{
    if (!source_entry(index).name)
        return MPI_T_ERR_INVALID_INDEX;
    *timestamp = clock_nanoseconds();
    return MPI_SUCCESS;
}

int event_get_info(int index, char *name, int *name_length, int *verbosity, MPI_Datatype *datatypes,
                   MPI_Aint *displacements, int *elements, MPI_T_enum *enumeration, MPI_Info *info, char *description,
                   int *description_length, int *bind)
{
    if (!event_entry(index).name)
        return MPI_T_ERR_INVALID_INDEX;
    if (elements && *elements > 0) {
        SET_IF_ASKED(datatypes, MPI_INT);
        SET_IF_ASKED(displacements, 0);
    }
    SET_IF_ASKED(elements, 1);
    SET_IF_ASKED(verbosity, MPI_T_VERBOSITY_USER_BASIC);
    SET_IF_ASKED(enumeration, MPI_T_ENUM_NULL);
    SET_IF_ASKED(bind, MPI_T_BIND_NO_OBJECT);
    tools_return_no_hints(info);
    return catalogue_describe(event_entry, index, name, name_length, description, description_length);
}

/* The least safe callback that is safe enough. */
static struct callback callback_for(const struct registration *registration, MPI_T_cb_safety safety)
{
    for (int level = 0; level < SAFETY_LEVELS; level++)
        if (safety_levels[level] >= safety && registration->callbacks[level].function)
            return registration->callbacks[level];
    return (struct callback){0};
}

static void deliver(struct instance *instance)
{
    struct registration *registration = instance->registration, copy = *registration;
    MPI_T_event_registration handle = (MPI_T_event_registration)registration;
    MPI_T_cb_safety safety = tools_required_safety();
    struct callback callback = callback_for(registration, safety);
    bool has_listener = callback.function || instance->ends_registration;
    registration->queued--;
    registration->dropped = has_listener ? 0 : registration->dropped + 1;
    lock_release();
    if (has_listener && copy.dropped && copy.on_dropped)
        copy.on_dropped(copy.dropped, handle, 0, safety, callback.user_data);
    if (instance->ends_registration && copy.on_free)
        copy.on_free(handle, safety, copy.free_data);
    else if (!instance->ends_registration && callback.function)
        callback.function((MPI_T_event_instance)instance, handle, safety, callback.user_data);
    lock_acquire();
    if (instance->ends_registration)
        free(registration);
}

/* If a callback is running, its caller will see to the rest. */
static void deliver_all(void)
{
    while (!current && !list_is_empty(&queue)) {
        current = CONTAINER_OF(queue.next, struct instance, link);
        list_remove(&current->link); // NOLINT(clang-analyzer-unix.Malloc): the freed one has left the queue
        deliver(current);
        free(current);
        current = NULL;
    }
}

static void run_task(struct task *task UNUSED)
{
    is_task_deferred = false;
    deliver_all();
}

static void enqueue(struct instance instance)
{
    struct instance *copy = duplicate(&instance, 1, sizeof instance);
    instance.registration->queued++;
    list_append(&queue, &copy->link);
}

static void on_happening(enum happening what, int peer)
{
    static struct task task = {.run = run_task};
    LIST_FOR_EACH(link, &registrations) {
        struct registration *registration = CONTAINER_OF(link, struct registration, link);
        if (registration->type != what || !callback_for(registration, MPI_T_CB_REQUIRE_NONE).function)
            continue;
        if (registration->queued < MOST_QUEUED)
            enqueue((struct instance){.registration = registration, .peer = peer, .time = clock_nanoseconds()});
        else
            registration->dropped++;
    }
    if (!list_is_empty(&queue) && !is_task_deferred) {
        is_task_deferred = true;
        progress_defer(&task);
    }
}

int event_handle_alloc(int index, MPI_T_event_registration *created)
{
    if (!event_entry(index).name)
        return MPI_T_ERR_INVALID_INDEX;
    struct registration *registration = allocate_zeroed(1, sizeof *registration);
    registration->type = (enum happening)index;
    list_append(&registrations, &registration->link);
    activity.listener = on_happening;
    *created = (MPI_T_event_registration)registration;
    return MPI_SUCCESS;
}

static int find_callback(MPI_T_event_registration handle, MPI_T_cb_safety safety, struct callback **callback)
{
    if (!tools_list_has(&registrations, handle))
        return MPI_T_ERR_INVALID_HANDLE;
    for (int level = 0; level < SAFETY_LEVELS; level++) {
        *callback = &((struct registration *)handle)->callbacks[level];
        if (safety_levels[level] == safety)
            return MPI_SUCCESS;
    }
    return MPI_T_ERR_INVALID;
}

int event_register_callback(MPI_T_event_registration handle, MPI_T_cb_safety safety, void *user_data,
                            MPI_T_event_cb_function *function)
{
    struct callback *callback;
    int error = find_callback(handle, safety, &callback);
    if (!error)
        *callback = (struct callback){function, user_data};
    return error;
}

int event_hints(MPI_T_event_registration handle, MPI_T_cb_safety safety, MPI_Info *used)
{
    struct callback *callback;
    int error = find_callback(handle, safety, &callback);
    if (!error)
        tools_return_no_hints(used);
    return error;
}

int event_set_dropped_handler(MPI_T_event_registration handle, MPI_T_event_dropped_cb_function *function)
{
    if (!tools_list_has(&registrations, handle))
        return MPI_T_ERR_INVALID_HANDLE;
    ((struct registration *)handle)->on_dropped = function;
    return MPI_SUCCESS;
}

static void retire(struct registration *registration)
{
    list_remove(&registration->link);
    enqueue((struct instance){.registration = registration, .ends_registration = true});
}

int event_handle_free(MPI_T_event_registration handle, void *user_data, MPI_T_event_free_cb_function *function)
{
    if (!tools_list_has(&registrations, handle))
        return MPI_T_ERR_INVALID_HANDLE;
    struct registration *registration = (struct registration *)handle;
    registration->on_free = function;
    registration->free_data = user_data;
    retire(registration);
    deliver_all();
    return MPI_SUCCESS;
}

void event_registrations_free_all(void)
{
    LIST_FOR_EACH(link, &registrations)
        retire(CONTAINER_OF(link, struct registration, link));
    deliver_all();
}

int event_read(MPI_T_event_instance instance, int element, void *buffer, MPI_Count *timestamp, int *source)
{
    if (!current || current != (struct instance *)instance)
        return MPI_T_ERR_INVALID_HANDLE;
    if (element != 0)
        return MPI_T_ERR_INVALID_INDEX;
    if (buffer)
        memcpy(buffer, &current->peer, sizeof current->peer);
    SET_IF_ASKED(timestamp, current->time);
    SET_IF_ASKED(source, 0);
    return MPI_SUCCESS;
}
