/* The schedules of collectives with equal blocks within one group, against an oracle.
 * marks: large
 */
#include "network.h"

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
static int64_t input_count(int position)
{
    enum collective collective = trial.collective;
    if (collective == BCAST || collective == SCATTER)
        return position != trial.root ? 0 : trial.count * (collective == SCATTER ? trial.size : 1);
    return trial.count * (collective == ALLTOALL || collective == REDUCE_SCATTER ? trial.size : 1);
}

static int64_t output_count(int position)
{
    enum collective collective = trial.collective;
    if ((collective == GATHER || collective == REDUCE) && position != trial.root)
        return 0;
    return trial.count * (collective == GATHER || collective == ALLGATHER || collective == ALLTOALL ? trial.size : 1);
}

static uint64_t output_word(int position, int64_t index, const uint64_t *reduced)
{
    switch (trial.collective) {
    case BCAST:
        return input_word(trial.root, index);
    case SCATTER:
        return input_word(trial.root, position * trial.count + index);
    case GATHER:
    case ALLGATHER:
        return input_word((int)(index / trial.count), index % trial.count);
    case ALLTOALL:
        return input_word((int)(index / trial.count), position * trial.count + index % trial.count);
    case REDUCE_SCATTER:
        return reduced[position * trial.count + index];
    default:
        return reduced[index];
    }
}

/* One of the two arrays lies within the other if the member works in place. */
static void place_arrays(struct member *member, int position)
{
    int64_t inputs = input_count(position), outputs = output_count(position);
    struct array larger = schedule_array(&member->schedule, max64(inputs, outputs), trial.type);
    int64_t least = min64(inputs, outputs);
    int64_t offset = inputs == outputs || trial.collective == REDUCE_SCATTER ? 0 : position * least;
    struct array smaller = least && (trial.in_place || trial.collective == BCAST)
                               ? array_slice(larger, offset, least)
                               : schedule_array(&member->schedule, least, trial.type);
    member->input = inputs > outputs ? larger : smaller;
    member->output = inputs > outputs ? smaller : larger;
    spoil(member->output);
    for (int64_t i = 0; i < inputs; i++)
        *(uint64_t *)element(member->input, i) = input_word(position, i);
}

static int listed_rank(const struct team *team, int position)
{
    (void)team;
    return trial.ranks[position];
}

static void plan(struct member *member, int position)
{
    struct schedule *schedule = &member->schedule;
    struct team team = {
        .size = trial.size, .position = position, .rank_at = listed_rank, .oversubscribed = trial.oversubscribed};
    if (trial.placement != ONE_HOST)
        team = placed_team(position);
    schedule_clear(schedule);
    schedule->op = trial.op;
    place_arrays(member, position);
    struct array in = array_slice(member->input, 0, trial.count), out = array_slice(member->output, 0, trial.count);
    switch (trial.collective) {
    case BARRIER:
        plan_barrier(schedule, &team);
        break;
    case BCAST:
        plan_bcast(schedule, &team, out, trial.root);
        break;
    case GATHER:
        plan_gather(schedule, &team, in, out, trial.root);
        break;
    case SCATTER:
        plan_scatter(schedule, &team, in, out, trial.root);
        break;
    case ALLGATHER:
        plan_allgather(schedule, &team, in, out);
        break;
    case ALLTOALL:
        plan_alltoall(schedule, &team, in, out);
        break;
    case REDUCE:
        plan_reduce(schedule, &team, in, out.base, trial.root);
        break;
    case ALLREDUCE:
        if (trial.lanes)
            plan_allreduce_by_pipeline(schedule, &team, in, out.base, trial.lanes, trial.segments);
        else
            plan_allreduce(schedule, &team, in, out.base);
        break;
    default:
        plan_reduce_scatter(schedule, &team, (struct shares){in, NULL}, out.base);
    }
    schedule_wait(schedule);
}

