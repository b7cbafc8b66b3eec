/* Partitioned communication. A new send introduces itself with one message, which pairs it with its receive in the
 * order of their making. After that each partition is a message, in a context of the pair's own. */
#include "message/p2p/completion.h"

#include "base/memory.h"
#include "datatype/device.h"
#include "datatype/signature.h"
#include "job/job.h"
#include "message/core/internal.h"
#include "message/core/loss.h"
#include "message/core/origin.h"
#include "message/core/race.h"
#include "message/inspect/inspect.h"
#include "message/p2p/revoke.h"
#include "object/error.h"

#include <inttypes.h>
#include <stdio.h>

struct introduction {
    uint64_t context;
    int64_t partitions, partition_bytes;
    uint64_t signature; /* this and the origin only in checking mode */
    struct message_origin origin;
};

struct partitioned {
    struct request *request;
    void *base;
    int partitions, rank, tag;
    int64_t count; /* of `type` in a partition */
    struct datatype *type;
    struct introduction sender;   /* all zero if none has come */
    struct message_origin origin; /* of a receive in checking mode */
    struct request *awaited_introduction;
    bool *passed; /* for each of the sender's partitions: whether it is ready, or has arrived */
    int64_t unfinished;
    struct task post_receives;
};

/* A partition on its way in. */
struct partition {
    struct partitioned *whole;
    int64_t index, bytes;
    bool staged; /* it begins or ends inside an element, and so comes through `stage` */
    char stage[];
};

static int free_state(struct request *request)
{
    free(request->state);
    request->state = NULL;
    return MPI_SUCCESS;
}

static const struct request_methods owns_state = {.release = free_state};

static int64_t partition_bytes(const struct partitioned *whole)
{
    return whole->count * whole->type->size;
}

static bool has_broken(const struct request *request)
{
    return request->error && request->error != MPI_ERR_TRUNCATE;
}

static void finish_one(struct partitioned *whole)
{
    if (--whole->unfinished == 0)
        request_complete(whole->request);
}

static int start_send(struct request *request)
{
    struct partitioned *whole = request->state;
    memset(whole->passed, 0, (size_t)whole->partitions);
    whole->unfinished = whole->partitions;
    return MPI_SUCCESS;
}

static void on_partition_sent(struct request *send)
{
    struct partitioned *whole = send->state;
    request_inherit_failure(whole->request, send);
    request_free(send);
    finish_one(whole);
}

static void send_partition(struct partitioned *whole, int index)
{
    struct internal_message message = {.context = whole->sender.context,
                                       .tag = index,
                                       .base = displace(whole->base, index * whole->count * whole->type->extent),
                                       .count = whole->count,
                                       .type = whole->type};
    struct request *send = NULL;
    if (whole->rank != MPI_PROC_NULL && whole->request->comm->is_revoked)
        request_fail(whole->request, MPIX_ERR_REVOKED, REVOKED);
    else if (whole->rank != MPI_PROC_NULL)
        send = internal_send(&message, group_peer(whole->request->comm->peers, whole->rank));
    if (send)
        request_on_completion(send, on_partition_sent, whole);
    else
        finish_one(whole);
}

static void finish_part(struct partition *part)
{
    struct partitioned *whole = part->whole;
    if (part->staged && !has_broken(whole->request)) {
        datatype_unpack(whole->type, whole->base, part->index * whole->sender.partition_bytes, part->stage,
                        (size_t)part->bytes);
        int error = datatype_is_twin(whole->type) ? device_take_failure() : MPI_SUCCESS;
        if (error)
            request_fail(whole->request, error, "%s", error_explanation());
    }
    whole->passed[part->index] = true;
    free(part);
    finish_one(whole);
}

static void on_partition_received(struct request *receive)
{
    struct partition *part = receive->state;
    request_inherit_failure(part->whole->request, receive);
    request_free(receive);
    finish_part(part);
}

static void receive_partition(struct partitioned *whole, int64_t index)
{
    int64_t size = whole->type->size, offset = index * whole->sender.partition_bytes;
    int64_t bytes = max64(0, min64(whole->sender.partition_bytes, whole->request->bytes - offset));
    bool staged = !size || offset % size || bytes % size;
    struct partition *part = allocate(1, sizeof *part + (staged ? memory_size(bytes) : 0));
    *part = (struct partition){whole, index, bytes, staged};
    struct internal_message message = {
        .context = whole->sender.context,
        .tag = (int)index,
        .base = staged ? part->stage : displace(whole->base, offset / size * whole->type->extent),
        .count = staged ? bytes : bytes / size,
        .type = staged ? datatype_byte : whole->type,
    };
    struct request *receive = internal_receive(&message, group_peer(whole->request->comm->peers, whole->rank), NULL);
    if (receive)
        request_on_completion(receive, on_partition_received, part);
    else
        finish_part(part);
}

