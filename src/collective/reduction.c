/* The algorithms that combine data. They split the work in different ways, but all follow the same tree. */
#include "collective/algorithms.h"
#include "collective/hosts.h"
#include "collective/tree.h"

#include <stdlib.h>

enum {
    /* Recursive halving doubles the rounds, but moves and combines less. Bench rows: "allreduce 32768", and for two
     * ranks, which only combine less, "allreduce 262144". */
    HALVING_BYTES = 32 << 10,
    PAIR_HALVING_BYTES = 256 << 10,
    /* Between hosts a round costs as much as tens of KiB, so few ranks halve later. Bench row: "allreduce 524288". */
    DISTANT_PAIR_HALVING_BYTES = 512 << 10,
    FEW_MEMBERS = 8,
    /* Below this an oversubscribed team uses a flat tree, for fewer rounds. Bench row: "crowded allreduce 64 KiB". */
    OVERSUBSCRIBED_HALVING_BYTES = 256 << 10,
    /* Smaller pieces would not be worth their messages. */
    LEAST_PIECE_BYTES = 256,
    /* The least that a lane of the pipeline sends to a host at a time. Bench row: "hosts allreduce 2 MiB". */
    PIPELINE_PIECE_BYTES = 256 << 10,
    /* A lane reads a slice from every member of its host, so a wide host needs many. */
    MEMBERS_FOR_A_LANE = 4,
    /* The most that one rank gathers from scattered ranks, counting a join as JOIN_BYTES. It takes about a round. */
    GATHERED_BYTES = 128 << 10,
    JOIN_BYTES = 64,
    /* How many members of a full block each member of a short block sends to, in join_everywhere. */
    FAN_OUT = 4
};

/* One member's progress through a reduction. */
struct reduction {
    struct schedule *schedule;
    const struct team *team;
    struct array value; /* what it has combined so far: at first its input, which is only read, and then `work` */
    struct array work;
    struct array spare; /* for operands that cannot be combined as they arrive */
    bool folds;
};

static struct reduction reduction_of(struct schedule *schedule, const struct team *team, struct array input, void *work)
{
    bool folds = op_kernel(schedule->op, input.type) != NULL;
    return (struct reduction){schedule, team, input, {work, input.count, input.type}, {NULL, 0, input.type}, folds};
}

static struct array spare_room(struct reduction *reduction, int64_t count)
{
    if (reduction->spare.count < count)
        reduction->spare = schedule_array(reduction->schedule, count, reduction->spare.type);
    return array_slice(reduction->spare, 0, count);
}

/* Joins some elements of the value with the same ones from `partner`, and waits. If those elements are `being_sent`,
 * they must stay as they are until then. */
static void join(struct reduction *reduction, int64_t partner, struct run elements, bool being_sent)
{
    struct schedule *schedule = reduction->schedule;
    struct array out = array_slice(reduction->work, elements.first, elements.count);
    const void *own = array_slice(reduction->value, elements.first, elements.count).base;
    bool own_is_left = reduction->team->position < partner;
    reduction->value = reduction->work;
    if (reduction->folds && !(being_sent && own == out.base)) {
        schedule_fold(schedule, reduction->team, partner, out, own, own_is_left);
        schedule_wait(schedule);
        return;
    }
    struct array theirs = spare_room(reduction, out.count);
    schedule_receive(schedule, reduction->team, partner, theirs);
    schedule_wait(schedule);
    schedule_combine(schedule, out, own_is_left ? own : theirs.base, own_is_left ? theirs.base : own);
}

/* Whether several vectors can lie one after another. Elements that interleave, like a matrix's columns, would overlap.
 */
static bool can_be_lined_up(struct array vector)
{
    return vector.type->true_extent <= llabs(vector.type->extent);
}

static struct run all_of(struct array array)
{
    return (struct run){0, array.count};
}

