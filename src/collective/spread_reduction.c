/* Reductions on several hosts that hold any number of ranks each.
 *
 * A run of ranks can join only the subtrees of the reductions' tree that lie wholly within it. Their values are its
 * partials: two for 96 ranks and mostly three for 112. Joining the partials of neighbouring runs gives those of the
 * longer run, so the result has the same bits as on one host. */
#include "base/memory.h"
#include "collective/levels.h"
#include "collective/tree.h"

enum {
    STAGES = 4,
    MOST_PARTIALS = 64 /* of one run: two for each bit of a rank */
};

struct partial {
    int64_t end;        /* of its ranks */
    struct array value; /* which is only read */
    void *room;         /* for a join with the partial before it */
};

/* Of the widest subtree that begins at `first` and lies before `end`. */
static int64_t subtree_end(const struct team *team, int64_t first, int64_t end)
{
    int64_t width = 1;
    while (!(first & width) && first + width < end && min64(first + 2 * width, team->size) <= end)
        width *= 2;
    return min64(first + width, team->size);
}

static int64_t subtrees_in(const struct team *team, struct run ranks)
{
    int64_t count = 0;
    for (int64_t first = ranks.first, end = first + ranks.count; first < end; first = subtree_end(team, first, end))
        count++;
    return count;
}

/* Lists the partials of `ranks`, which lie one after another from `room` on. Returns the end of the list. */
static struct partial *list_partials(struct partial *list, const struct team *team, struct run ranks, struct array room)
{
    for (int64_t first = ranks.first, end = first + ranks.count; first < end; room = array_blocks(room, 1, 1)) {
        first = subtree_end(team, first, end);
        *list++ = (struct partial){first, room, room.base};
    }
    return list;
}

/* Takes the partials of the subtree from `first` to `end` off the list, and joins them, in `out` if that is not null.
 */
static struct partial join(struct schedule *schedule, const struct partial **list, int64_t first, int64_t end,
                           const struct array *out)
{
    struct partial joint = **list;
    if (joint.end == end) {
        ++*list;
        if (out)
            schedule_copy(schedule, *out, joint.value);
        return joint;
    }
    int64_t middle = first + highest_bit(end - first - 1);
    struct partial left = join(schedule, list, first, middle, NULL), right = join(schedule, list, middle, end, NULL);
    joint = right;
    joint.value.base = out ? out->base : right.room;
    schedule_combine(schedule, joint.value, left.value.base, right.value.base);
    return joint;
}

static struct array room_for(struct schedule *schedule, int64_t vectors, struct array like)
{
    return array_slice(schedule_array(schedule, vectors * like.count, like.type), 0, like.count);
}

static struct run ranks_of_hosts(const struct team *team, struct run hosts)
{
    int first = hosts_first_slot(team->hosts, (int)hosts.first);
    return (struct run){first, hosts_first_slot(team->hosts, (int)(hosts.first + hosts.count)) - first};
}

/* Gives the first of the host's partials, which only its leader has. */
static struct array reduce_on_host(struct schedule *schedule, const struct team *team, const struct levels *levels,
                                   struct array input)
{
    struct run here = {levels->host.first, levels->host.team.size};
    struct array held = room_for(schedule, levels->leads ? subtrees_in(team, here) : 0, input), place = held;
    int64_t leader = here.first + levels->leader;
    for (int64_t first = here.first, end = 0; first < here.first + here.count; first = end) {
        end = subtree_end(team, first, here.first + here.count);
        int64_t root = leader >= first && leader < end ? leader : first;
        if (team->position >= first && team->position < end) {
            struct subteam subtree = levels->host;
            subtree.first = (int)first;
            subtree.team.size = (int)(end - first);
            subtree.team.position = (int)(team->position - first);
            bool forwards = team->position == root && !levels->leads;
            struct array value = levels->leads ? place : end - first > 1 ? room_for(schedule, forwards, input) : input;
            plan_reduce(schedule, &subtree.team, input, value.base, (int)(root - first));
            schedule_wait(schedule);
            if (forwards)
                schedule_send(schedule, team, leader, value);
        } else if (levels->leads) {
            schedule_receive(schedule, team, root, place);
        }
        place = array_blocks(place, 1, 1);
    }
    schedule_wait(schedule);
    return held;
}

