/* Making, duplicating and freeing communicators, the predefined ones included. */
#include "comm/create.h"

#include "base/memory.h"
#include "collective/engine.h"
#include "collective/hosts.h"
#include "collective/shm_area.h"
#include "comm/hints.h"
#include "comm/revoke.h"
#include "comm/topology.h"
#include "job/job.h"
#include "message/core/loss.h"
#include "message/core/matching.h"
#include "message/p2p/buffered.h"
#include "message/p2p/revoke.h"
#include "object/attribute.h"
#include "object/errhandler.h"
#include "object/error.h"

#include <inttypes.h>
#include <search.h>

/* A search tree of the contexts of all communicators. */
static void *live;

static int claim_context(struct comm *comm, uint64_t context)
{
    comm->context = context;
    uint64_t **holder = tsearch(&comm->context, &live, context_compare);
    if (!holder)
        die_of_memory("another communicator");
    if (*holder == &comm->context)
        return MPI_SUCCESS;
    return fail(MPI_ERR_INTERN,
                "the new communicator drew the context %#" PRIx64 ", which is in use; repeat the call on all ranks",
                context);
}

struct comm *comm_with_context(uint64_t context)
{
    uint64_t **holder = tfind(&context, &live, context_compare);
    return holder ? CONTAINER_OF(*holder, struct comm, context) : NULL;
}

static void give_up_context(struct comm *comm)
{
    if (comm_with_context(comm->context) == comm)
        tdelete(&comm->context, &live, context_compare);
}

static void comm_destroy(struct object *object)
{
    struct comm *comm = (struct comm *)object;
    if (comm->lease)
        shm_area_release(comm);
    hosts_destroy(comm->hosts);
    send_buffer_discard(&comm->send_buffer);
    topology_release(comm);
    give_up_context(comm);
    if (comm->was_freed && messaging.is_running)
        unexpected_discard_context(comm->context);
    if (comm->local) {
        comm->local->owner = NULL;
        object_release(&comm->local->object);
    }
    if (comm->peers != comm->group)
        object_release(&comm->peers->object);
    object_release(&comm->group->object);
}

static int set_up(struct comm *comm, uint64_t context, struct group *group, struct group *remote,
                  struct errhandler *errhandler)
{
    comm->object.errhandler = object_retain(&errhandler->object);
    comm->group = group;
    comm->peers = remote ? remote : group;
    comm->session = group->session;
    comm->rank = group->rank;
    comm->size = group->size;
    comm->direct_peer_count = comm->peer_count = comm->peers->size;
    comm->direct_context = context;
    if (loss_has_happened())
        loss_mark(comm, NULL);
    return claim_context(comm, context);
}

void comm_depend_on(struct comm *comm, struct comm *owner)
{
    comm->owner = owner;
    comm->fails_with_owner = true;
    if (owner->is_revoked)
        comm_revoke_locally(comm);
    loss_mark(comm, NULL);
    if (comm->local)
        loss_mark(comm->local, NULL);
}

static struct comm *allocate_comm(void)
{
    return object_create(OBJECT_COMM, sizeof(struct comm), comm_destroy);
}

/* Gives the caller a communicator that was set up without error, and drops any other. */
static int deliver(struct comm *comm, int error, struct comm **created)
{
    if (error)
        object_release(&comm->object);
    else
        *created = comm;
    return error;
}

static int build(struct comm *comm, uint64_t context, struct group *group, struct group *remote,
                 struct errhandler *errhandler)
{
    int error = set_up(comm, context, group, remote, errhandler);
    if (!error && remote) {
        comm->local = allocate_comm();
        loss_mark(comm, NULL); /* only now do the remote members count */
        error = set_up(comm->local, context_next_seed(comm), object_retain(&group->object), NULL, errhandler);
        comm_depend_on(comm->local, comm);
    }
    if (!error)
        revocations_apply(comm);
    return error;
}

int comm_create(uint64_t context, struct group *group, struct group *remote, struct errhandler *errhandler,
                struct comm **created)
{
    struct comm *comm = allocate_comm();
    return deliver(comm, build(comm, context, group, remote, errhandler), created);
}

int comm_regroup(struct comm *comm, uint64_t context, struct group *group, struct group *remote)
{
    struct errhandler *errhandler = comm->object.errhandler;
    comm_destroy(&comm->object);
    *comm = (struct comm){.object = comm->object, .was_freed = comm->was_freed};
    int error = build(comm, context, group, remote, errhandler);
    object_release(&errhandler->object);
    return error;
}

static struct group *subgroup(struct group *all, int *ranks, int size)
{
    if (!ranks && size == all->size)
        return object_retain(&all->object);
    if (!ranks) {
        ranks = allocate((size_t)size, sizeof *ranks);
        for (int rank = 0; rank < size; rank++)
            ranks[rank] = rank;
    }
    return group_of_ranks(all, ranks, size);
}

