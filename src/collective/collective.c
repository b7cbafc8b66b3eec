/* From the arguments of a call with equal blocks, or of a reduction, to a running collective: the shared-memory path if
 * it takes the call, or else a schedule. */
#include "base/memory.h"
#include "collective/call.h"
#include "collective/device_call.h"
#include "collective/shm_area.h"
#include "collective/shm_collective.h"
#include "message/core/wire.h"

/* This rank's block: the given one, or its place among `blocks`. */
static struct array own_block(const void *buffer, int64_t count, struct datatype *type, struct array blocks, int rank)
{
    return buffer == MPI_IN_PLACE ? array_blocks(blocks, rank, 1) : array_of(buffer, count, type);
}

static struct array input_of(const void *sendbuf, const void *recvbuf, int64_t count, struct datatype *type)
{
    return array_of(sendbuf == MPI_IN_PLACE ? recvbuf : sendbuf, count, type);
}

/* For a rank that both gives and gets `count` elements. */
static int check_buffers(const void *sendbuf, const void *recvbuf, int64_t count, const struct datatype *type,
                         const struct comm *comm)
{
    if (likely(sendbuf != recvbuf) || !sendbuf || count == 0 || type->size == 0)
        return check_in_place("sendbuf", sendbuf, comm->rank, comm);
    return fail(MPI_ERR_BUFFER, "sendbuf and recvbuf are both %p; to work in place, pass MPI_IN_PLACE as sendbuf",
                sendbuf);
}

static struct schedule *schedule_with_op(struct op *op)
{
    struct schedule *schedule = engine_schedule();
    schedule->op = op;
    return schedule;
}

/* Ranks must be able to leave a short broadcast or reduce early, so only a long one agrees on an area. It does so
 * afterwards, when its messages have shown any count that differs. The failure of a GPU's driver shows none. */
static inline int count_rooted_use(struct comm *comm, enum form form, int64_t bytes, int error)
{
    if (comm->size <= 2 || comm->lease || form != FORM_BLOCKING || comm_is_inter(comm))
        return error;
    int failure = shm_area_negotiate(comm, comm->hosts, (!error || error == MPI_ERR_OTHER) && bytes > EAGER_LIMIT);
    return error ? error : failure;
}

/* These two make the call again, with the buffers that device_call.h gives. */
static COLD NOINLINE int move_on_device(enum collective_kind kind, struct array sent, struct array received,
                                        bool in_place, int root, struct comm *comm, enum form form,
                                        struct request **request)
{
    struct device_call call;
    struct row outgoing = {.first = sent}, incoming = {.first = received};
    device_call_move(&call, kind, &outgoing, &incoming, in_place, root, comm, form);
    form = call.form;
    struct array from = outgoing.first, to = incoming.first, data = collective_is_root(root, comm) ? from : to;
    if (in_place)
        (kind == COLLECTIVE_SCATTER ? &to : &from)->base = MPI_IN_PLACE;
    int error;
    if (kind == COLLECTIVE_BCAST)
        error = collective_bcast(data.base, data.count, data.type, root, comm, form, request);
    else if (kind == COLLECTIVE_GATHER || kind == COLLECTIVE_SCATTER)
        error = (kind == COLLECTIVE_GATHER ? collective_gather : collective_scatter)(
            from.base, from.count, from.type, to.base, to.count, to.type, root, comm, form, request);
    else
        error = (kind == COLLECTIVE_ALLGATHER ? collective_allgather : collective_alltoall)(
            from.base, from.count, from.type, to.base, to.count, to.type, comm, form, request);
    return device_call_end(&call, error);
}

