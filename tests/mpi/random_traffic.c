/* Random messages in every mode, layout and size reach the receives that a plain model of MPI's ordering predicts.
 * ranks: 1 2 5
 * gpu: 3
 * variant: TUTTI_KERNEL_COPY=false
 * variant: TUTTI_SPIN_TIME=0 TUTTI_UNEXPECTED_LIMIT=16K */
#include "payload.h"

enum { MESSAGES = 40, TAGS = 3, ANY = -1 };
enum { WORLD, DUPLICATE, REVERSED, COMMS };
enum { STANDARD, SYNCHRONOUS, BUFFERED, READY, MODES };
enum { BLOCKING, NONBLOCKING, PERSISTENT, FORMS };
/* Who goes first in a round. Ready sends need RECEIVES_FIRST; blocking ones cannot be used when sends go first. */
enum timing { RECEIVES_FIRST, RACE, SENDS_FIRST, ONE_BY_ONE, TIMINGS };

/* Ranks are those of the world. In a pattern, `from` and `tag` may be ANY. */
struct envelope {
    int comm, from, to, tag;
};

/* The round's plan, the same on every rank, in the order of sending. */
static struct message {
    struct envelope envelope;
    int key, length;
    bool taken;
} plan[MESSAGES];

/* This rank's requests, and what each is for. */
static MPI_Request requests[2 * MESSAGES];
static struct operation {
    const struct message *expected; /* null for a send */
    struct payload payload;
    bool persistent, done;
} operations[2 * MESSAGES];
static int started, completed;

static MPI_Comm comms[COMMS];
static uint64_t own_state;

/* For choices that other ranks need not know. */
static int choose(int limit)
{
    return (int)(random_next(&own_state) % (uint64_t)limit);
}

/* Converts either way between the world's ranks and a communicator's. */
static int translate(int comm, int rank)
{
    return comm == REVERSED ? world_size - 1 - rank : rank;
}

static int random_length(void)
{
    static const int edges[] = {0, 32, 96, 4096, 8192, 16384, 65536, 262144};
    if (random_below(200) == 0)
        return (1 << 20) + random_below(3 << 20);
    int edge = edges[random_below(LENGTH(edges))];
    if (random_below(3) == 0)
        return random_below(edge + 1);
    int spread = random_below(2) ? 2 : 72;
    return abs(edge - spread + random_below(2 * spread + 1));
}

static struct payload random_room(int length)
{
    static const int blocks[] = {1, 3, 4, 8, 24, 1000, 5000};
    int offset = choose(17);
    int gap = choose(3) ? 0 : 1 + choose(8), block = gap ? blocks[choose(LENGTH(blocks))] : length + 1;
    struct payload room = payload_room(length, offset, block, gap);
    return choose(3) ? room : payload_share(room);
}

static void draw_plan(int round)
{
    /* Few senders or few receivers make for long queues and more wildcards. */
    int senders = 1 + random_below(world_size), receivers = 1 + random_below(world_size);
    for (int i = 0; i < MESSAGES; i++) {
        plan[i] = (struct message){.key = round * MESSAGES + i, .length = random_length()};
        plan[i].envelope.comm = random_below(COMMS);
        plan[i].envelope.from = (round + random_below(senders)) % world_size;
        plan[i].envelope.to = (round / 2 + random_below(receivers)) % world_size;
        plan[i].envelope.tag = random_below(TAGS);
    }
}

static bool fits(struct envelope pattern, const struct message *message)
{
    struct envelope envelope = message->envelope;
    return envelope.comm == pattern.comm && envelope.to == pattern.to &&
           (pattern.from == ANY || pattern.from == envelope.from) &&
           (pattern.tag == ANY || pattern.tag == envelope.tag);
}

/* The model: of one sender's messages, a receive takes the earliest that fits. */
static const struct message *take(struct envelope pattern, int sender)
{
    for (int i = 0; i < MESSAGES; i++)
        if (!plan[i].taken && plan[i].envelope.from == sender && fits(pattern, &plan[i])) {
            plan[i].taken = true;
            return &plan[i];
        }
    CHECK(false, "rank %d has no message left for tag %d on communicator %d", sender, pattern.tag, pattern.comm);
}

static const struct message *any_untaken(void)
{
    for (int i = 0, first = choose(MESSAGES); i < MESSAGES; i++) {
        const struct message *message = &plan[(first + i) % MESSAGES];
        if (!message->taken && message->envelope.to == world_rank)
            return message;
    }
    return NULL;
}

