/* Listing leftovers. Those with the same words fold into one line, and ranks are named by their numbers in the job. */
#include "message/inspect/inspect.h"

#include "base/diagnostic.h"
#include "job/peers.h"
#include "message/core/matching.h"
#include "message/core/peer.h"

#include <inttypes.h>
#include <stdio.h>

enum { LINES_SHOWN = 8, WORDS_BYTES = 120 };

struct tally {
    struct line {
        char words[WORDS_BYTES];
        int64_t count;
    } lines[LINES_SHOWN];
    int length;
    int64_t others;
};

static void count(struct tally *tally, const char *words)
{
    int at = 0;
    while (at < tally->length && strcmp(tally->lines[at].words, words) != 0)
        at++;
    if (at == LINES_SHOWN) {
        tally->others++;
        return;
    }
    if (at == tally->length)
        (void)snprintf(tally->lines[tally->length++].words, WORDS_BYTES, "%s", words);
    tally->lines[at].count++;
}

static void count_transfer(struct tally *tally, const char *what, int peer, int tag)
{
    char words[WORDS_BYTES], who[24], tag_words[24] = "any tag";
    if (peer == ANY || peer_is_external(peer))
        (void)snprintf(who, sizeof who, "%s", peer == ANY ? "any rank" : "another job");
    else
        (void)snprintf(who, sizeof who, "rank %d", peer);
    if (tag != ANY)
        (void)snprintf(tag_words, sizeof tag_words, "tag %d", tag);
    (void)snprintf(words, sizeof words, "%s %s with %s", what, who, tag_words);
    count(tally, words);
}

static void count_request(struct tally *tally, const struct request *request)
{
    const struct transfer *transfer = &request->transfer;
    int source = transfer->envelope.source;
    if (request->phase == REQUEST_COMPLETE)
        count(tally, "a request that is complete, but was never waited for");
    else if (transfer->stage == RECEIVE_POSTED)
        count_transfer(tally, "an unfinished receive from",
                       source == ANY ? ANY : group_peer(request->comm->peers, source), transfer->envelope.tag);
    else if (transfer->stage == SEND_AWAITING_CTS)
        count_transfer(tally, "an unfinished send to", transfer->peer->link.peer, transfer->envelope.tag);
    else
        count(tally, "an unfinished request");
}

void leftovers_report(void)
{
    struct tally tally = {0};
    for (const struct message_channel *channel = &main_channel; channel; channel = channel->next) {
        LIST_FOR_EACH(link, &channel->unexpected_queue) {
            const struct unexpected *unexpected = CONTAINER_OF(link, struct unexpected, link);
            if (!(unexpected->envelope.context & CONTEXT_BITS))
                count_transfer(&tally, "an unreceived message from", unexpected->peer->link.peer,
                               unexpected->envelope.tag);
        }
    }
    for (size_t slot = FIRST_FREE_SLOT; slot < object_table.size; slot++) {
        const struct request *request = (struct request *)object_table.slots[slot];
        if (request->object.open_kind == OBJECT_REQUEST && request->phase != REQUEST_INACTIVE)
            count_request(&tally, request);
    }

    char text[(LINES_SHOWN + 1) * 2 * WORDS_BYTES], *end = text;
    for (const struct line *line = tally.lines; line < tally.lines + tally.length; line++) {
        end += sprintf(end, "\n  %s", line->words);
        if (line->count > 1)
            end += sprintf(end, " (%" PRId64 " times)", line->count);
    }
    if (tally.others)
        (void)sprintf(end, "\n  and %" PRId64 " more", tally.others);
    if (tally.length)
        report("rank %d on %s has reached MPI_Finalize with:%s", job.rank, job.host, text);
}
