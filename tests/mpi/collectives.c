/* Random collectives in all three forms, several at a time, with derived types, in place, and on split communicators.
 * ranks: 1 2 3 4 7 12
 * gpu: 4
 */
#include "../gpu/mirror.h"
#include "check.h"
#include "forms.h"

#include <stdbool.h>
#include <string.h>

enum collective {
    BARRIER,
    BCAST,
    GATHER,
    SCATTER,
    ALLGATHER,
    ALLTOALL,
    REDUCE,
    ALLREDUCE,
    REDUCE_SCATTER,
    COLLECTIVES
};
enum { AT_A_TIME = 3, MARGIN = 4 };

#define UNTOUCHED UINT64_C(0x5a5a5a5a5a5a5a5a)

/* Words that lie `stride` words apart, with a margin at both ends. */
struct buffer {
    uint64_t *memory, *first;
    void *address; /* for MPI, which may be MPI_BOTTOM */
    struct mirror mirror;
    int64_t words, length;
    int stride;
    MPI_Datatype type;
};

struct call {
    enum collective collective;
    enum form form;
    MPI_Comm comm;
    int rank, size, root, count, serial;
    bool in_place, sums;
    MPI_Op op;
    struct buffer in, out;
    MPI_Request request;
};

static uint64_t scramble(uint64_t value)
{
    return random_next(&value);
}

/* Neither commutative nor associative, so a result shows the tree that made it. */
static void symbolic_op(void *left, void *right, int *count, MPI_Datatype *type)
{
    MPI_Aint lb, extent, true_lb, true_extent;
    MPI_Type_get_extent(*type, &lb, &extent);
    MPI_Type_get_true_extent(*type, &true_lb, &true_extent);
    for (int i = 0; i < *count; i++) {
        uint64_t *in = (uint64_t *)((uintptr_t)left + true_lb + i * extent);
        uint64_t *inout = (uint64_t *)((uintptr_t)right + true_lb + i * extent);
        *inout = scramble(3 * *in + *inout);
    }
}

static struct buffer buffer_of(int64_t words, int stride, bool from_bottom)
{
    struct buffer buffer = {.words = words, .length = words * abs(stride) + 2 * MARGIN, .stride = stride};
    buffer.memory = test_allocate((size_t)buffer.length * sizeof(uint64_t));
    buffer.first = buffer.memory + (stride > 0 ? MARGIN : buffer.length - MARGIN);
    buffer.mirror = mirror_any(buffer.memory, (size_t)buffer.length * sizeof(uint64_t));
    buffer.address = from_bottom ? MPI_BOTTOM : mirror_at(buffer.mirror, buffer.first);
    buffer.type = MPI_UINT64_T;
    if (stride == 1 && !from_bottom)
        return buffer;
    MPI_Aint place = 0;
    if (from_bottom)
        MPI_Get_address(mirror_at(buffer.mirror, buffer.first), &place);
    MPI_Datatype word;
    MPI_Type_create_hindexed_block(1, 1, &place, MPI_UINT64_T, &word);
    MPI_Type_create_resized(word, place, stride * (MPI_Aint)sizeof(uint64_t), &buffer.type);
    MPI_Type_commit(&buffer.type);
    MPI_Type_free(&word);
    return buffer;
}

static bool is_reduction(const struct call *call)
{
    return call->collective >= REDUCE;
}

static int64_t input_words(const struct call *call)
{
    enum collective collective = call->collective;
    if ((collective == BCAST || collective == SCATTER) && call->rank != call->root)
        return 0;
    return call->count *
           (collective == SCATTER || collective == ALLTOALL || collective == REDUCE_SCATTER ? call->size : 1);
}

static int64_t output_words(const struct call *call)
{
    enum collective collective = call->collective;
    if ((collective == GATHER || collective == REDUCE) && call->rank != call->root)
        return 0;
    if (collective == SCATTER && call->in_place)
        return 0;
    return call->count * (collective == GATHER || collective == ALLGATHER || collective == ALLTOALL ? call->size : 1);
}

static uint64_t input_word(const struct call *call, int rank, int64_t index)
{
    return scramble(((uint64_t)call->serial << 40) + ((uint64_t)rank << 28) + (uint64_t)index);
}

