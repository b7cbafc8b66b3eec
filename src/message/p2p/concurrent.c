/* Sends, receives, probes and their completion, under a channel's lock alone. */
#include "message/p2p/concurrent.h"

#include "base/lock.h"
#include "message/p2p/channel_call.h"
#include "message/p2p/completion.h"
#include "message/p2p/receive.h"
#include "message/p2p/send.h"
#include "object/error.h"

/* A call's arguments. */
struct exchange {
    const void *buffer;
    int64_t count;
    MPI_Datatype type;
    int rank, tag;
    struct comm *comm;
    MPI_Status *status;
    MPI_Request *handle;
    bool needs_requests;
};

static int result_of(enum step_end step)
{
    return step == STEP_DECLINED ? DECLINED : MPI_SUCCESS;
}

static inline MPI_Request finished_handle(void)
{
    return (MPI_Request)abi_handle(FINISHED_SEND_SLOT);
}

static MPI_Status *unless_ignored(MPI_Status *status)
{
    return status == MPI_STATUS_IGNORE ? NULL : status;
}

static NOINLINE enum step_end run(struct exchange *call, MPI_Comm comm, enum call_kind kind, channel_step *take_step)
{
    call->comm = object_find_unlocked(OBJECT_COMM, (uintptr_t)comm);
    return call->comm ? channel_call(channel_of_comm(call->comm), kind, take_step, call) : STEP_DECLINED;
}

/* It works on a copy, which can stay in registers. */
static inline ALWAYS_INLINE bool run_quickly(struct exchange call, MPI_Comm comm, channel_step *take_step)
{
    call.comm = object_find_unlocked(OBJECT_COMM, (uintptr_t)comm);
    return likely(call.comm) && channel_call_quickly(channel_of_comm(call.comm), take_step, &call);
}

static inline bool has_plain_envelope(const struct exchange *call, bool receives)
{
    return (receives ? comm_is_direct_source(call->comm, call->rank) : comm_is_direct_dest(call->comm, call->rank)) &&
           (call->tag >= 0 || (receives && call->tag == MPI_ANY_TAG));
}

/* False unless the arguments are plainly right. */
static inline ALWAYS_INLINE bool describe(const struct exchange *call, bool receives, struct channel_message *message)
{
    message->envelope =
        receives ? receive_pattern(call->comm, call->rank, call->tag) : send_envelope(call->comm, call->tag);
    message->base = (void *)call->buffer;
    message->type = object_look_up(OBJECT_DATATYPE, (uintptr_t)call->type);
    message->status = call->status;
    return likely(has_plain_envelope(call, receives) && message->type && message->type->committed && call->count >= 0 &&
                  !__builtin_mul_overflow(call->count, message->type->size, &message->bytes) &&
                  (call->buffer || !call->count) && call->buffer != MPI_IN_PLACE);
}

static enum step_end send_step(struct thread_channel *channel, void *subject)
{
    const struct exchange *call = subject;
    struct channel_message send;
    if (!describe(call, false, &send))
        return STEP_DECLINED;
    return channel_send_whole(channel, &send, group_peer(call->comm->peers, call->rank));
}

static inline ALWAYS_INLINE enum step_end small_send_step(struct thread_channel *channel, void *subject)
{
    const struct exchange *call = subject;
    struct channel_message send;
    struct peer *peer =
        describe(call, false, &send) ? channel_peer(channel, group_peer(call->comm->peers, call->rank)) : NULL;
    if (unlikely(!peer ||
                 !sender_try_small(peer, send.envelope, 0, send.base, send.type, send.bytes, &channel->bytes_sent)))
        return STEP_DECLINED;
    channel_lock_count_work(&channel->lock);
    return STEP_DONE;
}

static NOINLINE int send_in_full(const void *buffer, int64_t count, MPI_Datatype type, int dest, int tag, MPI_Comm comm)
{
    struct exchange call = {.buffer = buffer, .count = count, .type = type, .rank = dest, .tag = tag};
    return result_of(run(&call, comm, CALL_STARTS, send_step));
}

