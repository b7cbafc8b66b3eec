/* Hierarchical algorithms for a team on several hosts: one of the flat algorithms runs within each host, and one among
 * the hosts' leaders. The root leads its host, and the first rank leads every other. */
#include "base/memory.h"
#include "collective/algorithms.h"
#include "collective/hosts.h"

/* Members at equal distances in the list of slots. */
struct subteam {
    struct team team;
    const struct host_layout *hosts;
    int first, stride;
};

static int rank_in_subteam(const struct team *team, int position)
{
    const struct subteam *subteam = CONTAINER_OF(team, const struct subteam, team);
    return hosts_rank_in(subteam->hosts, subteam->first + position * subteam->stride);
}

/* One member's view of the two levels. */
struct levels {
    struct subteam host;
    struct team leaders; /* its position is this host's number, whether this member leads or not */
    int leader;          /* its position in `host` */
    int root, root_host;
    bool leads;
};

static int rank_of_leader(const struct team *team, int host)
{
    const struct levels *levels = CONTAINER_OF(team, const struct levels, leaders);
    const struct host_layout *hosts = levels->host.hosts;
    return host == levels->root_host ? levels->root : hosts_rank_in(hosts, hosts_first_slot(hosts, host));
}

static struct levels levels_of(const struct team *team, int root)
{
    const struct host_layout *hosts = team->hosts;
    int slot = hosts_slot_of(hosts, team->position), host = hosts_holding(hosts, slot);
    int root_slot = hosts_slot_of(hosts, root), root_host = hosts_holding(hosts, root_slot);
    int first = hosts_first_slot(hosts, host), leader = host == root_host ? root_slot - first : 0;
    struct team here = {.size = hosts_first_slot(hosts, host + 1) - first,
                        .position = slot - first,
                        .rank_at = rank_in_subteam,
                        .oversubscribed = team->own_host_is_oversubscribed};
    struct team leaders = {.size = hosts->count, .position = host, .rank_at = rank_of_leader, .distant = true};
    return (struct levels){{here, hosts, first, 1}, leaders, leader, root, root_host, here.position == leader};
}

static void bcast_on_host(struct schedule *schedule, const struct levels *levels, struct array data)
{
    schedule_wait(schedule);
    plan_bcast(schedule, &levels->host.team, data, levels->leader);
}

void plan_spread_barrier(struct schedule *schedule, const struct team *team)
{
    struct levels levels = levels_of(team, 0);
    struct array nothing = {NULL, 0, datatype_byte};
    plan_gather(schedule, &levels.host.team, nothing, nothing, 0);
    schedule_wait(schedule);
    if (levels.leads)
        plan_barrier(schedule, &levels.leaders);
    bcast_on_host(schedule, &levels, nothing);
}

void plan_spread_bcast(struct schedule *schedule, const struct team *team, struct array data, int root)
{
    struct levels levels = levels_of(team, root);
    if (levels.leads)
        plan_bcast(schedule, &levels.leaders, data, levels.root_host);
    bcast_on_host(schedule, &levels, data);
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

void plan_spread_allgather(struct schedule *schedule, const struct team *team, struct array own, const struct row *row)
{
    const struct host_layout *hosts = team->hosts;
    struct levels levels = levels_of(team, 0);
    const struct subteam *host = &levels.host;
    bool packs = hosts->ranks || !row_is_gapless(row, team->size);
    int64_t *starts = allocate_zeroed((size_t)team->size + 1, sizeof *starts);
    for (int slot = 0; slot < team->size; slot++) {
        struct array block = row_block(row, hosts_rank_in(hosts, slot));
        starts[slot + 1] = starts[slot] + (packs ? array_bytes(block) : block.count);
    }
    struct shares slots = {packs ? schedule_bytes(schedule, starts[team->size]) : row_block(row, 0), starts};
    plan_gather_shares(schedule, &host->team, own, (struct shares){slots.first, starts + host->first}, 0);
    if (levels.leads) {
        int64_t *host_starts = starts_of_hosts(hosts, slots);
        plan_allgather_shares(schedule, &levels.leaders, shares_run(slots, host->first, host->team.size),
                              (struct shares){slots.first, host_starts});
        free(host_starts);
    }
    bcast_on_host(schedule, &levels, shares_run(slots, 0, team->size));
    if (packs) {
        schedule_wait(schedule);
        copy_slots(schedule, team, row, slots, false);
    }
    free(starts);
}

void plan_allreduce_by_leaders(struct schedule *schedule, const struct team *team, struct array input, void *result)
{
    struct levels levels = levels_of(team, 0);
    struct array total = {result, input.count, input.type};
    plan_reduce(schedule, &levels.host.team, input, result, 0);
    schedule_wait(schedule);
    if (levels.leads)
        plan_allreduce(schedule, &levels.leaders, total, result);
    bcast_on_host(schedule, &levels, total);
}

void plan_allreduce_by_lanes(struct schedule *schedule, const struct team *team, struct array input, void *result)
{
    struct levels levels = levels_of(team, 0);
    struct subteam lane = {levels.leaders, team->hosts, levels.host.team.position, team->hosts->subtree};
    lane.team.rank_at = rank_in_subteam;
    plan_allreduce_by_halving(schedule, &levels.host.team, &lane.team, input, result);
}
