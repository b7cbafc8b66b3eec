/* Threads that send and receive side by side, in every way, on communicators of their own and on shared ones. Each
 * message's place in its stream says what it must hold.
 * ranks: 1 3
 * variant: TUTTI_ASYNC_PROGRESS=false
 * variant: TUTTI_SPIN_TIME=0 TUTTI_UNEXPECTED_LIMIT=64K
 * marks: threads */
#include "check.h"

#include <dlfcn.h>
#include <linux/membarrier.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/syscall.h>

enum { THREADS = 4, COMMS = 20, MOST = 300, LONGEST = 20000, EARLY = 9 };
enum { TAG_EARLY = THREADS, TAG_END, TAG_UNSENT, TAG_UNRECEIVED };
enum { BY_RECV, BY_PROBE, BY_MPROBE, BY_WAITALL, BY_WAIT, BY_WAITANY, BY_TESTALL, BY_TESTANY, BY_WAITSOME, WAYS };

static MPI_Comm comms[COMMS];
static MPI_Datatype every_other;
static atomic_int working;

struct message {
    MPI_Comm comm;
    int length, stride, first, is_persistent;
    int *sent, *received;
};

/* The same on all ranks. */
struct batch {
    uint64_t random;
    int tag, count, to, from, way;
    struct message messages[MOST];
    MPI_Request requests[2 * MOST]; /* the receives, then the sends */
    MPI_Status statuses[2 * MOST];
};

static int draw(struct batch *batch, int limit)
{
    return (int)(random_next(&batch->random) % (uint64_t)limit);
}

static int word_of(const struct message *message, int sender, int i)
{
    return message->first + sender * 1000003 + i;
}

/* Most batches have only what needs no more than their channel, so that the threads get the bias. */
static void plan(struct batch *batch)
{
    int shift = draw(batch, world_size), is_mixed = draw(batch, 6) == 0;
    MPI_Comm comm = comms[draw(batch, 3) ? batch->tag + 1 : draw(batch, 2) * draw(batch, COMMS)];
    batch->to = (world_rank + shift) % world_size;
    batch->from = (world_rank + world_size - shift) % world_size;
    batch->count = 1 + draw(batch, is_mixed || draw(batch, 2) ? 8 : MOST);
    batch->way = draw(batch, WAYS);
    for (struct message *message = batch->messages; message < batch->messages + batch->count; message++) {
        *message = (struct message){.comm = is_mixed && draw(batch, 2) ? comms[draw(batch, COMMS)] : comm};
        message->length = draw(batch, is_mixed && draw(batch, 2) ? LONGEST : draw(batch, 16) ? 30 : 2000);
        message->stride = draw(batch, 8) ? 1 : 2;
        message->first = draw(batch, 1 << 20);
        message->is_persistent = is_mixed && draw(batch, 2);
        message->sent = test_allocate((size_t)message->length * sizeof(int));
        message->received = test_allocate((size_t)(message->length + 1) * 2 * sizeof(int));
        for (int i = 0; i < message->length; i++)
            message->sent[i] = word_of(message, world_rank, i);
    }
}

static void send_all(struct batch *batch)
{
    for (int i = 0; i < batch->count; i++) {
        const struct message *message = &batch->messages[i];
        int mode = draw(batch, batch->count < 8 ? 12 : 1);
        (message->is_persistent ? MPI_Send_init
         : mode == 1            ? MPI_Issend
         : mode == 2            ? MPI_Ibsend
                     : MPI_Isend)(message->sent, message->length, MPI_INT, batch->to, batch->tag, message->comm,
                                  &batch->requests[batch->count + i]);
        if (message->is_persistent)
            MPI_Start(&batch->requests[batch->count + i]);
    }
}

