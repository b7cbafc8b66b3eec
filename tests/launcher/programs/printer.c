/* printer ENDING: each rank prints three lines and never flushes. Once the file `go` is there, the last rank prints
 * another and ends in that way, while the others wait for it. */
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static int ask(void)
{
    char name[16];
    printf("name:");
    if (fgets(name, sizeof name, stdin))
        printf("hello %s", name);
    return 0;
}

int main(int argc, char **argv)
{
    int rank, size;
    const char *ending = argv[1];
    if (strcmp(ending, "ask") == 0)
        return ask();
    if (strcmp(ending, "buffered") == 0)
        setvbuf(stdout, NULL, _IOFBF, BUFSIZ);
    puts("before");
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    printf("rank %d\r\n", rank);
    printf("%s", isatty(STDOUT_FILENO) ? "terminal" : "plain");
    putchar('\n');
    MPI_Barrier(MPI_COMM_WORLD);
    while (access("go", F_OK) != 0)
        usleep(10000);
    if (rank == size - 1) {
        puts("last");
        if (strcmp(ending, "abort") == 0)
            MPI_Abort(MPI_COMM_WORLD, 3);
        if (strcmp(ending, "deadlock") != 0)
            raise(SIGKILL);
    }
    MPI_Recv(NULL, 0, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return MPI_Finalize();
}
