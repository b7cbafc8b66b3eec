/* Moving data on several hosts: one of the flat algorithms runs within each host, and one among the hosts' leaders. */
#include "base/memory.h"
#include "collective/levels.h"

enum {
    /* Less goes to a host's members in messages. Bench row: "allreduce 24576", on four hosts of three ranks. */
    LEAST_STAGED_BYTES = 16 << 10,
    /* With fewer, filling a pipeline costs more than it saves. Bench row: "hosts broadcast 2 MiB". */
    SEGMENTS_FOR_A_HOST = 4,
    /* In an allgather's pipeline each block is a message, so their mean size must be worth one. */
    RING_BLOCK_BYTES = 32 << 10
};

static int rank_in_subteam(const struct team *team, int position)
{
    const struct subteam *subteam = CONTAINER_OF(team, const struct subteam, team);
    return hosts_rank_in(subteam->hosts, subteam->first + position * subteam->stride);
}

static int rank_of_leader(const struct team *team, int host)
{
    const struct levels *levels = CONTAINER_OF(team, const struct levels, leaders);
    const struct host_layout *hosts = levels->host.hosts;
    return host == levels->root_host ? levels->root : hosts_rank_in(hosts, hosts_first_slot(hosts, host));
}

struct levels levels_of(const struct team *team, int root)
{
    const struct host_layout *hosts = team->hosts;
    int slot = hosts_slot_of(hosts, team->position), host = hosts_holding(hosts, slot);
    int root_slot = hosts_slot_of(hosts, root), root_host = hosts_holding(hosts, root_slot);
    int first = hosts_first_slot(hosts, host), leader = host == root_host ? root_slot - first : 0;
    struct team here = {.size = hosts_first_slot(hosts, host + 1) - first,
                        .position = slot - first,
                        .rank_at = rank_in_subteam,
                        .oversubscribed = team->own_host_is_oversubscribed,
                        .staging_is_private = team->staging_is_private,
                        .staging = {team->staging[0], team->staging[1]}};
    struct team leaders = {.size = hosts->count, .position = host, .rank_at = rank_of_leader, .distant = true};
    return (struct levels){{here, hosts, first, 1}, leaders, leader, root, root_host, here.position == leader};
}

/* A stream of bytes from the leader to its host. With staging, the leader writes each segment once, and all read it
 * there. An empty message down the tree says that a segment is there, and one up the tree that the buffer of the next
 * one is free. Without, each part is a broadcast. */
struct stream {
    struct schedule *schedule;
    const struct levels *levels;
    int64_t total, done;
};

static bool is_staged(const struct levels *levels, int64_t bytes)
{
    return levels->host.team.staging[0] && bytes >= LEAST_STAGED_BYTES;
}

static void report_to_leader(struct schedule *schedule, const struct levels *levels)
{
    plan_gather(schedule, &levels->host.team, array_of_nothing(), array_of_nothing(), levels->leader);
}

static void announce_segment(const struct stream *stream, int64_t segment)
{
    struct schedule *schedule = stream->schedule;
    const struct team *host = &stream->levels->host.team;
    size_t step = schedule->length;
    plan_bcast(schedule, host, (struct array){host->staging[segment % 2], 0, datatype_byte}, stream->levels->leader);
    for (; host->staging_is_private && step < schedule->length; step++)
        if (schedule->steps[step].kind != STEP_WAIT)
            step_carry_segment(&schedule->steps[step], min64(SEGMENT_BYTES, stream->total - segment * SEGMENT_BYTES));
    if ((segment + 1) * SEGMENT_BYTES < stream->total)
        report_to_leader(schedule, stream->levels);
}

/* The leader waits only where a segment begins, so transfers that it starts meanwhile overlap the members' reading. */
static void stream_bytes(struct stream *stream, struct array bytes)
{
    const struct levels *levels = stream->levels;
    if (!is_staged(levels, stream->total)) {
        plan_bcast(stream->schedule, &levels->host.team, bytes, levels->leader);
        return;
    }
    while (bytes.count) {
        int64_t segment = stream->done / SEGMENT_BYTES, used = stream->done % SEGMENT_BYTES;
        struct array part = array_slice(bytes, 0, min64(bytes.count, SEGMENT_BYTES - used));
        struct array staged = {levels->host.team.staging[segment % 2] + used, part.count, datatype_byte};
        if (!used && !levels->leads)
            announce_segment(stream, segment);
        if (!used)
            schedule_wait(stream->schedule);
        schedule_copy(stream->schedule, levels->leads ? staged : part, levels->leads ? part : staged);
        stream->done += part.count;
        bytes = array_slice(bytes, part.count, bytes.count - part.count);
        if (levels->leads && (used + part.count == SEGMENT_BYTES || stream->done == stream->total))
            announce_segment(stream, segment);
    }
}

