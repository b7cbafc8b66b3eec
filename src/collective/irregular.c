/* From the arguments of a call with unequal blocks, or with neighbours, to a running collective. */
#include "collective/call.h"
#include "collective/device_call.h"
#include "collective/shm_collective.h"

static struct row row_of(const void *buffer, struct numbers counts, struct numbers displacements, struct datatype *type)
{
    return (struct row){.first = array_of(buffer, 0, type), .counts = counts, .displacements = displacements};
}

static struct row typed_row(const void *buffer, struct numbers counts, struct numbers displacements,
                            const MPI_Datatype *types)
{
    return (struct row){{(void *)buffer, 0, NULL}, counts, displacements, .types = types};
}

static int check_typed_block(const char *name, const struct row *row, int index, const struct datatype **found)
{
    if (!row->types)
        return fail(MPI_ERR_ARG, "the array of datatypes that goes with %s is a null pointer", name);
    if (numbers_at(row->counts, index) == 0)
        return MPI_SUCCESS;
    const struct datatype *type = datatype_named(((const MPI_Datatype *)row->types)[index]);
    if (!type || !type->committed)
        return fail(MPI_ERR_TYPE, "the datatype that goes with %s[%d] is %s", name, index,
                    type ? "not committed; call MPI_Type_commit first" : "null or invalid");
    if (!row->first.base && type->size && !type->true_lb && !numbers_at(row->displacements, index))
        return fail(MPI_ERR_BUFFER, "the buffer that goes with %s[%d] is a null pointer", name, index);
    *found = type;
    return MPI_SUCCESS;
}

int check_row(const char *name, const struct row *row, int size)
{
    int64_t total = 0, bytes;
    for (int index = 0; row->counts.values && index < size; index++) {
        const struct datatype *type = row->first.type ? row->first.type : datatype_byte;
        int error = row->first.type ? MPI_SUCCESS : check_typed_block(name, row, index, &type);
        if (error)
            return error;
        if (__builtin_mul_overflow(numbers_at(row->counts, index), type->size, &bytes) ||
            __builtin_add_overflow(total, bytes, &total))
            return fail(MPI_ERR_COUNT, "%s[0] to %s[%d] make 2^63 bytes or more", name, name, index);
    }
    return MPI_SUCCESS;
}

static COLD int move_on_device(enum collective_kind kind, struct row sent, struct row received, bool in_place, int root,
                               struct comm *comm, enum form form, struct request **request);

/* For a gather or a scatter. `buffer`, `count` and `type` are those of this rank's own block. */
static int rooted(enum collective_kind kind, const void *buffer, int64_t count, struct datatype *type, struct row row,
                  int root, struct comm *comm, enum form form, struct request **request)
{
    bool gathers = kind == COLLECTIVE_GATHERV, in_place = buffer == MPI_IN_PLACE;
    struct array own = array_of(buffer, count, type);
    int error = check_in_place(gathers ? "sendbuf" : "recvbuf", buffer, root, comm);
    if (!error)
        error = check_row(gathers ? "recvcounts" : "sendcounts", &row,
                          collective_is_root(root, comm) ? comm->peer_count : 0);
    if (error)
        return error;
    if (form_is_placed(form))
        return move_on_device(kind, gathers ? (struct row){.first = own} : row,
                              gathers ? row : (struct row){.first = own}, in_place, root, comm, form, request);
    struct teams teams = teams_of(comm);
    struct schedule *schedule = engine_schedule();
    enum step_kind at_root = gathers ? STEP_RECEIVE : STEP_SEND;
    if (in_place)
        own = row_block(&row, root);
    if (comm_is_inter(comm))
        plan_inter_rooted(schedule, at_root, &teams, own, &row, root);
    else
        plan_rooted(schedule, at_root, &teams.local, own, &row, root);
    if (CHECKS_FULLY) {
        struct row block = {.first = own};
        pair_check_prepend(schedule, comm, kind, root, gathers ? &block : &row, gathers ? &row : &block);
    }
    const struct datatype *share = own.count && !in_place ? own.type : NULL, *whole = row.first.type;
    return engine_launch(schedule, comm,
                         (struct agreement){kind, root, 0, gathers ? share : whole, gathers ? whole : share}, form,
                         request);
}

int collective_gatherv(const void *sendbuf, int64_t sendcount, struct datatype *sendtype, void *recvbuf,
                       struct numbers recvcounts, struct numbers rdispls, struct datatype *recvtype, int root,
                       struct comm *comm, enum form form, struct request **request)
{
    return rooted(COLLECTIVE_GATHERV, sendbuf, sendcount, sendtype, row_of(recvbuf, recvcounts, rdispls, recvtype),
                  root, comm, form, request);
}

