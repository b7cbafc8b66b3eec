/* Messages that nobody has received go with their communicator, whether they come before it is freed or after. A send
 * that waits for its receive can still be cancelled.
 * ranks: 2
 */
#include "check.h"

enum { ROUNDS = 300, LARGEST_EAGER = 65536 };

static char data[4 * LARGEST_EAGER];

static uint64_t level_of(const char *name)
{
    MPI_T_pvar_session session;
    MPI_T_pvar_handle handle;
    int index, count;
    uint64_t level = UINT64_MAX;
    MPI_T_pvar_get_index(name, MPI_T_PVAR_CLASS_LEVEL, &index);
    MPI_T_pvar_session_create(&session);
    MPI_T_pvar_handle_alloc(session, index, NULL, &handle, &count);
    MPI_T_pvar_read(session, handle, &level);
    MPI_T_pvar_session_free(&session);
    return level;
}

/* When this returns on rank 1, all that rank 0 has sent before has arrived, and it sends nothing more. */
static void signal_from(int sender)
{
    if (world_rank == sender)
        MPI_Send(NULL, 0, MPI_BYTE, !sender, 0, MPI_COMM_WORLD);
    else
        MPI_Recv(NULL, 0, MPI_BYTE, sender, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void lose_messages(void)
{
    MPI_Comm comm;
    MPI_Request waiting = MPI_REQUEST_NULL;
    MPI_Status status;
    int frees_first = random_below(2), bytes = random_below(LARGEST_EAGER >> random_below(16)), cancelled;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    if (world_rank == 1 && frees_first)
        MPI_Comm_free(&comm);
    signal_from(1);
    if (world_rank == 0) {
        MPI_Send(data, bytes, MPI_BYTE, 1, 1, comm);
        MPI_Isend(data, sizeof data, MPI_BYTE, 1, 2, comm, &waiting);
    }
    signal_from(0);
    if (comm != MPI_COMM_NULL)
        MPI_Comm_free(&comm);
    if (world_rank == 1) {
        CHECK_EQUAL(level_of("early_messages"), 0);
        CHECK_EQUAL(level_of("early_bytes"), 0);
    }
    signal_from(1);
    if (world_rank == 0) {
        MPI_Cancel(&waiting);
        MPI_Wait(&waiting, &status);
        MPI_Test_cancelled(&status, &cancelled);
        CHECK(cancelled, "a send that nobody received was not cancelled");
    }
}

/* A pending receive keeps the communicator. */
static void receive_after_free(void)
{
    MPI_Comm comm;
    MPI_Request request;
    int value = world_rank ? 0 : 7;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    if (world_rank == 1) {
        MPI_Irecv(&value, 1, MPI_INT, 0, 0, comm, &request);
        MPI_Comm_free(&comm);
        signal_from(1);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    } else {
        signal_from(1);
        MPI_Send(&value, 1, MPI_INT, 1, 0, comm);
        MPI_Comm_free(&comm);
    }
    CHECK_EQUAL(value, 7);
}

int main(void)
{
    int provided;
    MPI_T_init_thread(MPI_THREAD_SINGLE, &provided);
    test_start();
    for (int round = 0; round < scaled(ROUNDS); round++)
        lose_messages();
    receive_after_free();
    MPI_T_finalize();
    return test_finish();
}
