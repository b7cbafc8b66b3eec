/* paged WAY: known waits (`late`, `duplicate`) or known traffic (`traffic`) on four ranks, or an unbalanced `stencil`
 * on any number, for the page of mpiexec --report. The second argument names the communicator of the stencil. */
#include <mpi.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

enum { NAP_MICROSECONDS = 50000, ROUNDS = 2, LARGE = 1 << 18, READY = 99 };
#define WORLD MPI_COMM_WORLD
#define IGNORE MPI_STATUS_IGNORE

static int rank, size;
static char data[LARGE], more[LARGE];
static MPI_Comm halves, line;
static MPI_Win window;
static MPI_Request persistent_barrier;

/* The nap begins once all others are about to wait. */
static void nap_on(int late)
{
    if (rank != late)
        MPI_Send(NULL, 0, MPI_CHAR, late, READY, WORLD);
    for (int other = 0; rank == late && other < size; other++)
        if (other != late)
            MPI_Recv(NULL, 0, MPI_CHAR, other, READY, WORLD, IGNORE);
    if (rank == late)
        usleep(NAP_MICROSECONDS);
}

/* The comment on a line that waits names the late rank. */
static void receive_one(void)
{
    nap_on(2);
    if (rank == 2)
        MPI_Send(data, 8, MPI_CHAR, 0, 0, WORLD);
    else if (rank == 0)
        MPI_Recv(data, 8, MPI_CHAR, 2, 0, WORLD, IGNORE); /* late: 2 */
}

static void receive_any(void)
{
    nap_on(1);
    if (rank == 1)
        MPI_Send(data, LARGE, MPI_CHAR, 0, 0, halves);
    else if (rank == 3)
        MPI_Recv(data, LARGE, MPI_CHAR, MPI_ANY_SOURCE, 0, halves, IGNORE); /* late: 1 */
}

static void wait_for_all(void)
{
    MPI_Request requests[3];
    for (int i = 0; rank == 0 && i < 3; i++)
        MPI_Irecv(data + i, 1, MPI_CHAR, i + 1, 0, WORLD, &requests[i]);
    nap_on(2);
    if (rank)
        MPI_Send(data, 1, MPI_CHAR, 0, 0, WORLD);
    else
        MPI_Waitall(3, requests, MPI_STATUSES_IGNORE); /* late: 2 */
}

static void wait_for_any(void)
{
    MPI_Request requests[2];
    int index;
    for (int i = 0; rank == 0 && i < 2; i++)
        MPI_Irecv(data + i, 1, MPI_CHAR, 3 * i, 0, WORLD, &requests[i]);
    nap_on(3);
    if (rank == 0)
        MPI_Waitany(2, requests, &index, IGNORE); /* late: 3 */
    if (rank == 0 || rank == 3)
        MPI_Send(more, 1, MPI_CHAR, 0, 0, WORLD);
    if (rank == 0)
        MPI_Wait(requests, IGNORE);
}

static void send_and_probe(void)
{
    nap_on(3);
    if (rank == 0) {
        MPI_Ssend(data, 1, MPI_CHAR, 3, 0, WORLD); /* late: 3 */
    } else if (rank == 1) {
        MPI_Send(data, LARGE, MPI_CHAR, 3, 0, WORLD); /* late: 3 */
    } else if (rank == 2) {
        MPI_Probe(3, 0, WORLD, IGNORE); /* late: 3 */
        MPI_Recv(data, 1, MPI_CHAR, 3, 0, WORLD, IGNORE);
    } else {
        MPI_Send(data, 1, MPI_CHAR, 2, 0, WORLD);
        for (int other = 0; other < 2; other++)
            MPI_Recv(data, LARGE, MPI_CHAR, other, 0, WORLD, IGNORE);
    }
}

