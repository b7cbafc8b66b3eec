/* Wrong collective calls give an error class, hang nobody, and leave the communicator usable.
 * ranks: 2 3 5
 */
#include "check.h"

#include <stdbool.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD

static int in[64], out[64];

static int wait_for(int error, MPI_Request *request)
{
    CHECK_EQUAL(error, MPI_SUCCESS);
    return MPI_Wait(request, MPI_STATUS_IGNORE);
}

static void wrong_arguments(void)
{
    int other = (world_rank + 1) % world_size;
    CHECK_ERROR(MPI_Barrier(MPI_COMM_NULL), MPI_ERR_COMM);
    CHECK_ERROR(MPI_Bcast(in, 1, MPI_INT, world_size, WORLD), MPI_ERR_ROOT);
    CHECK_ERROR(MPI_Bcast(in, 1, MPI_INT, MPI_PROC_NULL, WORLD), MPI_ERR_ROOT);
    CHECK_ERROR(MPI_Bcast(in, -1, MPI_INT, 0, WORLD), MPI_ERR_COUNT);
    CHECK_ERROR(MPI_Bcast(MPI_IN_PLACE, 1, MPI_INT, 0, WORLD), MPI_ERR_BUFFER);
    CHECK_ERROR(MPI_Gather(MPI_IN_PLACE, 1, MPI_INT, out, 1, MPI_INT, other, WORLD), MPI_ERR_BUFFER);
    CHECK_ERROR(MPI_Gather(in, 1, MPI_INT, NULL, 1, MPI_INT, world_rank, WORLD), MPI_ERR_BUFFER);
    CHECK_ERROR(MPI_Scatter(in, 1, MPI_INT, MPI_IN_PLACE, 1, MPI_INT, other, WORLD), MPI_ERR_BUFFER);
    CHECK_ERROR(MPI_Reduce(MPI_IN_PLACE, out, 1, MPI_INT, MPI_SUM, other, WORLD), MPI_ERR_BUFFER);
    CHECK_ERROR(MPI_Allgather(in, 1, MPI_DATATYPE_NULL, out, 1, MPI_INT, WORLD), MPI_ERR_TYPE);
    CHECK_ERROR(MPI_Alltoall(in, 1, MPI_INT, in, 1, MPI_INT, WORLD), MPI_ERR_BUFFER);
    CHECK_ERROR(MPI_Allreduce(in, in, 1, MPI_INT, MPI_SUM, WORLD), MPI_ERR_BUFFER);
    CHECK_ERROR(MPI_Allreduce(in, out, 1, MPI_FLOAT, MPI_BAND, WORLD), MPI_ERR_OP);
    CHECK_ERROR(MPI_Reduce_scatter_block(in, out, 1, MPI_INT, MPI_OP_NULL, WORLD), MPI_ERR_OP);
}

/* In an allreduce every rank depends on every other, so all of them learn of one rank's mistake. */
static void disagreements(void)
{
    MPI_Request request;
    bool odd_one = world_rank == world_size - 1;
    CHECK_ERROR(wait_for(MPI_Iallreduce(in, out, 1, MPI_INT, odd_one ? MPI_MAX : MPI_SUM, WORLD, &request), &request),
                MPI_ERR_NOT_SAME);
    int error =
        class_of_error(wait_for(MPI_Iallreduce(in, out, 1 + odd_one, MPI_INT, MPI_SUM, WORLD, &request), &request));
    CHECK(error == MPI_ERR_TRUNCATE || error == MPI_ERR_NOT_SAME, "the class is %d", error);
    CHECK_ERROR(MPI_Gather(in, 1 + odd_one, MPI_INT, out, 1, MPI_INT, 0, MPI_COMM_SELF),
                odd_one ? MPI_ERR_TRUNCATE : MPI_SUCCESS);
}

/* Sizes this far apart take different algorithms, or shared memory on some ranks and messages on the others. */
static void different_algorithms(int earlier_calls)
{
    enum { MANY = 1 << 18 };
    int *many = test_allocate(MANY * sizeof *many);
    for (int odd_one = 0; odd_one < world_size; odd_one++) {
        for (int odd_count = 1; odd_count <= MANY; odd_count *= MANY) {
            MPI_Comm comm;
            MPI_Comm_dup(WORLD, &comm);
            for (int i = 0; i < earlier_calls; i++)
                MPI_Barrier(comm);
            int count = world_rank == odd_one ? odd_count : MANY / odd_count;
            int error = class_of_error(MPI_Allreduce(MPI_IN_PLACE, many, count, MPI_INT, MPI_SUM, comm));
            CHECK(error == MPI_ERR_TRUNCATE || error == MPI_ERR_NOT_SAME, "the class is %d", error);
            MPI_Barrier(WORLD);
            MPI_Comm_free(&comm);
            if (odd_count == MANY)
                break;
        }
    }
    free(many);
}

