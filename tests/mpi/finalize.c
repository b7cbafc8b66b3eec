/* A receive that was freed before it matched has its data after MPI_Finalize, even on the last rank to get there.
 * ranks: 2 */
#include "check.h"

enum { BARRIERS_BEFORE_SHM = 20 };

int main(void)
{
    static int value;
    test_start();
    if (world_rank == 0) {
        MPI_Request request;
        MPI_Irecv(&value, 1, MPI_INT, 1, 0, MPI_COMM_WORLD, &request);
        MPI_Request_free(&request);
    }
    for (int i = 0; i < BARRIERS_BEFORE_SHM; i++)
        MPI_Barrier(MPI_COMM_WORLD);
    sleep_microseconds(world_rank == 0 ? 100000 : 20000);
    if (world_rank == 1)
        MPI_Send(&(int){42}, 1, MPI_INT, 0, 0, MPI_COMM_WORLD);
    int status = test_finish();
    CHECK_EQUAL(value, world_rank == 0 ? 42 : 0);
    return status;
}
