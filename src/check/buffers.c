/* Tells from each call which buffers it uses, and for how long. */
#include "check/buffers.h"

#include "base/memory.h"
#include "base/process.h"
#include "check/buffer_uses.h"
#include "datatype/device.h"
#include "observe/arguments.h"
#include "observe/layout.h"

#include <search.h>

/* The buffers of a call, or what each start of a persistent request uses. */
struct buffer_plan {
    uintptr_t request;
    int count;
    struct buffer_use uses[MOST_CALL_BUFFERS];
    struct call_block partition; /* the first of a partitioned send; the request keeps its type alive */
};

static void *plans;            /* for tsearch */
static bool is_under_valgrind; /* which would object to a sum of bytes that are not initialized */

/* Fortran has announced that the buffer of the next file access is gone after its call. */
static _Thread_local bool expects_temporary;

static struct completer_name whole(uintptr_t handle)
{
    return (struct completer_name){handle, NO_TARGET};
}

static uintptr_t handle_of(const struct call *call, enum role role)
{
    const struct object *object = call_object(call, role);
    return object ? object->handle : 0;
}

static void add_block(struct buffer_use *use, struct call_block block)
{
    ranges_add(&use->ranges, block.type, (int64_t)(uintptr_t)block.base, block.count);
    if (gpu_is_possible() && (datatype_locate(&block.type, block.base, block.count) || datatype_is_twin(block.type)))
        use->can_be_summed = false;
}

static struct call_block nth(struct call_block block, int64_t index)
{
    block.base = displace(block.base, (int64_t)((uint64_t)index * block.count * block.type->extent));
    return block;
}

static bool is_in_place_at_root(const struct call *call)
{
    return call_has(call, ARG_ROOT) && (call_pointer(call, ARG_SEND_BUFFER) == MPI_IN_PLACE ||
                                        call_pointer(call, ARG_RECEIVE_BUFFER) == MPI_IN_PLACE);
}

/* Blocks that do not move are left to the program: those of neighbours that are MPI_PROC_NULL, and the root's own when
 * it gathers or scatters in place. */
static void add_buffer(struct buffer_use *use, const struct call *call, const struct call_buffer *buffer)
{
    unsigned shape = call->function->layouts[buffer->role == ARG_RECEIVE_BUFFER] & ~USERS_MASK;
    const struct comm *comm = call_object(call, ARG_COMM);
    const int *ranks = NULL;
    int count;
    if (shape == BLOCKS_SOURCES || shape == BLOCKS_DESTINATIONS) {
        ranks = shape == BLOCKS_SOURCES ? comm->neighbors->sources : comm->neighbors->destinations;
        count = shape == BLOCKS_SOURCES ? comm->neighbors->source_count : comm->neighbors->destination_count;
    } else if (shape == BLOCKS_PEERS && is_in_place_at_root(call)) {
        count = comm->peer_count;
    } else {
        for (int i = 0; i < buffer->blocks; i++)
            add_block(use, call_block(buffer, i));
        return;
    }
    struct call_block first = call_block(buffer, 0);
    first.count /= count;
    for (int i = 0; i < count; i++)
        if (ranks ? ranks[i] != MPI_PROC_NULL : i != call_number(call, ARG_ROOT, 0))
            add_block(use, buffer->blocks > 1 ? call_block(buffer, i) : nth(first, i));
}

/* The bytes that MPI_Pack writes or MPI_Unpack reads. */
static void add_packed(struct buffer_use *use, const struct call *call, struct call_block data)
{
    const void *position = call_pointer(call, ARG_POSITION);
    bool is_external = !call_has(call, ARG_COMM);
    int width = call->function->flags & CALL_IS_WIDE ? sizeof(MPI_Count) : is_external ? sizeof(MPI_Aint) : sizeof(int);
    int64_t bytes;
    if (position &&
        !__builtin_mul_overflow(data.count, is_external ? data.type->shape.external_size : data.type->size, &bytes))
        add_block(use, (struct call_block){
                           displace(call_pointer(call, ARG_PACKED), numbers_at((struct numbers){position, width}, 0)),
                           bytes, datatype_byte});
}

static void check_aliases(struct buffer_plan *plan, const struct call_buffer *buffers)
{
    for (struct buffer_use *written = plan->uses; written < plan->uses + plan->count; written++) {
        if (!written->writes)
            continue;
        struct finding finding = {FINDING_BUFFER, {written->made}};
        if (ranges_overlap_themselves(&written->ranges))
            finding_report(finding, "the datatype or the displacements of %s make it write some bytes twice",
                           written->made.name);
        for (int i = 0; i < plan->count; i++) {
            if (plan->uses[i].writes || !ranges_overlap(&plan->uses[i].ranges, &written->ranges))
                continue;
            if (buffers[i].role != ARG_COMPARE_BUFFER) /* MPI does not forbid that */
                finding_report(finding, "the buffer that %s reads overlaps the one that it writes", written->made.name);
            ranges_free(&plan->uses[i].ranges);
        }
    }
}