static void unpack_unless_direct(struct schedule *schedule, struct array data, struct array packed)
{
    schedule_wait(schedule);
    if (!data.type->direct)
        schedule_copy(schedule, data, packed);
}

void levels_hand_down(struct schedule *schedule, const struct levels *levels, struct array data)
{
    schedule_wait(schedule);
    if (!is_staged(levels, array_bytes(data))) {
        plan_bcast(schedule, &levels->host.team, data, levels->leader);
        return;
    }
    struct array packed = schedule_packed(schedule, data);
    if (levels->leads && !data.type->direct)
        schedule_copy(schedule, packed, data);
    stream_bytes(&(struct stream){schedule, levels, packed.count, 0}, packed);
    if (!levels->leads)
        unpack_unless_direct(schedule, data, packed);
}

void plan_spread_barrier(struct schedule *schedule, const struct team *team)
{
    struct levels levels = levels_of(team, 0);
    report_to_leader(schedule, &levels);
    schedule_wait(schedule);
    if (levels.leads)
        plan_barrier(schedule, &levels.leaders);
    levels_hand_down(schedule, &levels, array_of_nothing());
}

static struct array segment_of(struct array bytes, int64_t start)
{
    return array_slice(bytes, start, min64(SEGMENT_BYTES, bytes.count - start));
}

/* The leaders form a chain. Each passes one segment on, and to its host, while it receives the next. */
static void bcast_by_chain(struct schedule *schedule, const struct levels *levels, struct array data, bool is_root)
{
    int64_t host = levels->leaders.position, hosts = levels->leaders.size;
    int64_t previous = (host + hosts - 1) % hosts, next = (host + 1) % hosts;
    struct array packed = schedule_packed(schedule, data);
    struct stream stream = {schedule, levels, packed.count, 0};
    if (is_root && !data.type->direct)
        schedule_copy(schedule, packed, data);
    for (int64_t start = -SEGMENT_BYTES; start < packed.count; start += SEGMENT_BYTES) {
        if (start >= 0)
            stream_bytes(&stream, segment_of(packed, start));
        if (levels->leads && start >= 0 && next != levels->root_host)
            schedule_send(schedule, &levels->leaders, next, segment_of(packed, start));
        if (levels->leads && !is_root && start + SEGMENT_BYTES < packed.count)
            schedule_receive(schedule, &levels->leaders, previous, segment_of(packed, start + SEGMENT_BYTES));
        schedule_wait(schedule);
    }
    if (!is_root)
        unpack_unless_direct(schedule, data, packed);
}

static bool fills_pipeline(const struct levels *levels, int64_t bytes)
{
    return bytes / SEGMENT_BYTES >= (int64_t)SEGMENTS_FOR_A_HOST * levels->leaders.size;
}

/* A member that gave a smaller count would not report, and would notice nothing until it got a message. */
static void call_for_reports(struct schedule *schedule, const struct levels *levels)
{
    const struct team *host = &levels->host.team;
    for (int member = 0; levels->leads && member < host->size; member++, schedule_pace(schedule))
        if (member != levels->leader)
            schedule_send(schedule, host, member, array_of_nothing());
    if (!levels->leads)
        schedule_receive(schedule, host, levels->leader, array_of_nothing());
    report_to_leader(schedule, levels);
}