int collective_scatterv(const void *sendbuf, struct numbers sendcounts, struct numbers sdispls,
                        struct datatype *sendtype, void *recvbuf, int64_t recvcount, struct datatype *recvtype,
                        int root, struct comm *comm, enum form form, struct request **request)
{
    return rooted(COLLECTIVE_SCATTERV, recvbuf, recvcount, recvtype, row_of(sendbuf, sendcounts, sdispls, sendtype),
                  root, comm, form, request);
}

int collective_allgatherv(const void *sendbuf, int64_t sendcount, struct datatype *sendtype, void *recvbuf,
                          struct numbers recvcounts, struct numbers rdispls, struct datatype *recvtype,
                          struct comm *comm, enum form form, struct request **request)
{
    struct row row = row_of(recvbuf, recvcounts, rdispls, recvtype);
    int error = check_in_place("sendbuf", sendbuf, comm->rank, comm);
    if (error || (error = check_row("recvcounts", &row, comm->peer_count)))
        return error;
    struct array own = sendbuf == MPI_IN_PLACE ? row_block(&row, comm->rank) : array_of(sendbuf, sendcount, sendtype);
    if (may_use_shm(comm, form) && shm_collective_allgather(own, &row, comm, form, &error))
        return error;
    if (form_is_placed(form))
        return move_on_device(COLLECTIVE_ALLGATHERV, (struct row){.first = own}, row, sendbuf == MPI_IN_PLACE, 0, comm,
                              form, request);
    struct teams teams = teams_with_staging(comm, form, true);
    struct schedule *schedule = engine_schedule();
    int64_t bytes = comm_is_inter(comm) ? 0 : row_bytes(&row, comm->size);
    if (comm_is_inter(comm))
        plan_inter_allgatherv(schedule, &teams, own, &row);
    else
        plan_allgatherv(schedule, &teams.local, own, &row);
    if (CHECKS_FULLY)
        pair_check_prepend(schedule, comm, COLLECTIVE_ALLGATHERV, 0, &(struct row){.first = own}, &row);
    return engine_launch(schedule, comm, (struct agreement){COLLECTIVE_ALLGATHERV, 0, bytes, NULL, recvtype}, form,
                         request);
}

static int exchange(const void *sendbuf, struct row outgoing, struct row incoming, struct comm *comm, enum form form,
                    struct request **request)
{
    bool in_place = sendbuf == MPI_IN_PLACE;
    int error = check_in_place("sendbuf", sendbuf, comm->rank, comm);
    if (error || (error = check_row("sendcounts", &outgoing, in_place ? 0 : comm->peer_count)) ||
        (error = check_row("recvcounts", &incoming, comm->peer_count)))
        return error;
    if (may_use_shm(comm, form) &&
        shm_collective_alltoallv(in_place ? &incoming : &outgoing, &incoming, comm, form, &error))
        return error;
    if (form_is_placed(form))
        return move_on_device(COLLECTIVE_ALLTOALLV, outgoing, incoming, in_place, 0, comm, form, request);
    struct teams teams = teams_of(comm);
    struct schedule *schedule = engine_schedule();
    if (comm_is_inter(comm))
        plan_exchange(schedule, &teams.remote, (int)max64(comm->size, comm->peer_count), &outgoing, &incoming);
    else
        plan_alltoallv(schedule, &teams.local, in_place ? &incoming : &outgoing, &incoming);
    if (CHECKS_FULLY)
        pair_check_prepend(schedule, comm, COLLECTIVE_ALLTOALLV, 0, in_place ? &incoming : &outgoing, &incoming);
    return engine_launch(schedule, comm, (struct agreement){COLLECTIVE_ALLTOALLV, 0, 0, NULL, NULL}, form, request);
}

int collective_alltoallv(const void *sendbuf, struct numbers sendcounts, struct numbers sdispls,
                         struct datatype *sendtype, void *recvbuf, struct numbers recvcounts, struct numbers rdispls,
                         struct datatype *recvtype, struct comm *comm, enum form form, struct request **request)
{
    return exchange(sendbuf, row_of(sendbuf, sendcounts, sdispls, sendtype),
                    row_of(recvbuf, recvcounts, rdispls, recvtype), comm, form, request);
}

int collective_alltoallw(const void *sendbuf, struct numbers sendcounts, struct numbers sdispls,
                         const MPI_Datatype *sendtypes, void *recvbuf, struct numbers recvcounts,
                         struct numbers rdispls, const MPI_Datatype *recvtypes, struct comm *comm, enum form form,
                         struct request **request)
{
    return exchange(sendbuf, typed_row(sendbuf, sendcounts, sdispls, sendtypes),
                    typed_row(recvbuf, recvcounts, rdispls, recvtypes), comm, form, request);
}

