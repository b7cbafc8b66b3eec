/* The schedules for unequal blocks, scans, neighbours and two groups, against an oracle.
 * marks: large
 */
#include "network.h"

/* Those up to ALLGATHER need two groups, and those from SCAN on need one. */
enum collective {
    BCAST,
    GATHER,
    SCATTER,
    REDUCE,
    ALLREDUCE,
    ALLGATHER,
    GATHERV,
    SCATTERV,
    ALLGATHERV,
    ALLTOALLV,
    REDUCE_SCATTER,
    SCAN,
    EXSCAN,
    RING,
    COLLECTIVES
};

struct span {
    int first, size;
};

static struct span group_of(int rank, bool remote)
{
    int second = trial.second_group;
    return second && (rank < second) != remote ? (struct span){0, second} : (struct span){second, trial.size - second};
}

static bool is(enum collective one, enum collective other)
{
    return trial.collective == (int)one || trial.collective == (int)other;
}

static bool reduces(void)
{
    return is(REDUCE, ALLREDUCE) || is(SCAN, EXSCAN) || trial.collective == REDUCE_SCATTER;
}

/* Where all get the same block from a rank, it is the block for rank 0. */
static int addressee(int to)
{
    return is(ALLGATHER, ALLGATHERV) || trial.collective == BCAST ? 0 : to;
}

/* Symmetric, as an exchange in place requires. */
static int64_t block_count(int from, int to)
{
    if ((is(GATHER, GATHERV) && to != trial.root) ||
        ((is(SCATTER, SCATTERV) || trial.collective == BCAST) && from != trial.root))
        return 0;
    if (trial.collective <= ALLGATHER || trial.collective == RING)
        return trial.count;
    return trial.count * (int64_t)(mix64((uint64_t)from + (uint64_t)addressee(to) + (uint64_t)trial.root) % 3);
}

static uint64_t block_word(int from, int to, int64_t index)
{
    return input_word(from, ((int64_t)addressee(to) << 19) + index);
}

static int ring_neighbor(int rank, int side)
{
    return (rank + (side ? 1 : trial.size - 1)) % trial.size;
}

static int peer_count(int rank)
{
    return trial.collective == RING ? 2 : group_of(rank, true).size;
}

static int peer_of(int rank, int block)
{
    return trial.collective == RING ? ring_neighbor(rank, block) : group_of(rank, true).first + block;
}

static void fill(struct array block, int from, int to)
{
    for (int64_t i = 0; i < block.count; i++)
        *(uint64_t *)element(block, i) = block_word(from, to, i);
}

/* Unequal blocks lie in reverse order. The row is empty where the rank has no use for one. */
static struct row row_for(int rank, bool sends)
{
    struct schedule *schedule = &trial.members[rank].schedule;
    int size = peer_count(rank);
    bool only_root = sends ? is(SCATTER, SCATTERV) : is(GATHER, GATHERV);
    if (only_root && rank != trial.root)
        return (struct row){.first = {NULL, 0, trial.type}};
    int64_t *counts = schedule_array(schedule, 2 * (int64_t)size, datatype_named(MPI_INT64_T)).base,
            *starts = counts + size, total = 0;
    for (int i = size - 1; i >= 0; total += counts[i--]) {
        counts[i] = sends ? block_count(rank, peer_of(rank, i)) : block_count(peer_of(rank, i), rank);
        starts[i] = total;
    }
    struct array all = schedule_array(schedule, total, trial.type);
    spoil(all);
    struct row row = {.first = array_slice(all, 0, trial.count)};
    if (trial.collective > ALLGATHER)
        row = (struct row){.first = row.first, .counts = {counts, WORD}, .displacements = {starts, WORD}};
    for (int i = 0; sends && i < size; i++)
        fill(row_block(&row, i), rank, trial.collective == RING ? i : peer_of(rank, i));
    return row;
}

static int root_for(int rank)
{
    struct span peers = group_of(rank, true);
    if (trial.root >= peers.first && trial.root < peers.first + peers.size)
        return trial.root - peers.first;
    return rank == trial.root ? MPI_ROOT : MPI_PROC_NULL;
}