/* Between hosts, a long broadcast waits for ranks that have nothing to send in a short one. */
static void shorter_broadcast(int count, bool is_short, bool blocks)
{
    MPI_Comm comm;
    if (is_on_one_host())
        return;
    int *many = test_allocate((size_t)count * sizeof *many);
    memset(many, 0, (size_t)count * sizeof *many);
    MPI_Comm_dup(WORLD, &comm);
    for (int i = 0; i < 10; i++)
        MPI_Allreduce(MPI_IN_PLACE, many, 1, MPI_INT, MPI_SUM, comm);
    MPI_Request request;
    count = is_short ? 1 : count;
    int error = class_of_error(blocks ? MPI_Bcast(many, count, MPI_INT, 0, comm)
                                      : wait_for(MPI_Ibcast(many, count, MPI_INT, 0, comm, &request), &request));
    CHECK(error == MPI_ERR_TRUNCATE || error == MPI_ERR_NOT_SAME || (!error && !is_short), "the class is %d", error);
    MPI_Barrier(WORLD);
    MPI_Comm_free(&comm);
    free(many);
}

/* Between hosts a block goes in a parcel or by itself, as its size says, and each end may have another in mind. */
static void unequal_ends(int sent, int expected)
{
    enum { MOST = 8, ROOM = 20000 };
    int sendcounts[MOST] = {0}, recvcounts[MOST] = {0}, places[MOST] = {0}, last = world_size - 1;
    int *data = test_allocate((size_t)2 * ROOM * sizeof *data);
    memset(data, 0, ROOM * sizeof *data);
    sendcounts[last] = world_rank == 0 ? sent : 0;
    recvcounts[0] = world_rank == last ? expected : 0;
    MPI_Comm comm;
    MPI_Comm_dup(WORLD, &comm);
    int error = class_of_error(
        MPI_Alltoallv(data, sendcounts, places, MPI_INT, data + ROOM, recvcounts, places, MPI_INT, comm));
    CHECK(world_rank == last || is_checked() ? error == MPI_ERR_TRUNCATE : !error || error == MPI_ERR_NOT_SAME,
          "the class is %d", error);
    MPI_Barrier(WORLD);
    MPI_Comm_free(&comm);
    free(data);
}

static void blocking_against_nonblocking(int odd_one, int earlier_calls)
{
    MPI_Request request;
    MPI_Comm comm;
    MPI_Comm_dup(WORLD, &comm);
    for (int i = 0; i < earlier_calls; i++)
        MPI_Barrier(comm);
    CHECK_ERROR(world_rank != odd_one ? MPI_Barrier(comm) : wait_for(MPI_Ibarrier(comm, &request), &request),
                MPI_ERR_NOT_SAME);
    MPI_Barrier(WORLD);
    CHECK_EQUAL(MPI_Barrier(comm), MPI_SUCCESS);
    CHECK_EQUAL(wait_for(MPI_Ibarrier(comm, &request), &request), MPI_SUCCESS);
    MPI_Comm_free(&comm);
}

static void persistent_request_outlives_a_failure(void)
{
    MPI_Request request;
    MPI_Allreduce_init(in, out, 1, MPI_INT, world_rank ? MPI_MAX : MPI_SUM, WORLD, MPI_INFO_NULL, &request);
    for (int round = 0; round < 2; round++)
        CHECK_ERROR(wait_for(MPI_Start(&request), &request), MPI_ERR_NOT_SAME);
    CHECK_EQUAL(MPI_Request_free(&request), MPI_SUCCESS);
}

#ifdef __SANITIZE_ADDRESS__
/* By default the sanitizer ends a program where malloc would fail. */
__attribute__((visibility("default"))) const char *__asan_default_options(void);
const char *__asan_default_options(void)
{
    return "allocator_may_return_null=1";
}
#endif

/* The buffers are never touched: the call finds first that it cannot set a block aside. */
static void no_memory(void)
{
    MPI_Request request;
    MPI_Count count = (MPI_Count)1 << 56;
    CHECK_ERROR(wait_for(MPI_Ialltoall_c(MPI_IN_PLACE, 0, MPI_INT, out, count, MPI_INT, WORLD, &request), &request),
                MPI_ERR_NO_MEM);
}

int main(void)
{
    test_start();
    return_errors();
    wrong_arguments();
    disagreements();
    unequal_ends(2, 1);
    unequal_ends(0, 1);
    unequal_ends(20000, 1);
    unequal_ends(1, 20000);
    shorter_broadcast(100000, world_rank == 1, true);
    shorter_broadcast(100000, world_rank > 0, true);
    shorter_broadcast(1000000, world_rank > 0, true);
    shorter_broadcast(1000000, world_rank > 0, false);
    different_algorithms(0);
    different_algorithms(20);
    for (int odd_one = 0; odd_one < world_size; odd_one++) {
        blocking_against_nonblocking(odd_one, 0);
        blocking_against_nonblocking(odd_one, 20);
    }
    persistent_request_outlives_a_failure();
    no_memory();
    int sum = 0;
    CHECK_EQUAL(MPI_Allreduce(&world_rank, &sum, 1, MPI_INT, MPI_SUM, WORLD), MPI_SUCCESS);
    CHECK_EQUAL(sum, world_size * (world_size - 1) / 2);
    return test_finish();
}
