/* Calls that wait for nobody, so that a run with mpiexec --trace, --report or --check shows what that adds to each. */
#include "bench.h"

static void ask_about_comm(int size)
{
    (void)size;
    MPI_Topo_test(MPI_COMM_WORLD, &(int){0});
}

static void probe_in_vain(int size)
{
    (void)size;
    MPI_Iprobe(rank, 0, MPI_COMM_WORLD, &(int){0}, MPI_STATUS_IGNORE);
}

static void send_to_self(int bytes)
{
    MPI_Send(outgoing, bytes, MPI_BYTE, rank, 0, MPI_COMM_WORLD);
    MPI_Recv(incoming, bytes, MPI_BYTE, rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void post_for_self(int bytes)
{
    MPI_Request request;
    MPI_Irecv(incoming, bytes, MPI_BYTE, rank, 0, MPI_COMM_WORLD, &request);
    MPI_Send(outgoing, bytes, MPI_BYTE, rank, 0, MPI_COMM_WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

void suite_calls(void)
{
    measure("call: a query", ask_about_comm, 0, 1);
    measure("call: a probe in vain", probe_in_vain, 0, 1);
    measure("call: send or receive", send_to_self, 8, 2);
    measure("call: post, send or wait", post_for_self, 8, 3);
}