int concurrent_send(const void *buffer, int64_t count, MPI_Datatype type, int dest, int tag, MPI_Comm comm)
{
    struct exchange call = {.buffer = buffer, .count = count, .type = type, .rank = dest, .tag = tag};
    return run_quickly(call, comm, small_send_step) ? MPI_SUCCESS : send_in_full(buffer, count, type, dest, tag, comm);
}

/* If the call is declined, the entry point sets the handle again. */
int concurrent_isend(const void *buffer, int64_t count, MPI_Datatype type, int dest, int tag, MPI_Comm comm,
                     MPI_Request *handle)
{
    if (!handle)
        return DECLINED;
    *handle = finished_handle();
    return concurrent_send(buffer, count, type, dest, tag, comm);
}

static enum step_end receive_step(struct thread_channel *channel, void *subject)
{
    struct channel_message receive;
    if (!describe(subject, true, &receive))
        return STEP_DECLINED;
    enum step_end step = channel_take_unexpected(channel, &receive);
    if (step != STEP_IDLE)
        return step;
    for (int i = 0; i < FRAMES_PER_QUEUE; i++)
        if ((step = channel_take_frame(channel, &receive)) != STEP_DONE || !receive.type)
            return step;
    return STEP_IDLE;
}

int concurrent_recv(void *buffer, int64_t count, MPI_Datatype type, int source, int tag, MPI_Comm comm,
                    MPI_Status *status)
{
    struct exchange call = {
        .buffer = buffer, .count = count, .type = type, .rank = source, .tag = tag, .status = unless_ignored(status)};
    return result_of(run(&call, comm, CALL_WAITS, receive_step));
}

/* Ends a call that has done a part of its work here, and the rest under the library's lock. */
static int leave_library(struct object *owner, int error, const char *call)
{
    if (error)
        return error_raise(owner, error, call);
    lock_leave();
    return MPI_SUCCESS;
}

struct send_first {
    struct exchange send, receive;
    struct datatype *receive_type;
};

static enum step_end send_first_step(struct thread_channel *channel, void *subject)
{
    struct send_first *call = subject;
    struct channel_message receive;
    call->receive.comm = call->send.comm;
    if (!describe(&call->receive, true, &receive))
        return STEP_DECLINED;
    call->receive_type = receive.type;
    return send_step(channel, &call->send);
}

int concurrent_sendrecv(const void *sendbuf, int64_t sendcount, MPI_Datatype sendtype, int dest, int sendtag,
                        void *recvbuf, int64_t recvcount, MPI_Datatype recvtype, int source, int recvtag, MPI_Comm comm,
                        MPI_Status *status)
{
    struct send_first call = {
        .send = {.buffer = sendbuf, .count = sendcount, .type = sendtype, .rank = dest, .tag = sendtag},
        .receive = {.buffer = recvbuf, .count = recvcount, .type = recvtype, .rank = source, .tag = recvtag}};
    if (run(&call.send, comm, CALL_STARTS, send_first_step) == STEP_DECLINED)
        return DECLINED;
    if (concurrent_recv(recvbuf, recvcount, recvtype, source, recvtag, comm, status) != DECLINED)
        return MPI_SUCCESS;
    lock_enter("MPI_Sendrecv");
    int error = receive_through_request(recvbuf, recvcount, call.receive_type, source, recvtag, call.send.comm,
                                        unless_ignored(status));
    return leave_library(&call.send.comm->object, error, "MPI_Sendrecv");
}

/* Threads share datatypes. A predefined one's count never runs out, so it need not be right. */
static inline void count_reference(struct datatype *type, int change)
{
    if (unlikely(type && !type->object.predefined))
        __atomic_fetch_add(&type->object.references, change, __ATOMIC_RELAXED);
}

static inline ALWAYS_INLINE enum step_end post_step(struct thread_channel *channel, void *subject)
{
    struct exchange *call = subject;
    struct channel_message receive;
    struct request *request = (struct request *)channel->free_requests;
    if (!describe(call, true, &receive) || (call->needs_requests = !request))
        return STEP_DECLINED;
    receiver_describe(request, receive.envelope, receive.base, receive.type, receive.bytes);
    request->transfer.stage = TRANSFER_IDLE;
    if (channel_start_receive(channel, request) != STEP_DONE)
        return STEP_DECLINED;
    request_take_first(&channel->free_requests, NULL, call->comm);
    count_reference(receive.type, 1);
    *call->handle = (MPI_Request)object_hand_out(&request->object);
    return STEP_DONE;
}

