/* Random collectives with unequal blocks, prefixes, neighbours or two groups: in all forms, in place, with derived
 * types.
 * ranks: 1 2 3 5 8
 * gpu: 3
 */
#include "../gpu/mirror.h"
#include "check.h"
#include "forms.h"

#include <stdbool.h>

enum pattern { BCAST, GATHER, SCATTER, ALLGATHER, ALLTOALL, REDUCE, ALLREDUCE, REDUCE_SCATTER, SCAN, EXSCAN, PATTERNS };
enum shape { INTRA, INTER, RING, GRAPH, SHAPES };
enum variant { EQUAL, V, W, VARIANTS };
enum { MOST = 16, UNTOUCHED = -1 };

/* `expected` is what all of `memory` should hold afterwards, gaps included. */
struct side {
    int *memory, *expected, length, counts[MOST], starts[MOST], bytes[MOST], strides[MOST];
    struct mirror mirror;
    MPI_Aint addresses[MOST];
    MPI_Datatype types[MOST];
};

/* Ranks are those of the world, except `root_argument`. */
static struct {
    enum pattern pattern;
    enum shape shape;
    enum variant variant;
    enum form form;
    MPI_Comm comm;
    MPI_Request request;
    int blocks, sources[MOST], destinations[MOST], root, root_argument, rank, size, count, serial;
    bool in_place;
    struct side out, in;
} call;

static MPI_Datatype spaced[3];
static MPI_Op keep_order;

/* Composes maps x -> ax + b on bytes, which is associative but not commutative. */
static int compose(int left, int right)
{
    return ((left >> 8) * (right >> 8) & 255) << 8 | (((left & 255) * (right >> 8) + (right & 255)) & 255);
}

static void compose_all(void *left, void *right, int *count, MPI_Datatype *type)
{
    MPI_Aint lb, extent;
    MPI_Type_get_extent(*type, &lb, &extent);
    for (MPI_Aint i = 0, stride = extent / (MPI_Aint)sizeof(int); i < *count * stride; i += stride)
        ((int *)right)[i] = compose(((int *)left)[i], ((int *)right)[i]);
}

static int word(int from, int label, int index)
{
    uint64_t state = (uint64_t)call.serial << 40 | (uint64_t)from << 32 | (uint64_t)label << 24 | (uint64_t)index;
    return (int)(random_next(&state) & 0xffff) | 256;
}

static int block_count(int from, int to)
{
    return call.variant == EQUAL ? call.count
                                 : call.count * ((from + (call.pattern == ALLGATHER ? 0 : to) + call.root) % 3);
}

/* Unequal blocks lie in reverse order, with gaps. */
static void lay_out(struct side *side, int blocks, int stride)
{
    side->length = 0;
    for (int n = 0; n < blocks; n++) {
        int i = call.variant == EQUAL ? n : blocks - 1 - n;
        side->strides[i] = call.variant == W ? 1 + (i + stride) % 2 : stride;
        side->types[i] = spaced[side->strides[i]];
        side->starts[i] = side->length / stride;
        side->addresses[i] = side->bytes[i] = side->length * (int)sizeof(int);
        side->length += (side->counts[i] + (call.variant != EQUAL)) * side->strides[i];
    }
    side->memory = test_allocate(2 * (size_t)side->length * sizeof(int));
    side->expected = side->memory + side->length;
    for (int i = 0; i < 2 * side->length; i++)
        side->memory[i] = UNTOUCHED;
    side->mirror = mirror_any(side->memory, side->length * sizeof(int));
}

static int place(const struct side *side, int block, int index)
{
    return side->bytes[block] / (int)sizeof(int) + index * side->strides[block];
}

static void put(struct side *side, int block, int count, int from, int label)
{
    for (int i = 0; i < count; i++)
        side->memory[place(side, block, i)] = side->expected[place(side, block, i)] = word(from, label, i);
}

static bool from_root(void)
{
    return call.pattern == BCAST || call.pattern == SCATTER;
}

