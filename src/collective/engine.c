/* Runs schedules over messages.
 *
 * After a failure a schedule still goes through its transfers, so that nobody waits for ever, but it touches no data:
 * it discards what it receives, and sends empty messages that make their receivers fail too. If it then has to sleep,
 * the ranks may be running different algorithms, and it is abandoned. On a communicator that is not whole, it sends
 * nothing more: all members learn of that by themselves, and would take those messages for a mismatch.
 *
 * The failure of a GPU's driver spreads alike, but its messages say that the ranks agree, so nobody is abandoned. */
#include "collective/engine.h"

#include "base/call.h"
#include "base/memory.h"
#include "base/process.h"
#include "base/settings.h"
#include "collective/device_call.h"
#include "collective/mismatch.h"
#include "collective/parcels.h"
#include "job/job.h"
#include "message/core/internal.h"
#include "message/core/loss.h"
#include "message/core/origin.h"
#include "message/core/wire.h"
#include "object/error.h"

#include <inttypes.h>

enum {
    KEPT_OPERATIONS = 8,
    /* The kernel copies a block in up to three times as long as the root would (row "latency 256 KiB"). */
    LEAST_KERNEL_COPIERS = 4,
    /* Real signatures are odd. */
    FAILED_SIGNATURE = 2,
    /* The same for every call, so that ranks that disagree still complete the argument check. */
    ARGUMENT_CHECK_SIGNATURE = 1
};

struct schedule_run {
    struct request *request; /* a blocking operation has none, until it has a failure to record */
    size_t next_step;
    int unfinished; /* transfers in flight, plus one while steps are being started */
    bool blocking;
    bool peers_copy; /* its long blocks, all at once */
    struct pending_collective pending;
    struct task task;
    struct schedule schedule;
};

static struct schedule_run *kept[KEPT_OPERATIONS];
static int kept_count;

/* Returns the request in which the failure is to be recorded. */
static COLD struct request *mark_failed(struct schedule_run *operation)
{
    operation->pending.has_failed = true;
    operation->pending.blames_driver = false;
    if (!operation->request)
        operation->request = request_create(NULL, operation->pending.comm);
    return operation->request;
}

static COLD void blame_driver(struct schedule_run *operation, const char *why)
{
    if (operation->pending.has_failed)
        return;
    request_fail(mark_failed(operation), MPI_ERR_OTHER, "%s", why);
    operation->pending.blames_driver = true;
}

/* Only a driver's failure gives a transfer MPI_ERR_OTHER. After one, the receives expect no data. */
static COLD void inherit_failure(struct schedule_run *operation, const struct request *transfer)
{
    bool differs = transfer->error == MPI_ERR_NOT_SAME || transfer->error == MPI_ERR_TRUNCATE;
    if (differs && operation->pending.has_failed && operation->pending.blames_driver)
        return;
    if (transfer->error == MPI_ERR_OTHER)
        blame_driver(operation, transfer->explanation);
    else if (transfer->error == MPI_ERR_NOT_SAME)
        request_fail(mark_failed(operation), MPI_ERR_NOT_SAME, MISMATCH, transfer->source);
    else
        request_inherit_failure(mark_failed(operation), transfer);
}

static void finish_transfer(struct schedule_run *operation, struct request *transfer)
{
    if (unlikely(transfer->error))
        inherit_failure(operation, transfer);
    request_free(transfer);
}

static void on_transfer_complete(struct request *transfer)
{
    struct schedule_run *operation = transfer->state;
    finish_transfer(operation, transfer);
    if (--operation->unfinished == 0 && !operation->blocking)
        progress_defer(&operation->task);
}

static struct request *post_transfer(const struct schedule_run *operation, const struct step *step)
{
    const struct comm *comm = operation->pending.comm;
    struct internal_message message = {
        .context = operation->pending.context,
        .source = step->kind == STEP_SEND ? comm->rank : step->rank,
        .tag = operation->pending.tag | (step->remote ? REMOTE_TAG : 0),
        .signature = operation->pending.signature,
        .base = step->data.base,
        .count = step->data.count,
        .type = step->data.type,
    };
    if (unlikely(step->is_parcel) && step->kind == STEP_SEND)
        message.count = *step->length;
    else if (unlikely(step->is_parcel))
        message.signature |= SIGNATURE_MAY_BE_SHORT;
    else if (unlikely(operation->peers_copy) && array_bytes(step->data) > EAGER_LIMIT)
        message.signature |= SIGNATURE_PEER_COPIES;
    if (unlikely(operation->pending.has_failed)) {
        message.signature = operation->pending.blames_driver ? SIGNATURE_DRIVER_FAILED : FAILED_SIGNATURE;
        message.count = 0;
    }
    int peer = group_peer(step->remote ? comm->peers : comm->group, step->rank);
    if (step->kind == STEP_SEND)
        return internal_send(&message, peer);
    if (step->kind == STEP_RECEIVE || operation->pending.has_failed)
        return internal_receive(&message, peer, NULL);
    struct fold fold = {op_kernel(operation->schedule.op, message.type), displace(step->other, message.type->true_lb),
                        step->other_is_left};
    return internal_receive(&message, peer, &fold);
}

