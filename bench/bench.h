/* What the benchmark's rows share. It is plain MPI 3, so that it builds against any library. */
#pragma once

#include <mpi.h>

enum { KIB = 1 << 10, MIB = 1 << 20 };

extern int rank, ranks, buffer_bytes;
extern char *outgoing, *incoming;

/* One repetition of a row, on every rank. */
typedef void step_function(int size);

/* Prints the row: its name, a tab, and the microseconds of a step divided by `operations`. */
void measure(const char *name, step_function *step, int size, int operations);
/* The same for a size in bytes, which is added to the name. */
void measure_bytes(const char *name, step_function *step, int bytes, int operations);

/* From now on, a row is a mean over a longer time. A median of short batches would hide lost time slices. */
void measure_means(void);

/* Applications write what they send and read what they receive. These touch each cache line, so that the time
 * includes moving it between cores. */
void produce(char *data, int bytes);
void consume(const char *data, int bytes);

void ping_pong(int bytes);
void halo(int bytes);
void halo_start(int bytes, MPI_Request requests[4]);
void halo_finish(int bytes, MPI_Request requests[4]);

enum { ONE_A_RANK = 0 };

/* An operation that the sweep takes through every size. A list of them ends with a null name. */
struct swept {
    const char *name;
    step_function *step, *composed; /* the latter gets the same result from other calls, or is null */
    int blocks;                     /* how many of the size a buffer holds, or ONE_A_RANK */
    int unit;                       /* sizes and addresses are multiples of this */
};

extern const struct swept swept_messages[], swept_collectives[];

void suite_calls(void);
void suite_growth(void);
void suite_messages(void);
void suite_sweep(void);
void suite_structured(void);
void suite_collectives(void);
void suite_crowded(void);
void suite_noisy(void);
void suite_twins(void);
void suite_hosts(void);
void suite_patterns(void);
void suite_threads(void);
void suite_remote(void);
void suite_files(void);
void suite_gpu(void);
void suite_spawn(void);
void suite_windows(void);

/* The rows of the suite `patterns` that are collectives. */
void measure_irregular_collectives(void);

/* All that a child of that suite does. */
int be_spawned(void);
