/* Random programs that may deadlock, and a plain model of MPI that says whether they do.
 *
 * `random_waits model NUMBER` prints the count of ranks and whether to run in checking mode, and then, if the program
 * must deadlock, each rank with a shell pattern of the calls that it may be in. `random_waits run NUMBER` is the
 * program. No receive takes any source, so matching is fixed, and each rank gets at least as far as with no buffering,
 * and at most as far as with all that MPI allows. */
#include <mpi.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MOST_RANKS = 6, MOST_EVENTS = 14, MOST_STEPS = 2 * MOST_EVENTS, TAGS = 3, LARGE = 40000, ANY_TAG = -1 };
enum kind { SEND, SSEND, ISEND, ISSEND, RECV, IRECV, BARRIER, BCAST, REDUCE, ALLREDUCE, IBARRIER, WAIT, FINALIZE };
enum { WORLD, DUPLICATE, PARITY, COMMS };

static const char *const names[] = {"Send",  "Ssend",  "Isend",     "Issend",   "Recv", "Irecv",   "Barrier",
                                    "Bcast", "Reduce", "Allreduce", "Ibarrier", "Wait", "Finalize"};

struct step {
    enum kind kind;
    int event; /* the steps of a collective share it, and so do a wait and what it waits for */
    int comm, tag, count;
    int peer; /* or root; a rank of the world */
    bool is_matched;
};

struct program {
    int size, lengths[MOST_RANKS];
    struct step steps[MOST_RANKS][MOST_STEPS + 1];
    int at[MOST_RANKS]; /* the step that each rank has entered */
};

static uint64_t state;

static int below(int limit)
{
    uint64_t bits = state += 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return (int)((bits >> 33) % (uint64_t)limit);
}

static bool is_send(enum kind kind)
{
    return kind <= ISSEND;
}

static bool is_receive(enum kind kind)
{
    return kind == RECV || kind == IRECV;
}

static bool is_collective(enum kind kind)
{
    return kind >= BARRIER && kind <= IBARRIER;
}

static bool is_nonblocking(enum kind kind)
{
    return kind == ISEND || kind == ISSEND || kind == IRECV || kind == IBARRIER;
}

static bool shares_comm(const struct step *step, int rank)
{
    return step->comm != PARITY || rank % 2 == step->peer % 2;
}

static void add(struct program *program, int rank, struct step step)
{
    program->steps[rank][program->lengths[rank]++] = step;
    if (is_nonblocking(step.kind))
        program->steps[rank][program->lengths[rank]++] = (struct step){.kind = WAIT, .event = step.event};
}

static void add_event(struct program *program, int event)
{
    static const int counts[] = {0, 2, 2, 1000, LARGE};
    struct step step = {.event = event};
    step.comm = below(COMMS);
    step.tag = below(TAGS);
    step.count = counts[below(5)];
    int first = step.peer = below(program->size), second = below(program->size);
    if (first == second || !shares_comm(&step, second)) {
        step.kind = BARRIER + below(IBARRIER - BARRIER + 1);
        step.count += step.count == 0; /* an empty one need not wait for anybody */
        for (int rank = 0; rank < program->size; rank++)
            if (shares_comm(&step, rank))
                add(program, rank, step);
        return;
    }
    step.kind = below(2) ? SEND : below(ISSEND + 1);
    add(program, second, step);
    step.kind = RECV + below(2);
    step.peer = second;
    step.tag = below(6) ? step.tag : ANY_TAG;
    add(program, first, step);
}

/* Collectives keep their order on each communicator, since another order is an error rather than a deadlock. */
static void delay_step(struct step *steps, int at, int length)
{
    for (int moves = 1 + below(4); moves > 0 && at + 1 < length; moves--, at++) {
        struct step one = steps[at], next = steps[at + 1];
        if (one.event == next.event || (is_collective(one.kind) && is_collective(next.kind) && one.comm == next.comm))
            return;
        steps[at] = next;
        steps[at + 1] = one;
    }
}