/* Large data on several hosts moves in parts, and the limits on rounds and steps are for each of them. */
static int64_t parts_in_pipeline(void)
{
    int64_t bytes = trial.count * WORD * (trial.collective == ALLGATHER ? trial.size : 1);
    if (trial.lanes)
        return (int64_t)(trial.segments + 3) * (1 + trial.size / 32);
    if (trial.placement == ONE_HOST ||
        (trial.collective != BCAST && trial.collective != ALLGATHER && trial.collective != ALLREDUCE))
        return 1;
    return (trial.collective == ALLGATHER && bytes >= 2 << 20 ? trial.size : 1) + bytes / SEGMENT_BYTES;
}

static void check_member(const struct member *member, int position, const uint64_t *reduced, int levels)
{
    expect(member->next_step == member->schedule.length, "deadlock");
    expect(member->depth <= parts_in_pipeline() * ((trial.placement == ONE_HOST ? 2 : 4) * levels + 1) +
                                trial.size * (trial.collective == ALLTOALL) / 32,
           "too many rounds");
    expect((int64_t)member->schedule.length <= parts_in_pipeline() * (8 * trial.size + 8), "too many steps");
    if (trial.collective == BARRIER)
        expect(member->heard_from == UINT64_MAX >> (64 - min64(64, trial.size)), "left the barrier early");
    for (int64_t i = 0; i < member->output.count; i++)
        expect(word_at(member->output, i) == output_word(position, i, reduced), "wrong result");
    for (int64_t i = 0; !trial.in_place && i < member->input.count; i++)
        expect(word_at(member->input, i) == input_word(position, i), "input overwritten");
}

static int levels_for(int size)
{
    int levels = 0;
    while (1 << levels < size)
        levels++;
    return levels;
}

/* The subtrees of the reductions' tree that lie on one host, and are not part of a larger such. */
static int64_t partials_in(int first, int width)
{
    int end = (int)min64(first + width, trial.size), rank = first;
    while (rank < end && trial.host_of[rank] == trial.host_of[first])
        rank++;
    return rank >= end ? first < end : partials_in(first, width / 2) + partials_in(first + width / 2, width / 2);
}

/* Every partial crosses once, and the result to every host, but for the piece that a host joins itself. */
static void check_pipeline_crossings(int64_t hosts, int64_t bytes)
{
    int64_t vectors = partials_in(0, MOST_RANKS) + hosts, pieces = 4 * max64(1, trial.lanes * trial.segments);
    expect(llabs(trial.crossed_bytes - vectors * (hosts - 1) * bytes / hosts) <= vectors * pieces * WORD,
           "not the least data between hosts");
}

static void check_reduction_crossings(int64_t hosts, int64_t bytes)
{
    int64_t levels = levels_for((int)hosts);
    bool all = trial.collective == ALLREDUCE, full = trial.placement == SUBTREES && trial.size % trial.width == 0;
    if (bytes < 32 << 10 && all && (trial.hosts->subtree || hosts == trial.size))
        expect(trial.crossings <= hosts * levels, "too many messages between hosts");
    else if (trial.placement <= UNEVEN ? bytes < 32 << 10 : (bytes + 64) * trial.size <= 128 << 10)
        expect(trial.crossings == (hosts - 1) * (1 + all), "not one message for each host and way");
    if (full)
        expect(trial.crossed_bytes <= hosts * max64(2, levels) * bytes, "too much data between hosts");
    for (int rank = 0; full && all && bytes >= 32 << 10 && hosts > 1 && rank < trial.size; rank++)
        expect(trial.members[rank].crossings > 0, "a rank has no part in a large reduction");
    for (int rank = 0; full && all && bytes <= 64 << 10 && hosts == 2 && rank < trial.size; rank++)
        expect(trial.members[rank].hops == 1, "two hosts need more than one exchange");
}

/* A block crosses once, with a label. Two hosts exchange one message each way if that is small, and otherwise at most
 * one for each receiver. */
