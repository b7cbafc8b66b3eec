/* The algorithms. Each appends one member's steps to a schedule, and chooses by values that all members share.
 *
 * `blocks` is the first of a row of equal blocks, one for each position. Data that is in place is passed as the place
 * where it is. An algorithm may leave transfers in flight, so wait before appending steps that depend on them. Bench
 * rows that end in a bare size are in the suite `sweep`; on one host, run it with transports=tcp. */
#pragma once

#include "collective/row.h"
#include "message/core/wire.h"
#include "object/comm.h"

/* Blocks this large go direct, since forwarding costs more than it saves. Bench row: "gather 8192". */
enum { DIRECT_BYTES = 8192 };

void plan_barrier(struct schedule *schedule, const struct team *team);
void plan_bcast(struct schedule *schedule, const struct team *team, struct array data, int root);

/* `blocks` matters only at the root. */
void plan_gather(struct schedule *schedule, const struct team *team, struct array own, struct array blocks, int root);
void plan_scatter(struct schedule *schedule, const struct team *team, struct array blocks, struct array own, int root);

/* Every member knows the sizes of the shares, and the root has their memory. */
void plan_gather_shares(struct schedule *schedule, const struct team *team, struct array own, struct shares shares,
                        int root);
void plan_scatter_shares(struct schedule *schedule, const struct team *team, struct shares shares, struct array own,
                         int root);

void plan_allgather_shares(struct schedule *schedule, const struct team *team, struct array own, struct shares shares);
void plan_allgatherv(struct schedule *schedule, const struct team *team, struct array own, const struct row *row);
void plan_allgather(struct schedule *schedule, const struct team *team, struct array own, struct array blocks);
void plan_alltoall(struct schedule *schedule, const struct team *team, struct array outgoing, struct array incoming);

/* In place, if both rows are the same object. */
void plan_alltoallv(struct schedule *schedule, const struct team *team, const struct row *outgoing,
                    const struct row *incoming);

/* These combine with the schedule's op, all in one tree: it joins aligned power-of-two blocks of positions, the lower
 * block on the left. `result` is laid out like `input`. */
void plan_reduce(struct schedule *schedule, const struct team *team, struct array input, void *result, int root);
void plan_allreduce(struct schedule *schedule, const struct team *team, struct array input, void *result);
void plan_reduce_scatter(struct schedule *schedule, const struct team *team, struct shares shares, void *result);
void plan_scan(struct schedule *schedule, const struct team *team, struct array input, void *result, bool inclusive);

/* With `lane`, the team's size is a power of two, and each member also reduces its piece over the team `lane`. */
void plan_allreduce_by_halving(struct schedule *schedule, const struct team *team, const struct team *lane,
                               struct array input, void *result);

/* The hierarchical algorithms, which those above use for a team with `hosts`. */
void plan_spread_barrier(struct schedule *schedule, const struct team *team);
void plan_spread_bcast(struct schedule *schedule, const struct team *team, struct array data, int root);
void plan_spread_gather(struct schedule *schedule, const struct team *team, struct array own, struct array blocks,
                        int root);
void plan_spread_scatter(struct schedule *schedule, const struct team *team, struct array blocks, struct array own,
                         int root);
void plan_spread_allgather(struct schedule *schedule, const struct team *team, struct array own, const struct row *row);
void plan_spread_reduce(struct schedule *schedule, const struct team *team, struct array input, void *result, int root);
void plan_allreduce_by_leaders(struct schedule *schedule, const struct team *team, struct array input, void *result);

/* A lane is the members with one local rank. The first needs hosts of one full subtree each; the second only that ranks
 * are in blocks, with at least `lanes` on each host, and that each segment has an element for each lane of each host.
 */
void plan_allreduce_by_lanes(struct schedule *schedule, const struct team *team, struct array input, void *result);
void plan_allreduce_by_pipeline(struct schedule *schedule, const struct team *team, struct array input, void *result,
                                int lanes, int64_t segments);

/* Like plan_exchange, but blocks of up to `limit` bytes go in parcels, each for `group_size` members of a host. */
void plan_exchange_by_hosts(struct schedule *schedule, const struct team *team, const struct row *outgoing,
                            const struct row *incoming, int limit, int group_size);

/* Sends or receives the block of every other member. */
void plan_row(struct schedule *schedule, enum step_kind kind, const struct team *team, const struct row *row);

/* Copies the `size` blocks of a row into `packed`, or out of it. */
void plan_row_copy(struct schedule *schedule, const struct row *row, int size, struct array packed, bool packs);

/* MPI_Gatherv if `at_root` is STEP_RECEIVE, or else MPI_Scatterv. Only the root knows the sizes, so nothing can be
 * forwarded. */
void plan_rooted(struct schedule *schedule, enum step_kind at_root, const struct team *team, struct array own,
                 const struct row *row, int root);

/* Exchanges a block with every member: in place, if both rows are the same object. `turns` is the size of the team, or
 * of the larger of two. */
void plan_exchange(struct schedule *schedule, const struct team *team, int turns, const struct row *outgoing,
                   const struct row *incoming);

/* These rows have a block for each neighbour. */
void plan_neighbors(struct schedule *schedule, const struct team *team, const struct neighbors *neighbors,
                    const struct row *outgoing, const struct row *incoming);

/* Between the groups of an inter-communicator. `root` is MPI_ROOT, MPI_PROC_NULL or a position in the remote team. */
struct teams {
    struct team local, remote;
};

void plan_inter_bcast(struct schedule *schedule, const struct teams *teams, struct array data, int root);
void plan_inter_gather(struct schedule *schedule, const struct teams *teams, struct array own, struct array blocks,
                       int root);
void plan_inter_scatter(struct schedule *schedule, const struct teams *teams, struct array blocks, struct array own,
                        int root);
void plan_inter_allgather(struct schedule *schedule, const struct teams *teams, struct array own, struct array blocks);
void plan_inter_allgatherv(struct schedule *schedule, const struct teams *teams, struct array own,
                           const struct row *row);
void plan_inter_reduce(struct schedule *schedule, const struct teams *teams, struct array input, void *result,
                       int root);
void plan_inter_allreduce(struct schedule *schedule, const struct teams *teams, struct array input, void *result);
void plan_inter_reduce_scatter(struct schedule *schedule, const struct teams *teams, struct shares shares,
                               void *result);

/* A gather or a scatter of any row, as the root receives or sends. */
void plan_inter_rooted(struct schedule *schedule, enum step_kind at_root, const struct teams *teams, struct array own,
                       const struct row *row, int root);