static struct array single_block(int rank, int from, int to)
{
    struct array block = schedule_array(&trial.members[rank].schedule, block_count(from, to), trial.type);
    spoil(block);
    if (rank == from && (rank != to || !is(SCATTERV, SCATTER)))
        fill(block, from, to);
    return block;
}

/* These three give the row of what the rank receives. */
static struct row plan_gathering(int rank, struct schedule *schedule, const struct teams *teams)
{
    struct row row = row_for(rank, false);
    struct array own = single_block(rank, rank, trial.root);
    int root = root_for(rank);
    if (trial.in_place && (trial.collective == ALLGATHERV || rank == root))
        fill(own = row_block(&row, rank), rank, rank);
    if (trial.collective == GATHER)
        plan_inter_gather(schedule, teams, own, row.first, root);
    else if (trial.collective == ALLGATHER)
        plan_inter_allgather(schedule, teams, own, row.first);
    else if (trial.collective == GATHERV && trial.second_group)
        plan_inter_rooted(schedule, STEP_RECEIVE, teams, own, &row, root);
    else if (trial.collective == GATHERV)
        plan_rooted(schedule, STEP_RECEIVE, &teams->local, own, &row, root);
    else if (trial.second_group)
        plan_inter_allgatherv(schedule, teams, own, &row);
    else
        plan_allgatherv(schedule, &teams->local, own, &row);
    return row;
}

static struct row plan_spreading(int rank, struct schedule *schedule, const struct teams *teams)
{
    struct array own = single_block(rank, trial.root, rank);
    struct row row = trial.collective == BCAST ? (struct row){.first.type = trial.type} : row_for(rank, true);
    int root = root_for(rank);
    if (trial.in_place && rank == root)
        own = row_block(&row, rank);
    if (trial.collective == BCAST)
        plan_inter_bcast(schedule, teams, own, root);
    else if (trial.collective == SCATTER)
        plan_inter_scatter(schedule, teams, row.first, own, root);
    else if (trial.second_group)
        plan_inter_rooted(schedule, STEP_SEND, teams, own, &row, root);
    else
        plan_rooted(schedule, STEP_SEND, &teams->local, own, &row, root);
    return (struct row){.first = own, .repeated = true};
}

static struct row plan_swapping(int rank, struct schedule *schedule, const struct teams *teams)
{
    struct row out = row_for(rank, true), in = trial.in_place ? out : row_for(rank, false);
    int ring[] = {ring_neighbor(rank, 0), ring_neighbor(rank, 1)};
    struct neighbors neighbors = {
        .source_count = 2, .destination_count = 2, .sources = ring, .destinations = ring, .cartesian = true};
    if (trial.collective == RING)
        plan_neighbors(schedule, &teams->local, &neighbors, &out, &in);
    else if (trial.second_group)
        plan_exchange(schedule, &teams->remote, (int)max64(teams->local.size, teams->remote.size), &out, &in);
    else
        plan_alltoallv(schedule, &teams->local, trial.in_place ? &in : &out, &in);
    return in;
}

/* Shares grow with the position, and the first ones may be empty. */
static int64_t share_start(int64_t position, int64_t size)
{
    return trial.count * position * position / (size * size);
}

static void plan_reduction(int rank, struct schedule *schedule, const struct teams *teams)
{
    const struct team *team = &teams->local;
    struct array in = schedule_array(schedule, trial.count, trial.type);
    struct array out = trial.in_place ? in : schedule_array(schedule, trial.count, trial.type);
    spoil(out);
    fill(in, rank, 0);
    trial.members[rank].output = out;
    int64_t *starts = allocate((size_t)team->size + 1, sizeof *starts);
    for (int i = 0; trial.collective == REDUCE_SCATTER && i <= team->size; i++)
        starts[i] = share_start(i, team->size);
    if (is(SCAN, EXSCAN))
        plan_scan(schedule, team, in, out.base, trial.collective == SCAN);
    else if (trial.collective == REDUCE)
        plan_inter_reduce(schedule, teams, in, out.base, root_for(rank));
    else if (trial.collective == ALLREDUCE)
        plan_inter_allreduce(schedule, teams, in, out.base);
    else if (trial.second_group)
        plan_inter_reduce_scatter(schedule, teams, (struct shares){in, starts}, out.base);
    else
        plan_reduce_scatter(schedule, team, (struct shares){in, starts}, out.base);
    free(starts);
}