void plan_spread_bcast(struct schedule *schedule, const struct team *team, struct array data, int root)
{
    struct levels levels = levels_of(team, root);
    int64_t bytes = array_bytes(data);
    bool is_root = team->position == root, chains = fills_pipeline(&levels, bytes);
    /* The root's host need not wait for the system calls that serve the others. Bench row: "hosts broadcast 4 KiB". */
    bool host_is_first = is_root && bytes < DIRECT_BYTES;
    if (bytes <= EAGER_LIMIT) /* Staging would make the leader wait for its host. */
        levels.host.team.staging[0] = NULL;
    if (host_is_first)
        levels_hand_down(schedule, &levels, data);
    if (levels.leads && !chains)
        plan_bcast(schedule, &levels.leaders, data, levels.root_host);
    if (is_staged(&levels, bytes))
        call_for_reports(schedule, &levels);
    if (chains)
        bcast_by_chain(schedule, &levels, data, is_root);
    else if (!host_is_first)
        levels_hand_down(schedule, &levels, data);
}

/* Joins the shares of each host's slots into one. The caller frees the result. */
static int64_t *starts_of_hosts(const struct host_layout *hosts, struct shares slots)
{
    int64_t *starts = allocate((size_t)hosts->count + 1, sizeof *starts);
    for (int host = 0; host <= hosts->count; host++)
        starts[host] = shares_start(slots, hosts_first_slot(hosts, host));
    return starts;
}

/* Copies every rank's block into its slot, or out of it. */
static void copy_slots(struct schedule *schedule, const struct team *team, const struct row *row, struct shares slots,
                       bool into_slots)
{
    for (int rank = 0; rank < team->size; rank++) {
        struct array block = row_block(row, rank), slot = shares_run(slots, hosts_slot_of(team->hosts, rank), 1);
        if (slot.count)
            schedule_copy(schedule, into_slots ? slot : block, into_slots ? block : slot);
    }
}

/* Where a leader keeps blocks of a gather or a scatter: the root has every slot, and the others their hosts'. */
static struct shares slots_at_leader(struct schedule *schedule, const struct team *team, const struct levels *levels,
                                     struct array own, struct array blocks)
{
    bool is_root = team->position == levels->root;
    if (is_root && !team->hosts->ranks)
        return (struct shares){blocks, NULL};
    int64_t bytes = array_bytes(is_root ? blocks : own);
    struct array room = schedule_bytes(schedule, (is_root ? team->size : levels->host.team.size) * bytes);
    return (struct shares){array_slice(room, is_root ? 0 : -levels->host.first * bytes, bytes), NULL};
}

void plan_spread_gather(struct schedule *schedule, const struct team *team, struct array own, struct array blocks,
                        int root)
{
    struct levels levels = levels_of(team, root);
    const struct subteam *host = &levels.host;
    if (!levels.leads) {
        plan_gather(schedule, &host->team, own, blocks, levels.leader);
        return;
    }
    struct shares slots = slots_at_leader(schedule, team, &levels, own, blocks);
    plan_gather(schedule, &host->team, own, shares_run(slots, host->first, 1), levels.leader);
    schedule_wait(schedule);
    int64_t *starts = starts_of_hosts(team->hosts, slots);
    plan_gather_shares(schedule, &levels.leaders, shares_run(slots, host->first, host->team.size),
                       (struct shares){slots.first, starts}, levels.root_host);
    free(starts);
    if (team->position == root && team->hosts->ranks) {
        schedule_wait(schedule);
        copy_slots(schedule, team, &(struct row){.first = blocks}, slots, false);
    }
}

void plan_spread_scatter(struct schedule *schedule, const struct team *team, struct array blocks, struct array own,
                         int root)
{
    struct levels levels = levels_of(team, root);
    const struct subteam *host = &levels.host;
    if (!levels.leads) {
        plan_scatter(schedule, &host->team, blocks, own, levels.leader);
        return;
    }
    struct shares slots = slots_at_leader(schedule, team, &levels, own, blocks);
    struct array first = shares_run(slots, host->first, 1);
    if (team->position == root && team->hosts->ranks) {
        copy_slots(schedule, team, &(struct row){.first = blocks}, slots, true);
        /* A block that stays in place may be in memory that cannot be written. */
        if (arrays_are_same(own, array_blocks(blocks, root, 1)))
            own = array_blocks(first, levels.leader, 1);
    }
    int64_t *starts = starts_of_hosts(team->hosts, slots);
    plan_scatter_shares(schedule, &levels.leaders, (struct shares){slots.first, starts},
                        array_blocks(first, 0, host->team.size), levels.root_host);
    free(starts);
    schedule_wait(schedule);
    plan_scatter(schedule, &host->team, first, own, levels.leader);
}