/* Joins the values of the `count` blocks of `width` from position `first` on, one of which this member leads. */
static void join_blocks(struct reduction *reduction, int64_t first, int64_t width, int64_t count)
{
    struct schedule *schedule = reduction->schedule;
    struct array work = reduction->work;
    int64_t own = (reduction->team->position - first) / width;
    struct array slots = array_slice(spare_room(reduction, count * work.count), 0, work.count);
    const void *values[OVERSUBSCRIBED_RADIX];
    for (int64_t i = 0; i < count; i++) {
        values[i] = i == own ? reduction->value.base : array_blocks(slots, i, 1).base;
        if (i != own)
            schedule_receive(schedule, reduction->team, first + i * width, array_blocks(slots, i, 1));
    }
    schedule_wait(schedule);
    for (int64_t half = 1; half < count; half *= 2) {
        for (int64_t i = 0; i + half < count; i += 2 * half) {
            struct array out = 2 * half < count ? array_blocks(slots, i, 1) : work;
            schedule_combine(schedule, out, values[i], values[i + half]);
            values[i] = out.base;
        }
    }
    reduction->value = work;
}

static void reduce_by_tree(struct schedule *schedule, const struct team *team, struct array input, void *result,
                           int root)
{
    bool flat = team->oversubscribed && array_bytes(input) < OVERSUBSCRIBED_HALVING_BYTES;
    flat |= team_is_star(team, array_bytes(input));
    struct tree tree = tree_of(team, root, flat && can_be_lined_up(input) ? OVERSUBSCRIBED_RADIX : 2);
    if (tree.parent >= 0 && tree_block(&tree, tree.position, tree.width).count > 1)
        result = schedule_array(schedule, input.count, input.type).base;
    struct reduction reduction = reduction_of(schedule, team, input, result);
    for (int64_t width = 1; width < tree.width; width *= tree.radix) {
        struct run block = tree_block(&tree, tree.position, width * tree.radix);
        if (block.count > 2 * width)
            join_blocks(&reduction, block.first, width, (block.count + width - 1) / width);
        else if (block.count > width)
            join(&reduction, (tree.position & -width) ^ width, all_of(input), false);
    }
    if (tree.parent >= 0)
        schedule_send(schedule, team, tree.parent, reduction.value);
    else
        schedule_copy(schedule, reduction.work, reduction.value);
}

/* Gives the joined value of two blocks to all their members. The left one, from `first`, has `width` members, and the
 * right one may have far fewer: then only some on the left receive from it, and forward to the rest. */
static void join_everywhere(struct reduction *reduction, int64_t first, int64_t width, int64_t right_count)
{
    struct schedule *schedule = reduction->schedule;
    const struct team *team = reduction->team;
    int64_t index = team->position - first, served = min64(width, right_count * FAN_OUT);
    if (index >= width) {
        for (int64_t left = index - width; left < served; left += right_count)
            schedule_send(schedule, team, first + left, reduction->value);
        join(reduction, team->position - width, all_of(reduction->work), true);
        return;
    }
    if (index < right_count) {
        schedule_send(schedule, team, team->position + width, reduction->value);
        join(reduction, team->position + width, all_of(reduction->work), true);
    } else if (index < served) {
        join(reduction, first + width + index % right_count, all_of(reduction->work), false);
    }
    for (int64_t told = served; told < width; told *= 2) {
        if (index < told && index + told < width)
            schedule_send(schedule, team, team->position + told, reduction->work);
        else if (index >= told && index < 2 * told)
            schedule_receive(schedule, team, team->position - told, reduction->work);
        schedule_wait(schedule);
    }
}

static void allreduce_by_doubling(struct schedule *schedule, const struct team *team, struct array input, void *result)
{
    struct reduction reduction = reduction_of(schedule, team, input, result);
    for (int64_t width = 1; width < team->size; width *= 2) {
        int64_t first = team->position & -(2 * width), right_count = min64(width, team->size - first - width);
        if (right_count > 0)
            join_everywhere(&reduction, first, width, right_count);
    }
    schedule_copy(schedule, reduction.work, reduction.value);
}

/* Recursive halving. The team splits into one block for each bit of its size, the widest first. Each block cuts the
 * vector into a piece for every member and reduces it by recursive halving. Then the blocks are joined, from the
 * narrowest up, so the widest ends up with the result. */

