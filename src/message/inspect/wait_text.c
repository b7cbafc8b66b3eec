/* The words for a wait. Ranks are named by their numbers in the job. */
#include "message/inspect/wait_text.h"

#include "base/call_site.h"
#include "job/peers.h"
#include "message/core/matching.h"
#include "message/core/peer.h"
#include "message/p2p/completion.h"
#include "message/p2p/partitioned.h"
#include "message/p2p/probe.h"

#include <inttypes.h>
#include <stdio.h>

static const char *name_of(const struct comm *comm, char name[static MPI_MAX_OBJECT_NAME])
{
    int length;
    object_get_name(&comm->object, "", name, &length);
    if (!length)
        snprintf(name, MPI_MAX_OBJECT_NAME, "a communicator of %d ranks", comm->size);
    return name;
}

static int job_rank_of(int peer)
{
    return peer_is_stranger(peer) ? NOBODY : peer;
}

static void describe_near_miss(struct standing *standing, const struct envelope *pattern)
{
    LIST_FOR_EACH(link, &arrivals) {
        const struct arrival *arrival = CONTAINER_OF(link, struct arrival, link);
        const struct envelope *found = &arrival->envelope;
        int sender = arrival->peer->link.peer;
        bool is_from_peer = standing->peer == NOBODY || sender == standing->peer;
        bool is_elsewhere = found->context != pattern->context,
             has_tag = pattern->tag == ANY || found->tag == pattern->tag;
        if (found->context & CONTEXT_BITS || !is_from_peer + is_elsewhere + !has_tag != 1)
            continue;
        snprintf(standing->near_miss, sizeof standing->near_miss,
                 "has a message from rank %d with tag %d%s, but waits for %s", sender, found->tag,
                 is_elsewhere ? " on another communicator" : "",
                 is_elsewhere ? "one on this one"
                 : has_tag    ? "another sender"
                              : "another tag");
        return;
    }
}

static void describe_receive(struct standing *standing, const struct comm *comm, const struct envelope *pattern)
{
    char name[MPI_MAX_OBJECT_NAME], tag[24] = "any tag";
    if (pattern->tag != ANY)
        snprintf(tag, sizeof tag, "tag %d", pattern->tag);
    if (pattern->source != ANY)
        standing->peer = job_rank_of(group_peer(comm->peers, pattern->source));
    snprintf(standing->subject, sizeof standing->subject, "for a message with %s on %.64s from%s", tag,
             name_of(comm, name),
             pattern->source == ANY     ? " any rank"
             : standing->peer == NOBODY ? " another job"
                                        : "");
    describe_near_miss(standing, pattern);
}

static void describe_collective(struct standing *standing, const struct comm *comm)
{
    char name[MPI_MAX_OBJECT_NAME];
    snprintf(standing->subject, sizeof standing->subject, "for the other ranks of %.64s", name_of(comm, name));
}

/* A buffered message has no communicator any more. */
static void describe_offer(struct standing *standing, const struct request *request)
{
    char name[MPI_MAX_OBJECT_NAME];
    const struct transfer *transfer = &request->transfer;
    standing->peer = job_rank_of(transfer->peer->link.peer);
    snprintf(standing->subject, sizeof standing->subject,
             "for %" PRId64 " bytes with tag %d %s %.64s to be received by%s", transfer->total, transfer->envelope.tag,
             request->comm ? "on" : "from", request->comm ? name_of(request->comm, name) : "MPI_Bsend's buffer",
             standing->peer == NOBODY ? " another job" : "");
}

static void describe_partitioned(struct standing *standing, const struct comm *comm, struct partitioned_wait wait)
{
    char name[MPI_MAX_OBJECT_NAME], what[48];
    bool waits_for_itself = wait.is_send && wait.missing >= 0;
    if (wait.missing >= 0)
        snprintf(what, sizeof what, "%spartition %d", wait.is_send ? "its own MPI_Pready of " : "", wait.missing);
    else
        snprintf(what, sizeof what, "%s", wait.is_send ? "its partitions" : "an MPI_Psend_init");
    if (!waits_for_itself)
        standing->peer = job_rank_of(group_peer(comm->peers, wait.rank));
    snprintf(standing->subject, sizeof standing->subject, "for %s with tag %d on %.48s%s%s", what, wait.tag,
             name_of(comm, name),
             waits_for_itself ? ""
             : wait.is_send   ? " to be received by"
                              : " from",
             !waits_for_itself && standing->peer == NOBODY ? " another job" : "");
}

static void describe_request(struct standing *standing, const struct request *request)
{
    const struct transfer *transfer = &request->transfer;
    struct partitioned_wait wait;
    if (partitioned_describe(request, &wait)) {
        describe_partitioned(standing, request->comm, wait);
    } else if (transfer->stage == RECEIVE_POSTED) {
        describe_receive(standing, request->comm, &transfer->envelope);
    } else if (transfer->stage == SEND_OFFERED) {
        describe_offer(standing, request);
    } else if (transfer->stage == TRANSFER_IDLE) {
        describe_collective(standing, request->comm);
    }
}

/* For a call that waits for all that is pending, such as MPI_Finalize. */
static void describe_first_transfer(struct request *request, void *standing)
{
    if (!*((struct standing *)standing)->subject && request->transfer.stage == SEND_OFFERED &&
        (request->comm || !(request->transfer.envelope.context & CONTEXT_BITS)))
        describe_offer(standing, request);
}

void wait_text_write(struct standing *standing, struct condition condition, const struct comm *collective)
{
    struct call_site site = call_site_find();
    snprintf(standing->call, sizeof standing->call, "%s", site.call);
    snprintf(standing->site, sizeof standing->site, "%s", site.file);
    standing->site_offset = site.offset;
    standing->peer = NOBODY;

    const struct request *request = completion_awaited(condition);
    if (!request)
        request = partitioned_awaited(condition);
    while (request && request->phase == REQUEST_ACTIVE && request->methods && request->methods->awaited_part)
        request = request->methods->awaited_part(request);
    const struct question *question = probe_question(condition);
    if (request && request->comm) {
        describe_request(standing, request);
    } else if (question) {
        describe_receive(standing, question->comm, &question->pattern);
    } else if (!request && collective) {
        describe_collective(standing, collective);
        standing->is_collective = true;
    } else if (!strstr(standing->call, "MPI_Win_")) {
        requests_visit_active(describe_first_transfer, standing);
    }
}
