/* A rank that only makes calls which never have to wait still advances its other operations.
 * ranks: 2
 */
#include "check.h"

enum { BYTES = 1 << 20, ROUNDS_LIMIT = 2000 };

static void late_barrier(int done, int *all_done)
{
    if (world_rank == 0)
        sleep_microseconds(100);
    MPI_Allreduce(&done, all_done, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
}

static void late_receive(int done, int *all_done)
{
    *all_done = done;
    if (world_rank == 0) {
        sleep_microseconds(100);
        MPI_Recv(all_done, 1, MPI_INT, 1, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Send(NULL, 0, MPI_INT, 1, 2, MPI_COMM_WORLD);
    } else {
        MPI_Sendrecv(&done, 1, MPI_INT, 0, 1, NULL, 0, MPI_INT, 0, 2, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
}

/* Only rank 1 tests. The type is not dense, so that the transfer needs both sides. */
static void transfer_beside(void (*round)(int done, int *all_done), int sender)
{
    static char buffer[2 * BYTES];
    MPI_Datatype type;
    MPI_Request request;
    MPI_Type_vector(BYTES / 64, 64, 128, MPI_CHAR, &type);
    MPI_Type_commit(&type);
    if (world_rank == sender)
        MPI_Isend(buffer, 1, type, !sender, 0, MPI_COMM_WORLD, &request);
    else
        MPI_Irecv(buffer, 1, type, sender, 0, MPI_COMM_WORLD, &request);
    for (int rounds = 0, done = 0, all_done = 0; !all_done; rounds++) {
        CHECK(rounds < ROUNDS_LIMIT, "the transfer from rank %d is starved", sender);
        if (world_rank == 1)
            MPI_Test(&request, &done, MPI_STATUS_IGNORE);
        round(done, &all_done);
    }
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Type_free(&type);
}

int main(void)
{
    test_start();
    for (int i = 0; i < 20; i++)
        MPI_Barrier(MPI_COMM_WORLD);
    for (int sender = 0; sender < 2; sender++) {
        transfer_beside(late_barrier, sender);
        transfer_beside(late_receive, sender);
    }
    return test_finish();
}
