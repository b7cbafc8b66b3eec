/* Unreceived messages and unfinished requests, as findings. Ranks are named by their numbers in the job. */
#include "message/inspect/inspect.h"

#include "base/settings.h"
#include "job/peers.h"
#include "message/core/loss.h"
#include "message/core/matching.h"
#include "message/core/origin.h"

#include <stdio.h>

enum { WORDS_BYTES = 48 };

static const struct finding_call finalize = {.name = "MPI_Finalize"};
static bool are_messages_settled;

static const char *word_envelope(char words[static WORDS_BYTES], int peer, int tag)
{
    int length = peer == ANY || peer_is_external(peer)
                     ? snprintf(words, WORDS_BYTES, "%s", peer == ANY ? "any rank" : "another job")
                     : snprintf(words, WORDS_BYTES, "rank %d", peer);
    (void)snprintf(words + length, (size_t)(WORDS_BYTES - length), tag == ANY ? " with any tag" : " with tag %d", tag);
    return words;
}

void leftover_report_request(const struct request *request, site_id site)
{
    char words[WORDS_BYTES];
    const struct transfer *transfer = &request->transfer;
    struct finding finding = {FINDING_LEFTOVER, {site ? finding_call_at(site) : finalize}};
    int source = transfer->envelope.source, tag = transfer->envelope.tag;
    if (request->phase == REQUEST_COMPLETE)
        finding_report(finding, "a request is complete, but was never waited for");
    else if (transfer->stage == RECEIVE_POSTED)
        finding_report(finding, "a receive from %s is left unfinished",
                       word_envelope(words, source == ANY ? ANY : group_peer(request->comm->peers, source), tag));
    else if (transfer->stage == SEND_AWAITING_CTS)
        finding_report(finding, "a send to %s is left unfinished",
                       word_envelope(words, transfer->peer->link.peer, tag));
    else
        finding_report(finding, "a request is left unfinished");
}

/* Counts the program's unreceived messages. With `ending`, it reports each, and adds the call that has sent it. */
static size_t visit_messages(const struct finding *ending, const char *total)
{
    size_t count = 0;
    char words[WORDS_BYTES];
    for (const struct message_channel *channel = &main_channel; channel; channel = channel->next) {
        LIST_FOR_EACH(link, &channel->unexpected_queue) {
            const struct unexpected *message = CONTAINER_OF(link, struct unexpected, link);
            if (message->envelope.context & CONTEXT_BITS)
                continue;
            count++;
            if (!ending)
                continue;
            struct finding finding = *ending;
            if (CHECKS_FULLY && message->signature & SIGNATURE_HAS_ORIGIN)
                finding.calls[1] = origin_as_call(message->origin);
            finding_report(finding, "a message from %s was never received%s",
                           word_envelope(words, message->peer->link.peer, message->envelope.tag), total);
        }
    }
    return count;
}

void leftovers_excuse_messages(void)
{
    are_messages_settled = true;
}

void leftovers_report_messages(site_id end)
{
    if (are_messages_settled || (settings.fault_tolerance && loss_has_happened()))
        return;
    size_t count = visit_messages(NULL, NULL);
    char total[WORDS_BYTES] = "";
    if (count > 1)
        (void)snprintf(total, sizeof total, ", of %zu in all", count);
    visit_messages(&(struct finding){FINDING_LEFTOVER, {end ? finding_call_at(end) : finalize}}, total);
    are_messages_settled = count > 0;
}

void leftovers_report_requests(void)
{
    for (size_t slot = FIRST_FREE_SLOT; slot < object_table.size; slot++) {
        const struct request *request = (struct request *)object_table.slots[slot];
        if (request->object.open_kind == OBJECT_REQUEST && request->phase != REQUEST_INACTIVE)
            leftover_report_request(request, NO_SITE);
    }
}