static void disturb(struct program *program)
{
    int rank = below(program->size), length = program->lengths[rank];
    if (length == 0)
        return;
    int at = below(length), way = below(12);
    struct step *step = &program->steps[rank][at];
    if (way == 0 && step->kind <= IRECV)
        step->tag = below(TAGS);
    else if (way == 1 && step->kind <= IRECV)
        step->comm = below(PARITY);
    else if (way == 2 && (step->kind == SEND || step->kind == RECV))
        memmove(step, step + 1, (size_t)(--program->lengths[rank] - at) * sizeof *step);
    else
        delay_step(program->steps[rank], at, length);
}

/* Events that all ranks take in one order cannot deadlock, until they are disturbed. */
static struct program generate(void)
{
    struct program program = {.size = 3 + below(MOST_RANKS - 2)};
    for (int event = 4 + below(MOST_EVENTS - 3); event-- > 0;)
        add_event(&program, event);
    for (int count = below(8); count > 0; count--)
        disturb(&program);
    for (int rank = 0; rank < program.size; rank++)
        program.steps[rank][program.lengths[rank]] = (struct step){.kind = FINALIZE, .event = MOST_EVENTS};
    return program;
}

/* The first step of the event that the rank has entered, or null. */
static const struct step *entered(const struct program *program, int rank, int event)
{
    for (int at = 0; at <= program->at[rank]; at++)
        if (program->steps[rank][at].event == event)
            return &program->steps[rank][at];
    return NULL;
}

static void match(struct program *program, int rank, struct step *receive)
{
    for (int at = 0; at <= program->at[receive->peer] && !receive->is_matched; at++) {
        struct step *send = &program->steps[receive->peer][at];
        if (is_send(send->kind) && !send->is_matched && send->peer == rank && send->comm == receive->comm &&
            (receive->tag == ANY_TAG || receive->tag == send->tag))
            send->is_matched = receive->is_matched = true;
    }
}

static bool is_complete(const struct program *program, int rank, const struct step *step, bool buffers)
{
    if (step->kind <= IRECV)
        return step->is_matched || (buffers && (step->kind == SEND || step->kind == ISEND));
    if (buffers && step->kind == BCAST)
        return entered(program, step->peer, step->event);
    if (buffers && step->kind == REDUCE && rank != step->peer)
        return true;
    for (int member = 0; member < program->size; member++)
        if (shares_comm(step, member) && !entered(program, member, step->event))
            return false;
    return true;
}

static bool advance(struct program *program, int rank, bool buffers)
{
    for (int receiver = 0; receiver < program->size; receiver++)
        for (int at = 0; at <= program->at[receiver]; at++)
            if (is_receive(program->steps[receiver][at].kind))
                match(program, receiver, &program->steps[receiver][at]);
    const struct step *step = &program->steps[rank][program->at[rank]];
    bool moves = step->kind != FINALIZE && (is_nonblocking(step->kind) ||
                                            is_complete(program, rank, entered(program, rank, step->event), buffers));
    program->at[rank] += moves;
    return moves;
}

static struct program play(struct program program, bool buffers)
{
    for (bool has_moved = true; has_moved;) {
        has_moved = false;
        for (int rank = 0; rank < program.size; rank++)
            has_moved |= advance(&program, rank, buffers);
    }
    return program;
}

static bool deadlocks(const struct program *played)
{
    return memcmp(played->at, played->lengths, sizeof played->at) != 0;
}

static void print_model(const struct program *program)
{
    struct program strict = play(*program, false), lenient = play(*program, true);
    bool checks = deadlocks(&strict) != deadlocks(&lenient) || below(8) == 0;
    printf("%d %s\n", program->size, checks ? "true" : "false");
    for (int rank = 0; deadlocks(&strict) && rank < program->size; rank++) {
        int last = checks ? strict.at[rank] : lenient.at[rank];
        printf("%d MPI_@(", rank);
        for (int at = strict.at[rank]; at <= last; at++)
            printf("%s%s", names[program->steps[rank][at].kind], at < last ? "|" : ")\n");
    }
}

