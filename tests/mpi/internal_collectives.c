/* The collectives that the library makes for other calls never match the program's, whatever their size.
 * ranks: 2 3
 */
#include "check.h"

enum { LARGEST_RECORD = 64, BARRIERS_FOR_SHARED_MEMORY = 20 };

static MPI_Comm used_comm(int barriers)
{
    MPI_Comm comm;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    while (barriers-- > 0)
        MPI_Barrier(comm);
    return comm;
}

static void split_against_allgather(int barriers, int bytes)
{
    char own[LARGEST_RECORD] = "", *all = test_allocate((size_t)world_size * LARGEST_RECORD);
    MPI_Comm comm = used_comm(barriers), part;
    if (world_rank == 0)
        CHECK_ERROR(MPI_Comm_split(comm, 0, 0, &part), MPI_ERR_NOT_SAME);
    else
        CHECK_ERROR(MPI_Allgather(own, bytes, MPI_BYTE, all, bytes, MPI_BYTE, comm), MPI_ERR_NOT_SAME);
    MPI_Comm_free(&comm);
    free(all);
}

static void disconnect_against_barrier(int barriers)
{
    MPI_Comm comm = used_comm(barriers);
    CHECK_ERROR(world_rank == 0 ? MPI_Comm_disconnect(&comm) : MPI_Barrier(comm), MPI_ERR_NOT_SAME);
    MPI_Comm_free(&comm);
}

int main(void)
{
    test_start();
    for (int barriers = 0; barriers <= BARRIERS_FOR_SHARED_MEMORY; barriers += BARRIERS_FOR_SHARED_MEMORY) {
        for (int bytes = 4; bytes <= LARGEST_RECORD; bytes += 4)
            split_against_allgather(barriers, bytes);
        disconnect_against_barrier(barriers);
    }
    return test_finish();
}
