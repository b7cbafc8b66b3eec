/* An 8-byte ping-pong for callgrind. The ranks take turns through two FIFOs, so that no receive ever polls. */
#include "mpi/check.h"

#include <fcntl.h>
#include <unistd.h>

/* Callgrind forgets what came before this. */
__attribute__((noinline)) static void start_counting(void)
{
    __asm__ volatile("");
}

__attribute__((noinline)) static void end_round(void)
{
    __asm__ volatile("nop"); /* or it would be merged with the other */
}

int main(int argc, char **argv)
{
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    int own = open(rank ? "1" : "0", O_RDWR), other = open(rank ? "0" : "1", O_RDWR);
    long rounds = strtol(argv[1], NULL, 10);
    for (int64_t round = -rounds, value = 0; round < rounds; round++) {
        if (round == 0)
            start_counting();
        for (int sender = 0; sender < 2; sender++) {
            char turn = 0;
            if (rank == sender) {
                MPI_Send(&round, 1, MPI_INT64_T, !rank, 0, MPI_COMM_WORLD);
                CHECK_EQUAL(write(other, &turn, 1), 1);
            } else {
                CHECK_EQUAL(read(own, &turn, 1), 1);
                MPI_Recv(&value, 1, MPI_INT64_T, !rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
                CHECK_EQUAL(value, round);
            }
        }
        end_round();
    }
    return MPI_Finalize();
}
