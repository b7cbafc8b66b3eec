/* Algorithms for inter-communicators. Each group works locally, and its rank 0, the leader, talks to the other. */
#include "collective/algorithms.h"

static bool leads(const struct team *team)
{
    return team->position == 0;
}

static struct array leaders_bytes(struct schedule *schedule, const struct team *team, int64_t bytes)
{
    return schedule_bytes(schedule, leads(team) ? bytes : 0);
}

static void leader_transfers(struct schedule *schedule, enum step_kind kind, const struct team *remote, int partner,
                             struct array data)
{
    if (leads(remote))
        schedule_transfer(schedule, kind, remote, partner, data);
}

/* Gives the packed blocks of all members, which the leader has. */
static struct array gather_at_leader(struct schedule *schedule, const struct team *team, struct array own)
{
    if (team->size == 1)
        return own;
    struct array all = leaders_bytes(schedule, team, team->size * array_bytes(own));
    plan_gather(schedule, team, own, array_slice(all, 0, array_bytes(own)), 0);
    schedule_wait(schedule);
    return all;
}

static struct array reduce_at_leader(struct schedule *schedule, const struct team *team, struct array input)
{
    if (team->size == 1)
        return input;
    struct array reduced = schedule_array(schedule, leads(team) ? input.count : 0, input.type);
    plan_reduce(schedule, team, input, reduced.base, 0);
    schedule_wait(schedule);
    return reduced;
}

void plan_inter_bcast(struct schedule *schedule, const struct teams *teams, struct array data, int root)
{
    if (root == MPI_ROOT) {
        schedule_send(schedule, &teams->remote, 0, data);
    } else if (root != MPI_PROC_NULL) {
        leader_transfers(schedule, STEP_RECEIVE, &teams->remote, root, data);
        schedule_wait(schedule);
        plan_bcast(schedule, &teams->local, data, 0);
    }
}

void plan_inter_rooted(struct schedule *schedule, enum step_kind at_root, const struct teams *teams, struct array own,
                       const struct row *row, int root)
{
    if (root == MPI_ROOT)
        plan_row(schedule, at_root, &teams->remote, row);
    else if (root != MPI_PROC_NULL)
        schedule_transfer(schedule, at_root == STEP_SEND ? STEP_RECEIVE : STEP_SEND, &teams->remote, root, own);
}

void plan_inter_gather(struct schedule *schedule, const struct teams *teams, struct array own, struct array blocks,
                       int root)
{
    if (array_bytes(root == MPI_ROOT ? blocks : own) >= DIRECT_BYTES)
        plan_inter_rooted(schedule, STEP_RECEIVE, teams, own, &(struct row){.first = blocks}, root);
    else if (root == MPI_ROOT)
        schedule_receive(schedule, &teams->remote, 0, array_blocks(blocks, 0, teams->remote.size));
    else if (root != MPI_PROC_NULL)
        leader_transfers(schedule, STEP_SEND, &teams->remote, root, gather_at_leader(schedule, &teams->local, own));
}

void plan_inter_scatter(struct schedule *schedule, const struct teams *teams, struct array blocks, struct array own,
                        int root)
{
    if (array_bytes(root == MPI_ROOT ? blocks : own) >= DIRECT_BYTES) {
        plan_inter_rooted(schedule, STEP_SEND, teams, own, &(struct row){.first = blocks}, root);
    } else if (root == MPI_ROOT) {
        schedule_send(schedule, &teams->remote, 0, array_blocks(blocks, 0, teams->remote.size));
    } else if (root != MPI_PROC_NULL) {
        struct array all = leaders_bytes(schedule, &teams->local, teams->local.size * array_bytes(own));
        leader_transfers(schedule, STEP_RECEIVE, &teams->remote, root, all);
        schedule_wait(schedule);
        plan_scatter(schedule, &teams->local, array_slice(all, 0, array_bytes(own)), own, 0);
    }
}

void plan_inter_allgather(struct schedule *schedule, const struct teams *teams, struct array own, struct array blocks)
{
    leader_transfers(schedule, STEP_SEND, &teams->remote, 0, gather_at_leader(schedule, &teams->local, own));
    plan_inter_bcast(schedule, teams, array_blocks(blocks, 0, teams->remote.size), 0);
}

/* Only the other team knows the sizes of this team's blocks, so its leader gathers them. */
void plan_inter_allgatherv(struct schedule *schedule, const struct teams *teams, struct array own,
                           const struct row *row)
{
    int size = teams->remote.size;
    schedule_send(schedule, &teams->remote, 0, own);
    if (leads(&teams->local))
        plan_row(schedule, STEP_RECEIVE, &teams->remote, row);
    schedule_wait(schedule);
    if (teams->local.size == 1)
        return;
    struct array packed = schedule_bytes(schedule, row_bytes(row, size));
    if (leads(&teams->local))
        plan_row_copy(schedule, row, size, packed, true);
    plan_bcast(schedule, &teams->local, packed, 0);
    schedule_wait(schedule);
    if (!leads(&teams->local))
        plan_row_copy(schedule, row, size, packed, false);
}

void plan_inter_reduce(struct schedule *schedule, const struct teams *teams, struct array input, void *result, int root)
{
    if (root == MPI_ROOT)
        schedule_receive(schedule, &teams->remote, 0, (struct array){result, input.count, input.type});
    else if (root != MPI_PROC_NULL)
        leader_transfers(schedule, STEP_SEND, &teams->remote, root, reduce_at_leader(schedule, &teams->local, input));
}

void plan_inter_allreduce(struct schedule *schedule, const struct teams *teams, struct array input, void *result)
{
    plan_inter_reduce(schedule, teams, input, NULL, 0);
    plan_inter_bcast(schedule, teams, (struct array){result, input.count, input.type}, 0);
}

void plan_inter_reduce_scatter(struct schedule *schedule, const struct teams *teams, struct shares shares, void *result)
{
    const struct team *team = &teams->local;
    struct array input = shares_run(shares, 0, team->size), own = shares_run(shares, team->position, 1);
    struct array all = schedule_array(schedule, leads(team) ? input.count : 0, input.type);
    plan_inter_reduce(schedule, teams, input, NULL, 0);
    leader_transfers(schedule, STEP_RECEIVE, &teams->remote, 0, all);
    schedule_wait(schedule);
    shares.first.base = all.base;
    own.base = result;
    plan_scatter_shares(schedule, team, shares, own, 0);
}