/* Unlike any other receive, this one must not be longer than its send. */
static COLD void compare_with_sender(struct partitioned *whole, int64_t sent, int64_t capacity)
{
    struct request *request = whole->request;
    uint32_t theirs = (uint32_t)whole->sender.signature, own = signature_of_data(whole->type, capacity);
    char one[SIGNATURE_TEXT_BYTES], other[SIGNATURE_TEXT_BYTES];
    if (sent != capacity)
        request_fail(request, MPI_ERR_TRUNCATE,
                     "the partitions from rank %d with tag %d have %" PRId64
                     " bytes, but those of rank %d have %" PRId64 "; the totals must be equal",
                     whole->rank, whole->tag, sent, request->comm->rank, capacity);
    else if (!signatures_agree(theirs, own))
        request_fail(request, MPI_ERR_TYPE,
                     "rank %d sends its partitions with tag %d as %s, but rank %d receives them as %s", whole->rank,
                     whole->tag, signature_text(theirs, one), request->comm->rank, signature_text(own, other));
    if (request->error)
        origins_report_mismatch(&whole->sender.origin, &whole->origin, request->explanation);
}

static void post_receives(struct task *task)
{
    struct partitioned *whole = CONTAINER_OF(task, struct partitioned, post_receives);
    struct request *request = whole->request;
    int64_t sent = whole->sender.partitions * whole->sender.partition_bytes;
    int64_t capacity = whole->partitions * partition_bytes(whole);
    request->source = whole->rank;
    request->tag = whole->rank == MPI_PROC_NULL ? MPI_ANY_TAG : whole->tag;
    request->bytes = min64(sent, capacity);
    if (request->comm->is_revoked && whole->rank != MPI_PROC_NULL) {
        revoke_refuse(request);
        return;
    }
    if (!whole->sender.context && whole->rank != MPI_PROC_NULL)
        request_fail(request, loss_class(), "%s", loss_of_source(request->comm, whole->rank));
    if (CHECKS_FULLY && *whole->sender.origin.call) {
        compare_with_sender(whole, sent, capacity);
        races_share_clock(peer_get(whole->sender.origin.rank)); /* long partitions have waited for this start */
    }
    if (sent > capacity)
        request_fail(request, MPI_ERR_TRUNCATE,
                     "the partitions from rank %d with tag %d have %" PRId64 " bytes, but the buffer holds %" PRId64,
                     whole->rank, whole->tag, sent, capacity);
    free(whole->passed);
    whole->passed = allocate_zeroed((size_t)whole->sender.partitions, sizeof(bool));
    whole->unfinished = whole->sender.partitions + 1;
    for (int64_t index = 0; index < whole->sender.partitions; index++)
        receive_partition(whole, index);
    if (!comm_is_whole(request->comm))
        loss_sweep();
    finish_one(whole);
}

static int start_receive(struct request *request)
{
    struct partitioned *whole = request->state;
    if (!whole->awaited_introduction)
        post_receives(&whole->post_receives);
    return MPI_SUCCESS;
}

/* The buffer of an introduction, which may outlive its request. */
struct introduction_buffer {
    struct introduction introduction;
    struct partitioned *whole;
};

static void on_introduced(struct request *receive)
{
    struct introduction_buffer *buffer = receive->state;
    struct partitioned *whole = buffer->whole;
    if (whole) {
        whole->sender = buffer->introduction;
        whole->awaited_introduction = NULL;
        if (whole->request->phase == REQUEST_ACTIVE)
            progress_defer(&whole->post_receives);
    }
    request_free(receive);
}

static int release(struct request *request)
{
    struct partitioned *whole = request->state;
    struct request *awaited = whole->awaited_introduction;
    if (awaited && awaited->state)
        ((struct introduction_buffer *)awaited->state)->whole = NULL;
    object_release(&whole->type->object);
    free(whole->passed);
    free(whole);
    return MPI_SUCCESS;
}

