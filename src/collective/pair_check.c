/* For checking mode, where blocks differ from pair to pair. A description of each block travels as the block will, and
 * its receiver compares it with its own. The ranks then gather what they have found, so that all fail alike. */
#include "collective/call.h"
#include "collective/device_call.h"
#include "datatype/signature.h"
#include "message/core/origin.h"

#include <stdio.h>

struct block_description {
    struct message_origin origin;
    int64_t bytes;
    uint32_t signature;
    int32_t rank; /* as errors name it; negative where no block has come */
};

struct block_pair {
    struct block_description sent, received;
    int64_t error;
};

/* The data of the step that compares them. */
struct own_blocks {
    struct block_pair first_mismatch;
    bool are_shares; /* of a reduce-scatter, which each member describes for itself and for all */
    int count;
    struct block_description descriptions[]; /* `count` that are expected, then as many that have come */
};

static void describe_blocks(struct block_description *blocks, int count, const struct row *row,
                            const struct datatype *declared, const struct comm *comm)
{
    struct message_origin origin = origin_of_call();
    for (int index = 0; index < count; index++) {
        struct array block = row_block(row, index);
        uint32_t signature = signature_of_data(declared && !row->types ? declared : block.type, array_bytes(block));
        blocks[index] = (struct block_description){origin, array_bytes(block), signature,
                                                   comm_is_inter(comm) ? job.rank : comm->rank};
    }
}

static int find_mismatch(struct array data, char *why UNUSED)
{
    struct own_blocks *own = data.base;
    for (int index = 0; index < own->count && !own->first_mismatch.error; index++) {
        struct block_description expected = own->descriptions[index], come = own->descriptions[own->count + index];
        int error = come.bytes != expected.bytes                            ? MPI_ERR_TRUNCATE
                    : !signatures_agree(come.signature, expected.signature) ? MPI_ERR_TYPE
                                                                            : MPI_SUCCESS;
        if (error && come.rank >= 0)
            own->first_mismatch = own->are_shares ? (struct block_pair){expected, come, error}
                                                  : (struct block_pair){come, expected, error};
    }
    return MPI_SUCCESS;
}

static int explain_mismatch(struct array gathered, char *why)
{
    const struct block_pair *pair = gathered.base, *last = pair + gathered.count / (int64_t)sizeof *pair - 1;
    while (!pair->error && pair < last)
        pair++;
    const struct block_description *sent = &pair->sent, *received = &pair->received;
    char one[SIGNATURE_TEXT_BYTES], other[SIGNATURE_TEXT_BYTES];
    if (pair->error == MPI_ERR_TYPE)
        (void)snprintf(why, ARGUMENT_CHECK_TEXT_BYTES,
                       "in %s, rank %d sends %" PRId64 " bytes as %s, but rank %d receives them as %s",
                       sent->origin.call, sent->rank, sent->bytes, signature_text(sent->signature, one), received->rank,
                       signature_text(received->signature, other));
    else if (pair->error)
        (void)snprintf(why, ARGUMENT_CHECK_TEXT_BYTES,
                       "in %s, rank %d sends %" PRId64 " bytes to rank %d, whose count and datatype make %" PRId64
                       " bytes; they must be equal",
                       sent->origin.call, sent->rank, sent->bytes, received->rank, received->bytes);
    if (pair->error)
        origins_report_mismatch(&sent->origin, &received->origin, why);
    return (int)pair->error;
}

static struct array array_at(void *base, size_t bytes)
{
    return (struct array){base, (int64_t)bytes, datatype_byte};
}

static void plan_descriptions(struct schedule *schedule, struct comm *comm, enum collective_kind kind, int root,
                              struct array out, struct array in)
{
    struct teams teams = teams_of(comm);
    struct row outgoing = {.first = out}, incoming = {.first = in};
    bool is_inter = comm_is_inter(comm), gathers = kind == COLLECTIVE_GATHERV;
    if (gathers || kind == COLLECTIVE_SCATTERV) {
        enum step_kind at_root = gathers ? STEP_RECEIVE : STEP_SEND;
        if (is_inter)
            plan_inter_rooted(schedule, at_root, &teams, gathers ? out : in, gathers ? &incoming : &outgoing, root);
        else
            plan_rooted(schedule, at_root, &teams.local, gathers ? out : in, gathers ? &incoming : &outgoing, root);
    } else if (kind == COLLECTIVE_NEIGHBORS) {
        plan_neighbors(schedule, &teams.local, comm->neighbors, &outgoing, &incoming);
    } else if (kind == COLLECTIVE_ALLTOALLV && is_inter) {
        plan_exchange(schedule, &teams.remote, (int)max64(comm->size, comm->peer_count), &outgoing, &incoming);
    } else if (kind == COLLECTIVE_ALLTOALLV) {
        plan_alltoall(schedule, &teams.local, out, in);
    } else if (is_inter && kind != COLLECTIVE_REDUCE_SCATTER) {
        plan_inter_allgather(schedule, &teams, out, in);
    } else {
        plan_allgather(schedule, &teams.local, out, in);
    }
    schedule_wait(schedule);
}

void pair_check_prepend(struct schedule *schedule, struct comm *comm, enum collective_kind kind, int root,
                        const struct row *sent, const struct row *received)
{
    if (!argument_check_applies(comm))
        return;
    int at_root = collective_is_root(root, comm) ? comm->peer_count : 0, share = collective_has_share(root);
    int sent_count = kind == COLLECTIVE_ALLTOALLV ? comm->peer_count : 1;
    int count = kind == COLLECTIVE_REDUCE_SCATTER ? comm->size : comm->peer_count;
    if (kind == COLLECTIVE_GATHERV || kind == COLLECTIVE_SCATTERV) {
        sent_count = kind == COLLECTIVE_GATHERV ? share : at_root;
        count = kind == COLLECTIVE_GATHERV ? at_root : share;
    } else if (kind == COLLECTIVE_NEIGHBORS) {
        sent_count = collective_destinations(comm);
        count = collective_sources(comm);
    }
    size_t each = sizeof(struct block_description), own_steps = schedule->length;
    struct own_blocks *own = schedule_notes(schedule, 1, sizeof *own + (2 * (size_t)count + (size_t)sent_count) * each);
    struct block_description *come = own->descriptions + count, *out = come + count;
    own->count = count;
    own->are_shares = kind == COLLECTIVE_REDUCE_SCATTER;
    /* The blocks of a call on GPU memory may have been packed. */
    const struct device_call *call = device_call_is_waiting(comm) ? comm->device_call : NULL;
    describe_blocks(own->descriptions, count, received, call ? call->received : NULL, comm);
    describe_blocks(out, sent_count, sent, call ? call->sent : NULL, comm);
    for (int index = 0; index < count; index++)
        come[index].rank = -1;

    int in_flight = schedule->in_flight;
    schedule->in_flight = 0;
    plan_descriptions(schedule, comm, kind, root, array_at(out, each), array_at(come, each));
    schedule_append(schedule, STEP_COMPARE, array_at(own, 0))->compare = find_mismatch;
    argument_check_insert(schedule, comm, own_steps, array_at(&own->first_mismatch, sizeof own->first_mismatch),
                          explain_mismatch);
    schedule->in_flight = in_flight; /* The call's own steps are last again, and a copy to a GPU must wait for them. */
}