static COLD NOINLINE int reduce_on_device(enum collective_kind kind, const void *sendbuf, void *recvbuf, int64_t count,
                                          struct datatype *type, struct op *op, int root, struct comm *comm,
                                          enum form form, struct request **request)
{
    bool gets = kind == COLLECTIVE_REDUCE ? collective_is_root(root, comm) : kind != COLLECTIVE_EXSCAN || comm->rank;
    struct array input = input_of(sendbuf, recvbuf, collective_has_share(root) ? count : 0, type);
    struct array result = array_of(recvbuf, gets ? count : 0, type);
    struct device_call call;
    device_call_reduce(&call, &input, &result, comm, form);
    form = call.form;
    sendbuf = sendbuf == MPI_IN_PLACE ? sendbuf : input.base;
    count = max64(input.count, result.count);
    int error;
    if (kind == COLLECTIVE_REDUCE)
        error = collective_reduce(sendbuf, result.base, count, input.type, op, root, comm, form, request);
    else if (kind == COLLECTIVE_ALLREDUCE)
        error = collective_allreduce(sendbuf, result.base, count, input.type, op, comm, form, request);
    else
        error =
            collective_scan(sendbuf, result.base, count, input.type, op, kind == COLLECTIVE_SCAN, comm, form, request);
    return device_call_end(&call, error);
}

int collective_barrier(struct comm *comm, enum form form, struct request **request)
{
    int error = MPI_SUCCESS;
    if (may_use_shm(comm, form) && shm_collective_barrier(comm, form, &error))
        return error;
    struct teams teams = teams_of(comm);
    struct schedule *schedule = engine_schedule();
    if (comm_is_inter(comm))
        plan_inter_allgather(schedule, &teams, array_of(NULL, 0, NULL), array_of(NULL, 0, NULL));
    else
        plan_barrier(schedule, &teams.local);
    return engine_launch(schedule, comm, (struct agreement){COLLECTIVE_BARRIER, 0, 0, NULL, NULL}, form, request);
}

int collective_bcast(void *buffer, int64_t count, struct datatype *type, int root, struct comm *comm, enum form form,
                     struct request **request)
{
    int error = MPI_SUCCESS;
    if (may_use_shm(comm, form) && shm_collective_bcast(buffer, count, type, root, comm, form, &error))
        return error;
    if (form_is_placed(form))
        return move_on_device(COLLECTIVE_BCAST, array_of(buffer, count, type), array_of(buffer, count, type), false,
                              root, comm, form, request);
    struct array data = array_of(buffer, count, type);
    struct teams teams = teams_with_staging(comm, form, false);
    struct schedule *schedule = engine_schedule();
    if (comm_is_inter(comm))
        plan_inter_bcast(schedule, &teams, data, root);
    else
        plan_bcast(schedule, &teams.local, data, root);
    error = engine_launch(schedule, comm, (struct agreement){COLLECTIVE_BCAST, root, array_bytes(data), type, NULL},
                          form, request);
    return count_rooted_use(comm, form, array_bytes(data), error);
}

int collective_gather(const void *sendbuf, int64_t sendcount, struct datatype *sendtype, void *recvbuf,
                      int64_t recvcount, struct datatype *recvtype, int root, struct comm *comm, enum form form,
                      struct request **request)
{
    int error = check_in_place("sendbuf", sendbuf, root, comm);
    if (error)
        return error;
    struct array blocks = array_of(recvbuf, recvcount, recvtype);
    struct array own = own_block(sendbuf, sendcount, sendtype, blocks, comm->rank);
    if (may_use_shm(comm, form) && shm_collective_rooted(COLLECTIVE_GATHER, own, blocks, root, comm, form, &error))
        return error;
    if (form_is_placed(form))
        return move_on_device(COLLECTIVE_GATHER, own, blocks, sendbuf == MPI_IN_PLACE, root, comm, form, request);
    struct teams teams = teams_of(comm);
    struct schedule *schedule = engine_schedule();
    int64_t bytes = array_bytes(collective_is_root(root, comm) ? blocks : own);
    if (comm_is_inter(comm))
        plan_inter_gather(schedule, &teams, own, blocks, root);
    else
        plan_gather(schedule, &teams.local, own, blocks, root);
    return engine_launch(schedule, comm, (struct agreement){COLLECTIVE_GATHER, root, bytes, own.type, blocks.type},
                         form, request);
}