static int planning_rank;

static int rank_in_group(const struct team *team, int position)
{
    return group_of(planning_rank, team->remote).first + position;
}

static struct row plan(int rank)
{
    struct span own = group_of(rank, false), peers = group_of(rank, true);
    int position = rank - own.first;
    struct teams teams = {
        {.size = own.size, .position = position, .rank_at = rank_in_group, .oversubscribed = trial.oversubscribed},
        {.size = peers.size, .position = position, .rank_at = rank_in_group, .remote = trial.second_group > 0}};
    planning_rank = rank;
    if (trial.placement != ONE_HOST)
        teams.local = placed_team(rank);
    struct schedule *schedule = &trial.members[rank].schedule;
    schedule_clear(schedule);
    schedule->op = trial.op;
    struct row received = {0};
    if (reduces())
        plan_reduction(rank, schedule, &teams);
    else if (is(ALLTOALLV, RING))
        received = plan_swapping(rank, schedule, &teams);
    else if (is(GATHER, GATHERV) || is(ALLGATHER, ALLGATHERV))
        received = plan_gathering(rank, schedule, &teams);
    else
        received = plan_spreading(rank, schedule, &teams);
    schedule_wait(schedule);
    return received;
}

/* The first `length` ranks fall into one aligned block for each bit, which are joined from the right. */
static uint64_t prefix_word(int length, int64_t index)
{
    int width = 1;
    while (2 * width <= length)
        width *= 2;
    return tree_word(0, 2 * width, length, index);
}

static void check_reduction(int rank)
{
    struct span own = group_of(rank, false), peers = group_of(rank, true);
    if ((trial.collective == REDUCE && rank != trial.root) || (trial.collective == EXSCAN && rank == 0))
        return;
    bool scatters = trial.collective == REDUCE_SCATTER;
    int64_t first = scatters ? share_start(rank - own.first, own.size) : 0;
    int64_t end = scatters ? share_start(rank - own.first + 1, own.size) : trial.count;
    for (int64_t i = first; i < end; i++) {
        uint64_t word = is(SCAN, EXSCAN) ? prefix_word(rank + (trial.collective == SCAN), i)
                                         : tree_word(peers.first, 4096, peers.first + peers.size, i);
        expect(word_at(trial.members[rank].output, i - first) == word, "wrong result");
    }
}

static void check_blocks(int rank, const struct row *row)
{
    for (int block = 0; block < peer_count(rank); block++) {
        int from = peer_of(rank, block), to = trial.collective == RING ? block ^ 1 : rank;
        for (int64_t i = 0, count = block_count(from, rank); i < count; i++)
            expect(word_at(row_block(row, block), i) == block_word(from, to, i), "wrong block");
    }
}

/* Every block crosses once, and a label for it. Only a large one has a message of its own. */
static void check_alltoallv_crossings(void)
{
    int64_t bytes = 0, large = 0, hosts = trial.hosts->count;
    for (int from = 0; from < trial.size; from++) {
        for (int to = 0; to < trial.size; to++) {
            bool crosses = trial.host_of[from] != trial.host_of[to];
            bytes += crosses * (block_count(from, to) * WORD + LABEL_BYTES);
            large += crosses && block_count(from, to) * WORD > 4096;
        }
    }
    expect(trial.crossed_bytes == bytes, "blocks do not cross once");
    expect(trial.crossings - large <=
               (hosts - 1) * (trial.placement == BLOCKS && trial.width <= 8 ? hosts : trial.size),
           "blocks are not collected by host");
}

