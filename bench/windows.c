/* One-sided rows: rank 0 works on rank 1's window, first an allocated one and then one over the program's memory. */
#include "bench.h"

#include <stdio.h>

enum { STREAM = 64, COLUMN_ROWS = 1024 };

static MPI_Win win;
static MPI_Group partner;
static MPI_Datatype column;

static void put(int bytes)
{
    produce(outgoing, bytes);
    MPI_Put(outgoing, bytes, MPI_BYTE, 1, 0, bytes, MPI_BYTE, win);
}

static void put_and_flush(int bytes)
{
    put(bytes);
    MPI_Win_flush(1, win);
}

static void put_stream(int bytes)
{
    for (int i = 0; i < STREAM; i++)
        MPI_Put(outgoing, bytes, MPI_BYTE, 1, (MPI_Aint)i * bytes, bytes, MPI_BYTE, win);
    MPI_Win_flush(1, win);
}

static void put_column(int bytes)
{
    produce(outgoing, bytes);
    MPI_Put(outgoing, COLUMN_ROWS, MPI_DOUBLE, 1, 0, 1, column, win);
    MPI_Win_flush(1, win);
}

static void get(int bytes)
{
    MPI_Get(outgoing, bytes, MPI_BYTE, 1, 0, bytes, MPI_BYTE, win);
    MPI_Win_flush(1, win);
    consume(outgoing, bytes);
}

static void accumulate(int bytes)
{
    int count = bytes / (int)sizeof(int);
    MPI_Accumulate(outgoing, count, MPI_UNSIGNED, 1, 0, count, MPI_UNSIGNED, MPI_SUM, win);
    MPI_Win_flush(1, win);
}

static void fetch_and_add(int bytes)
{
    MPI_Fetch_and_op(outgoing, outgoing + bytes, MPI_UINT64_T, 1, 0, MPI_SUM, win);
    MPI_Win_flush(1, win);
}

static void lock_and_put(int bytes)
{
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, win);
    put(bytes);
    MPI_Win_unlock(1, win);
}

static void put_and_fence(int bytes)
{
    if (rank == 0)
        put(bytes);
    MPI_Win_fence(0, win);
}

static void post_and_start(int bytes)
{
    if (rank == 0) {
        MPI_Win_start(partner, 0, win);
        put(bytes);
        MPI_Win_complete(win);
    } else if (rank == 1) {
        MPI_Win_post(partner, 0, win);
        MPI_Win_wait(win);
    }
}

static void idle(int bytes)
{
    (void)bytes;
}

static void row(const char *flavour, const char *name, step_function *step, int bytes, int operations)
{
    char full_name[64];
    snprintf(full_name, sizeof full_name, "%s %s", flavour, name);
    measure_bytes(full_name, step, bytes, operations);
}

static void rows(const char *flavour)
{
    static const struct {
        const char *name;
        step_function *step;
        int bytes, operations;
    } passive[] = {{"put", put_and_flush, 8, 1},
                   {"put", put_and_flush, MIB, 1},
                   {"put rate", put_stream, 8, STREAM},
                   {"put column", put_column, COLUMN_ROWS * sizeof(double), 1},
                   {"get", get, 8, 1},
                   {"get", get, MIB, 1},
                   {"accumulate", accumulate, 8, 1},
                   {"accumulate", accumulate, 64 * KIB, 1},
                   {"fetch and add", fetch_and_add, 8, 1},
                   {NULL, NULL, 0, 0}};
    MPI_Win_lock_all(0, win);
    for (int i = 0; passive[i].name; i++)
        row(flavour, passive[i].name, rank == 0 ? passive[i].step : idle, passive[i].bytes, passive[i].operations);
    MPI_Win_unlock_all(win);
    MPI_Barrier(MPI_COMM_WORLD);
    row(flavour, "lock and put", rank == 0 ? lock_and_put : idle, 8, 1);
    row(flavour, "contended lock and put", lock_and_put, 8, 1);
    row(flavour, "post, start and put", post_and_start, 8, 1);
    MPI_Win_fence(0, win);
    row(flavour, "put and fence", put_and_fence, 8, 1);
    MPI_Win_free(&win);
}

static void run_with_partner(void (*run)(void))
{
    MPI_Group all;
    MPI_Comm_group(MPI_COMM_WORLD, &all);
    MPI_Group_incl(all, 1, (int[]){rank == 0}, &partner);
    MPI_Type_vector(COLUMN_ROWS, 1, 130, MPI_DOUBLE, &column);
    MPI_Type_commit(&column);
    MPI_Win_allocate(buffer_bytes, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &(char *){0}, &win);
    run();
    MPI_Type_free(&column);
    MPI_Group_free(&partner);
    MPI_Group_free(&all);
}

static void both_flavours(void)
{
    rows("allocated");
    MPI_Win_create(incoming, buffer_bytes, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    rows("created");
}

static void between_hosts(void)
{
    rows("remote");
}

void suite_windows(void)
{
    run_with_partner(both_flavours);
}

void suite_remote(void)
{
    run_with_partner(between_hosts);
}