static void receive_all(struct batch *batch)
{
    for (int i = 0; i < batch->count; i++) {
        const struct message *message = &batch->messages[i];
        MPI_Datatype type = message->stride == 1 ? MPI_INT : every_other;
        MPI_Status *status = &batch->statuses[i];
        MPI_Message matched;
        int room = message->length + 1, found = 0, length;
        batch->requests[i] = MPI_REQUEST_NULL;
        if (batch->way == BY_PROBE) {
            while (i % 2 && !found)
                MPI_Iprobe(batch->from, batch->tag, message->comm, &found, status);
            if (!found)
                MPI_Probe(batch->from, batch->tag, message->comm, status);
            MPI_Get_count(status, MPI_INT, &length);
            CHECK_EQUAL(length, message->length);
        }
        if (batch->way == BY_MPROBE) {
            MPI_Mprobe(batch->from, batch->tag, message->comm, &matched, status);
            MPI_Mrecv(message->received, room, type, &matched, status);
        } else if (batch->way < BY_WAITALL) {
            MPI_Recv(message->received, room, type, batch->from, batch->tag, message->comm, status);
        } else if (message->is_persistent) {
            MPI_Recv_init(message->received, room, type, batch->from, batch->tag, message->comm, &batch->requests[i]);
            MPI_Startall(1, &batch->requests[i]);
        } else {
            /* A request may hold the last reference to its type. */
            if (draw(batch, 200) == 0)
                MPI_Type_dup(type, &type);
            MPI_Irecv(message->received, room, type, batch->from, batch->tag, message->comm, &batch->requests[i]);
            if (type != MPI_INT && type != every_other)
                MPI_Type_free(&type);
        }
    }
}

static void complete_all(struct batch *batch)
{
    int count = 2 * batch->count, flag = 0, index, indices[2 * MOST], done;
    MPI_Status some[2 * MOST];
    if (batch->way <= BY_WAITALL)
        MPI_Waitall(count, batch->requests, batch->way == BY_WAITALL ? batch->statuses : MPI_STATUSES_IGNORE);
    while (batch->way == BY_TESTALL && !flag)
        MPI_Testall(count, batch->requests, &flag, batch->statuses);
    for (int i = 0; batch->way == BY_WAIT && i < count; i++) {
        for (flag = 0; i % 2 && !flag;)
            MPI_Test(&batch->requests[i], &flag, &batch->statuses[i]);
        if (!flag)
            MPI_Wait(&batch->requests[i], &batch->statuses[i]);
    }
    for (int i = 0; (batch->way == BY_WAITANY || batch->way == BY_TESTANY) && i <= count; i++) {
        for (flag = 0; batch->way == BY_TESTANY && !flag;)
            MPI_Testany(count, batch->requests, &index, &flag, some);
        if (!flag)
            MPI_Waitany(count, batch->requests, &index, some);
        CHECK_EQUAL(index == MPI_UNDEFINED, i == count);
        if (i < count)
            batch->statuses[index] = some[0];
    }
    for (int left = count; batch->way == BY_WAITSOME && left; left -= done) {
        MPI_Waitsome(count, batch->requests, &done, indices, some);
        for (int i = 0; i < done; i++)
            batch->statuses[indices[i]] = some[i];
    }
}

static void verify(struct batch *batch)
{
    for (int i = 0; i < batch->count; i++) {
        const struct message *message = &batch->messages[i];
        int length;
        MPI_Get_count(&batch->statuses[i], MPI_INT, &length);
        CHECK_EQUAL(length, message->length);
        CHECK_EQUAL(batch->statuses[i].MPI_SOURCE, batch->from);
        CHECK_EQUAL(batch->statuses[i].MPI_TAG, batch->tag);
        for (int at = 0; at < 2 * (length + 1); at++) {
            int is_filled = at % message->stride == 0 && at / message->stride < length;
            CHECK_EQUAL(message->received[at], is_filled ? word_of(message, batch->from, at / message->stride) : 0);
        }
        for (MPI_Request *request = &batch->requests[i]; request < batch->requests + 2 * batch->count;
             request += batch->count) {
            if (message->is_persistent && *request != MPI_REQUEST_NULL)
                MPI_Request_free(request);
            CHECK(*request == MPI_REQUEST_NULL, "a request of message %d is left", i);
        }
        free(message->sent);
        free(message->received);
    }
}