/* Joins the partials of the blocks of `width` hosts that make up `hosts`, and gives the first of the longer run's. */
static struct array join_hosts(struct schedule *schedule, const struct team *team, const struct levels *levels,
                               struct run hosts, int64_t width, struct array held, void *result)
{
    struct partial *list = allocate((size_t)((hosts.count - 1) / width + 1) * MOST_PARTIALS, sizeof *list), *end = list;
    for (int64_t host = hosts.first; host < hosts.first + hosts.count; host += width) {
        struct run ranks = ranks_of_hosts(team, (struct run){host, min64(width, hosts.first + hosts.count - host)});
        bool is_own = host == (levels->leaders.position & -width);
        struct array room = room_for(schedule, subtrees_in(team, ranks), held);
        if (!is_own)
            schedule_receive(schedule, &levels->leaders, host, array_blocks(room, 0, subtrees_in(team, ranks)));
        end = list_partials(end, team, ranks, is_own ? held : room);
    }
    schedule_wait(schedule);
    struct run ranks = ranks_of_hosts(team, hosts);
    held = ranks.count == team->size ? (struct array){result, held.count, held.type}
                                     : room_for(schedule, subtrees_in(team, ranks), held);
    const struct partial *next = list;
    struct array out = held;
    for (int64_t first = ranks.first; next < end; first = next[-1].end, out = array_blocks(out, 1, 1))
        join(schedule, &next, first, subtree_end(team, first, ranks.first + ranks.count), &out);
    free(list);
    return held;
}

/* Up a tree of the leaders, one message for each host. With `in_both`, two hosts both get the result. */
static void reduce_by_partials(struct schedule *schedule, const struct team *team, const struct levels *levels,
                               struct array input, void *result, bool in_both)
{
    struct array held = reduce_on_host(schedule, team, levels, input);
    if (!levels->leads)
        return;
    int host = levels->leaders.position;
    struct tree tree =
        tree_of(&levels->leaders, in_both ? host : levels->root_host, radix_for(&levels->leaders, array_bytes(input)));
    if (in_both)
        schedule_send(schedule, &levels->leaders, !host,
                      array_blocks(held, 0, subtrees_in(team, hosts_slots(team->hosts, host))));
    for (int64_t width = 1; width < tree.width; width *= tree.radix) {
        struct run hosts = tree_block(&tree, host, width * tree.radix);
        if (hosts.count > width)
            held = join_hosts(schedule, team, levels, hosts, width, held, result);
    }
    struct run ranks = ranks_of_hosts(team, tree_block(&tree, host, tree.width));
    if (tree.parent >= 0)
        schedule_send(schedule, &levels->leaders, tree.parent, array_blocks(held, 0, subtrees_in(team, ranks)));
}

/* Where ranks are scattered, a host can join next to nothing, but can still send all its inputs in one message. */
static void reduce_by_gathering(struct schedule *schedule, const struct team *team, struct array input, void *result,
                                int root)
{
    struct array inputs = room_for(schedule, team->position == root ? team->size : 0, input);
    plan_spread_gather(schedule, team, input, inputs, root);
    if (team->position != root)
        return;
    schedule_wait(schedule);
    struct partial *list = allocate((size_t)team->size, sizeof *list);
    for (int rank = 0; rank < team->size; rank++)
        list_partials(list + rank, team, (struct run){rank, 1}, array_blocks(inputs, rank, 1));
    join(schedule, &(const struct partial *){list}, 0, team->size, &(struct array){result, input.count, input.type});
    free(list);
}

void plan_spread_reduce(struct schedule *schedule, const struct team *team, struct array input, void *result, int root)
{
    struct levels levels = levels_of(team, root);
    if (team->hosts->ranks)
        reduce_by_gathering(schedule, team, input, result, root);
    else
        reduce_by_partials(schedule, team, &levels, input, result, false);
}

