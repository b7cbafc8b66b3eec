/* A put or get as remote copies, one for each run at the target. An origin with gaps goes through a packed buffer. */
#include "window/rdma.h"

#include "base/memory.h"
#include "collective/collective.h"
#include "job/peers.h"
#include "message/core/loss.h"
#include "transport/transport.h"
#include "window/bulk.h"
#include "window/failure.h"
#include "window/remote.h"

enum {
    /* A copy costs about as much as a message of this many bytes, so more and shorter runs than these go as messages.
     */
    FEW_RUNS = 16,
    SHORT_RUN_BYTES = 2048,
    PACKED_BYTES_LIMIT = 16 << 20,
    COPIES_LIMIT = 64 /* under way to one target, each perhaps in a registered buffer */
};

struct rdma_transfer {
    struct win *win; /* retained */
    struct target *target;
    struct list link;
    int parts; /* under way, and one while `is_starting` */
    bool is_starting;
    bool is_staged; /* a put whose bytes the transport has taken */
    struct request *request;
    char *packed;
    void *result;
    struct datatype *result_type; /* retained, if `packed` is to be unpacked */
    int64_t bytes;
};

static bool is_over_fabric(int peer)
{
    return transports.fabric && !peer_is_external(peer) && transports_shm_member(peer) < 0;
}

/* `peer` is one that the fabric reaches. */
static void register_own_memory(struct win *win, int peer)
{
    struct remote_place *own = &win->targets[win->comm->rank].place;
    *own = (struct remote_place){0};
    win->registrar = peer_get(peer)->link.transport;
    win->registration = win->registrar->register_memory(win->base, (size_t)win->size, true, own);
}

int rdma_expose(struct win *win)
{
    bool is_wanted = false;
    int peer = -1;
    for (const struct target *target = win->targets; target < win->targets + win->comm->size; target++) {
        is_wanted |= target->exposure.has_fabric;
        peer = peer < 0 && is_over_fabric(target->peer) ? target->peer : peer;
    }
    if (!is_wanted || win->mapping || win->flavor == MPI_WIN_FLAVOR_DYNAMIC)
        return MPI_SUCCESS;
    struct remote_place *own = &win->targets[win->comm->rank].place;
    if (peer >= 0 && win->host_size)
        register_own_memory(win, peer);
    struct remote_place *all = allocate((size_t)win->comm->size, sizeof *all);
    int error = collective_allgather_bytes(own, sizeof *own, all, win->comm);
    for (int rank = 0; rank < win->comm->size && !error; rank++) {
        struct target *target = &win->targets[rank];
        target->place = all[rank];
        target->is_exposed = remote_place_exists(&all[rank]) && is_over_fabric(target->peer);
        win->is_exposed |= remote_place_exists(&all[rank]);
    }
    free(all);
    return error;
}

/* A fabric that has closed has ended its registrations. */
void rdma_conceal(struct win *win)
{
    if (win->registration && transports.fabric && win->targets[win->comm->rank].place.restarts == transports.restarts)
        win->registrar->deregister_memory(win->registration);
}

void rdma_resume(struct win *win)
{
    win->registration = NULL;
    for (struct target *target = win->targets; win->is_exposed && target < win->targets + win->comm->size; target++) {
        target->place = (struct remote_place){0};
        target->is_exposed = target != &win->targets[win->comm->rank] && is_over_fabric(target->peer);
    }
}

void rdma_tell_place(struct win *win, int rank)
{
    if (!win->registration && win->host_size && is_over_fabric(window_peer(win, rank)))
        register_own_memory(win, window_peer(win, rank));
    if (win->registration)
        window_send(win, rank, VERB_LOCATED, &win->targets[win->comm->rank].place, sizeof(struct remote_place));
}

bool rdma_take_place(struct win *win, int rank, const void *payload, size_t length)
{
    struct target *target = &win->targets[rank];
    if (length != sizeof target->place || !win->is_exposed || rank == win->comm->rank)
        return false;
    memcpy(&target->place, payload, length);
    target->is_exposed = is_over_fabric(target->peer);
    return true;
}

static const struct datatype *local_type(const struct operation *operation)
{
    return operation->action.fetches ? operation->result_type : operation->origin_type;
}

static bool may_be_before_fence(const struct win *win, const struct target *target)
{
    return win->has_passed_fence && target->passed_fences != win->passed_fences && target->lock != LOCK_HELD;
}

/* The target keeps the request until it has left the fence. */
static int await_fence(struct win *win, int rank)
{
    uint64_t passed = win->passed_fences;
    int error = remote_ping(win, rank);
    if (!error)
        win->targets[rank].passed_fences = passed;
    return error;
}

/* A copy could overtake messages that are unconfirmed, such as an accumulate. A short one is not worth waiting for.
 * The fabric never gets device memory. */
bool rdma_suits(const struct win *win, const struct operation *operation)
{
    const struct target *target = &win->targets[operation->rank];
    if (!target->is_exposed || operation->is_atomic || target->is_dirty || !list_is_empty(&target->awaited) ||
        (win->after_fence && may_be_before_fence(win, target) && operation->bytes < SHORT_RUN_BYTES) ||
        (!local_type(operation)->direct && (local_type(operation)->place || operation->bytes > PACKED_BYTES_LIMIT)))
        return false;
    int64_t left = max64(FEW_RUNS, operation->bytes / SHORT_RUN_BYTES);
    for (int64_t offset = 0; offset < operation->bytes && left >= 0;) {
        struct runs runs = datatype_runs_at(operation->target_type, offset, operation->bytes - offset);
        offset += runs.length * runs.count;
        left -= runs.count;
    }
    return left >= 0;
}