static void cancel_both_ends(const struct batch *batch, MPI_Comm comm)
{
    MPI_Request requests[2];
    MPI_Status statuses[2];
    MPI_Irecv(NULL, 0, MPI_INT, MPI_ANY_SOURCE, TAG_UNSENT, comm, &requests[0]);
    MPI_Issend(NULL, 0, MPI_INT, batch->to, TAG_UNRECEIVED, comm, &requests[1]);
    MPI_Cancel(&requests[0]);
    MPI_Cancel(&requests[1]);
    MPI_Waitall(2, requests, statuses);
    for (int i = 0, is_cancelled; i < 2; i++) {
        MPI_Test_cancelled(&statuses[i], &is_cancelled);
        CHECK(is_cancelled, "request %d was not cancelled", i);
    }
}

/* What is wrong must be found, and be blamed on the right communicator, wherever a call begins. */
static void interlude(struct batch *batch)
{
    MPI_Comm comm = comms[batch->tag + 1], copy;
    int out[2] = {world_rank, 7}, in = -1, sum = 1;
    MPI_Request request;
    MPI_Sendrecv(out, 1, MPI_INT, batch->to, batch->tag, &in, 1, MPI_INT, batch->from, batch->tag, comm,
                 MPI_STATUS_IGNORE);
    CHECK_EQUAL(in, batch->from);
    if (draw(batch, 10))
        return;
    MPI_Comm_dup(comm, &copy);
    MPI_Comm_set_errhandler(copy, MPI_ERRORS_RETURN);
    CHECK_ERROR(MPI_Send(out, 1, MPI_INT, world_size, 0, copy), MPI_ERR_RANK);
    CHECK_ERROR(MPI_Irecv(&in, -1, MPI_INT, 0, 0, copy, &request), MPI_ERR_COUNT);
    CHECK_ERROR(MPI_Sendrecv(out, 2, MPI_INT, batch->to, 0, &in, 1, MPI_INT, batch->from, 0, copy, MPI_STATUS_IGNORE),
                MPI_ERR_TRUNCATE);
    MPI_Irecv(&in, 1, MPI_INT, MPI_ANY_SOURCE, 0, copy, &request);
    MPI_Send(out, 2, MPI_INT, batch->to, 0, copy);
    CHECK_ERROR(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_ERR_TRUNCATE);
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, copy);
    CHECK_EQUAL(sum, world_size);
    cancel_both_ends(batch, comm);
    MPI_Irecv(&in, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, copy, &request);
    MPI_Send(&out[1], 1, MPI_INT, batch->to, 1, copy);
    MPI_Comm_free(&copy);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK_EQUAL(in, 7);
}

static void *exchange_batches(void *subject)
{
    struct batch *batch = subject;
    for (int round = 0; round < scaled(20); round++) {
        plan(batch);
        int posts_first = batch->way >= BY_WAITALL && draw(batch, 2);
        (posts_first ? receive_all : send_all)(batch);
        (posts_first ? send_all : receive_all)(batch);
        complete_all(batch);
        verify(batch);
        interlude(batch);
    }
    if (--working == 0)
        MPI_Send(NULL, 0, MPI_INT, world_rank, TAG_END, comms[COMMS - 1]);
    return NULL;
}

/* The first thread takes part, stays outside MPI, or sleeps inside. */
static void run_wave(int wave)
{
    pthread_t threads[THREADS];
    struct batch *batches = test_allocate(THREADS * sizeof *batches);
    working = THREADS;
    for (int thread = THREADS - 1; thread >= 0; thread--) {
        batches[thread].tag = thread;
        batches[thread].random = random_next(&random_state);
        if (thread || wave)
            pthread_create(&threads[thread], NULL, exchange_batches, &batches[thread]);
        else
            exchange_batches(batches);
    }
    if (wave == 2)
        MPI_Recv(NULL, 0, MPI_INT, world_rank, TAG_END, comms[COMMS - 1], MPI_STATUS_IGNORE);
    for (int thread = !wave; thread < THREADS; thread++)
        pthread_join(threads[thread], NULL);
    if (wave != 2)
        MPI_Recv(NULL, 0, MPI_INT, world_rank, TAG_END, comms[COMMS - 1], MPI_STATUS_IGNORE);
    free(batches);
}