int collective_scatter(const void *sendbuf, int64_t sendcount, struct datatype *sendtype, void *recvbuf,
                       int64_t recvcount, struct datatype *recvtype, int root, struct comm *comm, enum form form,
                       struct request **request)
{
    int error = check_in_place("recvbuf", recvbuf, root, comm);
    if (error)
        return error;
    struct array blocks = array_of(sendbuf, sendcount, sendtype);
    struct array own = own_block(recvbuf, recvcount, recvtype, blocks, comm->rank);
    if (may_use_shm(comm, form) && shm_collective_rooted(COLLECTIVE_SCATTER, own, blocks, root, comm, form, &error))
        return error;
    if (form_is_placed(form))
        return move_on_device(COLLECTIVE_SCATTER, blocks, own, recvbuf == MPI_IN_PLACE, root, comm, form, request);
    struct teams teams = teams_of(comm);
    struct schedule *schedule = engine_schedule();
    int64_t bytes = array_bytes(collective_is_root(root, comm) ? blocks : own);
    if (comm_is_inter(comm))
        plan_inter_scatter(schedule, &teams, blocks, own, root);
    else
        plan_scatter(schedule, &teams.local, blocks, own, root);
    return engine_launch(schedule, comm, (struct agreement){COLLECTIVE_SCATTER, root, bytes, blocks.type, own.type},
                         form, request);
}

/* The two groups of an inter-communicator may send blocks of different sizes, but see the same two. */
static int64_t block_bytes(const struct comm *comm, struct array sent, struct array received)
{
    return comm_is_inter(comm) ? max64(array_bytes(sent), array_bytes(received)) : array_bytes(received);
}

/* Each group of an inter-communicator sends one kind of block, and receives another. */
static inline void check_both_ways(struct schedule *schedule, struct comm *comm, struct array sent,
                                   struct array received)
{
    if (comm_is_inter(comm) && CHECKS_FULLY)
        pair_check_prepend(schedule, comm, COLLECTIVE_ALLGATHER, 0, &(struct row){.first = sent},
                           &(struct row){.first = received});
}

int collective_allgather(const void *sendbuf, int64_t sendcount, struct datatype *sendtype, void *recvbuf,
                         int64_t recvcount, struct datatype *recvtype, struct comm *comm, enum form form,
                         struct request **request)
{
    int error = check_in_place("sendbuf", sendbuf, comm->rank, comm);
    struct array blocks = array_of(recvbuf, recvcount, recvtype);
    struct array own = own_block(sendbuf, sendcount, sendtype, blocks, comm->rank);
    if (error ||
        (may_use_shm(comm, form) && shm_collective_allgather(own, &(struct row){.first = blocks}, comm, form, &error)))
        return error;
    if (form_is_placed(form))
        return move_on_device(COLLECTIVE_ALLGATHER, own, blocks, sendbuf == MPI_IN_PLACE, 0, comm, form, request);
    struct teams teams = teams_with_staging(comm, form, true);
    struct schedule *schedule = engine_schedule();
    if (comm_is_inter(comm))
        plan_inter_allgather(schedule, &teams, own, blocks);
    else
        plan_allgather(schedule, &teams.local, own, blocks);
    check_both_ways(schedule, comm, own, blocks);
    return engine_launch(
        schedule, comm, (struct agreement){COLLECTIVE_ALLGATHER, 0, block_bytes(comm, own, blocks), own.type, recvtype},
        form, request);
}

int collective_alltoall(const void *sendbuf, int64_t sendcount, struct datatype *sendtype, void *recvbuf,
                        int64_t recvcount, struct datatype *recvtype, struct comm *comm, enum form form,
                        struct request **request)
{
    /* Different types may interleave in one buffer. */
    int error = check_buffers(sendbuf, recvbuf, sendtype == recvtype ? min64(sendcount, recvcount) : 0, recvtype, comm);
    struct array incoming = array_of(recvbuf, recvcount, recvtype);
    struct array outgoing = own_block(sendbuf, sendcount, sendtype, incoming, 0);
    if (error || (may_use_shm(comm, form) && shm_collective_alltoall(outgoing, incoming, comm, form, &error)))
        return error;
    if (form_is_placed(form))
        return move_on_device(COLLECTIVE_ALLTOALL, outgoing, incoming, sendbuf == MPI_IN_PLACE, 0, comm, form, request);
    struct teams teams = teams_of(comm);
    struct schedule *schedule = engine_schedule();
    if (comm_is_inter(comm))
        plan_exchange(schedule, &teams.remote, (int)max64(comm->size, comm->peer_count),
                      &(struct row){.first = outgoing}, &(struct row){.first = incoming});
    else
        plan_alltoall(schedule, &teams.local, outgoing, incoming);
    check_both_ways(schedule, comm, outgoing, incoming);
    return engine_launch(
        schedule, comm,
        (struct agreement){COLLECTIVE_ALLTOALL, 0, block_bytes(comm, outgoing, incoming), outgoing.type, recvtype},
        form, request);
}

