/* An observer that follows requests and matched messages from the call that makes them to the one that ends them. */
#include "observe/traffic.h"

#include "base/memory.h"
#include "message/core/loss.h"
#include "message/p2p/completion.h"
#include "message/p2p/receive.h"

#include <assert.h>
#include <string.h>

static void (*listeners[2])(const struct traffic *traffic); /* the trace and the profile */
static int64_t latest_id;

/* The ids of what is under way, or 0. */
struct traffic_ids {
    int64_t send, post;
    bool is_freed;
};

/* For each slot of the object table. */
static struct followed {
    struct traffic_ids exchange;
    struct traffic pattern; /* what a persistent request does at each start; else it has no `comm` */
} * followed;
static size_t followed_count;

/* Of this thread's call. A callback within it must not communicate, and is left out if it does. */
struct blocked_exchange {
    const struct call *call;
    struct traffic_ids exchange;
    struct comm *comm; /* retained, since the program may free it meanwhile */
};

static _Thread_local struct blocked_exchange own_exchange;
static struct blocked_exchange *latest_exchange; /* saves the slow look-up of that; null once its call is over */
static bool has_persistent;                      /* until then, no wait needs a look at its requests */

static COLD void make_room(size_t slot)
{
    followed = reallocate(followed, 2 * slot + 1, sizeof *followed);
    memset(followed + followed_count, 0, (2 * slot + 1 - followed_count) * sizeof *followed);
    followed_count = 2 * slot + 1;
}

static inline struct followed *followed_at(uintptr_t handle)
{
    size_t slot = abi_slot(handle);
    if (unlikely(slot >= followed_count))
        make_room(slot);
    return &followed[slot];
}

static inline void tell(const struct traffic *traffic)
{
    listeners[0](traffic);
    if (unlikely(listeners[1]))
        listeners[1](traffic);
}

/* False if there is no such peer. */
static inline ALWAYS_INLINE bool describe(struct traffic *traffic, enum traffic_kind kind, const struct comm *comm,
                                          int rank, int tag)
{
    bool is_post = kind == TRAFFIC_POST, is_any = is_post && rank == MPI_ANY_SOURCE;
    if (!is_any && (rank < 0 || rank >= comm->peer_count))
        return false;
    *traffic =
        (struct traffic){kind, comm, .rank = is_any ? ANY : rank, .peer = is_any ? ANY : group_peer(comm->peers, rank),
                         .tag = is_post && tag == MPI_ANY_TAG ? ANY : tag};
    return true;
}

/* The call has a destination, or for a post a source. This is call_bytes() at a fraction of its cost. */
static inline ALWAYS_INLINE bool describe_side(struct traffic *traffic, enum traffic_kind kind, const struct call *call,
                                               const struct comm *comm)
{
    const int64_t *arguments = call->arguments;
    bool sends = kind == TRAFFIC_SEND, has_own_buffer = sends && call_has(call, ARG_SEND_BUFFER);
    if (!describe(traffic, kind, comm, (int)arguments[sends ? ARG_DEST : ARG_SOURCE],
                  (int)arguments[sends ? ARG_SEND_TAG : ARG_RECEIVE_TAG]))
        return false;
    const struct datatype *type =
        object_look_up(OBJECT_DATATYPE, (uintptr_t)arguments[has_own_buffer ? ARG_SEND_TYPE : ARG_RECEIVE_TYPE]);
    uint64_t count = (uint64_t)arguments[has_own_buffer ? ARG_SEND_COUNT : ARG_RECEIVE_COUNT];
    traffic->bytes = type ? max64((int64_t)(count * (uint64_t)type->size), 0) : 0;
    return true;
}

