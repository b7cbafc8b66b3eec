/* An error goes to the handler of the object that the call was made on, or of the first request that failed.
 * ranks: 2
 */
#include "check.h"

static MPI_Comm blamed_comm;
static int calls, raised;

static void note_comm(MPI_Comm *comm, int *code, ...) /* NOLINT(readability-non-const-parameter) */
{
    raised = *code;
    blamed_comm = *comm;
    calls++;
}

static MPI_Comm comm_with_handler(void)
{
    MPI_Comm comm;
    MPI_Errhandler handler;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_create_errhandler(note_comm, &handler);
    MPI_Comm_set_errhandler(comm, handler);
    MPI_Errhandler_free(&handler);
    return comm;
}

static void check_blamed(MPI_Comm comm)
{
    CHECK(calls == 1 && blamed_comm == comm, "%d handlers ran, or that of another communicator", calls);
    calls = 0;
}

static void of_requests(void)
{
    MPI_Comm comms[] = {comm_with_handler(), comm_with_handler()};
    MPI_Request requests[2];
    MPI_Message message;
    int two[2] = {0}, one[2];
    for (int i = 0; i < 2; i++) {
        MPI_Irecv(&one[i], 1, MPI_INT, world_rank, 0, comms[i], &requests[i]);
        MPI_Send(two, 2, MPI_INT, world_rank, 0, comms[i]);
    }
    CHECK_ERROR(MPI_Waitall(2, requests, MPI_STATUSES_IGNORE), MPI_ERR_IN_STATUS);
    check_blamed(comms[0]);
    CHECK_ERROR(raised, MPI_ERR_TRUNCATE);

    MPI_Send(two, 2, MPI_INT, world_rank, 0, comms[1]);
    MPI_Mprobe(world_rank, 0, comms[1], &message, MPI_STATUS_IGNORE);
    CHECK_ERROR(MPI_Mrecv(one, 1, MPI_INT, &message, MPI_STATUS_IGNORE), MPI_ERR_TRUNCATE);
    check_blamed(comms[1]);
    MPI_Comm_free(&comms[0]);
    MPI_Comm_free(&comms[1]);
}

/* MPI_File_close does not stand in for a sync. The world's errors are fatal. */
static void of_a_file(void)
{
    MPI_File file;
    MPI_File_open(MPI_COMM_WORLD, "error_owners", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file);
    CHECK_ERROR(world_rank ? MPI_File_sync(file) : MPI_File_close(&file), MPI_ERR_NOT_SAME);
    MPI_File_close(&file);
}

/* MPI_Win_free does not stand in for a fence. */
static void of_a_window(void)
{
    MPI_Win win;
    MPI_Win_create(&calls, sizeof calls, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    CHECK_ERROR(world_rank ? MPI_Win_fence(0, win) : MPI_Win_free(&win), MPI_ERR_NOT_SAME);
    MPI_Win_free(&win);
}

int main(void)
{
    test_start();
    of_requests();
    of_a_window();
    of_a_file();
    return test_finish();
}