static NOINLINE int post_in_full(void *buffer, int64_t count, MPI_Datatype type, int source, int tag, MPI_Comm comm,
                                 MPI_Request *handle)
{
    struct exchange call = {
        .buffer = buffer, .count = count, .type = type, .rank = source, .tag = tag, .handle = handle};
    if (run(&call, comm, CALL_STARTS, post_step) == STEP_DONE)
        return MPI_SUCCESS;
    if (call.needs_requests) {
        lock_acquire();
        channels_stock_requests(channel_of_comm(call.comm));
        lock_release();
    }
    return DECLINED;
}

int concurrent_irecv(void *buffer, int64_t count, MPI_Datatype type, int source, int tag, MPI_Comm comm,
                     MPI_Request *handle)
{
    struct exchange call = {
        .buffer = buffer, .count = count, .type = type, .rank = source, .tag = tag, .handle = handle};
    if (!handle)
        return DECLINED;
    return run_quickly(call, comm, post_step) ? MPI_SUCCESS
                                              : post_in_full(buffer, count, type, source, tag, comm, handle);
}

static enum step_end probe_step(struct thread_channel *channel, void *subject)
{
    const struct exchange *call = subject;
    struct envelope pattern = receive_pattern(call->comm, call->rank, call->tag);
    enum step_end step = has_plain_envelope(call, true) ? STEP_DONE : STEP_DECLINED;
    for (int i = 0; i < FRAMES_PER_QUEUE && step == STEP_DONE; i++) {
        const struct unexpected *found = matching_find_unexpected(&pattern);
        if (found) {
            status_set(call->status, found->envelope.source, found->envelope.tag, found->rts.total, false);
            return STEP_DONE;
        }
        step = channel_take_frame(channel, NULL);
    }
    return step == STEP_DONE ? STEP_DECLINED : step;
}

/* For these two, `flag` is null in a wait. */
static enum call_kind kind_of(const int *flag)
{
    return flag ? CALL_TESTS : CALL_WAITS;
}

static int tell(enum step_end step, int *flag)
{
    if (flag && step != STEP_DECLINED)
        *flag = step == STEP_DONE;
    return result_of(step);
}

static int probe_in_channel(int source, int tag, MPI_Comm comm, int *flag, MPI_Status *status)
{
    struct exchange call = {.rank = source, .tag = tag, .status = unless_ignored(status)};
    return tell(run(&call, comm, kind_of(flag), probe_step), flag);
}

int concurrent_probe(int source, int tag, MPI_Comm comm, MPI_Status *status)
{
    return probe_in_channel(source, tag, comm, NULL, status);
}

int concurrent_iprobe(int source, int tag, MPI_Comm comm, int *flag, MPI_Status *status)
{
    return flag ? probe_in_channel(source, tag, comm, flag, status) : DECLINED;
}

static enum step_end start_step(struct thread_channel *channel, void *subject)
{
    struct request *request = subject;
    struct transfer *transfer = &request->transfer;
    if (request->phase != REQUEST_INACTIVE || !comm_is_whole(request->comm))
        return STEP_DECLINED;
    if (request->methods == &persistent_receive)
        return channel_start_receive(channel, request);
    struct channel_message send = {transfer->envelope, transfer->base, transfer->type, transfer->capacity, NULL};
    enum step_end step = transfer->send_flags & SEND_SYNCHRONOUSLY
                             ? STEP_DECLINED
                             : channel_send_whole(channel, &send, transfer->peer->link.peer);
    if (step == STEP_DONE) {
        request_activate_in(&channel->messages, request);
        request->phase = REQUEST_COMPLETE;
        channel->messages.completions++;
    }
    return step;
}

static inline bool is_persistent_transfer(const struct request *request)
{
    return request->methods == &persistent_receive || request->methods == &persistent_send;
}

