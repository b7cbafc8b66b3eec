/* traced WAY [NUMBER]: programs for mpiexec --trace. A rank's messages all differ in size, so that a flow is right if
 * its two ends show the same one. Each rank prints how many flows end at it. */
#include <mpi.h>

#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define IGNORE MPI_STATUS_IGNORE

enum { BATCH = 6, ROOM = 100000, THREADS = 3 };

static int rank, size, next, previous;
static _Atomic int flows, last_size;
static char out[ROOM], in[BATCH][ROOM];

/* The same on all ranks. */
static int draw(void)
{
    return (int)random();
}

/* Some take a rendezvous, and so complete after later ones. */
static int new_size(void)
{
    int bytes = ++last_size;
    return bytes % 7 ? bytes : 70000 + bytes;
}

static void send_somehow(int mode, int dest, int tag, MPI_Comm comm, MPI_Request *request)
{
    static int (*const starters[])(const void *, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request *) = {
        MPI_Isend, MPI_Issend, MPI_Ibsend, MPI_Send_init, MPI_Ssend_init, MPI_Bsend_init, MPI_Irsend, MPI_Rsend_init};
    static int (*const senders[])(const void *, int, MPI_Datatype, int, int, MPI_Comm) = {MPI_Send, MPI_Ssend,
                                                                                          MPI_Bsend, MPI_Rsend};
    *request = MPI_REQUEST_NULL;
    if (mode >= 8)
        senders[mode - 8](out, new_size(), MPI_BYTE, dest, tag, comm);
    else
        starters[mode](out, new_size(), MPI_BYTE, dest, tag, comm, request);
    if (mode >= 3 && mode < 8 && mode != 6)
        MPI_Start(request);
}

static void post_somehow(int way, int i, int source, int tag, MPI_Comm comm, MPI_Request *request, MPI_Message *message)
{
    if (way == 0) {
        MPI_Irecv(in[i], ROOM, MPI_BYTE, source, tag, comm, request);
    } else if (way == 1) {
        MPI_Recv_init(in[i], ROOM, MPI_BYTE, source, tag, comm, request);
        MPI_Startall(1, request);
    } else if (way == 2) {
        MPI_Recv(in[i], ROOM, MPI_BYTE, source, tag, comm, IGNORE);
    } else if (way == 3) {
        MPI_Mprobe(source, tag, comm, message, IGNORE);
    } else {
        for (int found = 0; !found;)
            MPI_Improbe(source, tag, comm, &found, message, IGNORE);
        MPI_Imrecv(in[i], ROOM, MPI_BYTE, message, request);
    }
}

static void complete_somehow(int way, MPI_Request *request)
{
    int done = 0, index;
    if (way == 0)
        MPI_Wait(request, IGNORE);
    else if (way == 1)
        MPI_Waitall(1, request, MPI_STATUSES_IGNORE);
    while (way == 2 && !done)
        MPI_Test(request, &done, IGNORE);
    while (way == 3 && !done)
        MPI_Testsome(1, request, &done, &index, MPI_STATUSES_IGNORE);
    if (*request != MPI_REQUEST_NULL)
        MPI_Request_free(request);
}

/* The i-th post fits the i-th message, whatever its wildcards. */
static void exchange_batch(MPI_Comm comm, int dest, int source)
{
    MPI_Request sends[BATCH], receives[BATCH], cancelled;
    MPI_Message messages[BATCH];
    bool posts_first = draw() % 2;
    int tags = draw();
    MPI_Irecv(NULL, 0, MPI_BYTE, source, 0, comm, &cancelled);
    MPI_Cancel(&cancelled);
    MPI_Barrier(WORLD);
    for (int i = 0; !posts_first && i < BATCH; i++)
        send_somehow(draw() % 6, dest, tags >> i & 1, comm, &sends[i]);
    for (int i = 0; i < BATCH; i++) {
        receives[i] = MPI_REQUEST_NULL;
        messages[i] = MPI_MESSAGE_NULL;
        int wild = draw();
        post_somehow(draw() % (posts_first ? 2 : 5), i, wild & 1 ? MPI_ANY_SOURCE : source,
                     wild & 2 ? MPI_ANY_TAG : tags >> i & 1, comm, &receives[i], &messages[i]);
    }
    MPI_Barrier(WORLD);
    for (int i = 0; posts_first && i < BATCH; i++)
        send_somehow(draw() % 12, dest, tags >> i & 1, comm, &sends[i]);
    for (int step = 0, i = draw() % BATCH; step < BATCH; step++, i = (i + BATCH - 1) % BATCH, flows++)
        if (messages[i] != MPI_MESSAGE_NULL)
            MPI_Mrecv(in[i], ROOM, MPI_BYTE, &messages[i], IGNORE);
        else
            complete_somehow(draw() % 4, &receives[i]);
    for (int i = 0; i < BATCH; i++)
        complete_somehow(0, &sends[i]);
    MPI_Wait(&cancelled, IGNORE);
    MPI_Barrier(WORLD);
}