static inline void begin(const struct call *call, struct traffic_ids *exchange, struct traffic *traffic)
{
    *(traffic->kind == TRAFFIC_SEND ? &exchange->send : &exchange->post) = traffic->id = ++latest_id;
    traffic->call = call;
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

/* A death or a revoke may fail a call whose send has left, as in MPI_Sendrecv. If that has not, no later one will. */
static COLD void withdraw_all(struct traffic_ids *exchange, int error)
{
    withdraw(loss_is_class(error) ? 0 : exchange->send);
    withdraw(exchange->post);
    *exchange = (struct traffic_ids){0};
}

/* `call` is null for a request that was freed. */
static inline ALWAYS_INLINE void end(const struct call *call, int64_t post, const struct comm *comm, int source,
                                     int tag, int64_t bytes)
{
    struct traffic traffic;
    if (!post || !describe(&traffic, call ? TRAFFIC_RECEIVED : TRAFFIC_UNSEEN, comm, source, tag)) {
        withdraw(post);
        return;
    }
    traffic.call = call;
    traffic.bytes = bytes;
    traffic.id = post;
    tell(&traffic);
}

static void end_request(const struct request *request)
{
    struct traffic_ids *exchange = &followed_at(request->object.handle)->exchange;
    if (unlikely(request->cancelled || has_failed(request->error)))
        withdraw_all(exchange, request->error);
    if (exchange->post)
        end(exchange->is_freed ? NULL : call_current(), exchange->post, request->comm, request->source, request->tag,
            request->bytes);
    *exchange = (struct traffic_ids){0};
}

static int (*release_sendrecv)(struct request *request);

/* By the end of a wait, the request's memory may serve another. So this runs when it is freed. */
static int release(struct request *request)
{
    if (request->phase == REQUEST_COMPLETE && followed)
        end_request(request);
    return request->methods->cancel ? release_sendrecv(request) : MPI_SUCCESS;
}

static void follow(struct request *request, struct traffic_ids exchange)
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

/* Fortran may have wrapped a request since it was made. */
static const struct request *request_of(const struct call *call, int index)
{
    const struct request *request = call_request(call, index);
    return request ? request_unwrapped(request) : NULL;
}

static bool is_inactive(const struct call *call, int index)
{
    return call_request(call, index) && call_request(call, index)->phase == REQUEST_INACTIVE;
}

static NOINLINE void start_requests_of(const struct call *call)
{
    for (int i = 0; i < call_request_count(call); i++) {
        struct followed *entry = is_inactive(call, i) ? followed_at(request_of(call, i)->object.handle) : NULL;
        has_persistent |= entry && entry->pattern.comm;
        if (entry && entry->pattern.comm)
            begin(call, &entry->exchange, &entry->pattern);
    }
}

static NOINLINE void withdraw_unstarted(const struct call *call)
{
    for (int i = 0; i < call_request_count(call); i++)
        if (is_inactive(call, i))
            withdraw_all(&followed_at(request_of(call, i)->object.handle)->exchange, MPI_SUCCESS);
}

static NOINLINE void end_persistent(const struct call *call)
{
    for (int i = 0; call_next_completed(call, &i); i++) {
        const struct request *request = request_of(call, i);
        if (request && followed_at(request->object.handle)->pattern.comm)
            end_request(request);
    }
}

static inline bool transfers(const struct call *call)
{
    return call->roles & ((uint64_t)1 << ARG_SEND_BUFFER | (uint64_t)1 << ARG_RECEIVE_BUFFER) &&
           call->roles & ((uint64_t)1 << ARG_DEST | (uint64_t)1 << ARG_SOURCE | (uint64_t)1 << ARG_FREED) &&
           !(call->function->flags & CALL_IS_PERSISTENT);
}

static inline void begin_transfers(const struct call *call)
{
    const struct message *message = unlikely(call_has(call, ARG_FREED)) ? call_object(call, ARG_FREED) : NULL;
    struct comm *comm = message                    ? message->comm
                        : call_has(call, ARG_COMM) ? object_look_up(OBJECT_COMM, (uintptr_t)call->arguments[ARG_COMM])
                                                   : NULL;
    struct blocked_exchange *own = latest_exchange = &own_exchange;
    if (!comm || own->call) {
        latest_exchange = NULL;
        return;
    }
    *own = (struct blocked_exchange){call, .comm = object_retain(&comm->object)};
    struct traffic traffic;
    if (message)
        own->exchange = followed_at(message->object.handle)->exchange;
    if (call_has(call, ARG_DEST) && describe_side(&traffic, TRAFFIC_SEND, call, comm))
        begin(call, &own->exchange, &traffic);
    if (call_has(call, ARG_SOURCE) && describe_side(&traffic, TRAFFIC_POST, call, comm))
        begin(call, &own->exchange, &traffic);
}

static inline void end_transfers(const struct call *call)
{
    struct blocked_exchange *own = latest_exchange;
    if (unlikely(!own || own->call != call) && (own = &own_exchange)->call != call)
        return;
    latest_exchange = NULL;
    const MPI_Status *status = call_pointer(call, ARG_STATUS);
    if (unlikely(has_failed(call->error))) {
        if (!call_object(call, ARG_FREED)) /* or else the message is still there */
            withdraw_all(&own->exchange, call->error);
    } else if (status) {
        end(call, own->exchange.post, own->comm, status->MPI_SOURCE, status->MPI_TAG, status_bytes(status));
    } else if (call_has(call, ARG_NEW)) {
        struct request *request = call_object(call, ARG_NEW);
        if (request && request != &finished_send)
            follow(request, own->exchange);
    }
    own->call = NULL;
    object_release(&own->comm->object);
}

static COLD void keep_pattern(const struct call *call)
{
    const struct request *request = call_object(call, ARG_NEW);
    struct followed *entry = followed_at(request->object.handle);
    *entry = (struct followed){0};
    if (!call_has(call, ARG_DEST) && !call_has(call, ARG_SOURCE))
        return;
    describe_side(&entry->pattern, call_has(call, ARG_DEST) ? TRAFFIC_SEND : TRAFFIC_POST, call, request->comm);
    entry->pattern.is_partitioned = call_has(call, ARG_PARTITIONS);
    entry->pattern.bytes *= call_number(call, ARG_PARTITIONS, 1);
}

static NOINLINE void post_probed(const struct call *call)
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
    begin(call, &entry->exchange, &traffic);
}

static NOINLINE void note_freed(const struct call *call)
{
    const struct request *request = call_request_count(call) ? request_of(call, 0) : NULL;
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
    if (transfers(call))
        end_transfers(call);
    else if (flags & CALL_COMPLETES_REQUESTS && has_persistent)
        end_persistent(call);
    else if (call->error && flags & CALL_STARTS_REQUESTS)
        withdraw_unstarted(call);
    else if (!call->error && flags & CALL_IS_PERSISTENT)
        keep_pattern(call);
    else if (call_has(call, ARG_NEW) && call_has(call, ARG_SOURCE) && !call->error)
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