struct halving {
    int64_t first, width;    /* of this member's block */
    int64_t index;           /* in that block */
    int64_t wider, narrower; /* the widths of the blocks before and after it, or 0 */
};

static struct halving halving_of(const struct team *team)
{
    int64_t width = highest_bit(team->position ^ team->size), first = team->position & -width;
    return (struct halving){first, width, team->position - first, first & -first,
                            highest_bit(team->size & (width - 1))};
}

/* The elements that member `index` has after halving within blocks of `width`. Each bit of `index` picks a half. */
static struct run piece_of(int64_t count, int64_t index, int64_t width)
{
    struct run piece = {0, count};
    for (int64_t bit = 1; bit < width; bit *= 2) {
        int64_t lower = piece.count - piece.count / 2;
        piece = index & bit ? (struct run){piece.first + lower, piece.count - lower} : (struct run){piece.first, lower};
    }
    return piece;
}

static struct array slice_piece(struct array array, int64_t index, int64_t width)
{
    struct run piece = piece_of(array.count, index, width);
    return array_slice(array, piece.first, piece.count);
}

/* This member's piece is several pieces of the next wider block. */
static void transfer_with_wider(struct reduction *reduction, enum step_kind kind, struct halving self,
                                struct array data)
{
    for (int64_t index = self.index; index < self.wider; index += self.width) {
        schedule_transfer(reduction->schedule, kind, reduction->team, self.first - self.wider + index,
                          slice_piece(data, index, self.wider));
        schedule_pace(reduction->schedule);
    }
    schedule_wait(reduction->schedule);
}

static int64_t partner_in_narrower(struct halving self)
{
    return self.first + self.width + (self.index & (self.narrower - 1));
}

static void reduce_by_halving(struct reduction *reduction, struct halving self)
{
    int64_t count = reduction->work.count;
    for (int64_t bit = 1; bit < self.width; bit *= 2) {
        int64_t partner = self.index ^ bit;
        schedule_send(reduction->schedule, reduction->team, self.first + partner,
                      slice_piece(reduction->value, partner, 2 * bit));
        join(reduction, self.first + partner, piece_of(count, self.index, 2 * bit), false);
    }
    if (self.narrower)
        join(reduction, partner_in_narrower(self), piece_of(count, self.index, self.width), false);
    transfer_with_wider(reduction, STEP_SEND, self, reduction->value);
}

/* The pieces of the result go back the way they came. */
void plan_allreduce_by_halving(struct schedule *schedule, const struct team *team, const struct team *lane,
                               struct array input, void *result)
{
    struct reduction reduction = reduction_of(schedule, team, input, result);
    struct halving self = halving_of(team);
    reduce_by_halving(&reduction, self);
    if (lane) {
        struct array piece = slice_piece(reduction.work, self.index, self.width);
        plan_allreduce(schedule, lane, piece, piece.base);
    }
    transfer_with_wider(&reduction, STEP_RECEIVE, self, reduction.work);
    if (self.narrower)
        schedule_send(schedule, team, partner_in_narrower(self), slice_piece(reduction.work, self.index, self.width));
    for (int64_t bit = self.width / 2; bit; bit /= 2) {
        int64_t partner = self.index ^ bit;
        schedule_send(schedule, team, self.first + partner, slice_piece(reduction.work, self.index, 2 * bit));
        schedule_receive(schedule, team, self.first + partner, slice_piece(reduction.work, partner, 2 * bit));
        schedule_wait(schedule);
    }
}

/* Scratch for the half of the vector that this member keeps after the first round, addressed as the whole vector. */
static void *work_for_halving(struct schedule *schedule, struct array input, struct halving self)
{
    struct run half = piece_of(input.count, self.index, 2);
    struct array room = schedule_array(schedule, self.width > 1 ? half.count : 0, input.type);
    return array_slice(room, -half.first, 0).base;
}

static struct run overlap(struct run a, struct run b)
{
    int64_t first = max64(a.first, b.first);
    return (struct run){first, min64(a.first + a.count, b.first + b.count) - first};
}

