/* An observer that follows requests and matched messages from the call that makes them to the one that ends them. */
#include "observe/traffic.h"

#include "base/memory.h"
#include "message/p2p/receive.h"

#include <assert.h>
#include <string.h>

static void (*listeners[2])(const struct traffic *traffic); /* the trace and the profile */
static int64_t latest_id;

/* The ids of what is under way, or 0. */
struct exchange {
    int64_t send, post;
    bool is_freed;
};

/* For each slot of the object table. */
static struct followed {
    struct exchange exchange;
    struct traffic pattern; /* what a persistent request does at each start; else it has no `comm` */
} * followed;
static size_t followed_count;

/* Of this thread's call. A callback within it must not communicate, and is left out if it does. */
static _Thread_local struct {
    const struct call *call;
    struct exchange exchange;
    struct comm *comm; /* retained, since the program may free it meanwhile */
} own;

static struct followed *followed_at(uintptr_t handle)
{
    size_t slot = abi_slot(handle);
    if (slot >= followed_count) {
        followed = reallocate(followed, 2 * slot + 1, sizeof *followed);
        memset(followed + followed_count, 0, (2 * slot + 1 - followed_count) * sizeof *followed);
        followed_count = 2 * slot + 1;
    }
    return &followed[slot];
}

static void tell(const struct traffic *traffic)
{
    listeners[0](traffic);
    if (listeners[1])
        listeners[1](traffic);
}

/* False if there is no such peer. */
static bool describe(struct traffic *traffic, enum traffic_kind kind, const struct comm *comm, int rank, int tag)
{
    bool is_post = kind == TRAFFIC_POST, is_any = is_post && rank == MPI_ANY_SOURCE;
    if (!is_any && (rank < 0 || rank >= comm->peer_count))
        return false;
    *traffic =
        (struct traffic){kind, comm, .rank = is_any ? ANY : rank, .peer = is_any ? ANY : group_peer(comm->peers, rank),
                         .tag = is_post && tag == MPI_ANY_TAG ? ANY : tag};
    return true;
}

static bool describe_side(struct traffic *traffic, enum traffic_kind kind, const struct call *call,
                          const struct comm *comm)
{
    bool sends = kind == TRAFFIC_SEND;
    if (!describe(traffic, kind, comm, (int)call_number(call, sends ? ARG_DEST : ARG_SOURCE, MPI_PROC_NULL),
                  (int)call_number(call, sends ? ARG_SEND_TAG : ARG_RECEIVE_TAG, 0)))
        return false;
    traffic->is_partitioned = call_has(call, ARG_PARTITIONS);
    traffic->bytes = call_bytes(call, sends ? ARG_SEND_BUFFER : ARG_RECEIVE_BUFFER);
    return true;
}

static void begin(struct exchange *exchange, struct traffic *traffic)
{
    *(traffic->kind == TRAFFIC_SEND ? &exchange->send : &exchange->post) = traffic->id = ++latest_id;
    tell(traffic);
}

static void withdraw(int64_t id)
{
    if (id)
        tell(&(struct traffic){TRAFFIC_WITHDRAWN, .id = id});
}

/* A message that was too long has been taken all the same. */
static bool has_failed(int error)
{
    return error && error != MPI_ERR_TRUNCATE;
}

static void end(struct exchange *exchange, bool is_withdrawn, const struct comm *comm, int source, int tag,
                int64_t bytes)
{
    struct traffic traffic;
    if (is_withdrawn)
        withdraw(exchange->send);
    if (exchange->post && !is_withdrawn &&
        describe(&traffic, exchange->is_freed ? TRAFFIC_UNSEEN : TRAFFIC_RECEIVED, comm, source, tag)) {
        traffic.bytes = bytes;
        traffic.id = exchange->post;
        tell(&traffic);
    } else {
        withdraw(exchange->post);
    }
    *exchange = (struct exchange){0};
}

static void end_request(const struct request *request)
{
    end(&followed_at(request->object.handle)->exchange, request->cancelled || has_failed(request->error), request->comm,
        request->source, request->tag, request->bytes);
}

static int (*release_sendrecv)(struct request *request);

/* By the end of a wait, the request's memory may serve another. So this runs when it is freed. */
static int release(struct request *request)
{
    if (request->phase == REQUEST_COMPLETE && followed)
        end_request(request);
    return request->methods->cancel ? release_sendrecv(request) : MPI_SUCCESS;
}

static void follow(struct request *request, struct exchange exchange)
{
    static const struct request_methods plain = {.release = release};
    static struct request_methods of_sendrecv; /* No other has methods. */
    *followed_at(request->object.handle) = (struct followed){.exchange = exchange};
    if (request->methods) {
        release_sendrecv = request->methods->release;
        of_sendrecv = *request->methods;
        of_sendrecv.release = release;
    }
    request->methods = request->methods ? &of_sendrecv : &plain;
}

static void start_requests_of(const struct call *call)
{
    for (int i = 0; i < call_request_count(call); i++) {
        const struct request *request = call_request(call, i);
        struct followed *entry =
            request && request->phase == REQUEST_INACTIVE ? followed_at(request->object.handle) : NULL;
        if (entry && entry->pattern.comm)
            begin(&entry->exchange, &entry->pattern);
    }
}