static int with_neighbors(struct row outgoing, struct row incoming, struct comm *comm, enum form form,
                          struct request **request)
{
    if (!comm->neighbors)
        return fail(MPI_ERR_TOPOLOGY,
                    "comm has no topology; make one with MPI_Cart_create or MPI_Dist_graph_create_adjacent");
    int error = check_row("sendcounts", &outgoing, collective_destinations(comm));
    if (error || (error = check_row("recvcounts", &incoming, collective_sources(comm))))
        return error;
    if (form_is_placed(form))
        return move_on_device(COLLECTIVE_NEIGHBORS, outgoing, incoming, false, 0, comm, form, request);
    struct teams teams = teams_of(comm);
    struct schedule *schedule = engine_schedule();
    plan_neighbors(schedule, &teams.local, comm->neighbors, &outgoing, &incoming);
    if (CHECKS_FULLY)
        pair_check_prepend(schedule, comm, COLLECTIVE_NEIGHBORS, 0, &outgoing, &incoming);
    return engine_launch(schedule, comm, (struct agreement){COLLECTIVE_NEIGHBORS, 0, 0, NULL, NULL}, form, request);
}

/* Makes the call again, with the buffers that device_call.h gives. */
static COLD int move_on_device(enum collective_kind kind, struct row sent, struct row received, bool in_place, int root,
                               struct comm *comm, enum form form, struct request **request)
{
    struct device_call call;
    device_call_move(&call, kind, &sent, &received, in_place, root, comm, form);
    form = call.form;
    bool scatters = kind == COLLECTIVE_SCATTERV;
    struct array own = scatters ? received.first : sent.first;
    const void *buffer = in_place ? MPI_IN_PLACE : own.base;
    int error;
    if (kind == COLLECTIVE_NEIGHBORS)
        error = with_neighbors(sent, received, comm, form, request);
    else if (kind == COLLECTIVE_ALLTOALLV)
        error = exchange(buffer, sent, received, comm, form, request);
    else if (kind == COLLECTIVE_ALLGATHERV)
        error = collective_allgatherv(buffer, own.count, own.type, received.first.base, received.counts,
                                      received.displacements, received.first.type, comm, form, request);
    else
        error = rooted(kind, buffer, own.count, own.type, scatters ? sent : received, root, comm, form, request);
    return device_call_end(&call, error);
}

int collective_neighbor_equal(bool repeated, const void *sendbuf, int64_t sendcount, struct datatype *sendtype,
                              void *recvbuf, int64_t recvcount, struct datatype *recvtype, struct comm *comm,
                              enum form form, struct request **request)
{
    struct row outgoing = {.first = array_of(sendbuf, sendcount, sendtype), .repeated = repeated};
    struct row incoming = {.first = array_of(recvbuf, recvcount, recvtype)};
    return with_neighbors(outgoing, incoming, comm, form, request);
}

int collective_neighbor_allgatherv(const void *sendbuf, int64_t sendcount, struct datatype *sendtype, void *recvbuf,
                                   struct numbers recvcounts, struct numbers rdispls, struct datatype *recvtype,
                                   struct comm *comm, enum form form, struct request **request)
{
    struct row outgoing = {.first = array_of(sendbuf, sendcount, sendtype), .repeated = true};
    return with_neighbors(outgoing, row_of(recvbuf, recvcounts, rdispls, recvtype), comm, form, request);
}

int collective_neighbor_alltoallv(const void *sendbuf, struct numbers sendcounts, struct numbers sdispls,
                                  struct datatype *sendtype, void *recvbuf, struct numbers recvcounts,
                                  struct numbers rdispls, struct datatype *recvtype, struct comm *comm, enum form form,
                                  struct request **request)
{
    return with_neighbors(row_of(sendbuf, sendcounts, sdispls, sendtype),
                          row_of(recvbuf, recvcounts, rdispls, recvtype), comm, form, request);
}

int collective_neighbor_alltoallw(const void *sendbuf, struct numbers sendcounts, const MPI_Aint *sdispls,
                                  const MPI_Datatype *sendtypes, void *recvbuf, struct numbers recvcounts,
                                  const MPI_Aint *rdispls, const MPI_Datatype *recvtypes, struct comm *comm,
                                  enum form form, struct request **request)
{
    struct numbers sent_at = {sdispls, sizeof *sdispls}, received_at = {rdispls, sizeof *rdispls};
    return with_neighbors(typed_row(sendbuf, sendcounts, sent_at, sendtypes),
                          typed_row(recvbuf, recvcounts, received_at, recvtypes), comm, form, request);
}