int collective_reduce(const void *sendbuf, void *recvbuf, int64_t count, struct datatype *type, struct op *op, int root,
                      struct comm *comm, enum form form, struct request **request)
{
    int error = comm->rank == root && !comm_is_inter(comm) ? check_buffers(sendbuf, recvbuf, count, type, comm)
                                                           : check_in_place("sendbuf", sendbuf, root, comm);
    if (error ||
        (may_use_shm(comm, form) && shm_collective_reduce(sendbuf, recvbuf, count, type, op, root, comm, form, &error)))
        return error;
    if (form_is_placed(form))
        return reduce_on_device(COLLECTIVE_REDUCE, sendbuf, recvbuf, count, type, op, root, comm, form, request);
    struct teams teams = teams_of(comm);
    struct schedule *schedule = schedule_with_op(op);
    struct array input = input_of(sendbuf, recvbuf, count, type);
    if (comm_is_inter(comm))
        plan_inter_reduce(schedule, &teams, input, recvbuf, root);
    else
        plan_reduce(schedule, &teams.local, input, recvbuf, root);
    error = engine_launch(schedule, comm, (struct agreement){COLLECTIVE_REDUCE, root, array_bytes(input), type, NULL},
                          form, request);
    return count_rooted_use(comm, form, array_bytes(input), error);
}

int collective_allreduce(const void *sendbuf, void *recvbuf, int64_t count, struct datatype *type, struct op *op,
                         struct comm *comm, enum form form, struct request **request)
{
    int error = check_buffers(sendbuf, recvbuf, count, type, comm);
    if (error ||
        (may_use_shm(comm, form) && shm_collective_allreduce(sendbuf, recvbuf, count, type, op, comm, form, &error)))
        return error;
    if (form_is_placed(form))
        return reduce_on_device(COLLECTIVE_ALLREDUCE, sendbuf, recvbuf, count, type, op, 0, comm, form, request);
    struct teams teams = teams_with_staging(comm, form, true);
    struct schedule *schedule = schedule_with_op(op);
    struct array input = input_of(sendbuf, recvbuf, count, type);
    if (comm_is_inter(comm))
        plan_inter_allreduce(schedule, &teams, input, recvbuf);
    else
        plan_allreduce(schedule, &teams.local, input, recvbuf);
    return engine_launch(schedule, comm, (struct agreement){COLLECTIVE_ALLREDUCE, 0, array_bytes(input), type, NULL},
                         form, request);
}

static int reduce_scatter(struct shares shares, void *recvbuf, struct op *op, struct comm *comm, enum form form,
                          struct request **request);

static COLD NOINLINE int reduce_scatter_on_device(struct shares shares, void *recvbuf, struct op *op, struct comm *comm,
                                                  enum form form, struct request **request)
{
    struct array input = shares_run(shares, 0, comm->size), result = shares_run(shares, comm->rank, 1);
    struct device_call call;
    result.base = recvbuf;
    device_call_reduce(&call, &input, &result, comm, form);
    form = call.form;
    shares.first = array_slice(input, 0, shares.first.count);
    return device_call_end(&call, reduce_scatter(shares, result.base, op, comm, form, request));
}