int concurrent_start(MPI_Request *handle)
{
    struct request *request = handle ? object_find_unlocked(OBJECT_REQUEST, (uintptr_t)*handle) : NULL;
    if (!request || !is_persistent_transfer(request))
        return DECLINED;
    return result_of(channel_call(channel_of_comm(request->comm), CALL_STARTS, start_step, request));
}

int concurrent_startall(int count, MPI_Request *handles)
{
    int started = 0;
    while (handles && started < count && concurrent_start(&handles[started]) != DECLINED)
        started++;
    if (!started || started == count)
        return started ? MPI_SUCCESS : DECLINED;
    lock_enter("MPI_Startall");
    return leave_library(NULL, start_requests(started, count, handles), "MPI_Startall");
}

/* A wait or test for requests that are all of one channel. */
struct completion {
    int count, at;
    MPI_Request *handles;
    MPI_Status *statuses;
    bool sets_errors;
};

/* What a handle means to a call inside the channel. Concluding must destroy nothing, which is certain while the program
 * holds the communicator and the datatype. */
enum standing { NOT_ACTIVE, IS_POSTED, IS_COMPLETE, IS_BEYOND_CHANNEL };

static inline ALWAYS_INLINE enum standing standing_of(const struct thread_channel *channel, MPI_Request handle,
                                                      const struct request **found)
{
    if (handle == finished_handle())
        return IS_COMPLETE;
    const struct request *request = *found = object_find_unlocked(OBJECT_REQUEST, (uintptr_t)handle);
    if (!request)
        return handle == MPI_REQUEST_NULL ? NOT_ACTIVE : IS_BEYOND_CHANNEL;
    if (unlikely(!request->comm || channel_of_comm(request->comm) != channel ||
                 (request->methods && !is_persistent_transfer(request))))
        return IS_BEYOND_CHANNEL;
    const struct datatype *type = request->transfer.type;
    if (request->phase == REQUEST_INACTIVE)
        return NOT_ACTIVE;
    if (unlikely(request->error || !request->comm->object.open_kind || (type && !type->object.open_kind)))
        return IS_BEYOND_CHANNEL;
    return request->phase == REQUEST_COMPLETE                                          ? IS_COMPLETE
           : request->transfer.stage == RECEIVE_POSTED && comm_is_whole(request->comm) ? IS_POSTED
                                                                                       : IS_BEYOND_CHANNEL;
}

static inline ALWAYS_INLINE void conclude(struct thread_channel *channel, MPI_Request *handle, MPI_Status *status)
{
    if (*handle == finished_handle()) {
        status_set(status, MPI_ANY_SOURCE, MPI_ANY_TAG, 0, false);
        *handle = MPI_REQUEST_NULL;
        return;
    }
    struct request *request = object_find_unlocked(OBJECT_REQUEST, (uintptr_t)*handle);
    if (!request || request->phase == REQUEST_INACTIVE) {
        status_set_empty(status);
        return;
    }
    status_set(status, request->source, request->tag, request->bytes, request->cancelled);
    if (request->methods) {
        request->phase = REQUEST_INACTIVE;
        return;
    }
    *handle = MPI_REQUEST_NULL;
    request->comm->object.references--;
    count_reference(request->transfer.type, -1);
    request_put_first(&channel->free_requests, request);
}

static enum step_end all_step(struct thread_channel *channel, void *subject)
{
    struct completion *call = subject;
    MPI_Request *handles = call->handles;
    MPI_Status *statuses = call->statuses;
    const struct request *request = NULL;
    int count = call->count;
    for (int i = call->at; i < count; i++) {
        enum standing standing = standing_of(channel, handles[i], &request);
        if (standing == IS_BEYOND_CHANNEL)
            return STEP_DECLINED;
        enum step_end step = standing == IS_POSTED ? channel_await_receive(channel, request) : STEP_DONE;
        if (step != STEP_DONE) {
            call->at = i;
            return step;
        }
    }
    /* The channel has been left since these were looked at. */
    for (int i = 0; i < call->at; i++)
        if (standing_of(channel, handles[i], &request) == IS_BEYOND_CHANNEL)
            return STEP_DECLINED;
    for (int i = 0; i < count; i++)
        conclude(channel, &handles[i], statuses ? &statuses[i] : NULL);
    for (int i = 0; statuses && call->sets_errors && i < count; i++)
        statuses[i].MPI_ERROR = MPI_SUCCESS;
    return STEP_DONE;
}