/* NOLINTBEGIN(clang-analyzer-optin.mpi.MPI-Checker): a request and its wait are different steps */
static void perform(const struct step *step, MPI_Comm comm)
{
    static int out[LARGE], inputs[MOST_EVENTS + 1][LARGE];
    static MPI_Request requests[MOST_EVENTS + 1];
    int *in = inputs[step->event], peer = step->comm == PARITY ? step->peer / 2 : step->peer;
    int tag = step->tag == ANY_TAG ? MPI_ANY_TAG : step->tag;
    MPI_Request *request = &requests[step->event];
    if (step->kind == SEND || step->kind == SSEND)
        (step->kind == SEND ? MPI_Send : MPI_Ssend)(out, step->count, MPI_INT, peer, tag, comm);
    else if (is_send(step->kind))
        (step->kind == ISEND ? MPI_Isend : MPI_Issend)(out, step->count, MPI_INT, peer, tag, comm, request);
    else if (step->kind == RECV)
        MPI_Recv(in, LARGE, MPI_INT, peer, tag, comm, MPI_STATUS_IGNORE);
    else if (step->kind == IRECV)
        MPI_Irecv(in, LARGE, MPI_INT, peer, tag, comm, request);
    else if (step->kind == BARRIER)
        MPI_Barrier(comm);
    else if (step->kind == BCAST)
        MPI_Bcast(in, step->count, MPI_INT, peer, comm);
    else if (step->kind == REDUCE)
        MPI_Reduce(out, in, step->count, MPI_INT, MPI_SUM, peer, comm);
    else if (step->kind == ALLREDUCE)
        MPI_Allreduce(out, in, step->count, MPI_INT, MPI_SUM, comm);
    else if (step->kind == IBARRIER)
        MPI_Ibarrier(comm, request);
    else
        MPI_Wait(request, MPI_STATUS_IGNORE);
}
/* NOLINTEND(clang-analyzer-optin.mpi.MPI-Checker) */

/* It dies at some time during the program, or when the others already wait. */
static MPI_Comm lose_extra_rank(int rank, int extra)
{
    MPI_Comm rest;
    MPI_Comm_split(MPI_COMM_WORLD, rank == extra, rank, &rest);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPIX_Comm_agree(MPI_COMM_WORLD, &(int){1});
    if (rank == extra) {
        usleep((useconds_t)(below(3) ? below(3000) : below(900000)));
        (void)raise(SIGKILL);
    }
    return rest;
}

static void run(const struct program *program)
{
    int rank, size;
    MPI_Comm comms[COMMS] = {MPI_COMM_WORLD};
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (size > program->size)
        comms[WORLD] = lose_extra_rank(rank, program->size);
    MPI_Comm_dup(comms[WORLD], &comms[DUPLICATE]);
    MPI_Comm_split(comms[WORLD], rank % 2, rank, &comms[PARITY]);
    /* A communicator that is much used takes its collectives through shared memory. */
    for (int round = 10 * COMMS * below(2); round > 0; round--)
        MPI_Barrier(comms[round % COMMS]);
    for (const struct step *step = program->steps[rank]; step->kind != FINALIZE; step++)
        perform(step, comms[step->comm]);
    for (int i = 0; i < COMMS; i++)
        if (comms[i] != MPI_COMM_WORLD)
            MPI_Comm_free(&comms[i]);
    MPI_Finalize();
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    state = strtoull(argv[2], NULL, 10);
    struct program program = generate();
    if (strcmp(argv[1], "model") == 0)
        print_model(&program);
    else
        run(&program);
    return 0;
}
