/* heirs exit|_exit RANK...: those ranks die in turn, each once it has heard of the death before. The survivors then
 * talk to one another for the first time, print "RANK survives", and end in that way right after MPI_Finalize. With "-"
 * for a rank, all print "ready" and wait for the file "go", and the ranks that follow are left to the caller to end. */
#include "survival/programs/survival.h"

#include <string.h>

int main(int argc, char **argv)
{
    CHECK(argc > 1, "no way to end");
    test_start();
    return_errors();
    char *is_dead = calloc((size_t)world_size, 1);
    for (int i = 2, is_callers = 0; i < argc; i++) {
        if (strcmp(argv[i], "-") == 0) {
            is_callers = puts("ready") >= 0 && fflush(stdout) == 0;
            while (access("go", F_OK) != 0)
                sleep_microseconds(10000);
            continue;
        }
        int victim = (int)strtol(argv[i], NULL, 10);
        while (victim == world_rank && is_callers)
            pause();
        if (victim == world_rank)
            die_now();
        CHECK_ERROR(MPI_Recv(NULL, 0, MPI_INT, victim, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE), MPIX_ERR_PROC_FAILED);
        is_dead[victim] = 1;
    }
    for (int rank = 0, got = -1; rank < world_size; rank++)
        if (!is_dead[rank]) {
            int error = MPI_Sendrecv(&world_rank, 1, MPI_INT, rank, 1, &got, 1, MPI_INT, rank, 1, MPI_COMM_WORLD,
                                     MPI_STATUS_IGNORE);
            CHECK(error == MPI_SUCCESS && got == rank, "the exchange with rank %d has failed", rank);
        }
    free(is_dead);
    printf("%d survives\n", world_rank);
    int status = test_finish();
    if (strcmp(argv[1], "_exit") == 0 && fflush(stdout) == 0)
        _exit(status);
    return status;
}
