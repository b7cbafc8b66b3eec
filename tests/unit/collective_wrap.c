/* Collectives keep their own data while their counters pass each power of two at which a tag or a word could wrap. It
 * moves the counters itself, and so is linked with the internals, and starts its own job. */
#include "collective/shm_area.h"
#include "mpi/check.h"

enum { ROUNDS = 12 };

static void reduce_for_a_while(MPI_Comm comm)
{
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Request request;
        int blocking = round + world_rank, nonblocking = -blocking, gathered[3];
        MPI_Iallreduce(MPI_IN_PLACE, &nonblocking, 1, MPI_INT, MPI_SUM, comm, &request);
        MPI_Allreduce(MPI_IN_PLACE, &blocking, 1, MPI_INT, MPI_SUM, comm);
        MPI_Gather(&round, 1, MPI_INT, gathered, 1, MPI_INT, 0, comm);
        MPI_Wait(&request, MPI_STATUS_IGNORE); /* NOLINT(clang-analyzer-optin.mpi.MPI-Checker) */
        CHECK(blocking == 3 * round + 3 && nonblocking == -blocking, "the sums are %d and %d", blocking, nonblocking);
        CHECK(world_rank || (gathered[1] == round && gathered[2] == round), "another round was gathered");
    }
}

/* Two persistent broadcasts, `distance` collectives apart, which the root starts in the other order. */
static void start_in_either_order(MPI_Comm comm, struct comm *record, uint64_t distance)
{
    MPI_Request requests[2];
    int values[] = {world_rank ? 0 : 1, world_rank ? 0 : 2};
    MPI_Bcast_init(&values[0], 1, MPI_INT, 0, comm, MPI_INFO_NULL, &requests[0]);
    record->collectives[true] += distance - 1;
    MPI_Bcast_init(&values[1], 1, MPI_INT, 0, comm, MPI_INFO_NULL, &requests[1]);
    MPI_Start(&requests[world_rank == 0]);
    MPI_Start(&requests[world_rank != 0]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE); /* NOLINT(clang-analyzer-optin.mpi.MPI-Checker) */
    CHECK(values[0] == 1 && values[1] == 2, "the broadcasts gave %d and %d", values[0], values[1]);
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
}

int main(int argc, char **argv)
{
    if (argc == 1) /* mpiexec would take it for a program that is linked to another MPI. */
        return execlp("mpiexec", "mpiexec", "-n", "3", "sh", "-c", "exec \"$0\" rank", argv[0], NULL);
    test_start();
    for (int power = 24; power <= 33; power++) {
        MPI_Comm comm;
        MPI_Comm_dup(MPI_COMM_WORLD, &comm);
        struct comm *record = object_find(OBJECT_COMM, (uintptr_t)comm);
        uint64_t wrap = (uint64_t)1 << power;
        reduce_for_a_while(comm);
        CHECK(record->area, "the communicator has no board");
        MPI_Barrier(MPI_COMM_WORLD);
        record->collectives[false] = record->collectives[true] = record->area->step = wrap - ROUNDS / 2;
        reduce_for_a_while(comm);
        start_in_either_order(comm, record, wrap);
        MPI_Comm_free(&comm);
    }
    return test_finish();
}