static void withdraw_unstarted(const struct call *call)
{
    for (int i = 0; i < call_request_count(call); i++) {
        const struct request *request = call_request(call, i);
        if (request && request->phase == REQUEST_INACTIVE)
            end(&followed_at(request->object.handle)->exchange, true, NULL, 0, 0, 0);
    }
}

static void end_persistent(const struct call *call)
{
    uintptr_t handle;
    for (int i = 0; (handle = call_next_completed(call, &i)); i++)
        if (abi_slot(handle) < followed_count && followed[abi_slot(handle)].pattern.comm && call_request(call, i))
            end_request(call_request(call, i));
}

static bool transfers(const struct call *call)
{
    return call->roles & ((uint64_t)1 << ARG_SEND_BUFFER | (uint64_t)1 << ARG_RECEIVE_BUFFER) &&
           call->roles & ((uint64_t)1 << ARG_DEST | (uint64_t)1 << ARG_SOURCE | (uint64_t)1 << ARG_FREED) &&
           !(call->function->flags & CALL_IS_PERSISTENT);
}

static void begin_transfers(const struct call *call)
{
    const struct message *message = call_has(call, ARG_FREED) ? call_object(call, ARG_FREED) : NULL;
    struct comm *comm = message ? message->comm : call_object(call, ARG_COMM);
    if (!comm || own.call)
        return;
    own.call = call;
    own.comm = object_retain(&comm->object);
    own.exchange = message ? followed_at(message->object.handle)->exchange : (struct exchange){0};
    struct traffic traffic;
    if (call_has(call, ARG_DEST) && describe_side(&traffic, TRAFFIC_SEND, call, comm))
        begin(&own.exchange, &traffic);
    if (call_has(call, ARG_SOURCE) && describe_side(&traffic, TRAFFIC_POST, call, comm))
        begin(&own.exchange, &traffic);
}

static void end_transfers(const struct call *call)
{
    const MPI_Status *status = call_pointer(call, ARG_STATUS);
    if (call->error && call_has(call, ARG_FREED) && call_object(call, ARG_FREED)) {
        /* The message is still there. */
    } else if (has_failed(call->error)) {
        end(&own.exchange, true, NULL, 0, 0, 0);
    } else if (status) {
        end(&own.exchange, false, own.comm, status->MPI_SOURCE, status->MPI_TAG, status_bytes(status));
    } else if (call_has(call, ARG_NEW)) {
        struct request *request = call_object(call, ARG_NEW);
        if (request && request != &finished_send)
            follow(request, own.exchange);
    }
    own.call = NULL;
    object_release(&own.comm->object);
}

static void keep_pattern(const struct call *call)
{
    const struct request *request = call_object(call, ARG_NEW);
    struct followed *entry = followed_at(request->object.handle);
    *entry = (struct followed){0};
    if (request->comm)
        describe_side(&entry->pattern, call_has(call, ARG_DEST) ? TRAFFIC_SEND : TRAFFIC_POST, call, request->comm);
}

static void post_probed(const struct call *call)
{
    const struct message *message = call_object(call, ARG_NEW);
    const MPI_Status *status = call_pointer(call, ARG_STATUS);
    const int *found = call_pointer(call, ARG_FLAG);
    struct traffic traffic;
    if ((found && !*found) || !message || !message->comm ||
        !describe(&traffic, TRAFFIC_POST, message->comm, status->MPI_SOURCE, status->MPI_TAG))
        return;
    traffic.bytes = status_bytes(status);
    struct followed *entry = followed_at(message->object.handle);
    *entry = (struct followed){0};
    begin(&entry->exchange, &traffic);
}

static void note_freed(const struct call *call)
{
    const struct request *request = call_request_count(call) ? call_request(call, 0) : NULL;
    if (!request)
        return;
    struct followed *entry = followed_at(request->object.handle);
    entry->pattern.comm = NULL;
    entry->exchange.is_freed = true;
}

static void before(struct call *call)
{
    if (transfers(call))
        begin_transfers(call);
    else if (call->function->flags & CALL_STARTS_REQUESTS)
        start_requests_of(call);
    else if (call->function->id == FUNCTION_Request_free)
        note_freed(call);
}

static void after(struct call *call)
{
    unsigned flags = call->function->flags;
    if (call == own.call)
        end_transfers(call);
    else if (flags & CALL_COMPLETES_REQUESTS)
        end_persistent(call);
    else if (call->error && flags & CALL_STARTS_REQUESTS)
        withdraw_unstarted(call);
    else if (!call->error && flags & CALL_IS_PERSISTENT)
        keep_pattern(call);
    else if (!call->error && call_has(call, ARG_SOURCE) && call_has(call, ARG_NEW) && call_has(call, ARG_STATUS))
        post_probed(call);
}

void traffic_listen(void (*listener)(const struct traffic *traffic))
{
    static struct observer observer = {before, after, .wants_times = false};
    size_t place = listeners[0] && listeners[0] != listener;
    assert(!listeners[place] || listeners[place] == listener);
    listeners[place] = listener;
    calls_observe(&observer);
}

void traffic_stop(void)
{
    free(followed);
    followed = NULL;
    followed_count = 0;
}
