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
    return peer_is_external(peer) ? NOBODY : peer;
}

static void describe_near_miss(struct wait_report *wait_report, const struct envelope *pattern)
{
    LIST_FOR_EACH(link, &unexpected_queue) {
        const struct unexpected *unexpected = CONTAINER_OF(link, struct unexpected, link);
        const struct envelope *found = &unexpected->envelope;
        int sender = unexpected->peer->link.peer;
        bool is_from_peer = wait_report->peer == NOBODY || sender == wait_report->peer;
        bool is_elsewhere = found->context != pattern->context,
             has_tag = pattern->tag == ANY || found->tag == pattern->tag;
        if (found->context & CONTEXT_BITS || !is_from_peer + is_elsewhere + !has_tag != 1)
            continue;
        snprintf(wait_report->near_miss, sizeof wait_report->near_miss,
                 "has a message from rank %d with tag %d%s, but waits for %s", sender, found->tag,
                 is_elsewhere ? " on another communicator" : "",
                 is_elsewhere ? "one on this one"
                 : has_tag    ? "another sender"
                              : "another tag");
        return;
    }
}

static void describe_receive(struct wait_report *wait_report, const struct comm *comm, const struct envelope *pattern)
{
    char name[MPI_MAX_OBJECT_NAME], tag[24] = "any tag";
    if (pattern->tag != ANY)
        snprintf(tag, sizeof tag, "tag %d", pattern->tag);
    if (pattern->source != ANY)
        wait_report->peer = job_rank_of(group_peer(comm->peers, pattern->source));
    snprintf(wait_report->subject, sizeof wait_report->subject, "for a message with %s on %.64s from%s", tag,
             name_of(comm, name),
             pattern->source == ANY        ? " any rank"
             : wait_report->peer == NOBODY ? " another job"
                                           : "");
    describe_near_miss(wait_report, pattern);
}

static void describe_collective(struct wait_report *wait_report, const struct comm *comm)
{
    char name[MPI_MAX_OBJECT_NAME];
    snprintf(wait_report->subject, sizeof wait_report->subject, "for the other ranks of %.64s", name_of(comm, name));
}

/* A buffered message has no communicator any more. */
static void describe_rts(struct wait_report *wait_report, const struct request *request)
{
    char name[MPI_MAX_OBJECT_NAME];
    const struct transfer *transfer = &request->transfer;
    wait_report->peer = job_rank_of(transfer->peer->link.peer);
    snprintf(wait_report->subject, sizeof wait_report->subject,
             "for %" PRId64 " bytes with tag %d %s %.64s to be received by%s", transfer->total, transfer->envelope.tag,
             request->comm ? "on" : "from", request->comm ? name_of(request->comm, name) : "MPI_Bsend's buffer",
             wait_report->peer == NOBODY ? " another job" : "");
}

static void describe_partitioned(struct wait_report *wait_report, const struct comm *comm, struct partitioned_wait wait)
{
    char name[MPI_MAX_OBJECT_NAME], what[48];
    bool waits_for_itself = wait.is_send && wait.missing >= 0;
    if (wait.missing >= 0)
        snprintf(what, sizeof what, "%spartition %d", wait.is_send ? "its own MPI_Pready of " : "", wait.missing);
    else
        snprintf(what, sizeof what, "%s", wait.is_send ? "its partitions" : "an MPI_Psend_init");
    if (!waits_for_itself)
        wait_report->peer = job_rank_of(group_peer(comm->peers, wait.rank));
    snprintf(wait_report->subject, sizeof wait_report->subject, "for %s with tag %d on %.48s%s%s", what, wait.tag,
             name_of(comm, name),
             waits_for_itself ? ""
             : wait.is_send   ? " to be received by"
                              : " from",
             !waits_for_itself && wait_report->peer == NOBODY ? " another job" : "");
}

static void describe_request(struct wait_report *wait_report, const struct request *request)
{
    const struct transfer *transfer = &request->transfer;
    struct partitioned_wait wait;
    if (partitioned_describe(request, &wait)) {
        describe_partitioned(wait_report, request->comm, wait);
    } else if (transfer->stage == RECEIVE_POSTED) {
        describe_receive(wait_report, request->comm, &transfer->envelope);
    } else if (transfer->stage == SEND_AWAITING_CTS) {
        describe_rts(wait_report, request);
    } else if (transfer->stage == TRANSFER_IDLE) {
        describe_collective(wait_report, request->comm);
    }
}

/* For a call that waits for all that is pending, such as MPI_Finalize. */
static void describe_first_transfer(struct request *request, void *wait_report)
{
    if (!*((struct wait_report *)wait_report)->subject && request->transfer.stage == SEND_AWAITING_CTS &&
        (request->comm || !(request->transfer.envelope.context & CONTEXT_BITS)))
        describe_rts(wait_report, request);
}

void wait_text_write(struct wait_report *wait_report, struct condition condition, const struct comm *collective)
{
    struct call_site site = call_site_find();
    snprintf(wait_report->call, sizeof wait_report->call, "%s", site.call);
    snprintf(wait_report->site, sizeof wait_report->site, "%s", site.file);
    wait_report->site_offset = site.offset;
    wait_report->peer = NOBODY;

    const struct request *request = completion_awaited(condition);
    if (!request)
        request = partitioned_awaited(condition);
    while (request && request->phase == REQUEST_ACTIVE && request->methods && request->methods->awaited_part)
        request = request->methods->awaited_part(request);
    const struct probe_query *question = probe_question(condition);
    if (request && request->comm) {
        describe_request(wait_report, request);
    } else if (question) {
        describe_receive(wait_report, question->comm, &question->pattern);
    } else if (!request && collective) {
        describe_collective(wait_report, collective);
        wait_report->is_collective = true;
    } else if (!strstr(wait_report->call, "MPI_Win_")) {
        requests_visit_active(describe_first_transfer, wait_report);
    }
}