static void describe(const struct request *request, struct wait_report *report)
{
    const struct partitioned *whole = request->state;
    int64_t count = whole->unfinished ? whole->sender.partitions : 0, missing = 0;
    while (missing < count && whole->passed[missing])
        missing++;
    bool is_send = request->methods->start == start_send, awaits_itself = is_send && missing < count;
    char name[MPI_MAX_OBJECT_NAME], what[48];
    if (missing < count)
        snprintf(what, sizeof what, "%spartition %d", is_send ? "its own MPI_Pready of " : "", (int)missing);
    else
        snprintf(what, sizeof what, "%s", is_send ? "its partitions" : "an MPI_Psend_init");
    const char *link = is_send ? " to be received by" : " from";
    snprintf(report->subject, sizeof report->subject, "for %s with tag %d on %.48s%s%s", what, whole->tag,
             wait_text_comm(request->comm, name), awaits_itself ? "" : link,
             awaits_itself ? "" : wait_text_peer(report, group_peer(request->comm->peers, whole->rank)));
}

static void revoke_if_part(struct request *part, void *whole)
{
    if ((part->on_complete == on_partition_sent && part->state == whole) ||
        (part->on_complete == on_partition_received && ((struct partition *)part->state)->whole == whole))
        revoke_transfer(part);
}

static void revoke_parts(struct request *request)
{
    requests_visit_active(revoke_if_part, request->state);
}

static const struct request_methods send_methods = {.revoke = revoke_parts,
                                                    .start = start_send,
                                                    .release = release,
                                                    .describe = describe,
                                                    .cannot_be_freed_while_active = true};
static const struct request_methods receive_methods = {.revoke = revoke_parts,
                                                       .start = start_receive,
                                                       .release = release,
                                                       .describe = describe,
                                                       .cannot_be_freed_while_active = true};

static int create(struct partitioned description, const struct request_methods *methods, struct comm *comm,
                  struct request **request)
{
    int64_t total;
    if (description.partitions == 0)
        return fail(MPI_ERR_ARG, "partitions is 0, but must be at least 1");
    if (__builtin_mul_overflow(partition_bytes(&description), description.partitions, &total))
        return fail(MPI_ERR_COUNT, "%d partitions of %" PRId64 " elements are more bytes than can be counted",
                    description.partitions, description.count);
    struct partitioned *whole = duplicate(&description, 1, sizeof description);
    *request = whole->request = request_create(methods, comm);
    request_deactivate(whole->request);
    whole->request->state = whole;
    whole->post_receives = (struct task){.run = post_receives, .suits_service = true};
    object_retain(&whole->type->object);
    return MPI_SUCCESS;
}

static struct internal_message introduction_message(const struct comm *comm, int source, int tag,
                                                    struct introduction_buffer *buffer)
{
    return (struct internal_message){.context = comm->context | CONTEXT_PARTITIONED,
                                     .source = source,
                                     .tag = tag,
                                     .base = &buffer->introduction,
                                     .count = sizeof buffer->introduction,
                                     .type = datatype_byte};
}

int partitioned_send(const void *buffer, int partitions, int64_t count, struct datatype *type, int dest, int tag,
                     struct comm *comm, struct request **request)
{
    struct partitioned description = {
        .base = (void *)buffer, .partitions = partitions, .rank = dest, .tag = tag, .count = count, .type = type};
    uint64_t context = mix64(mix64(job.id.low ^ (uint64_t)job.rank) + ++messaging.partitioned_sends) | CONTEXT_BITS;
    description.sender = (struct introduction){context, partitions, .partition_bytes = partition_bytes(&description)};
    int error = create(description, &send_methods, comm, request);
    if (error)
        return error;
    ((struct partitioned *)(*request)->state)->passed = allocate((size_t)partitions, sizeof(bool));
    if (dest == MPI_PROC_NULL || comm->is_revoked)
        return MPI_SUCCESS;

    if (CHECKS_FULLY && !peer_is_external(group_peer(comm->peers, dest))) {
        description.sender.signature = signature_of_data(type, partitions * partition_bytes(&description));
        description.sender.origin = origin_of_call();
    }
    struct introduction_buffer *own =
        duplicate(&(struct introduction_buffer){description.sender, NULL}, 1, sizeof *own);
    struct internal_message message = introduction_message(comm, comm->rank, tag, own);
    struct request *send = internal_send(&message, group_peer(comm->peers, dest));
    if (!send) {
        free(own);
        return MPI_SUCCESS;
    }
    send->methods = &owns_state;
    send->state = own;
    return request_abandon(send);
}

