/* Spreads revocations by floods, which outlive their communicators. Without fault_tolerance, a rank that computes would
 * not pass a notice on, so the revoker tells each member itself. */
#include "comm/revoke.h"

#include "base/memory.h"
#include "base/settings.h"
#include "comm/create.h"
#include "comm/flood.h"
#include "comm/survivors.h"
#include "message/core/active_message.h"
#include "message/core/matching.h"
#include "message/core/race.h"
#include "message/inspect/inspect.h"
#include "message/p2p/revoke.h"

#include <search.h>
#include <stdio.h>

/* A message's argument is this, or a flood_kind. */
enum { DIRECT_NOTICE = FLOOD_KINDS };

struct revocation {
    struct list link;
    uint64_t context;
    struct survivors survivors;
    struct flood flood;
};

static struct list spreading = LIST_EMPTY(spreading);
static void *awaited_contexts; /* a search tree of those that are revoked, but do not exist here yet */

static void send_to_peer(int peer, uint64_t context, int kind)
{
    survivors_send(AM_REVOKE, &(struct active_message){.peer = peer, .subject = context, .argument = kind});
}

static void send_to_member(struct flood *flood, int member, enum flood_kind kind)
{
    struct revocation *revocation = CONTAINER_OF(flood, struct revocation, flood);
    send_to_peer(survivors_peer(&revocation->survivors, member), revocation->context, kind);
}

static void destroy(struct revocation *revocation)
{
    list_remove(&revocation->link);
    survivors_close(&revocation->survivors);
    free(revocation);
}

static void follow_up(struct revocation *revocation)
{
    if (revocation->flood.is_over)
        destroy(revocation);
    else
        survivors_watch(&revocation->survivors);
}

static void advance(struct survivors *survivors)
{
    struct revocation *revocation = CONTAINER_OF(survivors, struct revocation, survivors);
    flood_advance(&revocation->flood);
    follow_up(revocation);
}

/* The local effect may end the last request that holds a freed communicator, so it comes last. */
static struct revocation *begin(struct comm *comm)
{
    struct revocation *revocation = allocate_zeroed(1, sizeof *revocation);
    revocation->context = comm->context;
    survivors_open(&revocation->survivors, comm, advance);
    revocation->flood = (struct flood){.tree = &revocation->survivors.tree, .send = send_to_member};
    list_append(&spreading, &revocation->link);
    comm_revoke_locally(comm);
    return revocation;
}

int comm_revoke(struct comm *comm)
{
    if (comm->is_revoked)
        return MPI_SUCCESS;
    struct revocation *revocation = begin(comm);
    struct survivors *survivors = &revocation->survivors;
    if (settings.fault_tolerance) {
        advance(survivors);
    } else {
        for (int member = 0; member < survivors->tree.size; member++)
            if (member != survivors->tree.self)
                send_to_peer(survivors_peer(survivors, member), revocation->context, DIRECT_NOTICE);
        destroy(revocation);
    }
    progress_overlap();
    return MPI_SUCCESS;
}

void revocations_apply(struct comm *comm)
{
    uint64_t **place = tfind(&comm->context, &awaited_contexts, context_compare);
    if (likely(!place))
        return;
    uint64_t *context = *place;
    tdelete(context, &awaited_contexts, context_compare);
    free(context);
    if (settings.fault_tolerance)
        comm_revoke(comm);
    else
        comm_revoke_locally(comm);
}

static void remember(uint64_t context)
{
    if (unexpected_context_was_freed(context) || tfind(&context, &awaited_contexts, context_compare))
        return;
    if (!tsearch(duplicate(&context, 1, sizeof context), &awaited_contexts, context_compare))
        die_of_memory("another revocation");
}

static struct revocation *find(uint64_t context)
{
    LIST_FOR_EACH(link, &spreading)
        if (CONTAINER_OF(link, struct revocation, link)->context == context)
            return CONTAINER_OF(link, struct revocation, link);
    return NULL;
}

/* Returns the flood that it begins, if any. One that is revoked here, but no longer spreading, is revoked everywhere.
 */
static struct revocation *on_first_notice(const struct active_message *message, bool is_direct)
{
    struct comm *comm = comm_with_context(message->subject);
    if (comm && !comm->is_revoked && !is_direct)
        return begin(comm);
    if (!is_direct)
        send_to_peer(message->peer, message->subject, comm ? FLOOD_ALL_KNOW : FLOOD_ABSENT);
    if (comm)
        comm_revoke_locally(comm);
    else
        remember(message->subject);
    return NULL;
}

static void on_message(const struct active_message *message)
{
    races_lose_track();
    int kind = (int)message->argument;
    struct revocation *revocation = find(message->subject);
    if (!revocation && (kind == FLOOD_NOTICE || kind == DIRECT_NOTICE))
        revocation = on_first_notice(message, kind == DIRECT_NOTICE);
    if (!revocation || kind == DIRECT_NOTICE)
        return;
    int sender = survivors_member(&revocation->survivors, message->peer);
    if (sender == NO_MEMBER || kind < 0 || kind >= FLOOD_KINDS)
        die_of_frame("an impossible notice of a revocation");
    flood_receive(&revocation->flood, sender, (enum flood_kind)kind);
    follow_up(revocation);
}

static bool all_have_spread(void *unused UNUSED)
{
    return list_is_empty(&spreading) && survivors_are_told();
}

static void describe(void *unused UNUSED, struct wait_report *report)
{
    snprintf(report->subject, sizeof report->subject, "for the other ranks to learn of a revoke or an agreement");
}

void revocations_await(void)
{
    progress_wait_for(&(struct condition){.holds = all_have_spread, .describe = describe}, NULL);
}

void revocations_start(void)
{
    am_listen(AM_REVOKE, on_message);
}

void revocations_stop(void)
{
    LIST_FOR_EACH(link, &spreading)
        destroy(CONTAINER_OF(link, struct revocation, link));
    tdestroy(awaited_contexts, free);
    awaited_contexts = NULL;
}