static void *receive_in_thread(void *second)
{
    if (second)
        MPI_Recv(NULL, 0, MPI_CHAR, 1, 1, WORLD, IGNORE); /* late: 1 */
    else
        MPI_Sendrecv(data, 1, MPI_CHAR, MPI_PROC_NULL, 0, more, 1, MPI_CHAR, 1, 0, WORLD, IGNORE); /* late: 1 */
    return second;
}

static void receive_in_threads(void)
{
    pthread_t thread;
    const int receives = rank == 0;
    if (receives)
        pthread_create(&thread, NULL, receive_in_thread, data);
    nap_on(1);
    for (int tag = 0; rank == 1 && tag < 2; tag++)
        MPI_Send(NULL, 0, MPI_CHAR, 0, tag, WORLD);
    if (receives) {
        receive_in_thread(NULL);
        pthread_join(thread, NULL);
    }
}

static void meet(void)
{
    MPI_Request request;
    nap_on(1);
    MPI_Barrier(WORLD); /* late: 1 */
    nap_on(2);
    MPI_Allreduce(data, more, 1, MPI_INT, MPI_SUM, halves); /* late: 2 */
    nap_on(3);
    MPI_Bcast(data, 1, MPI_CHAR, 3, WORLD); /* late: 3 */
    nap_on(2);
    MPI_Reduce(data, more, 1, MPI_INT, MPI_SUM, 0, WORLD); /* late: 2 */
    nap_on(0);
    MPI_Ibarrier(WORLD, &request);
    MPI_Wait(&request, IGNORE); /* late: 0 */
    nap_on(3);
    MPI_Start(&persistent_barrier);
    MPI_Wait(&persistent_barrier, IGNORE); /* late: 3 */
    nap_on(0);
    MPI_Neighbor_allgather(data, 1, MPI_CHAR, more, 1, MPI_CHAR, line); /* late: 0 */
    nap_on(1);
    MPI_Win_fence(0, window); /* late: 1 */
}

static void be_late(void)
{
    static void (*const steps[])(void) = {receive_one,    receive_any,        wait_for_all, wait_for_any,
                                          send_and_probe, receive_in_threads, meet};
    MPI_Barrier_init(WORLD, MPI_INFO_NULL, &persistent_barrier);
    for (size_t i = 0; i < ROUNDS * (sizeof steps / sizeof *steps); i++) {
        MPI_Barrier(WORLD);
        steps[i / ROUNDS]();
    }
    MPI_Request_free(&persistent_barrier);
    for (int i = 0; i < 1000; i++) /* more than a rank keeps, so the long waits must win their places */
        MPI_Bcast(data, 1, MPI_CHAR, 0, WORLD);
}

/* Only checking mode makes this wait for the others. */
static void duplicate_late(void)
{
    for (int i = 0; i < ROUNDS; i++) {
        MPI_Comm copy;
        MPI_Request request;
        nap_on(2);
        MPI_Comm_idup(WORLD, &copy, &request);
        MPI_Wait(&request, IGNORE);
        MPI_Comm_free(&copy);
    }
}

