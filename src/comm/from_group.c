/* MPI_Comm_create, MPI_Comm_create_group and MPI_Comm_create_from_group. */
#include "comm/from_group.h"

#include "base/memory.h"
#include "collective/engine.h"
#include "comm/create.h"
#include "comm/group_wire.h"
#include "comm/hints.h"
#include "job/job.h"
#include "message/core/loss.h"
#include "object/errhandler.h"
#include "object/error.h"

#include <string.h>

static int check_subset(const struct group *group, const struct comm *comm)
{
    for (int rank = 0; rank < group->size; rank++)
        if (group_rank_of(comm->group, group_peer(group, rank)) == MPI_UNDEFINED)
            return fail(MPI_ERR_GROUP, "rank %d of group is no member of the communicator's group", rank);
    return MPI_SUCCESS;
}

int comm_create_subset(struct comm *comm, struct group *group, struct comm **created)
{
    bool member = group->rank != MPI_UNDEFINED;
    int error = check_subset(group, comm);
    if (comm_is_inter(comm))
        return error ? error : comm_split(comm, member ? 0 : MPI_UNDEFINED, group->rank, created);
    *created = NULL;
    if (!error && (error = argument_check_constructor(comm, COLLECTIVE_SUBSET, NULL)))
        return error;
    uint64_t seed = context_next_seed(comm);
    if (error || (error = loss_check(comm)) || !member)
        return error;
    /* Ranks may name different groups, which are then disjoint. */
    uint64_t context = context_derive(seed, (uint64_t)group_rank_of(comm->group, group_peer(group, 0)));
    return comm_create(context, object_retain(&group->object), NULL, comm->object.errhandler, created);
}

/* Later calls with the same arguments share this temporary context, and are kept apart only by the order of messages.
 * So nothing but the one broadcast below may use it: a fast rank's different collective would look like a mismatch. */
static int comm_for_setup(struct group *group, uint64_t seed, int tag, struct comm **setup)
{
    size_t bytes;
    void *members = group_write(group, &bytes);
    uint64_t context = context_for_setup(SETUP_GROUP, context_absorb(seed, members, bytes), tag);
    free(members);
    if (comm_create(context, object_retain(&group->object), NULL, errhandler_initial(), setup) == MPI_SUCCESS)
        return MPI_SUCCESS;
    return fail(MPI_ERR_TAG, "another thread is making a communicator from the same group with the same tag; "
                             "concurrent calls need different tags");
}

int comm_create_among(struct comm *parent, struct group *group, uint64_t seed, int tag, struct errhandler *errhandler,
                      struct comm **created)
{
    *created = NULL;
    if (group->rank == MPI_UNDEFINED)
        return MPI_SUCCESS;
    job_count_on(group_peer(group, (group->rank + 1) % group->size));
    struct comm *setup;
    int error = comm_for_setup(group, seed, tag, &setup);
    if (error)
        return error;
    setup->owner = parent;
    /* While this thread waits, another may give up the program's reference. */
    object_retain(&errhandler->object);
    uint64_t context = group->rank == 0 ? context_draw() : 0;
    error = collective_bcast_bytes(&context, sizeof context, 0, setup);
    if (!error)
        error = comm_create(context, object_retain(&group->object), NULL, errhandler, created);
    object_release(&errhandler->object);
    object_release(&setup->object);
    return error;
}

int comm_create_group(struct comm *comm, struct group *group, int tag, struct comm **created)
{
    int error = check_subset(group, comm);
    if (!error && comm->is_revoked)
        error = loss_refuse(comm);
    return error ? error : comm_create_among(comm, group, comm->context, tag, comm->object.errhandler, created);
}

int group_call_read(const char *tag, const struct info *info, struct errhandler *errhandler, struct group_call *call)
{
    size_t length = strlen(tag);
    *call = (struct group_call){context_absorb(0, tag, length), 0, errhandler ? errhandler : errhandler_initial()};
    if (length > MPI_MAX_STRINGTAG_LEN)
        return fail(MPI_ERR_ARG, "stringtag has %zu characters, but may have %d", length, MPI_MAX_STRINGTAG_LEN);
    int error = errhandler_check(call->errhandler, OBJECT_COMM);
    return error ? error : hints_read(info, &call->hints);
}

int comm_create_from_group(struct group *group, const char *tag, const struct info *info, struct errhandler *errhandler,
                           struct comm **created)
{
    struct group_call call;
    int error = group_call_read(tag, info, errhandler, &call);
    if (!error)
        error = comm_create_among(NULL, group, call.seed, 0, call.errhandler, created);
    if (!error && *created)
        (*created)->hints = call.hints;
    return error;
}