/* The argument check compares the types and the total, so only the shares' sizes are left. */
static COLD void check_shares(struct schedule *schedule, struct comm *comm, struct shares shares)
{
    int64_t *sizes = allocate((size_t)comm->size, sizeof *sizes);
    for (int rank = 0; rank < comm->size; rank++)
        sizes[rank] = array_bytes(shares_run(shares, rank, 1));
    struct numbers numbers = {sizes, sizeof *sizes};
    pair_check_prepend(schedule, comm, COLLECTIVE_REDUCE_SCATTER, 0,
                       &(struct row){.first = {NULL, sizes[comm->rank], datatype_byte}},
                       &(struct row){array_of_nothing(), numbers, .displacements = numbers});
    free(sizes);
}

static int reduce_scatter(struct shares shares, void *recvbuf, struct op *op, struct comm *comm, enum form form,
                          struct request **request)
{
    int error = MPI_SUCCESS;
    if (may_use_shm(comm, form) && shm_collective_reduce_scatter(shares, recvbuf, op, comm, form, &error))
        return error;
    if (form_is_placed(form))
        return reduce_scatter_on_device(shares, recvbuf, op, comm, form, request);
    struct teams teams = teams_of(comm);
    struct schedule *schedule = schedule_with_op(op);
    int64_t bytes = array_bytes(shares_run(shares, 0, comm->size));
    if (comm_is_inter(comm))
        plan_inter_reduce_scatter(schedule, &teams, shares, recvbuf);
    else
        plan_reduce_scatter(schedule, &teams.local, shares, recvbuf);
    if (CHECKS_FULLY)
        check_shares(schedule, comm, shares);
    return engine_launch(schedule, comm,
                         (struct agreement){COLLECTIVE_REDUCE_SCATTER, 0, bytes, shares.first.type, NULL}, form,
                         request);
}

int collective_reduce_scatter_block(const void *sendbuf, void *recvbuf, int64_t recvcount, struct datatype *type,
                                    struct op *op, struct comm *comm, enum form form, struct request **request)
{
    int error = check_buffers(sendbuf, recvbuf, recvcount, type, comm);
    if (error)
        return error;
    return reduce_scatter((struct shares){input_of(sendbuf, recvbuf, recvcount, type), NULL}, recvbuf, op, comm, form,
                          request);
}

int collective_reduce_scatter(const void *sendbuf, void *recvbuf, struct numbers recvcounts, struct datatype *type,
                              struct op *op, struct comm *comm, enum form form, struct request **request)
{
    int64_t own = numbers_at(recvcounts, comm->rank);
    struct row counts = {.first = array_of(NULL, 0, type), .counts = recvcounts};
    int error = check_buffers(sendbuf, recvbuf, own, type, comm);
    if (error || (error = check_row("recvcounts", &counts, comm->size)))
        return error;
    if (!recvbuf && type->size && !type->true_lb &&
        (sendbuf == MPI_IN_PLACE ? numbers_sum(recvcounts, comm->size) : own))
        return fail(MPI_ERR_BUFFER, "recvbuf is a null pointer, but is to hold data");
    int64_t *starts = allocate_zeroed((size_t)comm->size + 1, sizeof *starts);
    for (int rank = 0; rank < comm->size; rank++)
        starts[rank + 1] = starts[rank] + numbers_at(recvcounts, rank);
    error =
        reduce_scatter((struct shares){input_of(sendbuf, recvbuf, 0, type), starts}, recvbuf, op, comm, form, request);
    free(starts);
    return error;
}

int collective_scan(const void *sendbuf, void *recvbuf, int64_t count, struct datatype *type, struct op *op,
                    bool inclusive, struct comm *comm, enum form form, struct request **request)
{
    int error = inclusive || comm->rank ? check_buffers(sendbuf, recvbuf, count, type, comm) : MPI_SUCCESS;
    if (error)
        return error;
    enum collective_kind kind = inclusive ? COLLECTIVE_SCAN : COLLECTIVE_EXSCAN;
    if (form_is_placed(form))
        return reduce_on_device(kind, sendbuf, recvbuf, count, type, op, 0, comm, form, request);
    struct teams teams = teams_of(comm);
    struct schedule *schedule = schedule_with_op(op);
    struct array input = input_of(sendbuf, recvbuf, count, type);
    plan_scan(schedule, &teams.local, input, recvbuf, inclusive);
    return engine_launch(schedule, comm, (struct agreement){kind, 0, array_bytes(input), type, NULL}, form, request);
}
