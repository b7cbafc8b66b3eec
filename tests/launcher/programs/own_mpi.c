/* own_mpi [RANK DEED ARGUMENT]: for building with any MPI. The ranks check a sum, and print their library, rank, size,
 * program and number of neighbours. One may do something else first. */
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void act(const char *deed, const char *argument)
{
    int number = (int)strtol(argument, NULL, 10);
    if (strcmp(deed, "exit") == 0)
        exit(number);
    if (strcmp(deed, "abort") == 0)
        MPI_Abort(MPI_COMM_WORLD, number);
    if (strcmp(deed, "raise") == 0)
        raise(number);
    if (strcmp(deed, "system") == 0 && system(argument) != 0)
        MPI_Abort(MPI_COMM_WORLD, 99);
}

int main(int argc, char **argv)
{
    char library[MPI_MAX_LIBRARY_VERSION_STRING];
    int rank, size, length, sharers, *program, is_known;
    MPI_Comm host;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (argc == 4 && rank == strtol(argv[1], NULL, 10))
        act(argv[2], argv[3]);
    static int sums[1 << 20]; /* so long a message is read from its sender's memory, where that is allowed */
    *sums = rank;
    MPI_Allreduce(MPI_IN_PLACE, sums, sizeof sums / sizeof *sums, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    if (*sums != size * (size - 1) / 2)
        MPI_Abort(MPI_COMM_WORLD, 98);
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    MPI_Comm_size(host, &sharers);
    MPI_Comm_free(&host);
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_APPNUM, &program, &is_known);
    MPI_Get_library_version(library, &length);
    printf("%.*s %d of %d app %d sharers %d\n", (int)strcspn(library, " ("), library, rank, size,
           is_known && *program > 0 ? *program : 0, sharers);
    fflush(stdout);
    return MPI_Finalize();
}
