/* Prints how it was started: its rank, its thread level, whether errors return, and the named keys of MPI_INFO_ENV. */
#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    int rank, level;
    MPI_Errhandler handler;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Query_thread(&level);
    MPI_Comm_get_errhandler(MPI_COMM_WORLD, &handler);
    printf("%d %s %s", rank, level == MPI_THREAD_MULTIPLE ? "multiple" : "less",
           handler == MPI_ERRORS_RETURN ? "returns" : "ends");
    MPI_Errhandler_free(&handler);
    for (int i = 1; i < argc; i++) {
        char value[MPI_MAX_INFO_VAL + 1];
        int room = sizeof value, found;
        MPI_Info_get_string(MPI_INFO_ENV, argv[i], &room, value, &found);
        printf(" %s", found ? value : "-");
    }
    putchar('\n');
    return MPI_Finalize();
}
