/* Staging the buffers of a collective. Blocks that are only moved are packed, so the host memory is no more than the
 * data. Operands keep their layout, which a user's op expects, and by which all ranks choose the algorithm. */
#include "collective/device_call.h"

#include "base/memory.h"
#include "collective/shm_collective.h"
#include "message/core/wire.h"
#include "object/error.h"

enum { STEP_SPOILER = 4 }; /* any bit of a step's signature that is part of its hash */

/* One of the two buffers of a call. */
struct call_side {
    struct row *row;
    int size;
    const int *ranks; /* of neighbours; the blocks of MPI_PROC_NULL are not touched */
};

static void begin(struct device_call *call, const struct datatype *sent, const struct datatype *received,
                  struct comm *comm, enum form form)
{
    memset(call, 0, offsetof(struct device_call, copies.small_scratch));
    call->comm = object_retain(&comm->object);
    call->form = form & ~FORM_PLACED;
    call->sent = sent;
    call->received = received;
    if (form_blocks(call->form)) /* Others outlast this struct, and so cannot use its own small scratch. */
        schedule_clear(&call->copies);
}

static void add_copy(struct device_call *call, struct array device, struct array host, bool is_in)
{
    if (!array_bytes(device))
        return;
    struct step *step = schedule_append(&call->copies, STEP_COPY, is_in ? host : device);
    step->from = is_in ? device : host;
    object_retain(&step->data.type->object);
    object_retain(&step->from.type->object);
    call->copies_in += is_in;
}

static int run_copies(const struct device_call *call, size_t first, size_t end)
{
    int error = MPI_SUCCESS;
    for (size_t at = first; at < end && !error; at++) {
        const struct step *step = &call->copies.steps[at];
        datatype_copy(step->data.base, step->data.type, step->from.base, step->from.type, array_bytes(step->from));
        error = device_take_failure();
    }
    return error;
}

/* A rank that has failed still takes part, so that the others learn of it. */
static void copy_in(struct device_call *call)
{
    if (!call->is_on_device)
        return;
    call->comm->device_call = call;
    if (!form_blocks(call->form))
        return;
    call->error = call->copies.lacking ? schedule_fail_lacking(&call->copies) : run_copies(call, 0, call->copies_in);
    if (!call->error)
        return;
    call->why = duplicate_text(error_explanation());
    call->comm->step_spoiler = STEP_SPOILER;
}

static bool is_touched(struct call_side side, int index)
{
    return !side.ranks || side.ranks[index] != MPI_PROC_NULL;
}

/* Whether any block is in GPU memory. Blocks with types of their own may each lie elsewhere, and get their twins here.
 */
static bool locate(struct device_call *call, struct call_side side)
{
    struct row *row = side.row;
    if (!row->types)
        return row->first.type && row->first.type->place;
    struct datatype **twins = schedule_notes(&call->copies, (size_t)side.size, sizeof(struct datatype *));
    bool is_on_device = false;
    for (int index = 0; index < side.size; index++) {
        struct array block = row_block(row, index);
        twins[index] = datatype_at(block.type, block.base, is_touched(side, index) ? block.count : 0);
        is_on_device |= twins[index]->place != NULL;
    }
    *row = (struct row){{row->first.base, 0, datatype_byte}, row->counts, row->displacements, twins, .has_twins = true};
    return is_on_device;
}

/* Messages copy a long block in a pipeline, or from device to device. Shared memory would take it in small pieces, and
 * could not pass a failure on. */
static bool stays_on_device(const struct device_call *call, enum collective_kind kind, struct call_side side)
{
    int own = kind == COLLECTIVE_ALLTOALLV && !comm_is_inter(call->comm) ? call->comm->rank : -1;
    int64_t bytes = 0, blocks = 0;
    for (int index = 0; index < side.size; index++) {
        int64_t each = index != own && is_touched(side, index) ? array_bytes(row_block(side.row, index)) : 0;
        bytes += each;
        blocks += each > 0;
    }
    return blocks && bytes > blocks * EAGER_LIMIT &&
           !shm_collective_may_take(kind, bytes / blocks, call->comm, call->form);
}

static struct row packed_row(struct device_call *call, struct call_side side)
{
    const struct row *row = side.row;
    struct row packed = {.first = schedule_bytes(&call->copies, row_bytes(row, side.size)), .repeated = row->repeated};
    packed.first.count = row->counts.values ? 0 : array_bytes(row->first);
    if (!row->counts.values)
        return packed;
    int64_t *counts = schedule_notes(&call->copies, 2 * (size_t)side.size, sizeof *counts),
            *starts = counts + side.size;
    for (int index = 0; index < side.size; index++) {
        counts[index] = array_bytes(row_block(row, index));
        starts[index] = index ? starts[index - 1] + counts[index - 1] : 0;
    }
    packed.counts = (struct numbers){counts, sizeof *counts};
    packed.displacements = (struct numbers){starts, sizeof *starts};
    return packed;
}

/* Blocks that follow one another make one copy, unless they have their own types: then they may be in two allocations.
 */
static void add_blocks(struct device_call *call, struct call_side side, const struct row *packed, int first, int end,
                       bool is_in)
{
    struct array device = array_of_nothing(), host = device;
    for (int index = first; index < end; index++) {
        struct array block = row_block(side.row, index), room = row_block(packed, index);
        if (!room.count || !is_touched(side, index))
            continue;
        if (host.count && !side.row->has_twins && block.base == array_slice(device, device.count, 0).base &&
            room.base == array_slice(host, host.count, 0).base) {
            device.count += block.count;
            host.count += room.count;
        } else {
            add_copy(call, device, host, is_in);
            device = block;
            host = room;
        }
    }
    add_copy(call, device, host, is_in);
}