void plan_allreduce_by_leaders(struct schedule *schedule, const struct team *team, struct array input, void *result)
{
    struct levels levels = levels_of(team, 0);
    struct array total = {result, input.count, input.type};
    if (team->hosts->subtree) {
        plan_reduce(schedule, &levels.host.team, input, result, 0);
        schedule_wait(schedule);
        if (levels.leads)
            plan_allreduce(schedule, &levels.leaders, total, result);
    } else if (team->hosts->count == 2 && !team->hosts->ranks) {
        reduce_by_partials(schedule, team, &levels, input, result, true);
    } else {
        plan_spread_reduce(schedule, team, input, result, 0);
        schedule_wait(schedule);
        if (levels.leads)
            plan_bcast(schedule, &levels.leaders, total, 0);
    }
    levels_hand_down(schedule, &levels, total);
}

void plan_allreduce_by_lanes(struct schedule *schedule, const struct team *team, struct array input, void *result)
{
    struct levels levels = levels_of(team, 0);
    struct subteam lane = {levels.leaders, team->hosts, levels.host.team.position, team->hosts->subtree};
    lane.team.rank_at = levels.host.team.rank_at;
    plan_allreduce_by_halving(schedule, &levels.host.team, &lane.team, input, result);
}

/* The pipeline. The vector is cut into segments, a segment into a slice for each lane, and a slice into a piece for
 * each host. In each round, four segments are in the four stages: slices to the lanes of their own host; the pieces of
 * their partials to the hosts that join them; the joined pieces to all hosts; and the slices to all on the host. */
struct pipeline {
    struct schedule *schedule;
    const struct team *team;
    struct run here;
    int64_t host, hosts, member, lanes, segments;
    struct array input, total;
    struct array slices[2], pieces; /* room for what arrives in the first stage, by turns, and in the second */
    struct partial *of_members, *of_hosts;
    struct partial own[MOST_PARTIALS]; /* this lane's partials, as the first stage left them */
};

static struct array cut(struct array array, int64_t index, int64_t parts)
{
    int64_t each = array.count / parts, longer = array.count % parts;
    return array_slice(array, index * each + min64(index, longer), each + (index < longer));
}

static struct array slice_of(const struct pipeline *line, struct array vector, int64_t segment, int64_t lane)
{
    return cut(cut(vector, segment, line->segments), lane, line->lanes);
}

static void transfer(const struct pipeline *line, bool sends, int64_t rank, struct array data)
{
    schedule_transfer(line->schedule, sends ? STEP_SEND : STEP_RECEIVE, line->team, rank, data);
    schedule_pace(line->schedule);
}

/* The transfers of the first or last stage, from or to one member. */
static void on_host(const struct pipeline *line, int stage, int64_t segment, int64_t member, bool sends)
{
    int64_t lane = sends == (stage == 0) ? member : line->member;
    if (lane >= line->lanes)
        return;
    struct array slice = slice_of(line, stage ? line->total : line->input, segment, lane);
    if (stage == 0 && !sends)
        slice.base = array_blocks(line->slices[segment % 2], member, 1).base;
    transfer(line, sends, line->here.first + member, slice);
}

/* Those of the middle stages, from or to one host. The partials of each host have their places in `of_hosts`. */
static void between_hosts(const struct pipeline *line, int stage, int64_t segment, int64_t host, bool sends)
{
    struct run there = hosts_slots(line->team->hosts, (int)host);
    int64_t rank = there.first + line->member;
    struct array slice = slice_of(line, line->total, segment, line->member);
    if (stage == 2) {
        transfer(line, sends, rank, cut(slice, sends ? line->host : host, line->hosts));
        return;
    }
    const struct partial *partial = sends ? line->own : line->of_hosts;
    while (!sends && partial->end <= there.first)
        partial++;
    for (int64_t left = subtrees_in(line->team, sends ? line->here : there); left; left--, partial++)
        transfer(line, sends, rank, sends ? cut(partial->value, host, line->hosts) : partial->value);
}