static void make_plan(struct buffer_plan *plan, struct call *call)
{
    struct call_buffer buffers[MOST_CALL_BUFFERS] = {0};
    const struct buffer_use blank = {.can_be_summed = !is_under_valgrind, .made = finding_call_of(call)};
    *plan = (struct buffer_plan){.count = call_buffers(call, buffers)};
    for (int i = 0; i < plan->count; i++) {
        struct buffer_use *use = &plan->uses[i];
        *use = blank;
        use->writes = buffers[i].is_written;
        use->is_fetch = use->writes && call_has(call, ARG_WIN) && call_has(call, ARG_SEND_BUFFER);
        if (call_has(call, ARG_PARTITIONS) && !use->writes) {
            plan->partition = call_block(&buffers[i], 0);
            plan->partition.count /= call->arguments[ARG_PARTITIONS];
        } else {
            add_buffer(use, call, &buffers[i]);
            ranges_sort(&use->ranges);
        }
        use->can_be_summed &= plan->uses[0].can_be_summed; /* a GPU may write the result at any time */
    }
    if (plan->count && call_has(call, ARG_PACKED)) {
        plan->uses[plan->count++] = blank;
        plan->uses[1].writes = !plan->uses[0].writes;
        add_packed(&plan->uses[1], call, call_block(buffers, 0));
    }
    check_aliases(plan, buffers);
}

static void empty_plan(struct buffer_plan *plan)
{
    for (int i = 0; i < plan->count; i++)
        ranges_free(&plan->uses[i].ranges);
}

static int compare_requests(const void *left, const void *right)
{
    uintptr_t a = *(const uintptr_t *)left, b = *(const uintptr_t *)right;
    return (a > b) - (a < b);
}

static struct buffer_plan *plan_of(const struct request *request)
{
    struct buffer_plan **node = request ? tfind(&request->object.handle, &plans, compare_requests) : NULL;
    return node ? *node : NULL;
}

static void forget(const struct request *request, struct call *call, bool keeps_plan)
{
    struct buffer_plan *plan = keeps_plan ? NULL : plan_of(request);
    if (request)
        buffer_uses_end(whole(request->object.handle), call, false);
    if (plan) {
        tdelete(plan, &plans, compare_requests);
        empty_plan(plan);
        free(plan);
    }
}

static void begin(struct buffer_use *use, const struct request *request)
{
    use->request = request;
    use->completers[0] = whole(request ? request->object.handle : 0);
    if (use->ranges.count)
        buffer_use_begin(use);
    else
        ranges_free(&use->ranges);
}

/* Operations that are over at once share one request, by which their completing calls could not be told apart. */
static const struct request *own_request(struct call *call)
{
    struct request *request = call_object(call, ARG_NEW);
    if (request == &finished_send) {
        request = request_create(NULL, NULL);
        request_complete(request);
        *(MPI_Request *)call_pointer(call, ARG_NEW) = (MPI_Request)object_hand_out(&request->object);
    }
    return request;
}

static void start_operation(struct call *call)
{
    struct buffer_plan plan;
    make_plan(&plan, call);
    const struct request *request = plan.count ? own_request(call) : NULL;
    forget(request, call, false); /* another thread may have yet to tell of the handle's last request */
    if (request && call->function->flags & CALL_IS_PERSISTENT) {
        plan.request = request->object.handle;
        if (!tsearch(duplicate(&plan, 1, sizeof plan), &plans, compare_requests))
            die_of_memory("checking another buffer");
        return;
    }
    uintptr_t window = handle_of(call, ARG_WIN);
    for (struct buffer_use *use = plan.uses; use < plan.uses + plan.count; use++) {
        use->completers[1] = whole(window || request ? window : handle_of(call, ARG_FILE));
        use->completers[2] = (struct completer_name){window, (int)call_number(call, ARG_TARGET_RANK, 0)};
        begin(use, request);
    }
}

static void start_request(const struct request *request, struct call *call)
{
    const struct buffer_plan *plan = plan_of(request);
    for (int i = 0; plan && i < plan->count; i++) {
        struct buffer_use use = plan->uses[i];
        use.started = finding_call_of(call);
        if (use.ranges.count)
            use.ranges.items = duplicate(use.ranges.items, use.ranges.count, sizeof *use.ranges.items);
        begin(&use, request);
    }
}

