/* MPI_Wtime counts from the start of the job, alike on all ranks of a host. With EARLY it is also read before MPI_Init.
 * ranks: 3
 * variant: EARLY=1
 */
#include "check.h"

static double monotonic_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static double seconds_since(double moment)
{
    return monotonic_seconds() - moment;
}

/* Each rank reads the clock after the one before it. */
static void check_order(void)
{
    double theirs = 0;
    if (world_rank > 0)
        MPI_Recv(&theirs, 1, MPI_DOUBLE, world_rank - 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    double own = MPI_Wtime();
    CHECK(own >= theirs, "the clock reads %.9f after rank %d has read %.9f", own, world_rank - 1, theirs);
    if (world_rank + 1 < world_size)
        MPI_Send(&own, 1, MPI_DOUBLE, world_rank + 1, 0, MPI_COMM_WORLD);
}

int main(void)
{
    double launched = monotonic_seconds();
    int is_early = getenv("EARLY") != NULL, *is_global, found;
    double first = is_early ? MPI_Wtime() : 0;
    double after_first = monotonic_seconds();
    test_start();
    double least = seconds_since(after_first), now = MPI_Wtime(), most = seconds_since(launched);
    CHECK(!is_early || (now - first >= least && now - first <= most), "the clock has jumped from %g to %g", first, now);

    /* The test hosts share one kernel, and so this clock. */
    MPI_Allreduce(MPI_IN_PLACE, &launched, 1, MPI_DOUBLE, MPI_MIN, MPI_COMM_WORLD);
    CHECK(now >= 0 && now <= seconds_since(launched), "the clock reads %g", now);
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_WTIME_IS_GLOBAL, &is_global, &found);
    int should_be_global = is_on_one_host() && !is_early;
    CHECK_EQUAL(*is_global, should_be_global);
    if (*is_global)
        check_order();
    return test_finish();
}