/* Sends the other members what this member's piece has of their shares. */
static void hand_out(struct reduction *reduction, struct run piece, struct shares shares)
{
    for (int64_t owner = 0; shares_start(shares, owner) < piece.first + piece.count; owner++) {
        struct run part = overlap(piece, (struct run){shares_start(shares, owner), shares_run(shares, owner, 1).count});
        if (part.count > 0 && owner != reduction->team->position)
            schedule_send(reduction->schedule, reduction->team, owner,
                          array_slice(reduction->work, part.first, part.count));
        schedule_pace(reduction->schedule);
    }
}

/* Brings the `wanted` elements of the result to `result`, from the members of the widest block that have them. If all
 * want `shares`, a holder hands those out in its turn: in this common order, waiting cannot deadlock. */
static void collect_pieces(struct reduction *reduction, struct run wanted, void *result, const struct shares *shares)
{
    struct array work = reduction->work, out = {result, wanted.count, work.type};
    int64_t width = highest_bit(reduction->team->size);
    for (int64_t holder = 0; holder < width; holder++) {
        struct run piece = piece_of(work.count, holder, width), part = overlap(wanted, piece);
        if (shares && holder == reduction->team->position)
            hand_out(reduction, piece, *shares);
        if (part.count <= 0)
            continue;
        struct array to = array_slice(out, part.first - wanted.first, part.count);
        if (holder == reduction->team->position)
            schedule_copy(reduction->schedule, to, array_slice(work, part.first, part.count));
        else
            schedule_receive(reduction->schedule, reduction->team, holder, to);
        schedule_pace(reduction->schedule);
    }
}

static int64_t least_bytes_to_halve(const struct team *team)
{
    if (team->oversubscribed)
        return OVERSUBSCRIBED_HALVING_BYTES;
    if (team->size == 2)
        return team->distant ? DISTANT_PAIR_HALVING_BYTES : PAIR_HALVING_BYTES;
    int members = team->hosts && !team->hosts->ranks && !team->hosts->subtree ? team->hosts->count : team->size;
    return team->distant && members <= FEW_MEMBERS ? EAGER_LIMIT + 1 : HALVING_BYTES;
}

static bool can_be_cut(struct array input, int64_t pieces)
{
    return pieces > 1 && input.count >= pieces && array_bytes(input) >= pieces * LEAST_PIECE_BYTES;
}

static bool halving_pays(const struct team *team, struct array input)
{
    return array_bytes(input) >= least_bytes_to_halve(team) && can_be_cut(input, team->size);
}

/* The pipeline sends the least between hosts, but each talks to all others, so they must be few. */
static void allreduce_in_pieces(struct schedule *schedule, const struct team *team, struct array input, void *result)
{
    const struct host_layout *hosts = team->hosts;
    if (hosts && !hosts->ranks && hosts->count <= SCHEDULE_WINDOW / 2 && can_be_lined_up(input)) {
        int64_t pieces = min64(input.count, array_bytes(input) / PIPELINE_PIECE_BYTES) / hosts->count;
        int64_t lanes = min64(hosts->narrowest, pieces);
        if (lanes * MEMBERS_FOR_A_LANE * hosts->count >= team->size) {
            plan_allreduce_by_pipeline(schedule, team, input, result, (int)lanes, pieces / lanes);
            return;
        }
    }
    plan_allreduce_by_halving(schedule, team, NULL, input, result);
}

static bool leaders_pay(const struct team *team, struct array input)
{
    return team->hosts && can_be_lined_up(input) &&
           (!team->hosts->ranks || array_bytes(input) + JOIN_BYTES <= GATHERED_BYTES / team->size);
}

/* Halving and the tree both start with neighbouring ranks, so a host joins its whole subtrees before anything leaves.
 */