static uint64_t reduced_word(const struct call *call, int first, int width, int64_t index)
{
    if (width == 1)
        return input_word(call, first, index);
    uint64_t left = reduced_word(call, first, width / 2, index);
    if (first + width / 2 >= call->size)
        return left;
    uint64_t right = reduced_word(call, first + width / 2, width / 2, index);
    return call->sums ? left + right : scramble(3 * left + right);
}

static uint64_t output_word(const struct call *call, int64_t index)
{
    int64_t own = (int64_t)call->rank * call->count;
    int width = 1;
    while (width < call->size)
        width *= 2;
    if (is_reduction(call))
        return reduced_word(call, 0, width, call->collective == REDUCE_SCATTER ? own + index : index);
    if (call->collective == BCAST || call->collective == SCATTER)
        return input_word(call, call->root, call->collective == SCATTER ? own + index : index);
    return input_word(call, (int)(index / call->count), (call->collective == ALLTOALL ? own : 0) + index % call->count);
}

static bool input_is_in_output(const struct call *call)
{
    return call->collective == BCAST || (call->in_place && call->collective != SCATTER);
}

static void fill(struct call *call)
{
    static int serial;
    call->serial = ++serial;
    for (int64_t i = 0; i < call->in.length; i++)
        call->in.memory[i] = UNTOUCHED;
    for (int64_t i = 0; i < call->out.length; i++)
        call->out.memory[i] = UNTOUCHED;
    struct buffer *buffer = input_is_in_output(call) ? &call->out : &call->in;
    bool gathers = call->collective == GATHER || call->collective == ALLGATHER;
    int64_t offset = gathers && call->in_place ? (int64_t)call->rank * call->count : 0;
    for (int64_t i = 0; i < input_words(call); i++)
        buffer->first[(offset + i) * buffer->stride] = input_word(call, call->rank, i);
    mirror_push(call->in.mirror);
    mirror_push(call->out.mirror);
}

static void check(struct call *call)
{
    struct buffer *in = &call->in, *out = &call->out;
    mirror_pull(in->mirror);
    mirror_pull(out->mirror);
    for (int64_t i = 0; i < out->words; i++) {
        CHECK(i >= output_words(call) || out->first[i * out->stride] == output_word(call, i),
              "word %lld of call %d: collective %d, form %d, count %d, size %d, root %d, in place %d, stride %d",
              (long long)i, call->serial, call->collective, call->form, call->count, call->size, call->root,
              call->in_place, out->stride);
        out->first[i * out->stride] = UNTOUCHED;
    }
    for (int64_t i = 0; i < out->length; i++)
        CHECK(out->memory[i] == UNTOUCHED, "call %d wrote outside its buffer", call->serial);
    for (int64_t i = 0; i < in->words; i++)
        CHECK(in->first[i * in->stride] == input_word(call, call->rank, i), "call %d changed its input", call->serial);
}

/* Arguments that should not matter are wrong. */
static int issue(struct call *call)
{
    bool sends = input_words(call) || !call->count, receives = output_words(call) || !call->count;
    bool scatters = call->collective == SCATTER;
    const void *in = call->in_place && !scatters ? MPI_IN_PLACE : sends ? call->in.address : NULL;
    void *out = call->in_place && scatters ? MPI_IN_PLACE : receives ? call->out.address : NULL;
    MPI_Datatype in_type = sends && in != MPI_IN_PLACE ? call->in.type : MPI_DATATYPE_NULL;
    MPI_Datatype out_type = receives ? call->out.type : MPI_DATATYPE_NULL, type = call->out.type;
    int count = call->count, root = call->root;
    MPI_Comm comm = call->comm;
    switch (call->collective) {
    case BARRIER:
        return IN_FORM(call, Barrier, Ibarrier, comm);
    case BCAST:
        return IN_FORM(call, Bcast, Ibcast, out, count, type, root, comm);
    case GATHER:
        return IN_FORM(call, Gather, Igather, in, count, in_type, out, count, out_type, root, comm);
    case SCATTER:
        return IN_FORM(call, Scatter, Iscatter, in, count, in_type, out, count, out_type, root, comm);
    case ALLGATHER:
        return IN_FORM(call, Allgather, Iallgather, in, count, in_type, out, count, out_type, comm);
    case ALLTOALL:
        return IN_FORM(call, Alltoall, Ialltoall, in, count, in_type, out, count, out_type, comm);
    case REDUCE:
        return IN_FORM(call, Reduce, Ireduce, in, out, count, type, call->op, root, comm);
    case ALLREDUCE:
        return IN_FORM(call, Allreduce, Iallreduce, in, out, count, type, call->op, comm);
    default:
        return IN_FORM(call, Reduce_scatter_block, Ireduce_scatter_block, in, out, count, type, call->op, comm);
    }
}