static struct envelope with_wildcards(struct envelope envelope)
{
    envelope.from = choose(3) ? envelope.from : ANY;
    envelope.tag = choose(3) ? envelope.tag : ANY;
    return envelope;
}

static int source_argument(struct envelope pattern)
{
    return pattern.from == ANY ? MPI_ANY_SOURCE : translate(pattern.comm, pattern.from);
}

static int tag_argument(struct envelope pattern)
{
    return pattern.tag == ANY ? MPI_ANY_TAG : pattern.tag;
}

static void check_arrival(const struct message *message, struct payload payload, const MPI_Status *status)
{
    struct envelope envelope = message->envelope;
    CHECK_STATUS(status, translate(envelope.comm, envelope.from), envelope.tag, message->length);
    payload_consume(payload, message->key, message->length);
}

static void add_operation(const struct message *expected, struct payload payload, bool persistent)
{
    if (persistent)
        MPI_Start(&requests[started]);
    /* The request has to keep the datatype alive. */
    if (payload.type != MPI_BYTE)
        MPI_Type_free(&payload.type);
    payload.type = MPI_BYTE;
    operations[started++] = (struct operation){expected, payload, persistent, false};
}

static void post_receives(void)
{
    for (const struct message *wanted; (wanted = any_untaken());) {
        struct envelope pattern = with_wildcards(wanted->envelope);
        /* Two senders that raced for this receive could leave a later one without a message. */
        for (int i = 0; i < MESSAGES; i++)
            if (fits(pattern, &plan[i]) && plan[i].envelope.from != wanted->envelope.from)
                pattern.from = wanted->envelope.from;
        const struct message *expected = take(pattern, wanted->envelope.from);
        struct payload room = random_room(expected->length + (choose(2) ? 0 : choose(5000)));
        bool persistent = choose(4) == 0;
        (persistent ? MPI_Recv_init : MPI_Irecv)(room.data, room.count, room.type, source_argument(pattern),
                                                 tag_argument(pattern), comms[pattern.comm], &requests[started]);
        add_operation(expected, room, persistent);
    }
}

static void send_one(const struct message *message, enum timing timing)
{
    static __typeof__(MPI_Send) *const blocking[] = {MPI_Send, MPI_Ssend, MPI_Bsend, MPI_Rsend};
    static __typeof__(MPI_Isend) *const nonblocking[] = {MPI_Isend, MPI_Issend, MPI_Ibsend, MPI_Irsend};
    static __typeof__(MPI_Isend) *const persistent[] = {MPI_Send_init, MPI_Ssend_init, MPI_Bsend_init, MPI_Rsend_init};
    int mode = choose(2) ? STANDARD : choose(timing == RECEIVES_FIRST ? MODES : READY), form = choose(FORMS);
    if (form == BLOCKING && timing >= SENDS_FIRST && mode != BUFFERED)
        form = NONBLOCKING;

    struct envelope envelope = message->envelope;
    struct payload payload = payload_fill(random_room(message->length), message->key, message->length);
    int to = translate(envelope.comm, envelope.to);
    if (form == BLOCKING) {
        blocking[mode](payload.data, payload.count, payload.type, to, envelope.tag, comms[envelope.comm]);
        payload_free(payload);
        return;
    }
    (form == PERSISTENT ? persistent : nonblocking)[mode](payload.data, payload.count, payload.type, to, envelope.tag,
                                                          comms[envelope.comm], &requests[started]);
    add_operation(NULL, payload, form == PERSISTENT);
}

/* Here senders may race for a wildcard, since the next pattern is chosen from what is left. */
static void receive_one(struct envelope pattern)
{
    enum { RECV, PROBE, IPROBE, MPROBE, IMPROBE, WAYS };
    int longest = 0, way = choose(WAYS), source = source_argument(pattern), tag = tag_argument(pattern);
    for (int i = 0; i < MESSAGES; i++)
        if (!plan[i].taken && fits(pattern, &plan[i]) && plan[i].length > longest)
            longest = plan[i].length;
    struct payload room = random_room(longest);
    MPI_Comm comm = comms[pattern.comm];
    MPI_Message matched = MPI_MESSAGE_NULL;
    MPI_Status probed, status;
    if (way == PROBE)
        MPI_Probe(source, tag, comm, &probed);
    if (way == MPROBE)
        MPI_Mprobe(source, tag, comm, &matched, &probed);
    for (int found = 0; way == IPROBE && !found;)
        MPI_Iprobe(source, tag, comm, &found, &probed);
    for (int found = 0; way == IMPROBE && !found;)
        MPI_Improbe(source, tag, comm, &found, &matched, &probed);

    if (way >= MPROBE)
        MPI_Mrecv(room.data, room.count, room.type, &matched, &status);
    else
        MPI_Recv(room.data, room.count, room.type, way == RECV ? source : probed.MPI_SOURCE, tag, comm, &status);
    const struct message *message = take(pattern, translate(pattern.comm, status.MPI_SOURCE));
    if (way != RECV)
        CHECK_STATUS(&probed, status.MPI_SOURCE, status.MPI_TAG, message->length);
    check_arrival(message, room, &status);
}