void plan_allreduce(struct schedule *schedule, const struct team *team, struct array input, void *result)
{
    int subtree = team->hosts ? team->hosts->subtree : 0;
    if (subtree && team->size % subtree == 0 && array_bytes(input) >= HALVING_BYTES && can_be_cut(input, subtree)) {
        plan_allreduce_by_lanes(schedule, team, input, result);
    } else if (halving_pays(team, input)) {
        allreduce_in_pieces(schedule, team, input, result);
    } else if (leaders_pay(team, input)) {
        plan_allreduce_by_leaders(schedule, team, input, result);
    } else if (team->hosts || (team->oversubscribed && team->size > 2) || team_is_star(team, array_bytes(input))) {
        reduce_by_tree(schedule, team, input, result, 0);
        schedule_wait(schedule);
        plan_bcast(schedule, team, (struct array){result, input.count, input.type}, 0);
    } else {
        allreduce_by_doubling(schedule, team, input, result);
    }
}

static void reduce_whole(struct schedule *schedule, const struct team *team, struct array input, void *result, int root)
{
    if (leaders_pay(team, input) && !team->hosts->subtree)
        plan_spread_reduce(schedule, team, input, result, root);
    else
        reduce_by_tree(schedule, team, input, result, root);
}

void plan_reduce(struct schedule *schedule, const struct team *team, struct array input, void *result, int root)
{
    if (team->size < 4 || !halving_pays(team, input)) {
        reduce_whole(schedule, team, input, result, root);
        return;
    }
    struct halving self = halving_of(team);
    void *work = team->position == root ? result : work_for_halving(schedule, input, self);
    struct reduction reduction = reduction_of(schedule, team, input, work);
    reduce_by_halving(&reduction, self);
    if (team->position == root)
        collect_pieces(&reduction, all_of(input), result, NULL);
    else if (!self.wider)
        schedule_send(schedule, team, root, slice_piece(reduction.work, self.index, self.width));
}

void plan_reduce_scatter(struct schedule *schedule, const struct team *team, struct shares shares, void *result)
{
    struct array input = shares_run(shares, 0, team->size);
    struct array own = {result, shares_run(shares, team->position, 1).count, input.type};
    if (team->size == 1) {
        schedule_copy(schedule, own, input);
    } else if (halving_pays(team, input)) {
        struct halving self = halving_of(team);
        struct reduction reduction = reduction_of(schedule, team, input, work_for_halving(schedule, input, self));
        reduce_by_halving(&reduction, self);
        collect_pieces(&reduction, (struct run){shares_start(shares, team->position), own.count}, result, &shares);
    } else {
        shares.first.base = schedule_array(schedule, team->position == 0 ? input.count : 0, input.type).base;
        reduce_whole(schedule, team, input, shares.first.base, 0);
        schedule_wait(schedule);
        plan_scatter_shares(schedule, team, shares, own, 0);
    }
}

/* Each round joins two blocks. Members of the right one put the left one's total before their prefix, and both keep
 * the joint total if a later position will need it. */
void plan_scan(struct schedule *schedule, const struct team *team, struct array input, void *result, bool inclusive)
{
    struct reduction reduction = reduction_of(schedule, team, input, result);
    struct array total = input, joint = team->size > 2 ? schedule_array(schedule, input.count, input.type) : input;
    bool has_prefix = inclusive;
    for (int64_t width = 1; width < team->size; width *= 2) {
        int64_t partner = team->position ^ width;
        bool is_left = team->position < partner, needed = (team->position | (2 * width - 1)) + 1 < team->size;
        if (partner >= team->size)
            continue;
        if (is_left || needed)
            schedule_send(schedule, team, partner, total);
        if (is_left && !needed)
            continue;
        struct array theirs = spare_room(&reduction, input.count);
        schedule_receive(schedule, team, partner, theirs);
        schedule_wait(schedule);
        if (needed) {
            schedule_combine(schedule, joint, is_left ? total.base : theirs.base, is_left ? theirs.base : total.base);
            total = joint;
        }
        if (is_left)
            continue;
        if (has_prefix)
            schedule_combine(schedule, reduction.work, theirs.base, reduction.value.base);
        else
            schedule_copy(schedule, reduction.work, theirs);
        reduction.value = reduction.work;
        has_prefix = true;
    }
    if (has_prefix)
        schedule_copy(schedule, reduction.work, reduction.value);
}