static void in_new_thread(void *(*body)(void *), void *argument)
{
    pthread_t thread;
    pthread_create(&thread, NULL, body, argument);
    pthread_join(thread, NULL);
}

static int numbers[3 * EARLY];

static void *send_last_numbers(void *persistent)
{
    int next = (world_rank + 1) % world_size;
    for (int i = 2 * EARLY; i < 3 * EARLY; i++) {
        if (i == 2 * EARLY + 2) {
            MPI_Start(persistent);
            MPI_Wait(persistent, MPI_STATUS_IGNORE);
        } else {
            MPI_Send(&numbers[i], 1, MPI_INT, next, TAG_EARLY, comms[1]);
        }
    }
    return NULL;
}

/* When channels open, some messages are held, some are in the main queue, and some receives are posted. */
static void order_outlasts_opening(void)
{
    int next = (world_rank + 1) % world_size, previous = (world_rank + world_size - 1) % world_size, got[3 * EARLY];
    MPI_Request persistent, posted[EARLY];
    MPI_Send_init(&numbers[2 * EARLY + 2], 1, MPI_INT, next, TAG_EARLY, comms[1], &persistent);
    for (int i = 0; i < 3 * EARLY; i++)
        numbers[i] = i;
    for (int i = 0; i < EARLY; i++) {
        MPI_Irecv(&got[i], 1, MPI_INT, previous, MPI_ANY_TAG, comms[2], &posted[i]);
        MPI_Send(&numbers[i], 1, MPI_INT, next, TAG_EARLY, comms[1]);
    }
    MPI_Sendrecv(NULL, 0, MPI_INT, next, 0, NULL, 0, MPI_INT, previous, 0, comms[3], MPI_STATUS_IGNORE);
    for (int i = EARLY; i < 2 * EARLY; i++)
        MPI_Send(&numbers[i], 1, MPI_INT, next, TAG_EARLY, comms[1]);
    in_new_thread(send_last_numbers, &persistent);
    MPI_Request_free(&persistent);
    for (int i = 0, number; i < 3 * EARLY; i++) {
        MPI_Recv(&number, 1, MPI_INT, previous, TAG_EARLY, comms[1], MPI_STATUS_IGNORE);
        CHECK_EQUAL(number, i);
    }
    for (int i = 0; i < EARLY; i++)
        MPI_Send(&numbers[i], 1, MPI_INT, next, TAG_EARLY, comms[2]);
    MPI_Waitall(EARLY, posted, MPI_STATUSES_IGNORE);
    for (int i = 0; i < EARLY; i++)
        CHECK_EQUAL(got[i], i);
}

/* Rank 0's one thread stays in one channel, with calls that all succeed or all fail, until it has served another. */
static void *serve_other_channel(void *is_busy)
{
    MPI_Request unattended;
    MPI_Status status = {.MPI_SOURCE = 0};
    if (world_rank == 1) {
        MPI_Recv(NULL, 0, MPI_INT, 0, 0, comms[1], MPI_STATUS_IGNORE);
        sleep_microseconds(2000);
        MPI_Ssend(NULL, 0, MPI_INT, 0, 0, comms[2]);
        MPI_Send(NULL, 0, MPI_INT, 0, 1, comms[1]);
    } else if (world_rank == 0) {
        MPI_Irecv(NULL, 0, MPI_INT, 1, 0, comms[2], &unattended);
        MPI_Send(NULL, 0, MPI_INT, 1, 0, comms[1]);
        for (int found = 0; !is_busy && !found;)
            MPI_Iprobe(1, 1, comms[1], &found, MPI_STATUS_IGNORE);
        while (status.MPI_SOURCE == 0)
            MPI_Sendrecv(NULL, 0, MPI_INT, 0, 1, NULL, 0, MPI_INT, MPI_ANY_SOURCE, 1, comms[1], &status);
        MPI_Recv(NULL, 0, MPI_INT, 0, 1, comms[1], MPI_STATUS_IGNORE);
        MPI_Wait(&unattended, MPI_STATUS_IGNORE);
    }
    return NULL;
}