static void fill_blocks(void)
{
    bool one_for_all = call.pattern == BCAST || call.pattern == GATHER || call.pattern == ALLGATHER;
    for (int i = 0; i < (one_for_all ? 1 : call.blocks); i++)
        put(call.in_place && call.pattern == ALLTOALL ? &call.in : &call.out, i, call.out.counts[i], world_rank, i);
    if (call.in_place && one_for_all)
        put(&call.in, call.rank, call.out.counts[0], world_rank, 0);
    if ((call.pattern == GATHER && world_rank != call.root) ||
        (from_root() && (call.root_argument < 0 || call.in_place)))
        return;
    for (int block = 0; block < (from_root() ? 1 : call.blocks); block++) {
        int label = one_for_all ? 0 : call.shape == RING ? block ^ 1 : call.shape == GRAPH ? block : call.rank;
        for (int i = 0; i < call.in.counts[block]; i++)
            call.in.expected[place(&call.in, block, i)] = word(from_root() ? call.root : call.sources[block], label, i);
    }
}

static void lay_out_blocks(void)
{
    for (int i = 0; i < call.blocks; i++) {
        call.out.counts[i] = block_count(world_rank, call.pattern == GATHER ? call.root : call.destinations[i]);
        call.in.counts[i] = block_count(from_root() ? call.root : call.sources[i], world_rank);
    }
    lay_out(&call.out, call.blocks, 1 + (random_below(2) + world_rank) % 2);
    lay_out(&call.in, call.blocks, 1 + random_below(2));
}

#define ONE(side) (side)->counts[0], (side)->types[0]
#define ROW(side) (side)->counts, (side)->starts, (side)->types[0]

static int issue_blocks(void)
{
    struct side *out = &call.out, *in = &call.in;
    bool equal = call.variant == EQUAL, near = call.shape >= RING, scatters = call.pattern == SCATTER;
    void *from = call.in_place && !scatters ? MPI_IN_PLACE : out->mirror.address,
         *to = call.in_place && scatters ? MPI_IN_PLACE : in->mirror.address;
    void *own = from == MPI_IN_PLACE ? from : (int *)from + place(out, 0, 0),
         *share = to == MPI_IN_PLACE ? to : (int *)to + place(in, 0, 0);
    int root = call.root_argument;
    MPI_Comm comm = call.comm;
    if (call.pattern == BCAST)
        return IN_FORM(&call, Bcast, Ibcast, root < 0 ? own : share, call.count, (root < 0 ? out : in)->types[0], root,
                       comm);
    if (call.pattern == GATHER)
        return equal ? IN_FORM(&call, Gather, Igather, own, ONE(out), to, ONE(in), root, comm)
                     : IN_FORM(&call, Gatherv, Igatherv, own, ONE(out), to, ROW(in), root, comm);
    if (scatters)
        return equal ? IN_FORM(&call, Scatter, Iscatter, from, ONE(out), share, ONE(in), root, comm)
                     : IN_FORM(&call, Scatterv, Iscatterv, from, ROW(out), share, ONE(in), root, comm);
    if (call.pattern == ALLGATHER && near)
        return equal ? IN_FORM(&call, Neighbor_allgather, Ineighbor_allgather, own, ONE(out), to, ONE(in), comm)
                     : IN_FORM(&call, Neighbor_allgatherv, Ineighbor_allgatherv, own, ONE(out), to, ROW(in), comm);
    if (call.pattern == ALLGATHER)
        return equal ? IN_FORM(&call, Allgather, Iallgather, own, ONE(out), to, ONE(in), comm)
                     : IN_FORM(&call, Allgatherv, Iallgatherv, own, ONE(out), to, ROW(in), comm);
    if (call.variant == W)
        return near ? IN_FORM(&call, Neighbor_alltoallw, Ineighbor_alltoallw, from, out->counts, out->addresses,
                              out->types, to, in->counts, in->addresses, in->types, comm)
                    : IN_FORM(&call, Alltoallw, Ialltoallw, from, out->counts, out->bytes, out->types, to, in->counts,
                              in->bytes, in->types, comm);
    if (near)
        return equal ? IN_FORM(&call, Neighbor_alltoall, Ineighbor_alltoall, from, ONE(out), to, ONE(in), comm)
                     : IN_FORM(&call, Neighbor_alltoallv, Ineighbor_alltoallv, from, ROW(out), to, ROW(in), comm);
    return equal ? IN_FORM(&call, Alltoall, Ialltoall, from, ONE(out), to, ONE(in), comm)
                 : IN_FORM(&call, Alltoallv, Ialltoallv, from, ROW(out), to, ROW(in), comm);
}