/* Ranks lay their data out in different ways, except in a reduction. */
static void choose_buffers(struct call *call)
{
    static const int strides[] = {1, 1, 1, 3, -1, -2};
    int variety = is_reduction(call) ? 0 : world_rank;
    int out_stride = strides[(random_below(LENGTH(strides)) + variety) % LENGTH(strides)];
    int in_stride = is_reduction(call) ? out_stride : strides[random_below(LENGTH(strides))];
    bool from_bottom = random_below(5) == 0 && (!is_reduction(call) || (call->collective != REDUCE && call->in_place));
    int64_t inputs = input_words(call), outputs = output_words(call);
    bool shared = input_is_in_output(call);
    call->in = buffer_of(shared ? 0 : inputs, in_stride, from_bottom);
    call->out = buffer_of(shared && inputs > outputs ? inputs : outputs, out_stride, from_bottom);
}

static void choose(struct call *call, MPI_Comm comm)
{
    *call = (struct call){.comm = comm, .request = MPI_REQUEST_NULL};
    MPI_Comm_rank(comm, &call->rank);
    MPI_Comm_size(comm, &call->size);
    call->collective = random_below(COLLECTIVES);
    call->form = random_below(FORMS);
    call->root = random_below(call->size);
    enum collective collective = call->collective;
    bool one_block = collective == BCAST || collective == REDUCE || collective == ALLREDUCE;
    int count = random_below(2 << random_below(18));
    call->count = collective == BARRIER ? 0 : one_block || count < 100 ? count : count / world_size;
    bool only_root = collective == GATHER || collective == SCATTER || collective == REDUCE;
    call->in_place = random_below(3) == 0 && (!only_root || call->rank == call->root);
    call->sums = random_below(2);
    choose_buffers(call);
    call->op = MPI_SUM;
    if (!call->sums)
        MPI_Op_create(symbolic_op, 0, &call->op);
}

/* A pending operation must not mind. */
static void free_handles(struct call *call)
{
    if (call->in.type != MPI_UINT64_T)
        MPI_Type_free(&call->in.type);
    if (call->out.type != MPI_UINT64_T)
        MPI_Type_free(&call->out.type);
    if (!call->sums)
        MPI_Op_free(&call->op);
}

static void finish(struct call *call)
{
    MPI_Wait(&call->request, MPI_STATUS_IGNORE);
    check(call);
    if (call->form == PERSISTENT) {
        fill(call);
        MPI_Start(&call->request);
        for (int done = 0; !done;)
            MPI_Test(&call->request, &done, MPI_STATUS_IGNORE);
        check(call);
        MPI_Request_free(&call->request);
    }
    mirror_free(call->in.mirror);
    mirror_free(call->out.mirror);
    free(call->in.memory);
    free(call->out.memory);
}

static void run_round(void)
{
    MPI_Comm part;
    MPI_Comm_split(MPI_COMM_WORLD, world_rank % 3 == random_below(4), -world_rank, &part);
    struct call calls[AT_A_TIME];
    for (struct call *call = calls; call < calls + AT_A_TIME; call++) {
        choose(call, random_below(3) ? MPI_COMM_WORLD : part);
        fill(call);
        CHECK_EQUAL(issue(call), MPI_SUCCESS);
        free_handles(call);
        if (call->form == PERSISTENT)
            MPI_Start(&call->request);
    }
    MPI_Comm_free(&part);
    for (int i = AT_A_TIME - 1; i >= 0; i--)
        finish(&calls[i]);
}

/* Several segments each, and back to back, so that a call finds the staging of its host still in use by the last.
 */
