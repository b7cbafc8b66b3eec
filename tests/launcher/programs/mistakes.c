/* Mistakes for checking mode to find, and correct twins that it must leave alone. Each argument names one, and they run
 * in turn. A comment that starts with @ marks a line for tests/launcher/findings.sh. */
#include <mpi.h>
#include <stdlib.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD

static int rank, size;
static int data[1024];

/* NOLINTBEGIN(clang-analyzer-optin.mpi.MPI-Checker): the mistakes are meant */

/* Leaks, leftovers and freed requests. */

static void unfinished_receive(void)
{
    MPI_Request request;
    MPI_Irecv(data + 1000, 1, MPI_INT, MPI_ANY_SOURCE, 999, WORLD, &request); /* @unfinished */
}

/* Buffers. */

/* One-sided communication. */

/* Types and wildcards. */

/* Thread levels. */

/* NOLINTEND(clang-analyzer-optin.mpi.MPI-Checker) */

static const struct way {
    const char *name;
    void (*run)(void);
} ways[] = {
    /* Leaks, leftovers and freed requests. */
    {"unfinished-receive", unfinished_receive},

    /* Buffers. */

    /* One-sided communication. */

    /* Types and wildcards. */

    /* Thread levels. */
};

int main(int argc, char **argv)
{
    int provided;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &provided);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    for (int i = 1; i < argc; i++) {
        const struct way *way = ways;
        while (strcmp(way->name, argv[i]) != 0)
            if (++way == ways + sizeof ways / sizeof *ways)
                MPI_Abort(WORLD, 2);
        way->run();
        MPI_Barrier(WORLD);
    }
    MPI_Finalize(); /* @finalize */
    return 0;
}