static int share_start(int rank)
{
    return call.count * rank * rank / (call.size * call.size);
}

static void fill_vectors(void)
{
    put(call.in_place ? &call.in : &call.out, 0, call.count, world_rank, 0);
    int terms = call.pattern >= SCAN ? call.rank + (call.pattern == SCAN) : call.blocks;
    if (!terms || (call.pattern == REDUCE && world_rank != call.root))
        return;
    bool scatters = call.pattern == REDUCE_SCATTER;
    int first = scatters ? share_start(call.rank) : 0, end = scatters ? share_start(call.rank + 1) : call.count;
    for (int i = first; i < end; i++) {
        int value = word(call.sources[0], 0, i);
        for (int term = 1; term < terms; term++)
            value = compose(value, word(call.sources[term], 0, i));
        call.in.expected[place(&call.in, 0, i - first)] = value;
    }
}

static int issue_reduction(void)
{
    void *from = call.in_place ? MPI_IN_PLACE : call.out.mirror.address, *to = call.in.mirror.address;
    static int shares[MOST];
    for (int i = 0; i < call.size; i++)
        shares[i] = share_start(i + 1) - share_start(i);
    switch (call.pattern) {
    case REDUCE:
        return IN_FORM(&call, Reduce, Ireduce, from, to, ONE(&call.in), keep_order, call.root_argument, call.comm);
    case ALLREDUCE:
        return IN_FORM(&call, Allreduce, Iallreduce, from, to, ONE(&call.in), keep_order, call.comm);
    case SCAN:
        return IN_FORM(&call, Scan, Iscan, from, to, ONE(&call.in), keep_order, call.comm);
    case EXSCAN:
        return IN_FORM(&call, Exscan, Iexscan, from, to, ONE(&call.in), keep_order, call.comm);
    default:
        return IN_FORM(&call, Reduce_scatter, Ireduce_scatter, from, to, shares, call.in.types[0], keep_order,
                       call.comm);
    }
}

static void connect_groups(void)
{
    int cut = 1 + random_below(world_size - 1);
    bool low = world_rank < cut;
    MPI_Comm half;
    MPI_Comm_split(MPI_COMM_WORLD, low, 0, &half);
    MPI_Intercomm_create(half, 0, MPI_COMM_WORLD, low ? cut : 0, 0, &call.comm);
    MPI_Comm_free(&half);
    call.blocks = low ? world_size - cut : cut;
    for (int i = 0; i < call.blocks; i++)
        call.sources[i] = call.destinations[i] = low ? cut + i : i;
    call.root_argument = (call.root < cut) != low  ? call.root - call.sources[0]
                         : call.root == world_rank ? MPI_ROOT
                                                   : MPI_PROC_NULL;
}

