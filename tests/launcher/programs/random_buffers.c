/* Runs random programs of one rank under TUTTI_CHECK=strict, each in a child. They start and complete operations on
 * random datatypes in one small array, and store to it. A map of its bytes says which steps are mistakes. A program
 * leaves them all out, or ends after one of a chosen kind, and must have had a finding only then. */
#include "../../mpi/check.h"

#include <stdbool.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define SELF MPI_COMM_SELF

enum { BYTES = 512, MIDDLE = 200, SLOTS = 8, TYPES = 12, STEPS = 300, STILL_WATCHED = 5, FAILED_FOR_MISTAKES = 71 };
enum kind { SEND, RECEIVE, PUT, GET, GATHER, KINDS };
enum mistake {
    NONE,
    OVERLAP,
    BLOCKING_OVERLAP,
    ALIAS,
    SELF_OVERLAP,
    READ_BUFFER_STORE,
    WRITTEN_BUFFER_STORE,
    MISTAKES
};

struct buffer {
    char *base;
    MPI_Datatype type;
    int bytes;
    uint8_t map[BYTES]; /* how often each byte occurs */
};

static struct operation {
    bool is_pending, is_delivered;
    enum kind kind;
    int step;
    struct buffer read, written;
    MPI_Request request;
} operations[SLOTS];

static char memory[BYTES], scratch[BYTES];
static struct buffer types[TYPES];
static MPI_Win window;

/* Blocks of bytes, `stride` apart in three repeats, around MIDDLE. */
static struct buffer random_type(void)
{
    struct buffer buffer = {0};
    int blocks = 1 + random_below(3), lengths[3], places[3], stride = random_below(81) - 40;
    MPI_Datatype inner;
    for (int i = 0; i < blocks; i++) {
        lengths[i] = 1 + random_below(3);
        places[i] = random_below(40);
        for (int k = 0; k < 3 * lengths[i]; k++, buffer.bytes++)
            buffer.map[MIDDLE + places[i] + k % 3 * stride + k / 3]++;
    }
    MPI_Type_indexed(blocks, lengths, places, MPI_BYTE, &inner);
    MPI_Type_create_hvector(3, 1, stride, inner, &buffer.type);
    MPI_Type_free(&inner);
    MPI_Type_commit(&buffer.type);
    return buffer;
}

static struct buffer placed(const struct buffer *type)
{
    int shift = random_below(100);
    struct buffer buffer = {memory + MIDDLE + shift, type->type, type->bytes, {0}};
    memcpy(buffer.map + shift, type->map, BYTES - shift);
    return buffer;
}

static bool meet(const struct buffer *a, const struct buffer *b)
{
    for (int i = 0; a->bytes && b->bytes && i < BYTES; i++)
        if (a->map[i] > (a == b) && b->map[i])
            return true;
    return false;
}

/* MISTAKES if there are several. */
static enum mistake judge(const struct operation *next, bool blocks)
{
    bool overlaps = false, aliases = meet(&next->read, &next->written), repeats = meet(&next->written, &next->written);
    for (const struct operation *other = operations; other < operations + SLOTS; other++)
        overlaps |= other->is_pending && (meet(&next->written, &other->read) || meet(&next->written, &other->written) ||
                                          meet(&next->read, &other->written));
    if (overlaps + aliases + repeats > 1)
        return MISTAKES;
    return aliases ? ALIAS : repeats ? SELF_OVERLAP : !overlaps ? NONE : blocks ? BLOCKING_OVERLAP : OVERLAP;
}

static void start(struct operation *it)
{
    struct buffer *from = &it->read, *to = &it->written;
    int tag = (int)(it - operations);
    bool persists = random_below(2) && it->kind != PUT && it->kind != GET;
    if (it->kind == SEND)
        (persists ? MPI_Send_init : MPI_Isend)(from->base, 1, from->type, 0, tag, SELF, &it->request);
    else if (it->kind == RECEIVE)
        (persists ? MPI_Recv_init : MPI_Irecv)(to->base, 1, to->type, 0, tag, SELF, &it->request);
    else if (it->kind == PUT)
        MPI_Rput(from->base, 1, from->type, 0, it->step * 32, from->bytes, MPI_BYTE, window, &it->request);
    else if (it->kind == GET)
        MPI_Rget(to->base, 1, to->type, 0, it->step * 32, to->bytes, MPI_BYTE, window, &it->request);
    else if (persists)
        MPI_Allgather_init(from->base, 1, from->type, to->base, 1, to->type, SELF, MPI_INFO_NULL, &it->request);
    else
        MPI_Iallgather(from->base, 1, from->type, to->base, 1, to->type, SELF, &it->request);
    if (persists)
        MPI_Start(&it->request);
    it->is_pending = true;
}