static void start_transfer(struct schedule_run *operation, const struct step *step)
{
    struct request *transfer = post_transfer(operation, step);
    if (!transfer)
        return;
    if (transfer->phase == REQUEST_COMPLETE) {
        finish_transfer(operation, transfer);
        return;
    }
    transfer->state = operation;
    transfer->on_complete = on_transfer_complete;
    operation->unfinished++;
}

static COLD void fail_over_own_sizes(struct schedule_run *operation, int64_t sent, int64_t received)
{
    struct request *request = mark_failed(operation);
    request_fail(request, MPI_ERR_TRUNCATE, OWN_SIZES_DIFFER, sent, received);
    pending_collective_report_mismatch(&operation->pending, NULL, request->explanation);
}

static void copy(struct schedule_run *operation, struct array to, struct array from)
{
    int64_t bytes = array_bytes(from);
    if (likely(bytes == array_bytes(to)))
        datatype_copy(to.base, to.type, from.base, from.type, bytes);
    else
        fail_over_own_sizes(operation, bytes, array_bytes(to));
}

/* All ranks fail alike, so none waits for the steps that are left out. A notice would only cut their checks short. */
static COLD void compare(struct schedule_run *operation, const struct step *step)
{
    char why[ARGUMENT_CHECK_TEXT_BYTES];
    int error = step->compare(step->data, why);
    if (!error)
        return;
    request_fail(mark_failed(operation), error, "%s", why);
    operation->pending.is_abandoned = true;
    operation->next_step = operation->schedule.length;
}

/* A block that is coming by itself after all is discarded, or its sender would wait for ever. */
static COLD void report_label(void *operation, const struct receipt *receipt, int label)
{
    request_fail(mark_failed(operation), MPI_ERR_TRUNCATE,
                 "rank %d sent %s bytes than were expected; the ranks disagree on a count or a datatype", receipt->rank,
                 label > receipt->label ? "more" : "fewer");
    if (label == LABEL_DIRECT)
        start_transfer(operation, &(struct step){STEP_RECEIVE, .rank = receipt->rank, .data = array_of_nothing()});
}

/* A rank may have left out any number of collectives after an error, so their numbers no longer agree. */
static COLD void give_up_if_doomed(struct schedule_run *operation)
{
    const char *why;
    int error = pending_collective_doom(&operation->pending, &why);
    if (!error)
        return;
    request_fail(mark_failed(operation), error, "%s", why);
    operation->pending.is_abandoned = true;
    operation->next_step = operation->schedule.length;
}

/* Starts steps until one has to wait. True once all are over. No transfer may be in flight. */
static bool advance(struct schedule_run *operation)
{
    const struct schedule *schedule = &operation->schedule;
    /* A user's op runs without the lock; the extra count keeps other threads from advancing meanwhile. */
    operation->unfinished = 1;
    while (operation->next_step < schedule->length) {
        const struct step *step = &schedule->steps[operation->next_step++];
        if (step->kind == STEP_WAIT) {
            if (operation->unfinished > 1)
                break;
        } else if (step->kind <= STEP_FOLD) {
            start_transfer(operation, step);
        } else if (unlikely(operation->pending.has_failed)) {
            continue;
        } else if (step->kind == STEP_COPY) {
            copy(operation, step->data, step->from);
        } else if (step->kind == STEP_COMBINE) {
            if (step->data.count)
                op_combine(schedule->op, step->data.type, step->data.base, step->left, step->right, step->data.count);
        } else if (unlikely(step->kind == STEP_COMPARE)) {
            compare(operation, step);
        } else if (step->kind == STEP_REGROUP) {
            parcels_regroup(step->hop);
        } else if (step->kind == STEP_INSPECT) {
            parcels_inspect(step->hop, report_label, operation);
        } else if (step->has_failed || device_take_failure()) {
            blame_driver(operation, error_explanation());
        }
    }
    return --operation->unfinished == 0;
}