static void check_alltoall_crossings(int64_t hosts, int64_t bytes)
{
    int64_t pairs = 0, width = trial.size / hosts, widest = 0;
    for (int host = 0; host < hosts; host++) {
        int64_t here = hosts_slots(trial.hosts, host).count;
        pairs += here * (trial.size - here);
        widest = max64(widest, here);
    }
    if (width < 2 || hosts > 32)
        return;
    expect(trial.crossed_bytes == pairs * (bytes + (bytes <= 4096 ? LABEL_BYTES : 0)), "blocks do not cross once");
    if (bytes <= 4096)
        expect(trial.crossings <= (hosts - 1) * (widest * widest * (bytes + 128) <= EAGER_LIMIT ? hosts : trial.size),
               "blocks are not collected by host");
}

static void check_crossings(void)
{
    int64_t hosts = trial.hosts->count, levels = levels_for((int)hosts), bytes = trial.count * WORD;
    enum collective collective = trial.collective;
    if (collective == ALLTOALL)
        check_alltoall_crossings(hosts, bytes);
    if (collective == ALLTOALL || collective == REDUCE_SCATTER)
        return;
    if (trial.lanes) {
        check_pipeline_crossings(hosts, bytes);
        return;
    }
    if (collective >= REDUCE)
        check_reduction_crossings(hosts, bytes);
    else if (collective == BARRIER || collective == ALLGATHER)
        expect(trial.crossings <= 2 * hosts * levels * parts_in_pipeline() &&
                   trial.crossed_bytes == (hosts - 1) * trial.size * bytes,
               "blocks do not reach each host once");
    else if (collective == BCAST && trial.size > hosts && bytes >= 4 * hosts * SEGMENT_BYTES)
        expect(trial.crossed_bytes == (hosts - 1) * bytes && trial.crossings >= (hosts - 1) * (bytes / SEGMENT_BYTES),
               "segments do not reach each host once");
    else if (collective == BCAST ? bytes <= 64 << 10 : bytes < DIRECT_BYTES)
        expect(trial.crossings == hosts - 1, "not one message for each host");
    for (int rank = 0; (collective < REDUCE || trial.placement == SUBTREES) && rank < trial.size; rank++)
        expect(trial.members[rank].hops <= 2 * levels + parts_in_pipeline(), "too many rounds between hosts");
}

static void run_trial(void)
{
    int levels = levels_for(trial.size);
    trial.members = allocate_zeroed((size_t)trial.size, sizeof(struct member));
    trial.ranks = allocate((size_t)trial.size, sizeof(int));
    for (int position = 0, shift = random_below(trial.size); position < trial.size; position++)
        trial.ranks[position] =
            trial.placement == ONE_HOST ? trial.size - 1 - (position + shift) % trial.size : position;
    for (int position = 0; position < trial.size; position++)
        plan(&trial.members[trial.ranks[position]], position);
    run_members();
    if (trial.placement != ONE_HOST)
        check_crossings();

    uint64_t *reduced = allocate((size_t)input_count(0) + 1, WORD);
    for (int64_t i = 0; trial.collective >= REDUCE && i < input_count(0); i++)
        reduced[i] = tree_word(0, 1 << levels, trial.size, i);
    for (int position = 0; position < trial.size; position++) {
        check_member(&trial.members[trial.ranks[position]], position, reduced, levels);
        schedule_destroy(&trial.members[trial.ranks[position]].schedule);
    }
    free(reduced);
    free(trial.ranks);
    free(trial.members);
}

static void draw_trial(enum collective collective, int size, int64_t count, bool oversubscribed)
{
    trial = (struct trial){
        .collective = collective,
        .size = size,
        .root = random_below(size),
        .count = collective == BARRIER ? 0 : count,
        .oversubscribed = oversubscribed,
        .in_place = random_below(2),
    };
    choose_op_and_type();
}

static void run_random_trial(enum collective collective, int size, int64_t count, bool oversubscribed)
{
    draw_trial(collective, size, count, oversubscribed);
    run_trial();
}

static void run_placed_trial(enum collective collective, int size, int64_t count, enum placement placement, int width)
{
    draw_trial(collective, size, count, random_below(2));
    place_ranks(placement, width);
    run_trial();
    remove_hosts();
}

