/* tidy WAY: on SIGTERM, a rank takes a moment to make the file clean.RANK, says "cleaned", and crashes.
 * Once all have said "ready", they deadlock or pause, or the last one aborts or crashes. */
#include <fcntl.h>
#include <mpi.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static char name[32];

static void clean_up(int signal)
{
    (void)signal;
    poll(NULL, 0, 200);
    if (creat(name, 0600) >= 0 && write(STDOUT_FILENO, "cleaned\n", strlen("cleaned\n")) > 0)
        raise(SIGILL);
}

int main(int argc, char **argv)
{
    int rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    snprintf(name, sizeof name, "clean.%d", rank);
    signal(SIGTERM, clean_up);
    puts("ready");
    MPI_Comm parent;
    MPI_Comm_get_parent(&parent);
    if (parent != MPI_COMM_NULL)
        MPI_Barrier(parent);
    MPI_Barrier(MPI_COMM_WORLD);
    if (strcmp(argv[1], "abort") == 0 && rank == size - 1)
        MPI_Abort(MPI_COMM_WORLD, 3);
    if (strcmp(argv[1], "crash") == 0 && rank == size - 1)
        raise(SIGKILL);
    if (strcmp(argv[1], "deadlock") == 0)
        MPI_Recv(NULL, 0, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    for (;;)
        pause();
}
