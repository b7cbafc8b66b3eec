/* On one host, with fault tolerance: times an agreement, and then kills half of the ranks, one by one, during
 * allreduces. Gives the time from each kill until all survivors have finished one on the shrunken communicator. */
#include <mpi.h>

#include <mpi-ext.h>
#include <signal.h>
#include <stdio.h>
#include <time.h>

enum { AGREEMENTS = 500 };
static const double calm_seconds = 0.05;

/* The same in all processes, which MPI_Wtime need not be. */
static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static void die_at(double seconds)
{
    timer_t timer;
    struct itimerspec time = {.it_value = {(time_t)seconds, (long)((seconds - (double)(time_t)seconds) * 1e9)}};
    timer_create(CLOCK_MONOTONIC, &(struct sigevent){.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL}, &timer);
    timer_settime(timer, TIMER_ABSTIME, &time, NULL);
}

static double recover(MPI_Comm *comm, int rank, int victim)
{
    double killed_at = now() + calm_seconds;
    MPI_Bcast(&killed_at, 1, MPI_DOUBLE, victim, *comm);
    if (rank == victim)
        die_at(killed_at);
    int sum = 0;
    while (MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, *comm) == MPI_SUCCESS)
        continue;
    MPI_Comm old = *comm;
    MPIX_Comm_revoke(old);
    MPIX_Comm_shrink(old, comm);
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, *comm);
    double seconds = now() - killed_at;
    MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, *comm);
    MPI_Comm_free(&old);
    return seconds;
}

int main(void)
{
    int rank, size, flag = 1;
    MPI_Comm comm;
    MPI_Init(NULL, NULL);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    MPIX_Comm_agree(comm, &flag);
    double start = now();
    for (int i = 0; i < AGREEMENTS; i++)
        MPIX_Comm_agree(comm, &flag);
    if (rank == 0)
        printf("agree among %d: %.1f us\n", size, (now() - start) / AGREEMENTS * 1e6);
    for (int left = size; left > (size + 1) / 2; left--) {
        fflush(stdout);
        double seconds = recover(&comm, rank, left % 2 ? 0 : left / 2);
        MPI_Comm_rank(comm, &rank);
        if (rank == 0)
            printf("recovery among %d: %.2f ms\n", left, seconds * 1e3);
    }
    fflush(stdout);
    MPI_Comm_free(&comm);
    MPI_Finalize();
    return 0;
}
