/* The vote on the fabric goes up a tree of ranks and its verdict comes down, by shared memory and TCP. A rank that does
 * not want the fabric takes no part: its card says so, and its neighbours in the tree count that as a no. */
#include "message/messages.h"

#include "base/diagnostic.h"
#include "base/text.h"
#include "job/cards.h"
#include "message/core/active_message.h"
#include "message/inspect/inspect.h"

#include <stdio.h>
#include <string.h>

enum { RADIX = 8, PROVIDER_TEXT_BYTES = FABRIC_PROVIDER_BYTES - 1 };

struct ballot {
    char provider[FABRIC_PROVIDER_BYTES];
    char objection[CARD_HOST_BYTES + FABRIC_FAILURE_BYTES + 32]; /* empty for a yes */
};

struct voter {
    int rank;
    bool has_card, takes_part, has_voted;
    char host[CARD_HOST_BYTES];
    struct ballot ballot;
};

/* The parent, unless this is rank 0, and then the children. */
static struct {
    struct voter neighbours[1 + RADIX];
    int neighbour_count;
} vote;

static struct voter *neighbour_at(int rank)
{
    for (int i = 0; i < vote.neighbour_count; i++)
        if (vote.neighbours[i].rank == rank)
            return &vote.neighbours[i];
    return NULL;
}

static void on_card(int rank, const struct card *card)
{
    struct voter *neighbour = neighbour_at(rank);
    if (!neighbour)
        return;
    neighbour->has_card = true;
    neighbour->takes_part = card && card->wants_fabric;
    snprintf(neighbour->host, sizeof neighbour->host, "%s", card ? card->host : "");
}

static void on_ballot(const struct active_message *message)
{
    struct voter *neighbour = neighbour_at(message->peer);
    if (!neighbour || message->length != sizeof neighbour->ballot)
        return;
    memcpy(&neighbour->ballot, message->payload, message->length);
    neighbour->ballot.provider[sizeof neighbour->ballot.provider - 1] = '\0';
    neighbour->ballot.objection[sizeof neighbour->ballot.objection - 1] = '\0';
    neighbour->has_voted = true;
}

static bool has_card(void *neighbour)
{
    return ((struct voter *)neighbour)->has_card;
}

static bool has_answered(void *subject)
{
    const struct voter *neighbour = subject;
    return neighbour->has_voted || peer_get(neighbour->rank)->loss;
}

static bool all_has_left(void *unused UNUSED)
{
    for (int i = 0; i < vote.neighbour_count; i++)
        if (am_is_queued(vote.neighbours[i].rank))
            return false;
    return transports_are_flushed();
}

static bool takes_part(struct voter *neighbour)
{
    wait_report_facts.awaits_launcher = true;
    progress_wait(has_card, neighbour);
    wait_report_facts.awaits_launcher = false;
    return neighbour->takes_part;
}

static void send_ballot(const struct voter *neighbour, const struct ballot *ballot)
{
    am_send(AM_VOTE, &(struct active_message){.peer = neighbour->rank, .payload = ballot, .length = sizeof *ballot});
}

static const struct ballot *ballot_of(struct voter *neighbour)
{
    struct ballot *ballot = &neighbour->ballot;
    if (takes_part(neighbour)) {
        progress_wait(has_answered, neighbour);
        if (!neighbour->has_voted)
            die("%s", peer_get(neighbour->rank)->loss);
    } else if (*neighbour->host) {
        snprintf(ballot->objection, sizeof ballot->objection,
                 "on %s there is no device for it, or the setting transports leaves it out", neighbour->host);
    } else {
        snprintf(ballot->objection, sizeof ballot->objection, "rank %d has ended without starting MPI",
                 neighbour->rank);
    }
    return ballot;
}

static void count_child(struct ballot *own, struct voter *child)
{
    const struct ballot *ballot = ballot_of(child);
    if (*own->objection)
        return;
    if (*ballot->objection)
        memcpy(own->objection, ballot->objection, sizeof own->objection);
    else if (strcmp(own->provider, ballot->provider) != 0)
        snprintf(own->objection, sizeof own->objection, "on %.63s its provider is %.*s, but on %s it is %.*s", job.host,
                 PROVIDER_TEXT_BYTES, own->provider, child->host, PROVIDER_TEXT_BYTES, ballot->provider);
}

/* The lowest rank that takes part prints the warning. A search ends at the next rank that does, so few overlap. */
static bool is_lowest_to_take_part(struct voter *spare)
{
    for (int rank = job.rank - 1; rank >= 0; rank--) {
        if (rank < job.rank - 1 && job_host_of(rank) == job_host_of(rank + 1) && job_local_rank_of(rank) < 0)
            continue;
        *spare = (struct voter){.rank = rank};
        job_request_card(rank);
        if (takes_part(spare))
            return false;
    }
    return true;
}

void vote_on_fabric(const struct fabric_opening *opening)
{
    memset(&vote, 0, sizeof vote);
    struct voter *tree = vote.neighbours, *parent = job.rank ? tree : NULL, *children = tree + (job.rank > 0);
    if (parent)
        tree[vote.neighbour_count++].rank = (job.rank - 1) / RADIX;
    for (int64_t i = 1; i <= RADIX && (int64_t)job.rank * RADIX + i < job.size; i++)
        tree[vote.neighbour_count++].rank = job.rank * RADIX + (int)i;
    am_listen(AM_VOTE, on_ballot);
    transports_observe_cards(on_card);
    for (int i = 0; i < vote.neighbour_count; i++)
        job_request_card(tree[i].rank);

    struct ballot ballot = {0};
    memcpy(ballot.provider, opening->provider, sizeof ballot.provider);
    if (!opening->fabric)
        snprintf(ballot.objection, sizeof ballot.objection, "on %.63s it does not open: %s", job.host,
                 opening->failure);
    for (struct voter *child = children; child < tree + vote.neighbour_count; child++)
        count_child(&ballot, child);
    if (parent && takes_part(parent))
        send_ballot(parent, &ballot);
    if (parent)
        ballot = *ballot_of(parent);
    for (struct voter *child = children; child < tree + vote.neighbour_count; child++)
        if (child->takes_part)
            send_ballot(child, &ballot);
    progress_wait(all_has_left, NULL);

    if (*ballot.objection && (!parent || (!parent->takes_part && is_lowest_to_take_part(parent))))
        report("the job uses TCP instead of the fabric, since %s. TUTTI_TRANSPORTS=shm,tcp leaves the fabric untried",
               ballot.objection);
    vote.neighbour_count = 0;
    transports_observe_cards(NULL);
    transports_settle_fabric(opening->fabric, !*ballot.objection);
}
