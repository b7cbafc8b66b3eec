/* bench SUITE [MILLISECONDS [BYTES]]: times each row of a suite for about that long. A sweep goes up to BYTES. */
#include "bench.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { CACHE_LINE = 64, PAGE = 4096, BATCHES = 5 };

int rank, ranks, buffer_bytes;
char *outgoing, *incoming;
static double row_seconds;
static volatile char sink;

void produce(char *data, int bytes)
{
    static char stamp;
    char value = ++stamp;
    for (int i = 0; i < bytes; i += CACHE_LINE)
        data[i] = value;
}

void consume(const char *data, int bytes)
{
    char sum = 0;
    for (int i = 0; i < bytes; i += CACHE_LINE)
        sum ^= data[i];
    sink = sum;
}

/* The slowest rank's time. */
static double time_batch(step_function *step, int size, long steps)
{
    MPI_Barrier(MPI_COMM_WORLD);
    double start = MPI_Wtime();
    for (long i = 0; i < steps; i++)
        step(size);
    double seconds = MPI_Wtime() - start;
    MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return seconds;
}

static int ascending(const void *left, const void *right)
{
    return (*(const double *)left > *(const double *)right) - (*(const double *)left < *(const double *)right);
}

static double median_seconds(step_function *step, int size)
{
    long steps = 1;
    double seconds[BATCHES];
    while ((seconds[0] = time_batch(step, size, steps)) < row_seconds / (2 * BATCHES))
        steps *= 2;
    for (int i = 1; i < BATCHES; i++)
        seconds[i] = time_batch(step, size, steps);
    qsort(seconds, BATCHES, sizeof *seconds, ascending);
    return seconds[BATCHES / 2] / (double)steps;
}

static double mean_seconds(step_function *step, int size)
{
    enum { STEPS = 32, ROWS = 25 /* so that it spans many time slices */ };
    double seconds = 0, start = MPI_Wtime();
    long steps = 0;
    do {
        for (int i = 0; i < STEPS; i++, steps++)
            step(size);
        seconds = MPI_Wtime() - start;
        MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    } while (seconds < ROWS * row_seconds);
    return seconds / (double)steps;
}

static double (*seconds_of_step)(step_function *step, int size) = median_seconds;

void measure_means(void)
{
    seconds_of_step = mean_seconds;
}

void measure(const char *name, step_function *step, int size, int operations)
{
    step(size); /* pays for connections and page faults */
    double seconds = seconds_of_step(step, size);
    if (rank == 0)
        printf("%s\t%.4f\n", name, seconds * 1e6 / operations);
}

void measure_bytes(const char *name, step_function *step, int bytes, int operations)
{
    static const char *const units[] = {"B", "KiB", "MiB"};
    char full_name[80];
    int unit = (bytes >= KIB) + (bytes >= MIB);
    snprintf(full_name, sizeof full_name, "%s %d %s", name, bytes >> (10 * unit), units[unit]);
    measure(full_name, step, bytes, operations);
}

static char *new_buffer(void)
{
    size_t bytes = (size_t)(buffer_bytes + ranks) / PAGE * PAGE + 2 * PAGE; /* with room to shift and round up */
    char *buffer = aligned_alloc(PAGE, bytes);
    if (!buffer) {
        perror("bench");
        exit(1);
    }
    return memset(buffer, 0x3f, bytes); /* as doubles these are ordinary numbers, whatever produce() writes */
}

static int run_suite(const char *name)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } suites[] = {{"messages", suite_messages}, {"sweep", suite_sweep},           {"calls", suite_calls},
                  {"growth", suite_growth},     {"structured", suite_structured}, {"collectives", suite_collectives},
                  {"crowded", suite_crowded},   {"noisy", suite_noisy},           {"twins", suite_twins},
                  {"hosts", suite_hosts},       {"patterns", suite_patterns},     {"threads", suite_threads},
                  {"remote", suite_remote},     {"files", suite_files},           {"gpu", suite_gpu},
                  {"spawn", suite_spawn},       {"windows", suite_windows},       {NULL, NULL}};
    for (int i = 0; suites[i].name; i++)
        if (strcmp(name, suites[i].name) == 0 &&
            (ranks > 1 || suites[i].run == suite_threads || suites[i].run == suite_calls)) {
            outgoing = new_buffer();
            incoming = new_buffer();
            suites[i].run();
            free(outgoing);
            free(incoming);
            return 0;
        }
    if (rank == 0) {
        fputs("usage: mpiexec -n 2 bench start", stderr);
        for (int i = 0; suites[i].name; i++)
            fprintf(stderr, "|%s", suites[i].name);
        fputs(" [MILLISECONDS [BYTES]]\n", stderr);
    }
    return 2;
}

int main(int argc, char **argv)
{
    const char *suite = argc > 1 ? argv[1] : "";
    MPI_Init_thread(&argc, &argv, strcmp(suite, "threads") == 0 ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &(int){0});
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    row_seconds = (argc > 2 ? strtod(argv[2], NULL) : 100) / 1000;
    buffer_bytes = argc > 3 && strcmp(suite, "sweep") == 0 ? (int)strtol(argv[3], NULL, 10) : 16 * MIB;
    /* Start-up is timed from outside. */
    int status = strcmp(suite, "start") == 0     ? MPI_Barrier(MPI_COMM_WORLD)
                 : strcmp(suite, "spawned") == 0 ? be_spawned()
                                                 : run_suite(suite);
    MPI_Finalize();
    return status;
}