static void release(struct rdma_transfer *transfer)
{
    if (--transfer->parts)
        return;
    list_remove(&transfer->link);
    if (transfer->result_type && !transfer->win->failure)
        datatype_unpack(transfer->result_type, transfer->result, 0, transfer->packed, (size_t)transfer->bytes);
    if (transfer->result_type)
        object_release(&transfer->result_type->object);
    remote_end_request(transfer->win, transfer->target, transfer->request);
    transfer->target->staged_puts -= transfer->is_staged;
    bulk_end(transfer->target);
    object_release(&transfer->win->object);
    free(transfer->packed);
    free(transfer);
}

static void on_copied(void *subject)
{
    struct rdma_transfer *transfer = subject;
    transfer->win->copies--;
    if (--transfer->target->copies == 0 && unlikely(transfer->win->failure))
        window_confirm_stop(transfer->target);
    release(transfer);
}

void rdma_forget_copies(struct win *win, struct target *target)
{
    win->copies -= target->copies;
    target->copies = 0;
    window_break(win, loss_class(), peer_get(target->peer)->loss);
    LIST_FOR_EACH(link, &win->rdma_transfers) {
        struct rdma_transfer *transfer = CONTAINER_OF(link, struct rdma_transfer, link);
        if (transfer->target == target) {
            transfer->parts = transfer->is_starting + 1;
            release(transfer);
        }
    }
}

static bool has_room(void *target)
{
    return ((struct target *)target)->copies < COPIES_LIMIT;
}

static bool has_no_parts(void *transfer)
{
    return ((struct rdma_transfer *)transfer)->parts == 1;
}

static bool try_copy(struct rdma_transfer *transfer, struct remote_copy *copy, int64_t length)
{
    struct link *link = &peer_get(transfer->target->peer)->link;
    copy->length = (size_t)length;
    if (!link->transport->copy || !link->transport->copy(link, copy))
        return false;
    transfer->parts++;
    transfer->target->copies++;
    transfer->win->copies++;
    return true;
}

/* Starts some of a run, and gives how much. One that is short or cannot be registered is staged. */
static int64_t start_part(struct rdma_transfer *transfer, struct remote_copy copy, int64_t length, bool *may_borrow,
                          bool *has_borrowed)
{
    if (length >= BULK_BYTES && *may_borrow && (*may_borrow = try_copy(transfer, &copy, length))) {
        *has_borrowed = true;
        return length;
    }
    length = min64(length, COPY_STAGED_BYTES);
    return try_copy(transfer, &copy, length) ? length : 0;
}

int rdma_operate(struct win *win, const struct operation *operation, struct request **request, bool *is_started)
{
    struct target *target = &win->targets[operation->rank];
    if (unlikely(target->place.restarts != transports.restarts)) {
        target->is_exposed = false;
        window_send(win, operation->rank, VERB_LOCATE, NULL, 0);
        return MPI_SUCCESS;
    }
    int error = may_be_before_fence(win, target) ? await_fence(win, operation->rank) : MPI_SUCCESS;
    if (error || (error = remote_begin_transfer(win, operation->rank)))
        return error;
    bool writes = !operation->action.fetches, may_borrow = true, has_borrowed = false;
    int64_t bytes = operation->bytes, offset = 0;
    struct rdma_transfer *transfer = allocate(1, sizeof *transfer);
    *transfer = (struct rdma_transfer){object_retain(&win->object), target,        .parts = 1, .is_starting = true,
                                       .result = operation->result, .bytes = bytes};
    list_append(&win->rdma_transfers, &transfer->link);
    target->transfers++;
    char *local = displace(writes ? operation->origin : operation->result, local_type(operation)->true_lb);
    if (!local_type(operation)->direct)
        local = transfer->packed = allocate((size_t)bytes, 1);
    if (transfer->packed && writes)
        datatype_pack(operation->origin_type, operation->origin, 0, local, (size_t)bytes);

    for (int64_t length = 1; offset < bytes && length; offset += length) {
        if (!has_room(target) && (error = window_wait(win, has_room, target)))
            break;
        struct runs runs = datatype_runs_at(operation->target_type, offset, bytes - offset);
        struct remote_copy copy = {local + offset, 0, target->place, writes, on_copied, transfer};
        copy.place.address += (uint64_t)(operation->displacement + runs.at);
        length = start_part(transfer, copy, runs.length, &may_borrow, &has_borrowed);
    }
    *is_started = offset == bytes;
    if (!*is_started) {
        error = error || has_no_parts(transfer) ? error : window_wait(win, has_no_parts, transfer);
    } else if (writes && (!has_borrowed || transfer->packed)) {
        transfer->is_staged = true;
        target->staged_puts++;
    } else {
        transfer->result_type = transfer->packed ? object_retain(&operation->result_type->object) : NULL;
        if (request)
            transfer->request = remote_tie_to_peer(*request = request_create_for(&win->object), target->peer);
    }
    transfer->is_starting = false;
    release(transfer);
    return error;
}
