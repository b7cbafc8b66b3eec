/* The check is an allgather, so it synchronizes the ranks, and all reach the same result. */
#include "collective/engine.h"

#include "base/memory.h"
#include "collective/call.h"
#include "collective/numbering.h"
#include "datatype/signature.h"

#include <stdio.h>

struct arguments {
    struct message_origin origin;
    int64_t bytes;
    uint32_t signatures[2]; /* of what it sends, and of what it receives */
    int32_t rank, root;
    uint8_t kind, op;
    bool is_idle; /* it has given MPI_PROC_NULL as the root */
    bool is_internal;
};

static uint32_t signature_for(const struct agreement *agreement, const struct datatype *type)
{
    if (!type)
        return SIGNATURE_UNTYPED;
    bool blocks_differ = agreement->kind == COLLECTIVE_GATHERV || agreement->kind == COLLECTIVE_SCATTERV;
    return blocks_differ ? signature_of_any_count(type) : signature_of_data(type, agreement->bytes);
}

/* Ranks repeat in the two groups of an inter-communicator, so ranks in the job are compared instead. */
static void adapt_to_two_groups(struct arguments *arguments, const struct comm *comm, enum collective_kind kind)
{
    bool is_rooted = kind == COLLECTIVE_BCAST || kind == COLLECTIVE_REDUCE || kind == COLLECTIVE_GATHER ||
                     kind == COLLECTIVE_SCATTER || kind == COLLECTIVE_GATHERV || kind == COLLECTIVE_SCATTERV;
    arguments->rank = job.rank;
    arguments->is_idle = is_rooted && arguments->root == MPI_PROC_NULL;
    if (is_rooted && !arguments->is_idle)
        arguments->root = arguments->root == MPI_ROOT ? job.rank : group_peer(comm->peers, arguments->root);
    /* In these, each group may send another type. */
    if (arguments->is_idle || kind == COLLECTIVE_ALLGATHER || kind == COLLECTIVE_ALLTOALL)
        arguments->signatures[0] = arguments->signatures[1] = SIGNATURE_UNTYPED;
}

static void record_arguments(struct arguments *arguments, const struct comm *comm, const struct agreement *agreement,
                             const struct op *op, enum form form)
{
    *arguments = (struct arguments){
        .origin = origin_of_call(),
        .bytes = agreement->bytes,
        .signatures = {signature_for(agreement, agreement->sent), signature_for(agreement, agreement->received)},
        .rank = comm->rank,
        .root = agreement->root,
        .kind = (uint8_t)agreement->kind,
        .op = op ? op->code : OP_USER,
        .is_internal = form == FORM_INTERNAL};
    if (comm_is_inter(comm))
        adapt_to_two_groups(arguments, comm, agreement->kind);
}

static void move_to_end(struct schedule *schedule, size_t count)
{
    struct step *old = duplicate(schedule->steps, schedule->length, sizeof *old);
    for (size_t at = 0; at < schedule->length; at++)
        schedule->steps[at] = old[(at + count) % schedule->length];
    free(old);
}

void argument_check_insert(struct schedule *schedule, struct comm *comm, size_t own_steps, struct array own,
                           comparison *compare)
{
    struct teams teams = teams_of(comm);
    int64_t remote_size = comm_is_inter(comm) ? comm->peer_count : 0;
    bool is_second = group_peer(comm->peers, 0) < group_peer(comm->group, 0);
    struct array all = schedule_bytes(schedule, (comm->size + remote_size) * own.count);
    struct array first = array_slice(all, 0, own.count);
    plan_allgather(schedule, &teams.local, own, array_blocks(first, is_second ? remote_size : 0, 1));
    schedule_wait(schedule);
    if (remote_size)
        plan_inter_allgather(schedule, &teams, own, array_blocks(first, is_second ? 0 : comm->size, 1));
    schedule_wait(schedule);
    schedule_append(schedule, STEP_COMPARE, all)->compare = compare;
    move_to_end(schedule, own_steps);
}