static void small_data_at_every_size(void **state)
{
    (void)state;
    for (int size = 1; size <= 70; size++)
        for (enum collective collective = 0; collective < COLLECTIVES; collective++)
            for (int round = 0; round < 8; round++)
                run_random_trial(collective, size, round < 2 ? round * 37 : random_below(4), random_below(2));
}

/* Enough to make the collective choose its method for large data. */
static int64_t large_count(enum collective collective, int size, bool oversubscribed)
{
    int64_t vector = oversubscribed || size == 2 ? 33000 : 4200;
    if (collective == REDUCE || collective == ALLREDUCE)
        return vector;
    if (collective == REDUCE_SCATTER)
        return vector / size + 1;
    if (collective == ALLTOALL)
        return size <= 5 ? 50000 : 40;
    return collective == BCAST ? 1024 * size : collective == ALLGATHER ? 40 : 1024;
}

static void large_data_at_every_size(void **state)
{
    (void)state;
    for (int size = 1; size <= 70; size++) {
        for (enum collective collective = BCAST; collective < COLLECTIVES; collective++) {
            if (collective == BCAST && size > 20 && size != 67)
                continue;
            for (int round = 0; round < (size <= 8 ? 8 : 1); round++) {
                bool oversubscribed = round % 4 == 3;
                run_random_trial(collective, size, large_count(collective, size, oversubscribed) + random_below(7),
                                 oversubscribed);
            }
        }
    }
}

/* Where every rank holds a block for every other, all of them together would not fit in a test's memory. */
static void thousands_of_ranks(void **state)
{
    (void)state;
    static const int sizes[] = {2049, 4095, 4096};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        for (enum collective collective = 0; collective < COLLECTIVES; collective++) {
            bool square = collective == ALLGATHER || collective == ALLTOALL || collective == REDUCE_SCATTER;
            for (int oversubscribed = 0; oversubscribed < 2; oversubscribed++)
                run_random_trial(collective, square ? sizes[i] / 8 + 1 : sizes[i], 1, oversubscribed);
        }
    }
    run_random_trial(ALLGATHER, 4096, 0, false);
    run_random_trial(REDUCE_SCATTER, 4096, 0, false);
}

static void every_size_on_several_hosts(void **state)
{
    (void)state;
    for (int size = 1; size <= 70; size++) {
        for (enum collective collective = 0; collective < COLLECTIVES; collective++) {
            for (enum placement placement = BLOCKS; placement < PLACEMENTS; placement++) {
                int width = 1 + random_below(random_below(2) ? size : 8);
                run_placed_trial(collective, size, random_below(4), placement, width);
                if (size <= 12 || (collective > BCAST && random_below(8) == 0))
                    run_placed_trial(collective, size, large_count(collective, size, false) + random_below(7),
                                     placement, width);
            }
        }
    }
}

static void large_reductions_on_full_hosts(void **state)
{
    (void)state;
    for (int hosts = 2; hosts <= 9; hosts++)
        for (int width = 1; width <= 4; width *= 2)
            for (enum collective collective = REDUCE; collective <= ALLREDUCE; collective++)
                for (int64_t count = 8192; count <= (hosts <= 3 ? 140000 : 40000); count = 4 * count + 3)
                    run_placed_trial(collective, hosts * width, count, SUBTREES, width);
}

static void hosts_of_any_width(void **state)
{
    (void)state;
    static const int widths[] = {3, 6, 7, 12, 96, 112};
    for (size_t i = 0; i < COUNT_OF(widths); i++) {
        int width = widths[i], size = width * (width < 96 ? 2 + random_below(6) : 3);
        for (enum placement placement = BLOCKS; placement <= UNEVEN; placement += UNEVEN - BLOCKS) {
            run_placed_trial(ALLTOALL, size, width < 96 ? 8 << random_below(7) : 8, placement, width);
            run_placed_trial(REDUCE, size + random_below(width), 1 + random_below(600), placement, width);
            run_placed_trial(ALLREDUCE, size + random_below(width), 1 + random_below(600), placement, width);
        }
    }
}

