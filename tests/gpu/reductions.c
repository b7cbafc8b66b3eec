/* Reductions of random floating-point numbers have the same bits with buffers on GPUs as with buffers on the host.
 * ranks: 3 */
#include "gpu/mirror.h"

enum { REDUCE, ALLREDUCE, IALLREDUCE, REDUCE_SCATTER, SCAN, EXSCAN, LOCAL, CALLS };

static void reduce(int call, const void *from, void *to, int share, MPI_Datatype type, MPI_Op op)
{
    int count = share * world_size;
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Comm comm = MPI_COMM_WORLD;
    call == REDUCE           ? MPI_Reduce(from, to, count, type, op, share % world_size, comm)
    : call == ALLREDUCE      ? MPI_Allreduce(from, to, count, type, op, comm)
    : call == IALLREDUCE     ? MPI_Iallreduce(from, to, count, type, op, comm, &request)
    : call == REDUCE_SCATTER ? MPI_Reduce_scatter_block(from, to, share, type, op, comm)
    : call == SCAN           ? MPI_Scan(from, to, count, type, op, comm)
    : call == EXSCAN         ? MPI_Exscan(from, to, count, type, op, comm)
                             : MPI_Reduce_local(from, to, count, type, op);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

/* Their sums and products depend on the order. */
static void *random_numbers(size_t bytes, bool are_doubles, uint64_t *state)
{
    void *memory = test_allocate(bytes);
    for (size_t i = 0; i < bytes / (are_doubles ? sizeof(double) : sizeof(float)); i++) {
        uint64_t bits = random_next(state);
        double number = (double)(int64_t)bits / 0x1p63 * (1 << bits % 8);
        are_doubles ? (((double *)memory)[i] = number) : (((float *)memory)[i] = (float)number);
    }
    return memory;
}

static void run_round(uint64_t *state)
{
    const MPI_Datatype types[] = {MPI_FLOAT, MPI_DOUBLE, MPI_C_FLOAT_COMPLEX, MPI_C_DOUBLE_COMPLEX};
    const MPI_Op ops[] = {MPI_SUM, MPI_PROD, MPI_SUM, MPI_MAX};
    int which = random_below(LENGTH(types)), call = random_below(CALLS),
        share = 1 + random_below(2 << random_below(16)), size;
    MPI_Op op = ops[random_below(which < 2 ? LENGTH(ops) : 2)];
    bool in_place = random_below(3) == 0 && (call == ALLREDUCE || call == IALLREDUCE || call == SCAN);
    MPI_Type_size(types[which], &size);
    size_t bytes = (size_t)share * world_size * size;
    void *in = random_numbers(bytes, which % 2, state), *out = random_numbers(bytes, which % 2, state);
    void *actual = memcpy(test_allocate(bytes), out, bytes);
    struct mirror from = mirror_on(in, bytes, random_next(state) % MEMORY_KINDS, share);
    struct mirror to = mirror_on(actual, bytes, random_next(state) % MEMORY_KINDS, share + call);
    reduce(call, in_place ? MPI_IN_PLACE : in, out, share, types[which], op);
    reduce(call, in_place ? MPI_IN_PLACE : from.address, to.address, share, types[which], op);
    mirror_free(from);
    mirror_close(to);
    CHECK(memcmp(actual, out, bytes) == 0, "call %d, type %d, share %d, kinds %d %d", call, which, share, from.kind,
          to.kind);
    free(in), free(out), free(actual);
}

int main(void)
{
    test_start();
    uint64_t state = random_next(&random_state) + world_rank;
    for (int round = 0; round < scaled(120); round++)
        run_round(&state);
    return test_finish();
}
