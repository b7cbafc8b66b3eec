/* Unreceived messages and unfinished requests, as findings. Ranks are named by their numbers in the job. */
#include "message/inspect/inspect.h"

#include "job/peers.h"
#include "message/core/loss.h"
#include "message/core/matching.h"

#include <stdio.h>

enum { WORDS_BYTES = 48 };

static const char *word_envelope(char words[static WORDS_BYTES], int peer, int tag)
{
    int length = peer == ANY || peer_is_external(peer)
                     ? snprintf(words, WORDS_BYTES, "%s", peer == ANY ? "any rank" : "another job")
                     : snprintf(words, WORDS_BYTES, "rank %d", peer);
    (void)snprintf(words + length, (size_t)(WORDS_BYTES - length), tag == ANY ? " with any tag" : " with tag %d", tag);
    return words;
}

void leftover_report_request(const struct request *request, struct finding_call end)
{
    char words[WORDS_BYTES];
    const struct transfer *transfer = &request->transfer;
    struct finding finding = {FINDING_LEFTOVER, {end}};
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

static void report_messages(struct finding_call end)
{
    const struct unexpected *first = NULL;
    size_t count = 0;
    for (const struct message_channel *channel = &main_channel; channel; channel = channel->next) {
        LIST_FOR_EACH(link, &channel->unexpected_queue) {
            const struct unexpected *unexpected = CONTAINER_OF(link, struct unexpected, link);
            if (!(unexpected->envelope.context & CONTEXT_BITS) && !count++)
                first = unexpected;
        }
    }
    char words[WORDS_BYTES];
    if (first)
        finding_report((struct finding){FINDING_LEFTOVER, {end}},
                       count > 1 ? "a message from %s was never received, of %zu in all"
                                 : "a message from %s was never received",
                       word_envelope(words, first->peer->link.peer, first->envelope.tag), count);
}

void leftovers_report(struct finding_call end)
{
    report_messages(end);
    for (size_t slot = FIRST_FREE_SLOT; slot < object_table.size; slot++) {
        const struct request *request = (struct request *)object_table.slots[slot];
        if (request->object.open_kind == OBJECT_REQUEST && request->phase != REQUEST_INACTIVE)
            leftover_report_request(request, end);
    }
}