static void resume(struct task *task)
{
    struct schedule_run *operation = CONTAINER_OF(task, struct schedule_run, task);
    if (!advance(operation)) {
        progress_overlap();
        return;
    }
    pending_collective_end(&operation->pending);
    if (unlikely(operation->pending.has_failed))
        pending_collective_report_failure(&operation->pending);
    request_complete(operation->request);
}

static void cancel_if_own(struct request *transfer, void *operation)
{
    if (transfer->on_complete == on_transfer_complete && transfer->state == operation)
        internal_cancel(transfer);
}

static void abandon(struct pending_collective *pending, int error, const char *why)
{
    struct schedule_run *operation = CONTAINER_OF(pending, struct schedule_run, pending);
    request_fail(mark_failed(operation), error, "%s", why);
    operation->next_step = operation->schedule.length;
    requests_visit_active(cancel_if_own, operation);
}

static inline ALWAYS_INLINE void rewind_operation(struct schedule_run *operation)
{
    operation->next_step = 0;
    operation->pending.has_failed = false;
    operation->pending.abandon = abandon;
    pending_collective_begin(&operation->pending);
    if (unlikely(!comm_is_whole(operation->pending.comm)))
        give_up_if_doomed(operation);
    if (unlikely(operation->schedule.lacking)) {
        int error = schedule_fail_lacking(&operation->schedule);
        request_fail(mark_failed(operation), error, "%s", error_explanation());
    }
}

static void hold(struct object *object, bool held)
{
    if (held)
        object_retain(object);
    else
        object_release(object);
}

/* The program may free these while the operation is pending. */
static inline ALWAYS_INLINE void hold_objects(struct schedule_run *operation, bool held)
{
    const struct schedule *schedule = &operation->schedule;
    hold(&operation->pending.comm->object, held);
    if (schedule->op)
        hold(&schedule->op->object, held);
    for (const struct step *step = schedule->steps; step && step != schedule->steps + schedule->length; step++) {
        if (step->kind != STEP_WAIT)
            hold(&step->data.type->object, held);
        if (step->kind == STEP_COPY)
            hold(&step->from.type->object, held);
    }
}

static void destroy(struct schedule_run *operation)
{
    schedule_destroy(&operation->schedule);
    free(operation);
}

static void retire(struct schedule_run *operation)
{
    hold_objects(operation, false);
    if (kept_count == KEPT_OPERATIONS) {
        destroy(operation);
        return;
    }
    schedule_clear(&operation->schedule);
    kept[kept_count++] = operation;
}

static int start(struct request *request)
{
    struct schedule_run *operation = request->state;
    if (operation->schedule.op)
        process_note_float_mode(); /* for the service thread */
    rewind_operation(operation);
    resume(&operation->task);
    return MPI_SUCCESS;
}

static int release(struct request *request)
{
    retire(request->state);
    return MPI_SUCCESS;
}

static const struct request_methods nonblocking_methods = {.release = release, .cannot_be_freed_while_active = true};
static const struct request_methods persistent_methods = {
    .start = start, .release = release, .cannot_be_freed_while_active = true};

static bool transfers_are_over(void *operation)
{
    return ((struct schedule_run *)operation)->unfinished == 0;
}

static int run_blocking(struct schedule_run *operation)
{
    static const struct condition over = {.holds = transfers_are_over};
    operation->request = NULL;
    rewind_operation(operation);
    while (!advance(operation))
        progress_wait_for(&over, operation);
    pending_collective_end(&operation->pending);
    struct request *failure = operation->request;
    if (unlikely(failure))
        pending_collective_report_failure(&operation->pending);
    retire(operation);
    if (likely(!failure))
        return MPI_SUCCESS;
    request_complete(failure);
    return request_finish(failure, NULL);
}

struct schedule *engine_schedule(void)
{
    if (likely(kept_count))
        return &kept[--kept_count]->schedule;
    mismatch_watch();
    struct schedule_run *operation = allocate_zeroed(1, sizeof *operation);
    operation->task.run = resume;
    schedule_clear(&operation->schedule);
    return &operation->schedule;
}

/* Hashes the arguments modulo primes, so that nearby values never collide. The root is left out on an
 * inter-communicator, whose groups name it differently. */
