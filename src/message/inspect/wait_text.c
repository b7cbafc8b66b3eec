/* The words for a wait. Ranks are named by their numbers in the job. */
#include "message/inspect/inspect.h"

#include "base/call_site.h"
#include "job/peers.h"
#include "message/core/matching.h"
#include "message/core/peer.h"
#include "message/core/sender.h"

#include <inttypes.h>
#include <stdio.h>

const char *wait_text_comm(const struct comm *comm, char name[static MPI_MAX_OBJECT_NAME])
{
    int length;
    object_get_name(&comm->object, "", name, &length);
    if (!length)
        snprintf(name, MPI_MAX_OBJECT_NAME, "a communicator of %d ranks", comm->size);
    return name;
}

const char *wait_text_peer(struct wait_report *report, int peer)
{
    report->peer = peer_is_external(peer) ? NOBODY : peer;
    return peer_is_external(peer) ? " another job" : "";
}

static void describe_near_miss(struct wait_report *report, const struct message_channel *channel,
                               const struct envelope *pattern)
{
    LIST_FOR_EACH(link, &channel->unexpected_queue) {
        const struct unexpected *unexpected = CONTAINER_OF(link, struct unexpected, link);
        const struct envelope *found = &unexpected->envelope;
        int sender = unexpected->peer->link.peer;
        bool is_from_peer = report->peer == NOBODY || sender == report->peer;
        bool is_elsewhere = found->context != pattern->context,
             has_tag = pattern->tag == ANY || found->tag == pattern->tag;
        if (found->context & CONTEXT_BITS || !is_from_peer + is_elsewhere + !has_tag != 1)
            continue;
        snprintf(report->near_miss, sizeof report->near_miss,
                 "has a message from rank %d with tag %d%s, but waits for %s", sender, found->tag,
                 is_elsewhere ? " on another communicator" : "",
                 is_elsewhere ? "one on this one"
                 : has_tag    ? "another sender"
                              : "another tag");
        return;
    }
}

void wait_text_receive(struct wait_report *report, const struct comm *comm, const struct envelope *pattern)
{
    char name[MPI_MAX_OBJECT_NAME], tag[24] = "any tag";
    if (pattern->tag != ANY)
        snprintf(tag, sizeof tag, "tag %d", pattern->tag);
    snprintf(report->subject, sizeof report->subject, "for a message with %s on %.64s from%s", tag,
             wait_text_comm(comm, name),
             pattern->source == ANY ? " any rank" : wait_text_peer(report, group_peer(comm->peers, pattern->source)));
    for (const struct message_channel *channel = &main_channel; channel && !*report->near_miss; channel = channel->next)
        describe_near_miss(report, channel, pattern);
}

static void describe_collective(struct wait_report *report, const struct comm *comm)
{
    char name[MPI_MAX_OBJECT_NAME];
    snprintf(report->subject, sizeof report->subject, "for the other ranks of %.64s", wait_text_comm(comm, name));
}

static void describe_rts(struct wait_report *report, const struct request *request)
{
    char name[MPI_MAX_OBJECT_NAME];
    const struct transfer *transfer = &request->transfer;
    bool is_buffered = transfer->send_flags & SEND_FROM_BUFFER;
    snprintf(report->subject, sizeof report->subject, "for %" PRId64 " bytes with tag %d %s %.64s to be received by%s",
             transfer->total, transfer->envelope.tag, is_buffered ? "from" : "on",
             is_buffered ? "MPI_Bsend's buffer" : wait_text_comm(request->comm, name),
             wait_text_peer(report, transfer->peer->link.peer));
}

static void describe_request(struct wait_report *report, const struct request *request)
{
    if (request->methods && request->methods->describe)
        request->methods->describe(request, report);
    else if (request->transfer.stage == RECEIVE_POSTED)
        wait_text_receive(report, request->comm, &request->transfer.envelope);
    else if (request->transfer.stage == SEND_AWAITING_CTS)
        describe_rts(report, request);
    else if (request->transfer.stage == TRANSFER_IDLE)
        describe_collective(report, request->comm);
}

/* For a call that waits for all that is pending, such as MPI_Finalize. */
static void describe_first_transfer(struct request *request, void *report)
{
    if (!*((struct wait_report *)report)->subject && request->transfer.stage == SEND_AWAITING_CTS && request->comm)
        describe_rts(report, request);
}

struct wait_report wait_describe(enum wait_state state, const struct condition *condition, void *subject,
                                 int64_t waited_ms)
{
    struct call_site site = call_site_find();
    struct wait_report report = {.state = state,
                                 .waited_ms = waited_ms,
                                 .has_open_port = wait_report_facts.open_ports,
                                 .site_offset = site.offset,
                                 .peer = NOBODY};
    snprintf(report.call, sizeof report.call, "%s", site.call);
    snprintf(report.site, sizeof report.site, "%s", site.file);

    const struct comm *collective = wait_report_facts.collective ? wait_report_facts.collective() : NULL;
    const struct request *request = condition->awaited ? condition->awaited(subject) : NULL;
    while (request && request->phase == REQUEST_ACTIVE && request->methods && request->methods->awaited_part)
        request = request->methods->awaited_part(request);
    if (request && request->comm) {
        describe_request(&report, request);
    } else if (condition->describe) {
        condition->describe(subject, &report);
    } else if (!request && collective) {
        describe_collective(&report, collective);
        report.is_collective = true;
    } else if (!condition->awaits_no_send) {
        requests_visit_active(describe_first_transfer, &report);
    }
    return report;
}