static void run_pipelines(void)
{
    static const enum collective kinds[] = {BCAST, ALLGATHER, BCAST, ALLREDUCE};
    static const int words[] = {400000, 400000, 70000, 100000};
    if (is_on_one_host())
        return;
    struct call calls[LENGTH(kinds)];
    for (int i = 0; i < (int)LENGTH(kinds); i++) {
        int count = (words[i] + random_below(9000)) / (kinds[i] == ALLGATHER ? world_size : 1);
        calls[i] = (struct call){kinds[i],       BLOCKING,
                                 MPI_COMM_WORLD, world_rank,
                                 world_size,     random_below(world_size),
                                 count,          .sums = true,
                                 .op = MPI_SUM,  .request = MPI_REQUEST_NULL};
        choose_buffers(&calls[i]);
        fill(&calls[i]);
    }
    for (int i = 0; i < (int)LENGTH(kinds); i++)
        CHECK_EQUAL(issue(&calls[i]), MPI_SUCCESS);
    for (int i = 0; i < (int)LENGTH(kinds); i++) {
        free_handles(&calls[i]);
        finish(&calls[i]);
    }
}

/* Both buffers then have one address, and only their types tell the call from one in place. */
static void move_from_bottom_to_bottom(void)
{
    for (enum collective collective = GATHER; collective <= ALLTOALL; collective++) {
        struct call call = {collective, BLOCKING,   MPI_COMM_WORLD, world_rank,
                            world_size, .count = 3, .sums = true,   .request = MPI_REQUEST_NULL};
        call.in = buffer_of(input_words(&call), 1, true);
        call.out = buffer_of(output_words(&call), 1, true);
        fill(&call);
        CHECK_EQUAL(issue(&call), MPI_SUCCESS);
        free_handles(&call);
        finish(&call);
    }
}

/* All elements of a type without extent are the same memory, which may be sent. */
static void send_without_extent(void)
{
    enum { COPIES = 5 };
    MPI_Datatype repeated;
    MPI_Type_create_resized(MPI_INT, 0, 0, &repeated);
    MPI_Type_commit(&repeated);
    int *all = test_allocate((size_t)world_size * COPIES * sizeof(int));
    struct mirror from = mirror_any(&world_rank, sizeof(int)),
                  to = mirror_any(all, (size_t)world_size * COPIES * sizeof(int));
    MPI_Alltoall(from.address, COPIES, repeated, to.address, COPIES, MPI_INT, MPI_COMM_WORLD);
    mirror_free(from);
    mirror_close(to);
    for (int i = 0; i < world_size * COPIES; i++)
        CHECK_EQUAL(all[i], i / COPIES);
    free(all);
    MPI_Type_free(&repeated);
}

static void add_columns(void *left, void *right, int *count, MPI_Datatype *type)
{
    (void)type;
    for (int i = 0; i < *count; i++) {
        ((int *)right)[i] += ((int *)left)[i];
        ((int *)right)[*count + i] += ((int *)left)[*count + i];
    }
}

static MPI_Datatype column_of(int width)
{
    MPI_Datatype vector, column;
    MPI_Type_vector(2, 1, width, MPI_INT, &vector);
    MPI_Type_create_resized(vector, 0, sizeof(int), &column);
    MPI_Type_commit(&column);
    MPI_Type_free(&vector);
    return column;
}

/* The columns of a matrix interleave, so scratch for more of them than it has would overlap itself. */
static void use_columns(void)
{
    int *matrix = test_allocate(2 * (size_t)world_size * sizeof(int)), own[] = {world_rank, world_size + world_rank};
    MPI_Datatype column = column_of(world_size);
    struct mirror from = mirror_any(own, sizeof own), to = mirror_any(matrix, world_size * sizeof own);
    MPI_Allgather(from.address, 2, MPI_INT, to.address, 1, column, MPI_COMM_WORLD);
    mirror_close(to);
    for (int i = 0; i < 2 * world_size; i++)
        CHECK_EQUAL(matrix[i], i);
    MPI_Type_free(&column);
    free(matrix);

    MPI_Op op;
    MPI_Op_create(add_columns, 1, &op);
    column = column_of(1);
    MPI_Allreduce(MPI_IN_PLACE, from.address, 1, column, op, MPI_COMM_WORLD);
    mirror_close(from);
    CHECK_EQUAL(own[0], world_size * (world_size - 1) / 2);
    CHECK_EQUAL(own[1], own[0] + world_size * world_size);
    MPI_Type_free(&column);
    MPI_Op_free(&op);
}

int main(void)
{
    test_start();
    for (int round = 0; round < scaled(150); round++)
        run_round();
    run_pipelines();
    move_from_bottom_to_bottom();
    send_without_extent();
    use_columns();
    return test_finish();
}