static void finish_operation(int index, const MPI_Status *status)
{
    CHECK(index >= 0 && index < started && !operations[index].done, "request %d of %d is not pending", index, started);
    struct operation *operation = &operations[index];
    CHECK_EQUAL(requests[index] != MPI_REQUEST_NULL, operation->persistent);
    if (operation->expected)
        check_arrival(operation->expected, operation->payload, status);
    else
        payload_free(operation->payload);
    operation->done = true;
    completed++;
}

static void complete_one(void)
{
    int index = choose(started), flag = 1, way = choose(5);
    MPI_Status status;
    while (operations[index].done)
        index = (index + 1) % started;
    if (way == 0) {
        MPI_Wait(&requests[index], &status);
    } else if (way == 1) {
        MPI_Test(&requests[index], &flag, &status);
    } else if (way == 2) {
        MPI_Waitany(started, requests, &index, &status);
    } else if (way == 3) {
        MPI_Testany(started, requests, &index, &flag, &status);
    } else {
        MPI_Request_get_status(requests[index], &flag, &status);
        if (flag)
            MPI_Wait(&requests[index], MPI_STATUS_IGNORE);
    }
    if (flag)
        finish_operation(index, &status);
}

static void complete_some(void)
{
    int count, indices[2 * MESSAGES];
    MPI_Status statuses[2 * MESSAGES];
    bool wait = choose(2);
    (wait ? MPI_Waitsome : MPI_Testsome)(started, requests, &count, indices, statuses);
    CHECK(count >= wait, "%d requests completed", count);
    for (int i = 0; i < count; i++)
        finish_operation(indices[i], &statuses[i]);
}

static void complete_all(void)
{
    int flag = 1;
    MPI_Status statuses[2 * MESSAGES];
    if (choose(2))
        MPI_Waitall(started, requests, statuses);
    else
        MPI_Testall(started, requests, &flag, statuses);
    for (int i = 0; flag && i < started; i++)
        if (!operations[i].done)
            finish_operation(i, &statuses[i]);
}

static void run_round(enum timing timing)
{
    started = completed = 0;
    if (timing < SENDS_FIRST)
        post_receives();
    if (timing == RECEIVES_FIRST)
        MPI_Barrier(MPI_COMM_WORLD);
    for (int i = 0; i < MESSAGES; i++)
        if (plan[i].envelope.from == world_rank)
            send_one(&plan[i], timing);
    if (timing == SENDS_FIRST) {
        MPI_Barrier(MPI_COMM_WORLD);
        post_receives();
    }
    for (const struct message *wanted; (wanted = any_untaken());)
        receive_one(with_wildcards(wanted->envelope));

    static void (*const ways[])(void) = {complete_one, complete_some, complete_all};
    for (int kinds = 1 + choose(LENGTH(ways)); completed < started;)
        ways[choose(kinds)]();
    for (int i = 0; i < started; i++)
        if (operations[i].persistent)
            MPI_Request_free(&requests[i]);
}

int main(void)
{
    test_start();
    own_state = random_next(&random_state) + world_rank;
    comms[WORLD] = MPI_COMM_WORLD;
    MPI_Comm_dup(MPI_COMM_WORLD, &comms[DUPLICATE]);
    MPI_Comm_split(MPI_COMM_WORLD, 0, -world_rank, &comms[REVERSED]);
    for (int round = 0; round < scaled(120); round++) {
        draw_plan(round);
        int bytes = 0;
        for (int i = 0; i < MESSAGES; i++)
            bytes += plan[i].length + MPI_BSEND_OVERHEAD;
        void *buffer = test_allocate(bytes);
        MPI_Buffer_attach(buffer, bytes);
        run_round(random_below(TIMINGS));
        MPI_Buffer_detach(&buffer, &bytes);
        free(buffer);
        MPI_Barrier(MPI_COMM_WORLD);
    }
    MPI_Comm_free(&comms[DUPLICATE]);
    MPI_Comm_free(&comms[REVERSED]);
    return test_finish();
}
