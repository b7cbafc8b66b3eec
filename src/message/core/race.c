/* The clock, and the latest wildcard matches. */
#include "message/core/race.h"

#include "job/job.h"
#include "message/core/active_message.h"
#include "message/core/origin.h"

/* These bound memory, and the time for each message. Beyond them a note may be missed, but none is false. Ranks share
 * the clock's entries in turn. */
enum { CLOCK_ENTRIES = 64, KEPT_MATCHES = 64, LONGEST_SEARCH = 128 };

struct wildcard_match {
    struct envelope pattern;
    int64_t time;
    const struct message_origin *sender;
    site_id site;
    int tag;
};

static struct {
    int64_t clock[CLOCK_ENTRIES];
    uint64_t version;                            /* of the clock */
    struct wildcard_match matches[KEPT_MATCHES]; /* oldest first */
    int match_count;
} races;

static size_t clock_bytes(void)
{
    return (size_t)min64(job.size, CLOCK_ENTRIES) * sizeof *races.clock;
}

static void advance_clock(size_t entry, int64_t time)
{
    races.version += time > races.clock[entry];
    races.clock[entry] = max64(races.clock[entry], time);
}

static void on_clock(const struct active_message *message)
{
    int64_t times[CLOCK_ENTRIES];
    if (message->length != clock_bytes())
        die_of_frame("a clock of the wrong length");
    memcpy(times, message->payload, message->length);
    for (size_t entry = 0; entry < message->length / sizeof *times; entry++)
        advance_clock(entry, times[entry]);
}

void races_start(void)
{
    am_listen(AM_CLOCK, on_clock);
    if (settings.fault_tolerance) /* The news of a death carries no clock. */
        races_lose_track();
}

void races_stop(void)
{
    races.match_count = 0;
}

void races_lose_track(void)
{
    for (size_t entry = 0; CHECKS_FULLY && entry < CLOCK_ENTRIES; entry++)
        advance_clock(entry, INT64_MAX);
}

void races_share_clock(struct peer *peer)
{
    if (peer->clock_version == races.version)
        return;
    peer->clock_version = races.version;
    am_send(AM_CLOCK, &(struct active_message){peer->link.peer, .payload = races.clock, .length = clock_bytes()});
}

int64_t races_time_of(int rank)
{
    return races.clock[rank % CLOCK_ENTRIES];
}

/* The sends are listed in an order that does not depend on which has won, so that both outcomes are one finding. */
static void note_race(const struct wildcard_match *match, const struct unexpected *rival)
{
    const struct message_origin *sends[] = {match->sender, rival->origin};
    struct message_origin receive = origin_at(match->site);
    bool swaps = sends[0]->site > sends[1]->site;
    finding_report(
        (struct finding){NOTE_WILDCARD,
                         {origin_as_call(&receive), origin_as_call(sends[swaps]), origin_as_call(sends[!swaps])}},
        "a race for a wildcard: with MPI_ANY_SOURCE, rank %d has matched the message from rank %d with tag %d, but "
        "could have matched that from rank %d with tag %d",
        job.rank, sends[0]->rank, match->tag, sends[1]->rank, rival->envelope.tag);
}

static void forget_match(int at)
{
    memmove(races.matches + at, races.matches + at + 1, (size_t)(--races.match_count - at) * sizeof *races.matches);
}

/* A match is noted only once, since a sender's later messages cannot overtake this one. */
void races_on_arrival(const struct unexpected *message, int64_t time)
{
    for (int at = races.match_count - 1; at >= 0 && races.matches[at].time > time; at--) {
        const struct wildcard_match *match = &races.matches[at];
        if (match->sender->rank != message->origin->rank && envelope_matches(&match->pattern, &message->envelope)) {
            note_race(match, message);
            forget_match(at);
        }
    }
}

/* Whether a message that is yet to come for `pattern` might have gone to an earlier receive. */
static bool is_shadowed(const struct envelope *pattern, int matched_source, const struct list *place)
{
    int looks = 0;
    for (const struct list *link = main_channel.posted_receives.next; link != place; link = link->next) {
        const struct envelope *earlier = &CONTAINER_OF(link, struct transfer, link)->envelope;
        if (++looks > LONGEST_SEARCH || (earlier->context == pattern->context && earlier->source != matched_source &&
                                         (earlier->tag == pattern->tag || earlier->tag == ANY || pattern->tag == ANY)))
            return true;
    }
    return false;
}

/* Returns false if the search was cut short, or has noted a race. */
static bool has_no_queued_rival(const struct wildcard_match *match)
{
    const struct unexpected *other = matching_find_unexpected(&match->pattern);
    for (int looks = 0; other && looks < LONGEST_SEARCH; looks++) {
        if (!(other->signature & SIGNATURE_HAS_ORIGIN))
            return false;
        if (other->origin->rank != match->sender->rank) {
            note_race(match, other);
            return false;
        }
        other = matching_next_unexpected(&match->pattern, other);
    }
    return !other;
}

void races_on_match(const struct envelope *pattern, site_id site, const struct unexpected *message,
                    const struct list *place)
{
    if (pattern->source != ANY)
        return;
    int64_t time = races_time_of(job.rank);
    struct wildcard_match match = {*pattern, time + (time < INT64_MAX), message->origin, site, message->envelope.tag};
    if (!has_no_queued_rival(&match) || is_shadowed(pattern, message->envelope.source, place))
        return;
    advance_clock((size_t)job.rank % CLOCK_ENTRIES, match.time);
    /* In a loop, the latest match stands for the earlier ones. */
    int same = races.match_count - 1;
    while (same >= 0 && (races.matches[same].site != site || races.matches[same].sender != match.sender ||
                         memcmp(&races.matches[same].pattern, pattern, sizeof *pattern) != 0))
        same--;
    if (same >= 0 || races.match_count == KEPT_MATCHES)
        forget_match(same < 0 ? 0 : same);
    races.matches[races.match_count++] = match;
}
