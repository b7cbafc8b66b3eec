/* hoard MIB [alone]: fills so much memory, prints its pid, and waits for the file `end`. It then prints the longest
 * time for which it was held up. With `alone` it does not start MPI. bench/checkpoint-time runs it. */
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

int main(int argc, char **argv)
{
    size_t count = argc > 1 ? (strtoul(argv[1], NULL, 10) << 20) / sizeof(uint64_t) : 1;
    volatile uint64_t *words = malloc(count * sizeof *words);
    if (!words)
        return 1;
    for (size_t i = 0; i < count; i++)
        words[i] = i * UINT64_C(0x9e3779b97f4a7c15);
    int uses_mpi = argc < 3, goes_on = 1;
    if (uses_mpi)
        MPI_Init(NULL, NULL);
    printf("%d\n", getpid());
    (void)fflush(stdout);
    double longest = 0;
    while (goes_on) {
        double start = now();
        usleep(10000);
        goes_on = access("end", F_OK) != 0;
        if (uses_mpi)
            MPI_Allreduce(MPI_IN_PLACE, &goes_on, 1, MPI_INT, MPI_LAND, MPI_COMM_WORLD);
        double time = now() - start;
        longest = time > longest ? time : longest;
    }
    printf("%.2f\n", longest);
    free((void *)words);
    return uses_mpi ? MPI_Finalize() : 0;
}