/* Two members meet in the turn that is their sum, and the lower one sends first. So all transfers are in one order. */
static void plan_stage(const struct pipeline *line, int stage, int64_t segment)
{
    bool is_local = stage == 0 || stage == STAGES - 1;
    int64_t self = is_local ? line->member : line->host, size = is_local ? line->here.count : line->hosts;
    for (int64_t turn = 0; turn < 2 * size && (is_local || line->member < line->lanes); turn++) {
        int64_t other = (turn / 2 + size - self) % size;
        if (other != self)
            (is_local ? on_host : between_hosts)(line, stage, segment, other, (self < other) != turn % 2);
    }
}

/* Lists where the second stage finds its operands. */
static void list_pieces(struct pipeline *line, int64_t segment)
{
    int64_t count = cut(slice_of(line, line->total, segment, line->member), line->host, line->hosts).count;
    struct partial *next = line->of_hosts;
    for (int host = 0; host < line->hosts; host++) {
        struct partial *first = next;
        struct array room = array_slice(line->pieces, (first - line->of_hosts) * count, count);
        next = list_partials(first, line->team, hosts_slots(line->team->hosts, host), room);
        for (int index = 0; host == line->host && first + index < next; index++)
            first[index].value = cut(line->own[index].value, host, line->hosts);
    }
}

static void join_slices(struct pipeline *line, int64_t segment)
{
    struct array slice = slice_of(line, line->input, segment, line->member);
    for (int64_t member = 0; member < line->here.count; member++) {
        struct array room = {array_blocks(line->slices[segment % 2], member, 1).base, slice.count, slice.type};
        line->of_members[member] =
            (struct partial){line->here.first + member + 1, member == line->member ? slice : room, room.base};
    }
    const struct partial *next = line->of_members;
    struct partial *own = line->own;
    for (int64_t first = line->here.first, end = first + line->here.count; first < end; first = own++->end)
        *own = join(line->schedule, &next, first, subtree_end(line->team, first, end), NULL);
    list_pieces(line, segment);
}

void plan_allreduce_by_pipeline(struct schedule *schedule, const struct team *team, struct array input, void *result,
                                int lanes, int64_t segments)
{
    int host = hosts_holding(team->hosts, team->position), hosts = team->hosts->count;
    struct run here = hosts_slots(team->hosts, host);
    int64_t partials = 0;
    struct pipeline line = {.schedule = schedule,
                            .team = team,
                            .here = here,
                            .host = host,
                            .hosts = hosts,
                            .member = team->position - here.first,
                            .lanes = lanes,
                            .segments = segments,
                            .input = input,
                            .total = {result, input.count, input.type}};
    for (int other = 0; other < hosts; other++)
        partials += subtrees_in(team, hosts_slots(team->hosts, other));
    bool is_lane = line.member < lanes;
    struct array slice = slice_of(&line, input, 0, 0);
    int64_t slices = min64(segments, 2) * here.count, pieces = partials * cut(slice, 0, hosts).count;
    struct array room = schedule_array(schedule, is_lane * (slices * slice.count + pieces), input.type);
    line.slices[0] = array_slice(room, 0, slice.count);
    line.slices[1] = array_blocks(line.slices[0], here.count, 1);
    line.pieces = array_blocks(line.slices[0], slices, 1);
    line.of_members = allocate((size_t)(here.count + partials), sizeof(struct partial));
    line.of_hosts = line.of_members + here.count;

    /* Only lanes would hear from anyone, so a member that gave a smaller count could wait in its subtree unnoticed. */
    if (line.member > lanes)
        schedule_send(schedule, team, team->position - 1, array_of_nothing());
    if (!is_lane && line.member + 1 < here.count)
        schedule_receive(schedule, team, team->position + 1, array_of_nothing());
    for (int64_t round = 0; round < segments + STAGES - 1; round++) {
        for (int stage = STAGES - 1; stage >= 0; stage--)
            if (round >= stage && round - stage < segments)
                plan_stage(&line, stage, round - stage);
        schedule_wait(schedule);
        if (is_lane && round >= 1 && round <= segments) {
            struct array piece = cut(slice_of(&line, line.total, round - 1, line.member), host, hosts);
            join(schedule, &(const struct partial *){line.of_hosts}, 0, team->size, &piece);
        }
        if (is_lane && round < segments)
            join_slices(&line, round);
    }
    free(line.of_members);
}