/* Lets the library finish it, which leaves it pending for the program. */
static void deliver(struct operation *it)
{
    int tag = (int)(it - operations);
    scratch[0] = (char)random_below(256);
    if (it->kind == SEND && !it->is_delivered)
        MPI_Recv(scratch, it->read.bytes, MPI_BYTE, 0, tag, SELF, MPI_STATUS_IGNORE);
    else if (it->kind == RECEIVE && !it->is_delivered)
        MPI_Send(scratch, it->written.bytes, MPI_BYTE, 0, tag, SELF);
    it->is_delivered = true;
}

static void complete(struct operation *it)
{
    deliver(it);
    MPI_Wait(&it->request, MPI_STATUS_IGNORE); /* NOLINT(clang-analyzer-optin.mpi.MPI-Checker) */
    if (it->request != MPI_REQUEST_NULL)
        MPI_Request_free(&it->request);
    it->is_pending = false;
}

static enum mistake try_store(int step, enum mistake wanted)
{
    int at = MIDDLE + random_below(140);
    enum mistake mistake = NONE;
    for (const struct operation *other = operations; other < operations + SLOTS; other++) {
        if (other->is_pending && other->read.map[at])
            mistake = READ_BUFFER_STORE;
        if (other->is_pending && other->written.map[at])
            mistake = step - other->step <= STILL_WATCHED ? WRITTEN_BUFFER_STORE : MISTAKES;
    }
    if (mistake != NONE && mistake != wanted)
        return NONE;
    memory[at] = (char)(memory[at] ^ 1 << random_below(8));
    return mistake;
}

static enum mistake try_operation(struct operation *it, int step, enum mistake wanted)
{
    const struct buffer *type = &types[random_below(TYPES)];
    *it = (struct operation){.kind = random_below(KINDS), .step = step};
    if (it->kind != RECEIVE && it->kind != GET)
        it->read = placed(type);
    if (it->kind != SEND && it->kind != PUT)
        it->written = placed(type);
    bool blocks = it->kind == GATHER && random_below(2);
    enum mistake mistake = judge(it, blocks);
    if (mistake != NONE && mistake != wanted)
        return NONE;
    if (blocks)
        MPI_Sendrecv(it->read.base, 1, type->type, 0, SLOTS, it->written.base, 1, type->type, 0, SLOTS, SELF,
                     MPI_STATUS_IGNORE);
    else
        start(it);
    return mistake;
}

static enum mistake run(enum mistake wanted)
{
    enum mistake made = NONE;
    char *base;
    MPI_Init(NULL, NULL);
    MPI_Win_allocate(STEPS * 32, 1, MPI_INFO_NULL, SELF, &base, &window);
    MPI_Win_lock_all(0, window);
    for (int i = 0; i < TYPES; i++)
        types[i] = random_type();
    for (int step = 0; step < STEPS && !made; step++) {
        struct operation *it = &operations[random_below(SLOTS)];
        if (!it->is_pending)
            made = try_operation(it, step, wanted);
        else
            (random_below(2) ? deliver : complete)(it);
        for (int stores = 0; stores < 4 && !made; stores++)
            made = try_store(step, wanted);
    }
    for (int i = 0; i < SLOTS; i++)
        if (operations[i].is_pending)
            complete(&operations[i]);
    for (int i = 0; i < TYPES; i++)
        MPI_Type_free(&types[i].type);
    MPI_Win_unlock_all(window);
    MPI_Win_free(&window);
    MPI_Finalize();
    return made;
}

int main(void)
{
    enum mistake *made = mmap(NULL, sizeof *made, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    int times_made[MISTAKES] = {0}, status;
    for (int trial = 0; trial < scaled(8 * MISTAKES); trial++) {
        random_state = (uint64_t)number_from_environment("SEED") * 100000 + (uint64_t)trial;
        if (fork() == 0) {
            *made = run(trial % MISTAKES);
            exit(0);
        }
        wait(&status);
        CHECK(WIFEXITED(status) && WEXITSTATUS(status) == (*made ? FAILED_FOR_MISTAKES : 0),
              "trial %d made mistake %d, and ended with status %#x", trial, *made, status);
        times_made[*made]++;
    }
    for (int mistake = 0; mistake < MISTAKES; mistake++)
        CHECK(times_made[mistake], "no trial made mistake %d", mistake);
    return 0;
}
