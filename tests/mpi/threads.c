/* Many threads of each rank in MPI at once, in every way of waiting, and the lock's bias being revoked and restored.
 * ranks: 1 2 3
 * gpu: 2
 * variant: TUTTI_SPIN_TIME=0
 * marks: threads portable */
#include "../gpu/mirror.h"
#include "check.h"

#include <pthread.h>
#include <stdatomic.h>

enum { THREADS = 5, LONGEST = 40000 };

static MPI_Comm shared, own[THREADS];
static atomic_long probed_sum;
static int next, previous, laps;

static void add(void *in, void *inout, int *length, MPI_Datatype *type)
{
    int size;
    MPI_Type_size(*type, &size);
    for (int i = 0; i < *length * size / (int)sizeof(int); i++)
        ((int *)inout)[i] += ((int *)in)[i];
}

static void exchange(int thread, int lap, int *out, int *in)
{
    int length = lap % 16 ? 1 + lap % 50 : LONGEST, index;
    MPI_Request requests[2];
    out[0] = out[length - 1] = lap * THREADS + thread;
    struct mirror from = mirror_any(out, length * sizeof *out), to = mirror_any(in, LONGEST * sizeof *in);
    MPI_Issend(from.address, length, MPI_INT, next, thread, MPI_COMM_WORLD, &requests[0]);
    if (lap % 2) {
        MPI_Recv(to.address, LONGEST, MPI_INT, MPI_ANY_SOURCE, thread, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    } else {
        MPI_Irecv(to.address, LONGEST, MPI_INT, previous, thread, MPI_COMM_WORLD, &requests[1]);
        MPI_Waitany(2, requests, &index, MPI_STATUS_IGNORE);
        MPI_Wait(&requests[1], MPI_STATUS_IGNORE);
    }
    for (int done = 0; !done;)
        MPI_Test(&requests[0], &done, MPI_STATUS_IGNORE);
    mirror_free(from);
    mirror_close(to);
    CHECK(in[0] == out[0] && in[length - 1] == out[0], "thread %d got %d in lap %d", thread, in[0], lap);
}

static void take_any_message(int number)
{
    MPI_Message message;
    struct mirror mirror = mirror_any(&number, sizeof number);
    (is_checked() ? MPI_Bsend : MPI_Send)(mirror.address, 1, MPI_INT, next, number, shared);
    MPI_Mprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, shared, &message, MPI_STATUS_IGNORE);
    MPI_Mrecv(mirror.address, 1, MPI_INT, &message, MPI_STATUS_IGNORE);
    mirror_close(mirror);
    probed_sum += number;
}

static void reduce(MPI_Comm comm, int lap)
{
    int sum = lap;
    MPI_Op op;
    MPI_Request request;
    struct mirror mirror = mirror_any(&sum, sizeof sum);
    MPI_Allreduce(MPI_IN_PLACE, mirror.address, 1, MPI_INT, MPI_SUM, comm);
    MPI_Op_create(add, 1, &op);
    MPI_Iallreduce(MPI_IN_PLACE, mirror.address, 1, MPI_INT, op, comm, &request);
    MPI_Op_free(&op);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    mirror_close(mirror);
    CHECK_EQUAL(sum, lap * world_size * world_size);
}

static void *work(void *argument)
{
    int thread = (int)(intptr_t)argument;
    int *out = test_allocate(LONGEST * sizeof *out), *in = test_allocate(LONGEST * sizeof *in);
    for (int lap = 0; lap < laps; lap++) {
        exchange(thread, lap, out, in);
        take_any_message(lap * THREADS + thread);
        reduce(own[thread], lap);
    }
    free(out);
    free(in);
    return NULL;
}

int main(void)
{
    int provided;
    pthread_t threads[THREADS];
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &provided);
    test_start();
    CHECK_EQUAL(provided, MPI_THREAD_MULTIPLE);
    next = (world_rank + 1) % world_size;
    previous = (world_rank + world_size - 1) % world_size;
    laps = scaled(60);
    if (is_checked())
        MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
    MPI_Comm_dup(MPI_COMM_WORLD, &shared);
    for (int thread = 0; thread < THREADS; thread++)
        MPI_Comm_dup(MPI_COMM_WORLD, &own[thread]);

    for (int wave = 0; wave < 3; wave++) {
        probed_sum = 0;
        for (int thread = 1; thread < THREADS; thread++)
            pthread_create(&threads[thread], NULL, work, (void *)(intptr_t)thread);
        work(0);
        for (int thread = 1; thread < THREADS; thread++)
            pthread_join(threads[thread], NULL);
        CHECK_EQUAL(probed_sum, (long)laps * THREADS * (laps * THREADS - 1) / 2);
        MPI_Barrier(MPI_COMM_WORLD);
        for (int call = 0; call < 2000; call++)
            MPI_Comm_rank(MPI_COMM_WORLD, &world_rank);
    }
    for (int thread = 0; thread < THREADS; thread++)
        MPI_Comm_free(&own[thread]);
    MPI_Comm_free(&shared);
    return test_finish();
}
