/* MPI's receives. */
#pragma once

#include "base/copy.h"
#include "message/core/backoff.h"
#include "message/core/peer.h"
#include "message/core/progress.h"
#include "message/core/receiver.h"
#include "transport/shm/shm.h"

static inline struct envelope receive_pattern(const struct comm *comm, int source, int tag)
{
    return (struct envelope){comm->context, source == MPI_ANY_SOURCE ? ANY : source, tag == MPI_ANY_TAG ? ANY : tag};
}

void receive_from_nobody(struct request *request);

static inline ALWAYS_INLINE void receive_nonblocking(void *buffer, int64_t count, struct datatype *type, int source,
                                                     int tag, struct comm *comm, struct request **request)
{
    *request = request_create(NULL, comm);
    if (unlikely(source == MPI_PROC_NULL)) {
        receive_from_nobody(*request);
        return;
    }
    receiver_prepare(*request, receive_pattern(comm, source, tag), buffer, type, count * type->size);
    receiver_start(*request);
}

void receive_persistent(void *buffer, int64_t count, struct datatype *type, int source, int tag, struct comm *comm,
                        struct request **request);

int receive_through_request(void *buffer, int64_t count, struct datatype *type, int source, int tag, struct comm *comm,
                            MPI_Status *status);

/* The next frame in shared memory, if one comes soon. */
static inline const struct shm_slot *receive_await_slot(int source)
{
    if (unlikely(progress_has_work()))
        return NULL;
    const struct shm_slot *slot = shm_peek(&shm_host);
    if (likely(slot) || lock.held_by_mutex || opaque(source) == MPI_PROC_NULL)
        return slot;
    for (unsigned spins = backoff_spins; !slot && spins; spins--) {
        cpu_relax();
        slot = shm_peek(&shm_host);
    }
    return slot;
}

static inline ALWAYS_INLINE bool receive_takes_slot(const struct shm_slot *slot, const struct comm *comm, int source,
                                                    int tag)
{
    const union header *header = (const union header *)&slot->header;
    return likely(header->label == FRAME_WHOLE) && likely(header->envelope.context == comm->context) &&
           (likely(header->envelope.source == source) || opaque(source) == MPI_ANY_SOURCE) &&
           (likely(header->envelope.tag == tag) || opaque(tag) == MPI_ANY_TAG);
}

/* While both queues are empty, the next message to come is this receive's if it matches, and needs no request. */
static inline ALWAYS_INLINE int receive_blocking(void *buffer, int64_t count, struct datatype *type, int source,
                                                 int tag, struct comm *comm, MPI_Status *status)
{
    if (likely(list_is_empty(&posted_receives) && list_is_empty(&unexpected_queue) && type->dense)) {
        int64_t capacity = datatype_bytes(type, count);
        const struct shm_slot *slot = receive_await_slot(source);
        if (likely(slot && receive_takes_slot(slot, comm, source, tag) && slot->length <= capacity)) {
            const union header *header = (const union header *)&slot->header;
            size_t length = slot->length;
            status_set(status, header->envelope.source, header->envelope.tag, (int64_t)length, false);
            if (likely(length <= SHM_SLOT_PAYLOAD)) {
                copy_small(displace(buffer, type->true_lb), slot->payload, length);
                shm_consume_slot(&shm_host);
            } else {
                memcpy(displace(buffer, type->true_lb), shm_cell(&shm_host, slot->cell), length);
                shm_consume_cell(&shm_host, slot->cell);
            }
            return MPI_SUCCESS;
        }
    }
    return receive_through_request(buffer, count, type, source, tag, comm, status);
}
