/* Measures latency and bandwidth between ranks 0 and 1. The clock ends each part, so a slow link takes no longer. */
#include "base/clock.h"
#include "cli/doctor/probe/probe.h"

#include <mpi.h>
#include <stdlib.h>
#include <string.h>

enum { PING, BULK, STOP };
enum { PART_TIME = 50 * MILLISECOND, PINGS_MAX = 10000, BURST = 8, FIRST_BYTES = 4 << 10, LAST_BYTES = 1 << 20 };

static char buffer[LAST_BYTES];

/* Rank 1 answers each ping. */
static void serve(void)
{
    for (MPI_Status status = {.MPI_TAG = BULK}; status.MPI_TAG != STOP;) {
        MPI_Recv(buffer, LAST_BYTES, MPI_BYTE, 0, MPI_ANY_TAG, MPI_COMM_WORLD, &status);
        if (status.MPI_TAG == PING)
            MPI_Send(buffer, 8, MPI_BYTE, 0, PING, MPI_COMM_WORLD);
    }
}

/* The nanoseconds that so many messages take, with a ping and its answer behind them. */
static int64_t time_round(int count, int bytes)
{
    int64_t start = clock_nanoseconds();
    for (int i = 0; i < count; i++)
        MPI_Send(buffer, bytes, MPI_BYTE, 1, BULK, MPI_COMM_WORLD);
    MPI_Send(buffer, 8, MPI_BYTE, 1, PING, MPI_COMM_WORLD);
    MPI_Recv(buffer, 8, MPI_BYTE, 1, PING, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return clock_nanoseconds() - start;
}

static int compare_times(const void *left, const void *right)
{
    int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;
    return (a > b) - (a < b);
}

static double median_microseconds(void)
{
    static int64_t times[PINGS_MAX];
    size_t count = 0;
    for (int64_t spent = 0; count < PINGS_MAX && spent < PART_TIME; count++)
        spent += times[count] = time_round(0, 0);
    qsort(times, count, sizeof *times, compare_times);
    int64_t median = times[count / 2];
    return (double)median / 2 / MICROSECOND;
}

/* Of the best burst, among those with the longest messages that there was time for. */
static double megabytes_per_second(void)
{
    double best = 0;
    int bytes = FIRST_BYTES / 2;
    for (int64_t spent = 0; spent < PART_TIME;) {
        if (bytes < LAST_BYTES) {
            bytes *= 2;
            best = 0;
        }
        int64_t time = time_round(BURST, bytes);
        double rate = (double)bytes * BURST * MICROSECOND / (double)time;
        best = rate > best ? rate : best;
        spent += time;
    }
    return best;
}

void measure_speed(int rank)
{
    memset(buffer, 1, sizeof buffer); /* untouched pages would all be the one page of zeros */
    if (rank == 1) {
        serve();
        return;
    }
    time_round(0, 0); /* connects */
    double latency = median_microseconds(), bandwidth = megabytes_per_second();
    MPI_Send(NULL, 0, MPI_BYTE, 1, STOP, MPI_COMM_WORLD);
    answer(GRADE_OK, "speed", "%.2f us, %.*f MB/s", latency, bandwidth < 10 ? 2 : 0, bandwidth);
}