static void allreduce_pipelines(void **state)
{
    (void)state;
    for (int round = 0; round < 200; round++) {
        int width = round < 2 ? 96 + 16 * round : 2 + random_below(12);
        int size = width * (2 + random_below(round < 2 ? 2 : 6)) + random_below(2) * random_below(width);
        draw_trial(ALLREDUCE, size, 0, false);
        place_ranks(round < 2 || round % 2 ? BLOCKS : UNEVEN, width);
        trial.lanes = 1 + random_below(trial.hosts->narrowest);
        trial.segments = 1 + random_below(round < 2 ? 2 : 6);
        trial.count = trial.lanes * trial.segments * trial.hosts->count + random_below(100);
        if (placed_team(0).hosts)
            run_trial();
        remove_hosts();
    }
    run_placed_trial(ALLREDUCE, 6, 8 * SEGMENT_BYTES / WORD + 1, BLOCKS, 3);
    check_pipeline_crossings(2, trial.count * WORD);
}

/* The first rounds fill a pipeline between the hosts, and the others only take several segments on each. */
static void streams(void **state)
{
    (void)state;
    int64_t staged = 0;
    for (int round = 0; round < 12; round++) {
        int width = 3 + round % 2, hosts = 2 + round / 2 % 2, size = width * hosts - (round % 4 == 1);
        int64_t count = (round < 3 ? 4 * hosts : 2) * SEGMENT_BYTES / WORD + random_below(3) * 999;
        enum placement placement = round < 3 ? round == 1 ? CYCLIC : BLOCKS : BLOCKS + random_below(PLACEMENTS - 1);
        run_placed_trial(BCAST, size, count, placement, width);
        staged += trial.staged_bytes;
        run_placed_trial(ALLGATHER, size, count / size + 1, placement, width);
        staged += trial.staged_bytes;
    }
    assert_true(staged > 0);
}

static void thousands_of_ranks_on_many_hosts(void **state)
{
    (void)state;
    for (enum collective collective = 0; collective < COLLECTIVES; collective++) {
        bool square = collective == ALLGATHER || collective == ALLTOALL || collective == REDUCE_SCATTER;
        for (enum placement placement = BLOCKS; placement < PLACEMENTS; placement++)
            run_placed_trial(collective, square ? 257 : 4096, 1, placement, 2 + random_below(100));
    }
}

static void blocks_take_constant_memory(void **state)
{
    (void)state;
    for (int width = 1; width < 100; width++) {
        trial.size = 4096;
        place_ranks(BLOCKS, width);
        assert_null(trial.hosts->ranks);
        assert_in_range(trial.hosts->stretch_count, 1, 2);
        assert_int_equal(trial.hosts->count, (4096 + width - 1) / width);
        hosts_destroy(trial.hosts);
    }
}

static void absurd_scratch_is_refused(void **state)
{
    (void)state;
    static const int64_t counts[] = {(int64_t)1 << 59, (int64_t)1 << 62};
    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        struct schedule schedule = {0};
        schedule_clear(&schedule);
        schedule_array(&schedule, counts[i], datatype_named(MPI_UINT64_T));
        assert_true(schedule.lacking > 0);
        schedule_destroy(&schedule);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(small_data_at_every_size),
        cmocka_unit_test(large_data_at_every_size),
        cmocka_unit_test(thousands_of_ranks),
        cmocka_unit_test(every_size_on_several_hosts),
        cmocka_unit_test(large_reductions_on_full_hosts),
        cmocka_unit_test(hosts_of_any_width),
        cmocka_unit_test(allreduce_pipelines),
        cmocka_unit_test(streams),
        cmocka_unit_test(thousands_of_ranks_on_many_hosts),
        cmocka_unit_test(blocks_take_constant_memory),
        cmocka_unit_test(absurd_scratch_is_refused),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    schedules_stop();
    return failures;
}