/* Copies in the blocks of `read`, and if the side `is_written`, copies out all but `kept`, which may be -1. */
static void stage_side(struct device_call *call, enum collective_kind kind, struct call_side side, struct run read,
                       bool is_written, int kept)
{
    if (!locate(call, side))
        return;
    call->is_on_device = true;
    if (stays_on_device(call, kind, side))
        return;
    struct row packed = packed_row(call, side);
    if (call->copies.lacking) /* The call fails at its first step, for which twins will do. */
        return;
    add_blocks(call, side, &packed, (int)read.first, (int)(read.first + read.count), true);
    if (is_written) {
        add_blocks(call, side, &packed, 0, kept, false);
        add_blocks(call, side, &packed, kept + 1, side.size, false);
    }
    *side.row = packed;
}

void device_call_move(struct device_call *call, enum collective_kind kind, struct row *sent, struct row *received,
                      bool in_place, int root, struct comm *comm, enum form form)
{
    begin(call, sent->first.type, received->first.type, comm, form);
    bool is_bcast = kind == COLLECTIVE_BCAST, is_root = collective_is_root(root, comm);
    bool gathers = kind == COLLECTIVE_GATHER || kind == COLLECTIVE_GATHERV;
    bool scatters = kind == COLLECTIVE_SCATTER || kind == COLLECTIVE_SCATTERV;
    bool exchanges = kind == COLLECTIVE_ALLTOALL || kind == COLLECTIVE_ALLTOALLV;
    struct call_side from = {sent, scatters || exchanges ? comm->peer_count : 1, NULL};
    struct call_side to = {received, scatters || is_bcast ? 1 : comm->peer_count, NULL};
    if (kind == COLLECTIVE_NEIGHBORS) {
        const struct neighbors *neighbors = comm->neighbors;
        if (!sent->repeated)
            from = (struct call_side){sent, neighbors->destination_count, neighbors->destinations};
        to = (struct call_side){received, neighbors->source_count, neighbors->sources};
    }
    struct run needed = {0}; /* of the blocks that are received */
    if (in_place && !gathers)
        needed = exchanges ? (struct run){0, to.size} : (struct run){comm->rank, 1};
    if (is_bcast ? is_root : scatters || !in_place)
        stage_side(call, kind, from, (struct run){0, from.size}, false, -1);
    if (is_bcast ? !is_root : !scatters || !in_place)
        stage_side(call, kind, to, needed, true, in_place && gathers && !comm_is_inter(comm) ? root : -1);
    copy_in(call);
}

void device_call_reduce(struct device_call *call, struct array *input, struct array *result, struct comm *comm,
                        enum form form)
{
    struct datatype *plain = datatype_plain(input->type);
    begin(call, plain, NULL, comm, form);
    struct array from = {input->base, input->count, datatype_at(plain, input->base, input->count)};
    struct array to = {result->base, result->count, datatype_at(plain, result->base, result->count)};
    input->type = result->type = plain;
    call->is_on_device = from.type->place || to.type->place;
    if (from.type->place) {
        *input = schedule_array(&call->copies, from.count, plain);
        add_copy(call, from, *input, true);
    }
    if (from.type->place && to.base == from.base)
        result->base = input->base;
    else if (to.type->place)
        *result = schedule_array(&call->copies, to.count, plain);
    if (to.type->place)
        add_copy(call, to, *result, false);
    copy_in(call);
}

static void append_steps(struct schedule *schedule, const struct step *steps, size_t first, size_t end)
{
    for (size_t at = first; at < end; at++) {
        const struct step *step = &steps[at];
        *schedule_append(schedule, step->kind, step->data) = *step;
        if (step->kind == STEP_COPY && (step->data.type->place || step->from.type->place))
            schedule_append(schedule, STEP_VERIFY, array_of_nothing())->has_failed = false;
    }
}

void device_call_attach(struct comm *comm, struct schedule *schedule, struct agreement *agreement)
{
    struct device_call *call = comm->device_call;
    struct schedule *copies = &call->copies;
    bool blocks = form_blocks(call->form);
    size_t length = schedule->length;
    struct step *steps = duplicate(schedule->steps, length, sizeof *steps);
    comm->device_call = NULL;
    agreement->sent = agreement->sent ? call->sent : NULL;
    agreement->received = agreement->received ? call->received : NULL;
    /* A call that has failed touches no data, so it lacks nothing, and the ranks stay in step. */
    schedule->lacking = call->error ? 0 : max64(schedule->lacking, copies->lacking);
    schedule->length = 0;
    if (call->error)
        schedule_append(schedule, STEP_VERIFY, array_of_nothing())->has_failed = true;
    if (!blocks)
        append_steps(schedule, copies->steps, 0, call->copies_in);
    append_steps(schedule, steps, 0, length);
    free(steps);
    if (blocks)
        return;
    schedule_wait(schedule);
    append_steps(schedule, copies->steps, call->copies_in, copies->length);
    schedule_take_scratch(schedule, copies);
}

int device_call_end(struct device_call *call, int error)
{
    struct schedule *copies = &call->copies;
    call->comm->device_call = NULL;
    call->comm->step_spoiler = 0;
    if (call->error)
        error = device_outcome(fail(call->error, "%s", call->why));
    else if (!error && form_blocks(call->form))
        error = run_copies(call, call->copies_in, copies->length);
    for (size_t at = 0; at < copies->length; at++) {
        object_release(&copies->steps[at].data.type->object);
        object_release(&copies->steps[at].from.type->object);
    }
    schedule_destroy(copies);
    free(call->why);
    object_release(&call->comm->object);
    return error;
}
