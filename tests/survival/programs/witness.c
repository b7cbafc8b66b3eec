/* witness MODE: some ranks end, and the others check what they learn. A survivor prints "RANK survives".
 *   kill, exit, crash RANK...   those end so; the others, who have never talked to them, wait for each in MPI_Recv
 *   absent RANK...              the same, for ranks that a script keeps from MPI_Init
 *   fatal RANK...               as kill, with MPI_ERRORS_ARE_FATAL
 *   asleep RANK...              as kill, but the others make no call until the file "go" exists
 *   late RANK...                those exit with 5 after MPI_Finalize
 *   deadlock RANK...            as kill, in the middle of traffic; then the others wait for one another
 *   abort, abort-on-error       rank 1 aborts the communicator of the odd ranks
 *   family RANK...              each job loses those ranks, and both jobs learn of all */
#include "survival/programs/survival.h"

#include <string.h>

static char **victims;

static int is_listed(int rank)
{
    for (char **victim = victims; *victim; victim++)
        if (strtol(*victim, NULL, 10) == rank)
            return 1;
    return 0;
}

static void await_death(MPI_Comm comm, int rank)
{
    CHECK_ERROR(MPI_Recv(NULL, 0, MPI_INT, rank, 1, comm, MPI_STATUS_IGNORE), MPIX_ERR_PROC_FAILED);
}

static void await_victims(MPI_Comm comm, int size)
{
    for (int rank = 0; rank < size; rank++)
        if (is_listed(rank))
            await_death(comm, rank);
}

static void abort_odd_ranks(int by_error)
{
    MPI_Comm half;
    MPI_Comm_split(MPI_COMM_WORLD, world_rank % 2, 0, &half);
    MPI_Comm_set_errhandler(half, by_error && world_rank == 1 ? MPI_ERRORS_ABORT : MPI_ERRORS_ARE_FATAL);
    for (int rank = 0; world_rank == 1 && rank < world_size - 1; rank++)
        MPI_Recv(NULL, 0, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (world_rank == 1 && by_error)
        MPI_Send(NULL, 0, MPI_INT, world_size, 0, half);
    if (world_rank == 1)
        MPI_Abort(half, 8);
    MPI_Send(NULL, 0, MPI_INT, 1, 0, MPI_COMM_WORLD);
    if (world_rank % 2)
        MPI_Recv(NULL, 0, MPI_INT, 0, 0, half, MPI_STATUS_IGNORE);
    for (int rank = 1; rank < world_size; rank += 2)
        await_death(MPI_COMM_WORLD, rank);
}

/* The victims trade messages with all others until they die. */
static void deadlock_after_traffic(void)
{
    if (is_listed(world_rank))
        die_within(20000);
    for (int rank = 0; is_listed(world_rank); rank = (rank + 1) % world_size)
        if (!is_listed(rank))
            MPI_Send(&rank, 1, MPI_INT, rank, 0, MPI_COMM_WORLD);
    for (int rank = 0, value; rank < world_size; rank++)
        while (is_listed(rank) && MPI_Recv(&value, 1, MPI_INT, rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE) == 0)
            MPI_Send(&value, 1, MPI_INT, rank, 0, MPI_COMM_WORLD);
    int next = world_rank;
    do
        next = (next + 1) % world_size;
    while (is_listed(next));
    MPI_Send(NULL, 0, MPI_INT, next, 2, MPI_COMM_WORLD);
    MPI_Recv(NULL, 0, MPI_INT, next, 3, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

/* Only the control plane can end the wildcard receives, since ranks above 0 have no connection to the other job. */
static void lose_in_both_jobs(char **argv)
{
    MPI_Comm other;
    MPI_Comm_get_parent(&other);
    if (other == MPI_COMM_NULL)
        MPI_Comm_spawn(argv[0], argv + 1, world_size, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &other, MPI_ERRCODES_IGNORE);
    MPI_Comm_set_errhandler(other, MPI_ERRORS_RETURN);
    FILE *met = fopen("met", "a");
    CHECK(met && fputc('.', met) != EOF && fflush(met) == 0, "cannot write");
    while (fseek(met, 0, SEEK_END) == 0 && ftell(met) < 2L * world_size)
        sleep_microseconds(1000);
    (void)fclose(met);
    if (is_listed(world_rank))
        die_now();
    await_death(other, MPI_ANY_SOURCE);
    await_victims(other, world_size);
}

int main(int argc, char **argv)
{
    CHECK(argc > 1, "no mode");
    const char *mode = argv[1];
    victims = argv + 2;
    test_start();
    if (strcmp(mode, "fatal") != 0)
        return_errors();
    if (strcmp(mode, "late") == 0)
        return test_finish() + 5 * is_listed(world_rank);
    if (strncmp(mode, "abort", 5) == 0)
        abort_odd_ranks(mode[5]);
    if (strcmp(mode, "deadlock") == 0)
        deadlock_after_traffic();
    if (strcmp(mode, "family") == 0)
        lose_in_both_jobs(argv);
    if (is_listed(world_rank) && strcmp(mode, "exit") == 0)
        exit(0);
    if (is_listed(world_rank))
        (void)raise(strcmp(mode, "crash") == 0 ? SIGSEGV : SIGKILL);
    if (strcmp(mode, "asleep") == 0)
        puts("asleep");
    while (strcmp(mode, "asleep") == 0 && access("go", F_OK) != 0)
        sleep_microseconds(1000);
    await_victims(MPI_COMM_WORLD, world_size);
    printf("%d survives\n", world_rank);
    return test_finish();
}