static void start_partitions(struct call *call)
{
    const struct request *request = call_object(call, ARG_REQUEST);
    const struct buffer_plan *plan = plan_of(request);
    if (!plan || !plan->partition.count || request->phase == REQUEST_INACTIVE)
        return;
    struct buffer_use use = plan->uses[0];
    use.started = finding_call_of(call);
    const int *list = call_pointer(call, ARG_PARTITION_LIST);
    int64_t first = call->arguments[ARG_PARTITION];
    if (call_has(call, ARG_PARTITION_LIST)) {
        for (int i = 0; i < first; i++)
            add_block(&use, nth(plan->partition, list[i]));
    } else {
        struct call_block block = nth(plan->partition, first);
        block.count *= call_number(call, ARG_LAST_PARTITION, first) - first + 1;
        add_block(&use, block);
    }
    begin(&use, request);
}

static bool is_split(const struct call *call, const char *half)
{
    return call_has(call, ARG_FILE) && strstr(call->name, half);
}

static bool has_buffers(const struct call *call)
{
    return call_has(call, ARG_SEND_BUFFER) || call_has(call, ARG_RECEIVE_BUFFER);
}

static bool outlasts_call(const struct call *call)
{
    return call_has(call, ARG_NEW) || call_has(call, ARG_WIN) || is_split(call, "_begin");
}

static void before(struct call *call)
{
    buffer_uses_enter_library();
    switch (call->function->id) {
    /* Once these have returned, other ranks may already write to a buffer that lies in a window. */
    case FUNCTION_Win_fence:
    case FUNCTION_Win_complete:
    case FUNCTION_Win_unlock:
    case FUNCTION_Win_unlock_all:
    case FUNCTION_Win_flush:
    case FUNCTION_Win_flush_all:
    case FUNCTION_Win_flush_local:
    case FUNCTION_Win_flush_local_all:
    case FUNCTION_Win_complete_locally:
    case FUNCTION_Win_free:
        buffer_uses_end(
            (struct completer_name){handle_of(call, ARG_WIN), (int)call_number(call, ARG_TARGET_RANK, NO_TARGET)}, call,
            true);
        break;
    case FUNCTION_Cancel:
    case FUNCTION_Request_free:
    case FUNCTION_Request_wrap: /* the buffer is a copy that belongs to the Fortran library */
        forget(call_request_count(call) ? call_request(call, 0) : NULL, call, call->function->id == FUNCTION_Cancel);
        break;
    case FUNCTION_File_expect_temporary:
        expects_temporary = true;
        break;
    default:
        if (is_split(call, "_end") || is_split(call, "_close")) {
            buffer_uses_end(whole(handle_of(call, ARG_FILE)), call, true);
        } else if (has_buffers(call) && !outlasts_call(call)) {
            struct buffer_plan plan;
            make_plan(&plan, call);
            for (int i = 0; i < plan.count; i++)
                buffer_use_check(&plan.uses[i]);
            empty_plan(&plan);
        }
    }
}

static void after_success(struct call *call)
{
    switch (call->function->id) {
    case FUNCTION_Pready:
    case FUNCTION_Pready_range:
    case FUNCTION_Pready_list:
        start_partitions(call);
        break;
    case FUNCTION_Parrived: /* part of the buffer is the program's again */
        if (*(const int *)call_pointer(call, ARG_FLAG))
            forget(call_object(call, ARG_REQUEST), call, true);
        break;
    default:
        if (has_buffers(call) && outlasts_call(call) && !expects_temporary)
            start_operation(call);
    }
}

/* MPI_Request_get_status and its kin let the program use the buffers of complete requests. */
static void after_look(struct call *call)
{
    bool is_single = call->function->id == FUNCTION_Request_get_status;
    for (int i = 0; i < (is_single ? 1 : call_request_count(call)); i++) {
        const struct request *request = is_single ? call_object(call, ARG_REQUEST) : call_request(call, i);
        if (request && request->phase == REQUEST_COMPLETE)
            buffer_uses_end(whole(request->object.handle), call, true);
    }
}

static void after(struct call *call)
{
    uintptr_t handle;
    for (int i = 0; (handle = call_next_completed(call, &i)); i++)
        buffer_uses_end(whole(handle), call, true);
    if (call->function->flags & CALL_POLLS && strstr(call->name, "get_status"))
        after_look(call);
    else if (!call->error && call->function->flags & CALL_STARTS_REQUESTS)
        for (int i = 0; i < call_request_count(call); i++)
            start_request(call_request(call, i), call);
    else if (!call->error)
        after_success(call);
    if (has_buffers(call))
        expects_temporary = false;
    buffer_uses_leave_library();
}

void buffer_checks_start(void)
{
    static struct observer observer = {.before = before, .after = after};
    is_under_valgrind = process_is_under_valgrind();
    service_thread.before_turn = buffer_uses_enter_library;
    service_thread.after_turn = buffer_uses_leave_library;
    calls_observe(&observer);
}