/* page.py has the sums. */
static void make_traffic(void)
{
    MPI_Request request;
    if (rank == 0) {
        MPI_Send_init(data, 250, MPI_INT, 0, 0, halves, &request);
        for (int i = 0; i < 3; i++) {
            MPI_Start(&request);
            MPI_Wait(&request, IGNORE);
        }
        MPI_Request_free(&request);
    }
    for (int i = 0; rank == 2 && i < 3; i++)
        MPI_Recv(data, LARGE, MPI_CHAR, 1, 0, halves, IGNORE);
    MPI_Send(data, 1, MPI_CHAR, MPI_PROC_NULL, 0, WORLD);
    MPI_Win_fence(0, window);
    if (rank == 1) {
        MPI_Put(data, 20000, MPI_CHAR, 0, 0, 20000, MPI_CHAR, window);
        MPI_Get(more, 40000, MPI_CHAR, 3, 0, 40000, MPI_CHAR, window);
    }
    MPI_Win_fence(0, window);
    MPI_Alltoall(data, 1, MPI_CHAR, more, 1, MPI_CHAR, WORLD);
    MPI_Gather(rank == 1 ? MPI_IN_PLACE : data, 10, MPI_CHAR, more, 10, MPI_CHAR, 1, WORLD);
    MPI_Scatterv(data, (int[]){100, 0, 5, 200}, (int[]){0, 0, 100, 200}, MPI_CHAR, more, (int[]){100, 0, 5, 200}[rank],
                 MPI_CHAR, 2, WORLD);
    MPI_Neighbor_alltoall(data, 2, MPI_CHAR, more, 2, MPI_CHAR, line);
    MPI_Bcast(data, 5000, MPI_CHAR, 0, WORLD);
    for (int round = 0; round < 2; round++) { /* The barrier takes the place of the gather's request. */
        if (round)
            MPI_Barrier_init(WORLD, MPI_INFO_NULL, &request);
        else
            MPI_Gather_init(data, 10000, MPI_CHAR, more, 10000, MPI_CHAR, 3, WORLD, MPI_INFO_NULL, &request);
        for (int i = 0; i < 3; i++) {
            MPI_Start(&request);
            MPI_Wait(&request, IGNORE);
        }
        MPI_Request_free(&request);
    }
}

/* Naps stand for computing, so that the ranks need no CPUs of their own. */
static void run_stencil(const char *name)
{
    int dimensions[2] = {0, 0}, peers[4];
    MPI_Comm grid;
    MPI_Dims_create(size, 2, dimensions);
    MPI_Cart_create(WORLD, 2, dimensions, (int[]){0, 0}, 0, &grid);
    MPI_Comm_set_name(grid, name);
    MPI_Cart_shift(grid, 0, 1, &peers[0], &peers[1]);
    MPI_Cart_shift(grid, 1, 1, &peers[2], &peers[3]);
    for (int step = 0; step < 8; step++) {
        MPI_Request requests[8];
        usleep((useconds_t)(rank == size * 2 / 3 ? 40000 : 12000 + 1500 * (rank % 7)));
        for (int i = 0; i < 4; i++) {
            MPI_Irecv(more + i * LARGE / 4, LARGE / 4, MPI_CHAR, peers[i], 0, grid, &requests[i]);
            MPI_Isend(data, i < 2 ? 32768 : 512 << step % 3, MPI_CHAR, peers[i], 0, grid, &requests[4 + i]);
        }
        MPI_Waitall(8, requests, MPI_STATUSES_IGNORE);
        MPI_Allreduce(MPI_IN_PLACE, data, 1, MPI_INT, MPI_MAX, grid);
        if (step % 4 == 3)
            MPI_Gather(data, LARGE / size, MPI_CHAR, more, LARGE / size, MPI_CHAR, 0, WORLD);
    }
    MPI_Comm_free(&grid);
}

int main(int argc, char **argv)
{
    int level;
    void *memory;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    if (argc < 2 || strcmp(argv[1], "stencil") == 0) {
        run_stencil(argc > 2 ? argv[2] : "grid");
        return MPI_Finalize();
    }
    if (strcmp(argv[1], "duplicate") == 0) {
        duplicate_late();
        return MPI_Finalize();
    }
    MPI_Comm_split(WORLD, rank % 2, -rank, &halves); /* 2 and 0; 3 and 1 */
    MPI_Cart_create(WORLD, 1, &size, (int[]){0}, 0, &line);
    MPI_Win_allocate(LARGE, 1, MPI_INFO_NULL, WORLD, &memory, &window);
    (strcmp(argv[1], "late") == 0 ? be_late : make_traffic)();
    MPI_Win_free(&window);
    MPI_Comm_free(&line);
    MPI_Comm_free(&halves);
    for (int i = 0; strcmp(argv[1], "late") == 0 && i < ROUNDS; i++)
        nap_on(3);
    return MPI_Finalize(); /* late: 3 */
}
