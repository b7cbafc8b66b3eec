/* Disconnecting: wait for the traffic, then for the other processes, then for the connections to close. */
#include "dynamic/port.h"

#include "base/memory.h"
#include "collective/collective.h"
#include "comm/create.h"
#include "comm/intercomm.h"
#include "message/core/external_peers.h"
#include "message/core/loss.h"
#include "message/p2p/buffered.h"
#include "object/error.h"

struct comm_traffic {
    const struct comm *comm;
    struct request **pending; /* as of the last search; the memory of a freed request stays valid */
    size_t count, capacity;
};

static bool is_pending(const struct request *request, const struct comm *comm)
{
    return request->object.kind == OBJECT_REQUEST && request->phase == REQUEST_ACTIVE && request->comm == comm;
}

static void note_if_pending(struct request *request, void *subject)
{
    struct comm_traffic *traffic = subject;
    if (!is_pending(request, traffic->comm))
        return;
    if (traffic->count == traffic->capacity) {
        traffic->capacity = 2 * traffic->capacity + 4;
        traffic->pending = reallocate((void *)traffic->pending, traffic->capacity, sizeof(struct request *));
    }
    traffic->pending[traffic->count++] = request;
}

static bool has_ended(void *subject)
{
    struct comm_traffic *traffic = subject;
    while (traffic->count && !is_pending(traffic->pending[traffic->count - 1], traffic->comm))
        traffic->count--;
    if (!traffic->count)
        requests_visit_active(note_if_pending, traffic);
    return !traffic->count;
}

/* A process that has died has disconnected too, and a revoke leaves nothing to wait for. */
static int await_all(struct comm *comm)
{
    buffered_await(comm, NULL);
    struct comm_traffic traffic = {.comm = comm};
    if (comm->object.references > 1)
        progress_wait(has_ended, &traffic);
    free((void *)traffic.pending);
    int error = comm_is_inter(comm) ? intercomm_barrier(comm) : collective_barrier(comm, FORM_INTERNAL, NULL);
    return loss_is_class(error) ? MPI_SUCCESS : error;
}

static int list_external_peers(const struct group *group, int *peers, int count)
{
    for (int rank = 0; group->has_external_peers && rank < group->size; rank++)
        if (peer_is_external(group_peer(group, rank)))
            peers[count++] = group_peer(group, rank);
    return count;
}

static void release_and_disconnect(struct comm *comm)
{
    int *peers = allocate((size_t)comm->size + (size_t)comm->peer_count, sizeof *peers);
    int count = list_external_peers(comm->group, peers, 0);
    if (comm_is_inter(comm))
        count = list_external_peers(comm->peers, peers, count);
    object_take_back(&comm->object);
    external_peers_await_disconnect(peers, count);
    free(peers);
}

int comm_disconnect(MPI_Comm *handle)
{
    struct comm *comm = object_find(OBJECT_COMM, (uintptr_t)*handle);
    if (!comm)
        return bad_handle("comm", OBJECT_COMM, (uintptr_t)*handle);
    int error = comm->object.predefined ? fail(MPI_ERR_COMM, "a predefined communicator cannot be disconnected")
                                        : comm_prepare_free(comm);
    if (!error)
        error = await_all(comm);
    if (error) {
        error_blame(&comm->object);
        return error;
    }
    release_and_disconnect(comm);
    *handle = MPI_COMM_NULL;
    return MPI_SUCCESS;
}