int partitioned_receive(void *buffer, int partitions, int64_t count, struct datatype *type, int source, int tag,
                        struct comm *comm, struct request **request)
{
    if (source == MPI_ANY_SOURCE)
        return fail(MPI_ERR_RANK, "source is MPI_ANY_SOURCE, which a partitioned receive does not allow");
    struct partitioned description = {
        .base = buffer, .partitions = partitions, .rank = source, .tag = tag, .count = count, .type = type};
    int error = create(description, &receive_methods, comm, request);
    if (error || source == MPI_PROC_NULL || comm->is_revoked)
        return error;

    struct partitioned *whole = (*request)->state;
    if (CHECKS_FULLY)
        whole->origin = origin_of_call();
    struct introduction_buffer *own = duplicate(&(struct introduction_buffer){.whole = whole}, 1, sizeof *own);
    struct internal_message message = introduction_message(comm, source, tag, own);
    struct request *receive = internal_receive(&message, group_peer(comm->peers, source), NULL);
    if (!receive) {
        whole->sender = own->introduction;
        free(own);
        return MPI_SUCCESS;
    }
    whole->awaited_introduction = receive;
    receive->methods = &owns_state;
    request_on_completion(receive, on_introduced, own);
    return MPI_SUCCESS;
}

static int check_partition(struct request *request, const struct request_methods *methods, int partition)
{
    const struct partitioned *whole = request->state;
    int error = MPI_SUCCESS;
    if (request->methods != methods)
        error =
            fail(MPI_ERR_REQUEST, "the request is not a partitioned %s", methods == &send_methods ? "send" : "receive");
    else if (partition < 0 || partition >= whole->partitions)
        error = fail(MPI_ERR_ARG, "partition is %d, but the request has partitions 0 to %d", partition,
                     whole->partitions - 1);
    else if (methods == &send_methods && request->phase == REQUEST_INACTIVE)
        error = fail(MPI_ERR_REQUEST, "the request is not active; call MPI_Start first");
    else if (methods == &send_methods && whole->passed[partition])
        error = fail(MPI_ERR_ARG, "partition %d has been marked ready already", partition);
    if (error)
        request_blame(request);
    return error;
}

static int mark_ready(struct request *request, int partition)
{
    int error = check_partition(request, &send_methods, partition);
    if (error)
        return error;
    struct partitioned *whole = request->state;
    whole->passed[partition] = true;
    send_partition(whole, partition);
    progress_overlap();
    return MPI_SUCCESS;
}

int partitions_ready_range(int low, int high, struct request *request)
{
    int error = MPI_SUCCESS;
    for (int64_t partition = low; partition <= high && !error; partition++)
        error = mark_ready(request, (int)partition);
    progress_poll();
    return error;
}

int partitions_ready_list(int length, const int *partitions, struct request *request)
{
    int error = MPI_SUCCESS;
    for (int i = 0; i < length && !error; i++)
        error = mark_ready(request, partitions[i]);
    progress_poll();
    return error;
}

struct partition_query {
    const struct partitioned *whole;
    int partition;
};

static bool has_arrived(void *subject)
{
    const struct partition_query *query = subject;
    const struct partitioned *whole = query->whole;
    if (whole->request->phase != REQUEST_ACTIVE || has_broken(whole->request))
        return true;
    if (!whole->unfinished || !whole->sender.partition_bytes)
        return false;
    int64_t start = query->partition * partition_bytes(whole), end = start + partition_bytes(whole);
    for (int64_t index = start / whole->sender.partition_bytes;
         index < whole->sender.partitions && index * whole->sender.partition_bytes < end; index++)
        if (!whole->passed[index])
            return false;
    return true;
}

static struct request *queried_request(void *query)
{
    return ((struct partition_query *)query)->whole->request;
}

int partition_arrived(struct request *request, int partition, int *flag)
{
    static const struct condition arrived = {.holds = has_arrived, .awaited = queried_request};
    int error = request ? check_partition(request, &receive_methods, partition) : MPI_SUCCESS;
    if (!error)
        *flag = !request || progress_try(&arrived, &(struct partition_query){request->state, partition});
    if (error || !request || request->phase == REQUEST_INACTIVE || !has_broken(request))
        return error;
    *flag = false;
    request_blame(request);
    return request_outcome(request, NULL);
}