static uint32_t signature_of(struct agreement agreement, const struct op *op, const struct comm *comm, enum form form)
{
    enum { PROGRAM_CALLS = 3581, INTERNAL_CALLS = 509 };
    uint32_t call = collective_call_signature(agreement.kind, comm_is_inter(comm) ? 0 : agreement.root, op);
    call = unlikely(form == FORM_INTERNAL) ? PROGRAM_CALLS + call % INTERNAL_CALLS : call % PROGRAM_CALLS;
    return call << SIGNATURE_SIZE_BITS | (uint32_t)((uint64_t)agreement.bytes % 2039) << 1 | 1;
}

static bool is_root_of_many_blocks(struct agreement agreement, const struct comm *comm)
{
    enum collective_kind kind = agreement.kind;
    return comm->peer_count > LEAST_KERNEL_COPIERS && !job.oversubscribed && collective_is_root(agreement.root, comm) &&
           (kind == COLLECTIVE_GATHER || kind == COLLECTIVE_GATHERV || kind == COLLECTIVE_SCATTER ||
            kind == COLLECTIVE_SCATTERV);
}

int engine_launch(struct schedule *schedule, struct comm *comm, struct agreement agreement, enum form form,
                  struct request **request)
{
    struct schedule_run *operation = CONTAINER_OF(schedule, struct schedule_run, schedule);
    operation->blocking = form_blocks(form);
    operation->peers_copy = is_root_of_many_blocks(agreement, comm);
    pending_collective_assign(&operation->pending, comm,
                              unlikely(form == FORM_FINAL) ? FINAL_NUMBER
                                                           : collective_take_number(comm, !operation->blocking));
    operation->pending.tag |= form == FORM_PERSISTENT ? PERSISTENT_TAG : 0;
    operation->pending.signature = signature_of(agreement, schedule->op, comm, form);
    if (device_call_is_waiting(comm) && form != FORM_INTERNAL)
        device_call_attach(comm, schedule, &agreement);
    if (unlikely(settings.check) && argument_check_applies(comm)) {
        argument_check_prepend(schedule, comm, &agreement, form);
        operation->pending.signature = ARGUMENT_CHECK_SIGNATURE;
    }
    if (CHECKS_FULLY)
        operation->pending.site = call_current_site();
    hold_objects(operation, true);
    if (operation->blocking)
        return run_blocking(operation);

    *request = request_create(form == FORM_PERSISTENT ? &persistent_methods : &nonblocking_methods, comm);
    operation->request = *request;
    operation->request->state = operation;
    operation->task.suits_service = !schedule->op || schedule->op->code != OP_USER;
    if (form == FORM_NONBLOCKING)
        return start(*request);
    request_deactivate(operation->request);
    return MPI_SUCCESS;
}

struct buffer_move {
    const char *from;
    char *to;
};

static bool move_pointer(void **pointer, const struct buffer_move *move)
{
    uintptr_t offset = (uintptr_t)*pointer - (uintptr_t)move->from;
    if (offset < SEGMENT_BYTES)
        *pointer = move->to + offset;
    return offset < SEGMENT_BYTES;
}

/* A send that has begun stays empty: its receiver's copy has the bytes. */
static void move_receive(struct request *request, void *move)
{
    struct transfer *receive = &request->transfer;
    if (request->on_complete == on_transfer_complete && receive->stage == RECEIVE_POSTED &&
        move_pointer(&receive->base, move)) {
        receive->capacity = SEGMENT_BYTES;
        receive->signature |= SIGNATURE_MAY_BE_SHORT;
    }
}

void engine_move_staging(const struct comm *comm, const char *buffer, char *copy)
{
    struct pending_collective *pending = pending_blocking_schedule(comm);
    if (!pending)
        return;
    struct schedule *schedule = &CONTAINER_OF(pending, struct schedule_run, pending)->schedule;
    struct buffer_move move = {buffer, copy};
    bool is_used = false; /* If not, the schedule may have the copy from an earlier checkpoint. */
    for (size_t index = 0; index < schedule->length; index++) {
        struct step *step = &schedule->steps[index];
        if (step->kind == STEP_COPY) {
            is_used |= move_pointer(&step->data.base, &move) || move_pointer(&step->from.base, &move);
        } else if (step->kind <= STEP_RECEIVE && step->data.base == buffer && !step->data.count) {
            step->data.base = copy;
            step_carry_segment(step, SEGMENT_BYTES);
        }
    }
    if (!is_used)
        return;
    memcpy(copy, buffer, SEGMENT_BYTES);
    requests_visit_active(move_receive, &move);
}

void collectives_stop(void)
{
    while (kept_count)
        destroy(kept[--kept_count]);
    schedules_stop();
}