/* The same for a thread that only sends. No call may end the receive, so the buffer tells; with a service thread that
 * look would be a race. */
static void *serve_while_sending(void *unused)
{
    enum { MESSAGES = 60, BYTES = 16000 }; /* three times the eager credit, and less than a queue */
    static char bytes[BYTES];
    int number = 0;
    MPI_Request unattended;
    for (int i = 0; world_rank == 1 && i < MESSAGES; i++)
        MPI_Recv(bytes, BYTES, MPI_BYTE, 0, 0, comms[1], MPI_STATUS_IGNORE);
    if (world_rank != 0)
        return unused;
    MPI_Irecv(&number, 1, MPI_INT, 0, 0, comms[2], &unattended);
    MPI_Send(&(int){7}, 1, MPI_INT, 0, 0, comms[2]);
    for (int i = 0; i < MESSAGES; i++) {
        MPI_Send(bytes, BYTES, MPI_BYTE, 1, 0, comms[1]);
        sleep_microseconds(100);
    }
    CHECK_EQUAL(number, 7);
    MPI_Wait(&unattended, MPI_STATUS_IGNORE);
    return unused;
}

#if !defined(__SANITIZE_THREAD__) && !defined(__clang__) /* ThreadSanitizer needs its own */
static _Thread_local int mutex_tries;

__attribute__((visibility("default"))) int pthread_mutex_trylock(pthread_mutex_t *mutex)
{
    int (*original)(pthread_mutex_t *);
    *(void **)&original = dlsym(RTLD_NEXT, "pthread_mutex_trylock");
    mutex_tries++;
    return original(mutex);
}
#else
static int mutex_tries = 1;
#endif

static void *stream_without_mutex(void *unused)
{
    enum { UNCOUNTED = 6000, MESSAGES = 4000 }; /* after a slow yield, so many stay under the library's lock */
    int earlier_tries = 0;
    for (int i = -UNCOUNTED, number; i < MESSAGES; i++) {
        earlier_tries = i == 0 ? mutex_tries : earlier_tries;
        MPI_Request requests[2];
        MPI_Irecv(&number, 1, MPI_INT, world_rank, 0, comms[4], &requests[0]);
        MPI_Isend(&i, 1, MPI_INT, world_rank, 0, comms[4], &requests[1]);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        CHECK_EQUAL(number, i);
    }
    CHECK(earlier_tries > 0 && mutex_tries - earlier_tries < MESSAGES, "the library's lock was taken %d times, then %d",
          earlier_tries, mutex_tries - earlier_tries);
    return unused;
}

int main(void)
{
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &(int){0});
    test_start();
    MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
    MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &every_other);
    MPI_Type_commit(&every_other);
    comms[0] = MPI_COMM_WORLD;
    for (int i = 1; i < COMMS; i++)
        MPI_Comm_dup(MPI_COMM_WORLD, &comms[i]);

    order_outlasts_opening();
    for (int wave = 0; wave < 3; wave++)
        run_wave(wave);
    MPI_Barrier(MPI_COMM_WORLD);
    for (int i = 0; i < 4 && world_size > 1; i++)
        in_new_thread(serve_other_channel, i % 2 ? &i : NULL);
    MPI_Barrier(MPI_COMM_WORLD);
    if (syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, 0, 0) == 0) /* or no channel is lent */
        in_new_thread(stream_without_mutex, NULL);
    for (int i = 0; i < 4 && world_size > 1 && getenv("TUTTI_ASYNC_PROGRESS"); i++) {
        in_new_thread(serve_while_sending, NULL);
        MPI_Barrier(MPI_COMM_WORLD);
    }

    for (int i = 1; i < COMMS; i++)
        MPI_Comm_free(&comms[i]);
    MPI_Type_free(&every_other);
    return test_finish();
}