static void exchange_oddly(void)
{
    MPI_Request requests[2];
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Send(out, 1, MPI_DATATYPE_NULL, next, 0, WORLD);
    MPI_Send(out, 1, MPI_BYTE, MPI_PROC_NULL, 0, WORLD);
    MPI_Recv(in, 1, MPI_BYTE, MPI_PROC_NULL, 0, WORLD, IGNORE);
    MPI_Sendrecv(out, new_size(), MPI_BYTE, next, 0, in, ROOM, MPI_BYTE, MPI_ANY_SOURCE, 0, WORLD, IGNORE);
    MPI_Sendrecv_replace(in, new_size(), MPI_BYTE, rank, 0, rank, 0, WORLD, IGNORE);
    MPI_Isendrecv(out, new_size(), MPI_BYTE, next, 0, in, ROOM, MPI_BYTE, previous, MPI_ANY_TAG, WORLD, requests);
    MPI_Wait(requests, IGNORE);
    MPI_Irecv(in[1], ROOM, MPI_BYTE, MPI_ANY_SOURCE, 3, WORLD, requests); /* takes a message, and gets no flow */
    MPI_Request_free(requests);
    MPI_Ssend(out, new_size(), MPI_BYTE, next, 3, WORLD);
    MPI_Sendrecv(out, new_size(), MPI_BYTE, next, 3, in, ROOM, MPI_BYTE, previous, 3, WORLD, IGNORE);
    int bytes = new_size();
    MPI_Psend_init(out, 1, bytes, MPI_BYTE, next, 0, WORLD, MPI_INFO_NULL, &requests[0]);
    MPI_Precv_init(in, 1, bytes, MPI_BYTE, previous, 0, WORLD, MPI_INFO_NULL, &requests[1]);
    for (int lap = 0; lap < 2; lap++) {
        MPI_Startall(2, requests);
        MPI_Pready(0, requests[0]);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    }
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
    flows += 6;
    MPI_Send(out, new_size(), MPI_BYTE, next, 99, WORLD); /* never received */
    MPI_Bcast(in, 5, MPI_INT, 1, WORLD);
}

static void exchange_at_random(void)
{
    MPI_Comm reversed, half, inter;
    MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
    MPI_Comm_split(WORLD, 0, -rank, &reversed);
    MPI_Comm_set_name(reversed, "a\"b\\\n\xff\xc3\xa9");
    MPI_Comm_split(WORLD, rank % 2, 0, &half);
    MPI_Intercomm_create(half, 0, WORLD, !(rank % 2), 5, &inter);
    for (int lap = 0; lap < 8; lap++) {
        exchange_batch(WORLD, next, previous);
        exchange_batch(reversed, size - 1 - next, size - 1 - previous);
        exchange_batch(MPI_COMM_SELF, 0, 0);
        exchange_batch(inter, rank / 2, rank / 2);
    }
    exchange_oddly();
}

static void *exchange_in_thread(void *unused)
{
    static _Thread_local char room[ROOM];
    prctl(PR_SET_NAME, "w\"\xfe");
    for (int lap = 0; lap < 50; lap++, flows++)
        MPI_Sendrecv(out, new_size(), MPI_BYTE, next, 0, room, ROOM, MPI_BYTE, previous, 0, WORLD, IGNORE);
    return unused;
}

static void exchange_in_threads(void)
{
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, exchange_in_thread, NULL);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
}

static void poll_in_vain(int laps)
{
    MPI_Request request;
    int flag;
    MPI_Irecv(in, 1, MPI_BYTE, rank, 0, WORLD, &request);
    for (int i = 0; i < 3; i++)
        MPI_Iprobe(rank, 1, WORLD, &flag, IGNORE);
    MPI_Barrier(WORLD);
    for (int i = 0; i < laps && MPI_Wtime() >= 0; i++) {
        MPI_Test(&request, &flag, IGNORE);
        MPI_Iprobe(rank, 1, WORLD, &flag, IGNORE);
    }
}

static void pass_tokens(int laps)
{
    for (int lap = 0; lap < laps; lap++, flows++)
        MPI_Sendrecv(out, 1 + lap % 999, MPI_BYTE, next, lap, in, ROOM, MPI_BYTE, previous, lap, WORLD, IGNORE);
}

static void continue_agent(int signal)
{
    (void)signal;
    kill(getppid(), SIGCONT);
}

static void outrun_agent(int laps)
{
    signal(SIGALRM, continue_agent);
    kill(getppid(), SIGSTOP);
    ualarm(200000, 0);
    pass_tokens(laps);
}

/* Rank 0 acts once it has heard from all others, which are then in their last call. */
static void get_stuck(const char *way)
{
    pass_tokens(10);
    if (rank)
        MPI_Sendrecv(out, 0, MPI_BYTE, 0, 1, in, 1, MPI_BYTE, 0, 42, WORLD, IGNORE);
    for (int i = 1; i < size; i++)
        MPI_Recv(in, 0, MPI_BYTE, i, 1, WORLD, IGNORE);
    for (int i = 0; i < 100; i++)
        MPI_Iprobe(1, 2, WORLD, &(int){0}, IGNORE);
    if (strcmp(way, "killed") == 0)
        raise(SIGKILL);
    if (strcmp(way, "aborts") == 0)
        MPI_Abort(WORLD, 3);
    puts("stuck");
    while (strcmp(way, "sleeps") == 0)
        pause();
    MPI_Probe(1, 2, WORLD, IGNORE);
}

int main(int argc, char **argv)
{
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &(int){0});
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    next = (rank + 1) % size;
    previous = (rank + size - 1) % size;
    const char *way = argv[1];
    int number = argc > 2 ? (int)strtol(argv[2], NULL, 10) : 0;
    srandom((unsigned)number);
    if (strcmp(way, "random") == 0)
        exchange_at_random();
    else if (strcmp(way, "threads") == 0)
        exchange_in_threads();
    else if (strcmp(way, "polls") == 0)
        poll_in_vain(number);
    else if (strcmp(way, "tokens") == 0)
        pass_tokens(number);
    else if (strcmp(way, "floods") == 0)
        outrun_agent(number);
    else
        get_stuck(way);
    printf("%d\n", flows);
    MPI_Finalize();
}
