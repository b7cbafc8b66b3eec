/* Follows the handles that calls make and free, and judges MPI_Request_free. */
#include "check/handles.h"

#include "datatype/recipe.h"
#include "job/finding.h"
#include "message/core/request.h"
#include "observe/arguments.h"

/* What it means to free a request before a wait or a test has completed it. */
enum request_sort { HARMLESS, LEGAL, RECEIVES, ONE_SIDED, COLLECTIVE };

/* MPI_Request_get_status may then have told the program that a request is complete. */
static bool has_asked_for_status;

static enum request_sort sort_of(const struct call *call)
{
    if (call_has(call, ARG_WIN))
        return ONE_SIDED;
    if (call->function->flags & CALL_IS_COLLECTIVE || call_has(call, ARG_PARTITIONS) || call_has(call, ARG_SECOND_NEW))
        return COLLECTIVE;
    if (call_bytes(call, ARG_RECEIVE_BUFFER) > 0)
        return RECEIVES;
    return call_number(call, ARG_DEST, MPI_PROC_NULL) != MPI_PROC_NULL || call_has(call, ARG_FILE) ? LEGAL : HARMLESS;
}

static void note_new(struct call *call, enum role role)
{
    const void *variable = call_pointer(call, role);
    bool is_request = call->function->flags & (CALL_IS_NONBLOCKING | CALL_IS_PERSISTENT) &&
                      (role == ARG_SECOND_NEW || !call_has(call, ARG_SECOND_NEW));
    struct object *object = is_request && variable
                                ? object_look_up(OBJECT_REQUEST, (uintptr_t) * (const MPI_Request *)variable)
                                : call_object(call, role);
    if (!object || (object->kind == OBJECT_DATATYPE && datatype_counts_as_predefined((struct datatype *)object)))
        return;
    if ((is_request || !object->predefined) && object->kind != OBJECT_SESSION)
        origin_add(object, variable, is_request ? sort_of(call) : HARMLESS);
}

static void judge_free(struct call *call, struct request *request)
{
    struct origin origin = request == &finished_send ? origin_remove(&request->object, call_pointer(call, ARG_REQUESTS))
                                                     : request->object.origin;
    if (request->phase == REQUEST_INACTIVE || origin.is_cancelled || origin.sort == HARMLESS ||
        (request->phase == REQUEST_COMPLETE && has_asked_for_status))
        return;
    static const char *const sentences[] = {
        [LEGAL] = "an active request is freed, so only a reply can show when its buffer is free, and an error is lost",
        [RECEIVES] = "an active receive is freed, so the program cannot know when its buffer is filled",
        [ONE_SIDED] = "the request of a one-sided operation must be completed, not freed",
        [COLLECTIVE] = "a collective or partitioned operation cannot be freed while it is active",
    };
    finding_report((struct finding){origin.sort == LEGAL ? NOTE_REQUEST : FINDING_REQUEST,
                                    {finding_call_at(origin.site), finding_call_of(call)}},
                   "%s", sentences[origin.sort]);
}

static void before(struct call *call)
{
    struct request *request = call->function->id == FUNCTION_Request_free ? call_request(call, 0) : NULL;
    if (request)
        judge_free(call, request);
}

static void follow_requests(struct call *call)
{
    int id = call->function->id;
    if (id == FUNCTION_Cancel || call->function->flags & CALL_STARTS_REQUESTS)
        for (int i = 0; !call->error && i < call_request_count(call); i++)
            if (call_request(call, i))
                call_request(call, i)->object.origin.is_cancelled = id == FUNCTION_Cancel;
    uintptr_t handle;
    for (int i = 0; (handle = call_next_completed(call, &i)); i++)
        if (handle == finished_send.object.handle)
            origin_remove(&finished_send.object, (MPI_Request *)call_pointer(call, ARG_REQUESTS) + i);
}

static void after(struct call *call)
{
    int id = call->function->id;
    has_asked_for_status |= id == FUNCTION_Request_get_status || id == FUNCTION_Request_get_status_any ||
                            id == FUNCTION_Request_get_status_all || id == FUNCTION_Request_get_status_some;
    if (call_has(call, ARG_REQUESTS))
        follow_requests(call);
    if (call->error)
        return;
    for (enum role role = ARG_NEW; role <= ARG_SECOND_NEW; role++)
        if (call_has(call, role))
            note_new(call, role);
    /* The object may be destroyed, but it keeps its slot. Other kinds show by themselves that they are freed. */
    if (id == FUNCTION_Group_free || id == FUNCTION_Type_free || id == FUNCTION_Errhandler_free) {
        size_t slot = abi_slot(call->freed);
        if (slot >= FIRST_FREE_SLOT && slot < object_table.size && object_table.slots[slot]->handle == call->freed)
            origin_remove(object_table.slots[slot], call_pointer(call, ARG_FREED));
    }
}

void handles_watch(void)
{
    static struct observer observer = {.before = before, .after = after};
    calls_observe(&observer);
}