/* Leaves `at` on the request that it has concluded. */
static enum step_end any_step(struct thread_channel *channel, void *subject)
{
    struct completion *call = subject;
    for (int frames = 0;;) {
        bool any_posted = false;
        call->at = MPI_UNDEFINED;
        for (int i = call->count - 1; i >= 0; i--) {
            enum standing standing = standing_of(channel, call->handles[i], &(const struct request *){NULL});
            if (standing == IS_BEYOND_CHANNEL)
                return STEP_DECLINED;
            call->at = standing == IS_COMPLETE ? i : call->at;
            any_posted |= standing == IS_POSTED;
        }
        if (call->at != MPI_UNDEFINED) {
            conclude(channel, &call->handles[call->at], call->statuses);
            return STEP_DONE;
        }
        if (!any_posted)
            return STEP_DECLINED;
        enum step_end step = STEP_DONE;
        for (uint64_t before = channel->messages.completions;
             step == STEP_DONE && channel->messages.completions == before;)
            step = ++frames > FRAMES_PER_QUEUE ? STEP_DECLINED : channel_take_frame(channel, NULL);
        if (step != STEP_DONE)
            return step;
    }
}

static enum step_end complete_in_channel(struct completion *call, enum call_kind kind, channel_step *take_step)
{
    if (!call->handles || call->count <= 0)
        return STEP_DECLINED;
    for (int i = 0; i < call->count; i++) {
        if (call->handles[i] == finished_handle() || call->handles[i] == MPI_REQUEST_NULL)
            continue;
        const struct request *request = object_find_unlocked(OBJECT_REQUEST, (uintptr_t)call->handles[i]);
        return request && request->comm ? channel_call(channel_of_comm(request->comm), kind, take_step, call)
                                        : STEP_DECLINED;
    }
    return channels.have_threads ? take_step(NULL, call) : STEP_DECLINED; /* They are all over, and of no channel. */
}

static int complete_all_in_channel(int count, MPI_Request *handles, int *flag, MPI_Status *statuses, bool sets_errors)
{
    struct completion call = {count, 0, handles, statuses, sets_errors};
    return tell(complete_in_channel(&call, kind_of(flag), all_step), flag);
}

int concurrent_wait(MPI_Request *handle, MPI_Status *status)
{
    return complete_all_in_channel(1, handle, NULL, unless_ignored(status), false);
}

int concurrent_test(MPI_Request *handle, int *flag, MPI_Status *status)
{
    return flag ? complete_all_in_channel(1, handle, flag, unless_ignored(status), false) : DECLINED;
}

int concurrent_waitall(int count, MPI_Request *handles, MPI_Status *statuses)
{
    return complete_all_in_channel(count, handles, NULL, unless_ignored(statuses), true);
}

int concurrent_testall(int count, MPI_Request *handles, int *flag, MPI_Status *statuses)
{
    return flag ? complete_all_in_channel(count, handles, flag, unless_ignored(statuses), true) : DECLINED;
}

static int complete_any_in_channel(int count, MPI_Request *handles, int *index, int *flag, MPI_Status *status)
{
    struct completion call = {count, 0, handles, unless_ignored(status), false};
    enum step_end step = index ? complete_in_channel(&call, kind_of(flag), any_step) : STEP_DECLINED;
    if (step != STEP_DECLINED)
        *index = call.at;
    return tell(step, flag);
}

int concurrent_waitany(int count, MPI_Request *handles, int *index, MPI_Status *status)
{
    return complete_any_in_channel(count, handles, index, NULL, status);
}

int concurrent_testany(int count, MPI_Request *handles, int *index, int *flag, MPI_Status *status)
{
    return flag ? complete_any_in_channel(count, handles, index, flag, status) : DECLINED;
}