/* For a constructor that sends nothing. The dead may have made this call before they died, so their death alone fails
 * none. But after an error this rank may have lost count of the constructors, and could get another's context. */
static int check_parent(struct comm *parent)
{
    return parent->is_revoked || parent->has_raised_loss || parent->acknowledged ? loss_check(parent) : MPI_SUCCESS;
}

int comm_create_for_topology(struct comm *parent, int color, int *ranks, int size, struct comm **created)
{
    *created = NULL;
    int error = argument_check_constructor(parent, COLLECTIVE_TOPOLOGY, NULL);
    /* After a mismatch no rank counts the call, so that they agree on later contexts. */
    uint64_t context = error ? 0 : context_derive(context_next_seed(parent), (uint64_t)color);
    if (error || (error = check_parent(parent)) || (!ranks && parent->rank >= size)) {
        free(ranks);
        return error;
    }
    return comm_create(context, subgroup(parent->group, ranks, size), NULL, parent->object.errhandler, created);
}

static int copy_comm(struct comm *comm, struct comm **created)
{
    int error = check_parent(comm);
    if (error)
        return error;
    struct group *group = object_retain(&comm->group->object);
    struct group *remote = comm_is_inter(comm) ? object_retain(&comm->peers->object) : NULL;
    struct comm *copy;
    error = comm_create(context_next_seed(comm), group, remote, comm->object.errhandler, &copy);
    if (error)
        return error;
    topology_share(comm, copy);
    return deliver(copy, attributes_copy(&comm->object, &copy->object), created);
}

static int copy_with_info(struct comm *comm, const struct info *info, struct comm **created)
{
    unsigned hints = 0;
    int error = hints_read(info, &hints);
    if (error) {
        /* The hints may be valid on other ranks, so count the call as they do. */
        context_next_seed(comm);
        return error;
    }
    error = copy_comm(comm, created);
    if (!error)
        (*created)->hints = hints;
    return error;
}

int comm_dup(struct comm *comm, struct comm **created)
{
    int error = argument_check_constructor(comm, COLLECTIVE_DUP, NULL);
    return error ? error : copy_comm(comm, created);
}

int comm_dup_with_info(struct comm *comm, const struct info *info, struct comm **created)
{
    int error = argument_check_constructor(comm, COLLECTIVE_DUP, NULL);
    return error ? error : copy_with_info(comm, info, created);
}

int comm_idup(struct comm *comm, const struct info *info, struct comm **created, struct request **request)
{
    *created = NULL;
    int error = copy_with_info(comm, info, created);
    /* The call may have succeeded on other ranks, so a failed one takes part in their check. */
    struct request *check = NULL;
    (void)argument_check_constructor(comm, COLLECTIVE_DUP, &check); /* only its request can fail */
    if (error && check)
        (void)request_abandon(check);
    if (error && comm_is_whole(comm))
        return error;
    if (!error && check) {
        *request = check;
        return MPI_SUCCESS;
    }
    *request = request_create(NULL, comm);
    if (error)
        request_fail(*request, error, "%s", error_explanation());
    request_complete(*request);
    return MPI_SUCCESS;
}

int comm_prepare_free(struct comm *comm)
{
    comm->was_freed = !comm->object.predefined;
    int error = attributes_delete_all(&comm->object);
    return error ? error : send_buffer_release(&comm->send_buffer);
}

static int predefine(struct comm *comm, MPI_Comm handle, const char *name, struct group *group)
{
    object_predefine(&comm->object, OBJECT_COMM, (uintptr_t)handle);
    object_set_default_name(&comm->object, name);
    uint64_t context = context_derive(mix64(job.first_id.high) ^ job.first_id.low, handle == MPI_COMM_SELF);
    context = context_in_channel(context, handle == MPI_COMM_SELF ? CHANNELS / 2 : 0);
    return build(comm, context, group, NULL, errhandler_initial());
}

int comm_predefine_all(void)
{
    static struct comm world, self;
    comm_world = &world;
    comm_self = &self;
    int error = predefine(&self, MPI_COMM_SELF, "MPI_COMM_SELF", group_of_range(job.rank, 1, 1));
    return error ? error : predefine(&world, MPI_COMM_WORLD, "MPI_COMM_WORLD", group_of_range(0, 1, job.size));
}

static void undefine(struct comm **comm)
{
    object_undefine(&(*comm)->object);
    comm_destroy(&(*comm)->object);
    *comm = NULL;
}

void comm_undefine_all(void)
{
    undefine(&comm_world);
    undefine(&comm_self);
}