/* A graph may have loops and repeated edges. */
static void make_comm(void)
{
    call.blocks = call.shape == INTRA ? world_size : call.shape == RING ? 2 : 1 + random_below(4);
    for (int i = 0; i < call.blocks; i++) {
        int step = call.shape == RING ? 2 * i - 1 : random_below(world_size);
        call.destinations[i] = call.shape == INTRA ? i : (world_rank + step + world_size) % world_size;
        call.sources[i] = call.shape == GRAPH ? (world_rank - step + world_size) % world_size : call.destinations[i];
    }
    call.root = call.root_argument = random_below(world_size);
    if (call.shape == INTRA)
        MPI_Comm_dup(MPI_COMM_WORLD, &call.comm);
    else if (call.shape == INTER)
        connect_groups();
    else if (call.shape == RING)
        MPI_Cart_create(MPI_COMM_WORLD, 1, &world_size, &(int){1}, 0, &call.comm);
    else
        MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, call.blocks, call.sources, call.sources, call.blocks,
                                       call.destinations, call.destinations, MPI_INFO_NULL, 0, &call.comm);
    MPI_Comm_rank(call.comm, &call.rank);
    MPI_Comm_size(call.comm, &call.size);
}

static void choose(void)
{
    do {
        call.shape = random_below(SHAPES);
        call.pattern = random_below(PATTERNS);
    } while (call.shape == INTRA   ? call.pattern == BCAST
             : call.shape == INTER ? world_size == 1 || call.pattern >= SCAN
                                   : call.pattern != ALLGATHER && call.pattern != ALLTOALL);
    call.variant =
        call.pattern == BCAST || call.pattern >= REDUCE ? EQUAL : random_below(call.pattern == ALLTOALL ? VARIANTS : W);
    call.form = random_below(FORMS);
    call.count = random_below(2 << random_below(15));
    make_comm();
    bool rooted = call.pattern <= SCATTER || call.pattern == REDUCE;
    call.in_place = random_below(2) && call.shape == INTRA && (!rooted || world_rank == call.root);
    if (call.pattern < REDUCE) {
        lay_out_blocks();
        return;
    }
    call.in.counts[0] = call.out.counts[0] = call.count;
    lay_out(&call.in, 1, 1 + random_below(2));
    lay_out(&call.out, 1, call.in.strides[0]);
}

static void check(const struct side *side, int length)
{
    mirror_pull(side->mirror);
    for (int i = 0; i < length; i++)
        CHECK(side->memory[i] == side->expected[i],
              "word %d: pattern %d, shape %d, variant %d, form %d, count %d, in place %d", i, call.pattern, call.shape,
              call.variant, call.form, call.count, call.in_place);
}

static void run_round(void)
{
    choose();
    call.request = MPI_REQUEST_NULL;
    for (int start = 0; start < (call.form == PERSISTENT ? 2 : 1); start++) {
        call.serial++;
        (call.pattern < REDUCE ? fill_blocks : fill_vectors)();
        mirror_push(call.in.mirror);
        mirror_push(call.out.mirror);
        if (!start)
            CHECK_EQUAL(call.pattern < REDUCE ? issue_blocks() : issue_reduction(), MPI_SUCCESS);
        if (call.form == PERSISTENT)
            MPI_Start(&call.request);
        MPI_Wait(&call.request, MPI_STATUS_IGNORE);
        bool only_share = call.pattern == REDUCE_SCATTER && call.in_place;
        check(&call.in,
              only_share ? place(&call.in, 0, share_start(call.rank + 1) - share_start(call.rank)) : call.in.length);
        check(&call.out, call.out.length);
    }
    if (call.form == PERSISTENT)
        MPI_Request_free(&call.request);
    MPI_Barrier(call.comm);
    MPI_Comm_free(&call.comm);
    mirror_free(call.in.mirror);
    mirror_free(call.out.mirror);
    free(call.in.memory);
    free(call.out.memory);
}

int main(void)
{
    test_start();
    CHECK(world_size <= MOST, "too many ranks");
    spaced[1] = MPI_INT;
    MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &spaced[2]);
    MPI_Type_commit(&spaced[2]);
    MPI_Op_create(compose_all, 0, &keep_order);
    for (int round = 0; round < scaled(800); round++)
        run_round();
    MPI_Op_free(&keep_order);
    MPI_Type_free(&spaced[2]);
    return test_finish();
}
