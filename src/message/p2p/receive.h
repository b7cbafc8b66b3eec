/* MPI's receives and probes. */
#pragma once

#include "message/core/backoff.h"
#include "message/core/peer.h"
#include "message/core/receiver.h"

static inline struct envelope receive_pattern(const struct comm *comm, int source, int tag)
{
    return (struct envelope){comm->context, source == MPI_ANY_SOURCE ? ANY : source, tag == MPI_ANY_TAG ? ANY : tag};
}

/* For MPI_PROC_NULL, and for a communicator that is not whole. */
struct request *receive_begin_indirectly(void *buffer, int64_t count, struct datatype *type, int source, int tag,
                                         struct comm *comm, bool blocks);

static inline ALWAYS_INLINE void receive_begin(void *buffer, int64_t count, struct datatype *type, int source, int tag,
                                               struct comm *comm, struct request **request, bool blocks)
{
    if (unlikely(!comm_is_direct_source(comm, source))) {
        *request = receive_begin_indirectly(buffer, count, type, source, tag, comm, blocks);
        return;
    }
    *request = request_create(NULL, comm);
    receiver_prepare(*request, receive_pattern(comm, source, tag), buffer, type, count * type->size);
    receiver_start(*request);
}

static inline ALWAYS_INLINE void receive_nonblocking(void *buffer, int64_t count, struct datatype *type, int source,
                                                     int tag, struct comm *comm, struct request **request)
{
    receive_begin(buffer, count, type, source, tag, comm, request, false);
    progress_overlap();
}

/* The methods of a persistent receive from a process. */
extern HIDDEN const struct request_methods persistent_receive;

void receive_persistent(void *buffer, int64_t count, struct datatype *type, int source, int tag, struct comm *comm,
                        struct request **request);

int receive_through_request(void *buffer, int64_t count, struct datatype *type, int source, int tag, struct comm *comm,
                            MPI_Status *status);

/* The next frame in shared memory, if one comes soon. */
static inline const queued_frame *receive_await_frame(int source)
{
    if (unlikely(progress_has_work()))
        return NULL;
    const queued_frame *frame = shared_memory_peek();
    if (likely(frame) || lock.held_by_mutex || opaque(source) == MPI_PROC_NULL)
        return frame;
    for (unsigned spins = backoff_policy.spins; !frame && spins; spins--) {
        cpu_relax();
        frame = shared_memory_peek();
    }
    return frame;
}

static inline ALWAYS_INLINE bool receive_takes_frame(const queued_frame *frame, const struct comm *comm, int source,
                                                     int tag)
{
    const union header *header = (const union header *)queued_frame_header(frame);
    return likely(header->label == FRAME_WHOLE) && likely(header->envelope.context == comm->direct_context) &&
           (likely(header->envelope.source == source) || opaque(source) == MPI_ANY_SOURCE) &&
           (likely(header->envelope.tag == tag) || opaque(tag) == MPI_ANY_TAG);
}

/* While both queues are empty, the next message to come is this receive's if it matches, and needs no request. Open
 * channels count as work for progress, so they never get that far. */
static inline ALWAYS_INLINE int receive_blocking(void *buffer, int64_t count, struct datatype *type, int source,
                                                 int tag, struct comm *comm, MPI_Status *status)
{
    if (likely(list_is_empty(&main_channel.posted_receives) && list_is_empty(&main_channel.unexpected_queue) &&
               type->direct)) {
        int64_t capacity = datatype_bytes(type, count);
        const queued_frame *frame = receive_await_frame(source);
        if (likely(frame && receive_takes_frame(frame, comm, source, tag) &&
                   (int64_t)queued_frame_length(frame) <= capacity)) {
            const union header *header = (const union header *)queued_frame_header(frame);
            size_t length = queued_frame_length(frame);
            status_set(status, header->envelope.source, header->envelope.tag, (int64_t)length, false);
            queued_frame_consume(frame, displace(buffer, type->true_lb), length);
            return MPI_SUCCESS;
        }
    }
    return receive_through_request(buffer, count, type, source, tag, comm, status);
}

/* Probes, and the receives of messages that a probe has matched. */
struct message {
    struct object object;
    struct unexpected *unexpected; /* null once `comm` is revoked */
    struct comm *comm;
};

/* Waits if `found` is null, and takes the message out of the queue unless `message` is. */
int probe(int source, int tag, struct comm *comm, int *found, struct message **message, MPI_Status *status);

int probed_receive_nonblocking(void *buffer, int64_t count, struct datatype *type, MPI_Message *handle,
                               struct request **request);
int probed_receive_blocking(void *buffer, int64_t count, struct datatype *type, MPI_Message *handle,
                            MPI_Status *status);