/* The leaders form a ring, and pass each block on, and to their hosts, while they receive further ones. `blocks` has
 * their bytes, by slot. */
static void allgather_by_ring(struct schedule *schedule, const struct levels *levels, struct array own,
                              const struct array *blocks, int64_t total)
{
    const struct subteam *here = &levels->host;
    int host = levels->leaders.position, hosts = levels->leaders.size;
    struct stream stream = {schedule, levels, total, 0};
    for (int member = 1; levels->leads && member < here->team.size; member++, schedule_pace(schedule))
        schedule_receive(schedule, &here->team, member, blocks[here->first + member]);
    if (levels->leads)
        schedule_copy(schedule, blocks[here->first], own);
    else
        schedule_send(schedule, &here->team, 0, own);
    for (int round = 0; round < hosts; round++) {
        struct run held = hosts_slots(here->hosts, (host + hosts - round) % hosts);
        struct run coming = hosts_slots(here->hosts, (host + hosts - round - 1) % hosts);
        bool passes = levels->leads && round + 1 < hosts;
        schedule_wait(schedule);
        for (int64_t index = 0; index < max64(held.count, coming.count); index++, schedule_pace(schedule)) {
            if (index < held.count)
                stream_bytes(&stream, blocks[held.first + index]);
            if (passes && index < held.count)
                schedule_send(schedule, &levels->leaders, (host + 1) % hosts, blocks[held.first + index]);
            if (passes && index < coming.count)
                schedule_receive(schedule, &levels->leaders, (host + hosts - 1) % hosts, blocks[coming.first + index]);
        }
    }
}

void plan_spread_allgather(struct schedule *schedule, const struct team *team, struct array own, const struct row *row)
{
    const struct host_layout *hosts = team->hosts;
    struct levels levels = levels_of(team, 0);
    const struct subteam *host = &levels.host;
    int64_t total = row_bytes(row, team->size);
    bool rings = total / team->size >= RING_BLOCK_BYTES && fills_pipeline(&levels, total);
    /* A stream can put the blocks straight in their places. */
    bool streams = rings || (!levels.leads && is_staged(&levels, total) && row->first.type->direct);
    bool packs = streams ? !row->first.type->direct : hosts->ranks || !row_is_gapless(row, team->size);
    int64_t *starts = allocate_zeroed((size_t)team->size + 1, sizeof *starts);
    for (int slot = 0; slot < team->size; slot++) {
        struct array block = row_block(row, hosts_rank_in(hosts, slot));
        starts[slot + 1] = starts[slot] + (packs ? array_bytes(block) : block.count);
    }
    struct shares slots = {packs ? schedule_bytes(schedule, total) : row_block(row, 0), starts};
    struct array *blocks = streams ? allocate((size_t)team->size, sizeof *blocks) : NULL;
    for (int slot = 0; streams && slot < team->size; slot++)
        blocks[slot] =
            packs ? shares_run(slots, slot, 1) : schedule_packed(schedule, row_block(row, hosts_rank_in(hosts, slot)));
    if (rings) {
        if (!packs && arrays_are_same(own, row_block(row, team->position)))
            own = blocks[host->first + host->team.position];
        allgather_by_ring(schedule, &levels, own, blocks, total);
    } else {
        plan_gather_shares(schedule, &host->team, own, (struct shares){slots.first, starts + host->first}, 0);
        if (levels.leads) {
            int64_t *host_starts = starts_of_hosts(hosts, slots);
            plan_allgather_shares(schedule, &levels.leaders, shares_run(slots, host->first, host->team.size),
                                  (struct shares){slots.first, host_starts});
            free(host_starts);
        }
        struct stream stream = {schedule, &levels, total, 0};
        for (int slot = 0; streams && slot < team->size; slot++)
            stream_bytes(&stream, blocks[slot]);
        if (!streams)
            levels_hand_down(schedule, &levels, shares_run(slots, 0, team->size));
    }
    free(blocks);
    if (packs) {
        schedule_wait(schedule);
        copy_slots(schedule, team, row, slots, false);
    }
    free(starts);
}