static int compare_arguments(const struct arguments *first, const struct arguments *other, char *why)
{
    size_t room = ARGUMENT_CHECK_TEXT_BYTES;
    if (other->kind != first->kind || other->is_internal != first->is_internal) {
        (void)snprintf(why, room, "rank %d calls %s where rank %d calls %s; all ranks must make the same calls",
                       first->rank, first->origin.call, other->rank, other->origin.call);
        return MPI_ERR_NOT_SAME;
    }
    if (other->is_idle)
        return MPI_SUCCESS;
    if (other->root != first->root) {
        (void)snprintf(why, room, "rank %d gives %s the root %d, but rank %d the root %d", first->rank,
                       first->origin.call, first->root, other->rank, other->root);
        return MPI_ERR_NOT_SAME;
    }
    if (other->op != first->op) {
        (void)snprintf(why, room, "rank %d gives %s %s, but rank %d %s", first->rank, first->origin.call,
                       op_name(first->op), other->rank, op_name(other->op));
        return MPI_ERR_NOT_SAME;
    }
    if (other->bytes != first->bytes) {
        (void)snprintf(why, room,
                       "rank %d gives %s a count and a datatype that make %" PRId64 " bytes, but rank %d %" PRId64
                       " bytes",
                       first->rank, first->origin.call, first->bytes, other->rank, other->bytes);
        return MPI_ERR_TRUNCATE;
    }
    return MPI_SUCCESS;
}

static int compare_types(const struct arguments *gathered, int size, char *why)
{
    static const char *const roles[] = {"send", "receive"};
    uint32_t first = SIGNATURE_UNTYPED;
    for (int at = 0, first_at = 0; at < 2 * size; at++) {
        uint32_t signature = gathered[at / 2].signatures[at % 2];
        if (first == SIGNATURE_UNTYPED) {
            first = signature;
            first_at = at;
        }
        if (signatures_agree(first, signature))
            continue;
        char one[SIGNATURE_TEXT_BYTES], other[SIGNATURE_TEXT_BYTES];
        bool has_roles = first_at % 2 || at % 2;
        (void)snprintf(why, ARGUMENT_CHECK_TEXT_BYTES, "rank %d gives %s %s%s%s, but rank %d %s%s%s",
                       gathered[first_at / 2].rank, gathered[first_at / 2].origin.call, signature_text(first, one),
                       has_roles ? " to " : "", has_roles ? roles[first_at % 2] : "", gathered[at / 2].rank,
                       signature_text(signature, other), has_roles ? " to " : "", has_roles ? roles[at % 2] : "");
        origins_report_mismatch(&gathered[first_at / 2].origin, &gathered[at / 2].origin, why);
        return MPI_ERR_TYPE;
    }
    return MPI_SUCCESS;
}

static int compare_all(struct array gathered, char *why)
{
    const struct arguments *all = gathered.base, *first = all;
    int size = (int)(gathered.count / (int64_t)sizeof *all);
    while (first->is_idle && first + 1 < all + size)
        first++;
    for (int at = 0; at < size; at++) {
        int error = compare_arguments(first, all + at, why);
        if (error) {
            origins_report_mismatch(&first->origin, &all[at].origin, why);
            return error;
        }
    }
    return compare_types(all, size, why);
}

void argument_check_prepend(struct schedule *schedule, struct comm *comm, const struct agreement *agreement,
                            enum form form)
{
    struct array own = schedule_bytes(schedule, sizeof(struct arguments));
    if (own.base)
        record_arguments(own.base, comm, agreement, schedule->op, form);
    schedule->in_flight = 0;
    argument_check_insert(schedule, comm, schedule->length, own, compare_all);
}

struct message_origin argument_check_finalize_of(int peer)
{
    const struct unexpected *message = matching_find_unexpected(
        &(struct envelope){collective_context(comm_world, FINAL_NUMBER), peer, collective_tag(FINAL_NUMBER)});
    size_t count = message ? message->arrived / sizeof(struct arguments) : 0;
    for (size_t at = 0; at < count; at++) {
        struct arguments arguments;
        memcpy(&arguments, message->data + at * sizeof arguments, sizeof arguments);
        if (arguments.origin.rank == peer)
            return arguments.origin;
    }
    return (struct message_origin){.rank = peer, "MPI_Finalize"};
}

/* With fault tolerance, such a call must succeed though a member has died. */
int argument_check_constructor(struct comm *comm, enum collective_kind kind, struct request **request)
{
    if (!CHECKS_FULLY || !argument_check_applies(comm) || settings.fault_tolerance || !comm_is_whole(comm))
        return MPI_SUCCESS;
    return engine_launch(engine_schedule(), comm, (struct agreement){.kind = kind},
                         request ? FORM_NONBLOCKING : FORM_INTERNAL, request);
}