static void run_placed_trial(enum collective collective, int size, bool two_groups, int64_t count,
                             enum placement placement, int width)
{
    if (two_groups ? size == 1 || collective >= SCAN : collective <= ALLGATHER)
        return;
    trial = (struct trial){.collective = (int)collective,
                           .size = size,
                           .root = random_below(size),
                           .count = count,
                           .second_group = two_groups ? 1 + random_below(size - 1) : 0,
                           .sends_to_self = collective == RING,
                           .oversubscribed = random_below(2),
                           .in_place = !two_groups && collective != RING && random_below(2),
                           .members = allocate_zeroed((size_t)size, sizeof(struct member))};
    choose_op_and_type();
    struct row *received = allocate((size_t)size, sizeof *received);
    place_ranks(placement, width);
    for (int rank = 0; rank < size; rank++)
        received[rank] = plan(rank);
    run_members();
    int levels = 32 - __builtin_clz((unsigned)size);
    int64_t bytes = collective == ALLGATHERV && !two_groups ? row_bytes(&received[0], size) : 0;
    expect(!bytes || trial.crossed_bytes == (trial.hosts->count - 1) * bytes, "blocks do not reach each host once");
    if (collective == ALLTOALLV && !two_groups && size >= 2 * trial.hosts->count)
        check_alltoallv_crossings();
    int parts = bytes / size >= 32 << 10 && placement != ONE_HOST ? size + (int)(bytes / SEGMENT_BYTES) : 1;
    for (int rank = 0; rank < size; rank++) {
        struct member *member = &trial.members[rank];
        expect(member->next_step == member->schedule.length, "deadlock");
        expect(member->depth <= parts * 3 * levels + size / 32, "too many rounds");
        if (reduces())
            check_reduction(rank);
        else
            check_blocks(rank, &received[rank]);
        schedule_destroy(&member->schedule);
    }
    free(received);
    remove_hosts();
    free(trial.members);
}

static void run_trial(enum collective collective, int size, bool two_groups, int64_t count)
{
    enum placement placement = two_groups || random_below(2) ? ONE_HOST : random_below(PLACEMENTS);
    run_placed_trial(collective, size, two_groups, count, placement, 1 + random_below(12));
}

/* Blocks are empty, or have the count or twice that, so those of 300 lie on both sides of the limit for parcels. */
static void hosts_of_any_width(void **state)
{
    (void)state;
    for (enum placement placement = BLOCKS; placement < PLACEMENTS; placement++) {
        for (int width = 2; width <= 14; width += 1 + width / 4) {
            int size = width * (2 + random_below(3)) + random_below(width);
            run_placed_trial(ALLTOALLV, size, false, random_below(2) ? 300 : 256, placement, width);
            run_placed_trial(ALLGATHERV, (int)min64(size, 11), false, 9000, placement, width);
        }
    }
    for (int round = 0; round < 2; round++)
        run_placed_trial(ALLGATHERV, 7, false, 90000, round ? CYCLIC : BLOCKS, 3 + round);
    run_placed_trial(ALLTOALLV, 3 * 96, false, 2, BLOCKS, 96);
    run_placed_trial(ALLTOALLV, 2 * 112 + 5, false, 2, BLOCKS, 112);
}

static void every_size(void **state)
{
    (void)state;
    for (int size = 1; size <= 70; size++) {
        for (enum collective collective = 0; collective < COLLECTIVES; collective++) {
            for (int round = 0; round < 4; round++)
                run_trial(collective, size, round % 2, random_below(4));
            for (int round = 0; size <= 7 && round < 4; round++)
                run_trial(collective, size, round % 2, round < 2 ? 1100 : 40000);
        }
        run_trial(REDUCE_SCATTER, size, size % 3 == 0, 4200);
    }
}

/* Where every rank holds a block for every other, all of them together would not fit in a test's memory. */
static void thousands_of_ranks(void **state)
{
    (void)state;
    for (enum collective collective = 0; collective < COLLECTIVES; collective++) {
        bool square = collective == ALLGATHER || collective == ALLGATHERV || collective == ALLTOALLV;
        for (int two_groups = 0; two_groups < 2; two_groups++)
            run_trial(collective, square ? 513 : 4096, two_groups, 1);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_size), cmocka_unit_test(hosts_of_any_width),
                                       cmocka_unit_test(thousands_of_ranks)};
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    schedules_stop();
    return failures;
}
