/* The vote on the fabric goes up a tree of ranks and its verdict comes down, by shared memory and TCP. A rank that does
 * not want the fabric takes no part: its card says so, and its neighbours in the tree count that as a no. The first
 * round asks whether all have opened the same provider, and the second whether their trial packets have arrived. */
#include "message/messages.h"

#include "base/diagnostic.h"
#include "base/settings.h"
#include "base/text.h"
#include "job/cards.h"
#include "job/link.h"
#include "message/core/active_message.h"
#include "message/inspect/inspect.h"
#include "names/name_store.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum { RADIX = 8, PROVIDER_TEXT_BYTES = FABRIC_PROVIDER_BYTES - 1, SAMPLES_LIMIT = FABRIC_TRIAL_PEERS - 1 };

/* A host's devices may be on networks that do not reach each other. Each name of a device is stood for by a rank on
 * each of two hosts, and all of these try one another. */
struct sample {
    int32_t rank;
    char device[FABRIC_DEVICE_BYTES]; /* empty past the last */
};

struct ballot {
    char provider[FABRIC_PROVIDER_BYTES];
    char objection[CARD_HOST_BYTES + FABRIC_FAILURE_BYTES + 32]; /* empty for a yes */
    struct sample samples[SAMPLES_LIMIT];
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
    struct voter partner; /* of the trial */
    struct card partners_card;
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
    if (rank == vote.partner.rank && card) {
        vote.partners_card = *card;
        vote.partner.has_card = true;
    }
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
    for (int i = 0; i < SAMPLES_LIMIT; i++) {
        neighbour->ballot.samples[i].device[FABRIC_DEVICE_BYTES - 1] = '\0';
        job_check_intact((uint32_t)neighbour->ballot.samples[i].rank < (uint32_t)job.size);
    }
    neighbour->has_voted = true;
}

static bool has_card_or_is_lost(void *subject)
{
    const struct voter *voter = subject;
    return voter->has_card || peer_get(voter->rank)->loss;
}

static bool has_answered(void *subject)
{
    const struct voter *neighbour = subject;
    return neighbour->has_voted || peer_get(neighbour->rank)->loss;
}

static bool all_has_left(void *unused UNUSED)
{
    for (int i = 0; i < vote.neighbour_count; i++)
        if (am_is_queued(vote.neighbours[i].rank) && !transports.is_suspended)
            return false;
    return transports_are_flushed();
}

static void await(bool (*holds)(void *subject), void *subject)
{
    if (transports.is_suspended)
        progress_serve_until(holds, subject);
    else
        progress_wait(holds, subject);
}

static void await_card(struct voter *voter)
{
    wait_report_facts.awaits_launcher = true;
    await(has_card_or_is_lost, voter);
    wait_report_facts.awaits_launcher = false;
}

static bool takes_part(struct voter *neighbour)
{
    await_card(neighbour);
    return neighbour->takes_part;
}

/* After a checkpoint, ballots alone may leave until each link knows its transport. */
static void send_ballot(const struct voter *neighbour, const struct ballot *ballot)
{
    struct active_message message = {.peer = neighbour->rank, .payload = ballot, .length = sizeof *ballot};
    if (transports.is_suspended)
        peer_jump_queue(peer_get(message.peer), am_header(AM_VOTE, &message), ballot, sizeof *ballot);
    else
        am_send(AM_VOTE, &message);
}

/* A death can leave some ranks with a yes and others without it. Only mpiexec can then make them agree. */
static bool has_arbiter(void)
{
    return settings.fault_tolerance && job_has_agent();
}

static void object_to_loss(int rank, struct ballot *ballot)
{
    if (!has_arbiter())
        die("%s", peer_get(rank)->loss);
    snprintf(ballot->objection, sizeof ballot->objection, "rank %d has died while it was being tried", rank);
}

/* The first outcome to be published holds. A yes anywhere means that all ranks have opened the fabric, and will ask. */
static void arbitrate(struct ballot *ballot)
{
    char name[64], bytes[2 * NAME_BYTES];
    struct control_buffer answer;
    snprintf(name, sizeof name, "tutti-fabric-%016" PRIx64, job.id.low);
    if (!job_ask(name_request(NAME_PUBLISH, name, *ballot->objection ? "no" : "yes", bytes), &answer, NULL) ||
        !job_ask(name_request(NAME_LOOKUP, name, "", bytes), &answer, NULL) || answer.message.value != NAME_OK)
        die("cannot ask mpiexec whether the job uses the fabric");
    if (strcmp(answer.message.bytes, "yes") == 0)
        *ballot->objection = '\0';
    else if (!*ballot->objection)
        snprintf(ballot->objection, sizeof ballot->objection, "a rank has died while it was being tried");
}

static const struct ballot *ballot_of(struct voter *neighbour)
{
    struct ballot *ballot = &neighbour->ballot;
    if (takes_part(neighbour)) {
        await(has_answered, neighbour);
        if (!neighbour->has_voted)
            object_to_loss(neighbour->rank, ballot);
        neighbour->has_voted = false;
    } else if (*neighbour->host) {
        snprintf(ballot->objection, sizeof ballot->objection,
                 "on %s there is no device for it, or the setting transports leaves it out", neighbour->host);
    } else {
        snprintf(ballot->objection, sizeof ballot->objection, "rank %d has ended without starting MPI",
                 neighbour->rank);
    }
    return ballot;
}

static void add_sample(struct ballot *own, const struct sample *sample)
{
    int count = 0, alike = 0;
    for (; count < SAMPLES_LIMIT && *own->samples[count].device; count++)
        if (strcmp(own->samples[count].device, sample->device) == 0)
            alike += job_host_of(own->samples[count].rank) == job_host_of(sample->rank) ? 2 : 1;
    if (count < SAMPLES_LIMIT && alike < 2)
        own->samples[count] = *sample;
}

static void count_child(struct ballot *own, struct voter *child)
{
    const struct ballot *ballot = ballot_of(child);
    if (*own->objection)
        return;
    for (int i = 0; i < SAMPLES_LIMIT && *ballot->samples[i].device; i++)
        add_sample(own, &ballot->samples[i]);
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

/* Replaces the ballot with the verdict. */
static void hold_round(struct ballot *ballot, struct voter *parent, struct voter *children)
{
    const struct voter *end = vote.neighbours + vote.neighbour_count;
    for (struct voter *child = children; child < end; child++)
        count_child(ballot, child);
    if (parent && takes_part(parent))
        send_ballot(parent, ballot);
    if (parent)
        *ballot = *ballot_of(parent);
    for (struct voter *child = children; child < end; child++)
        if (child->takes_part)
            send_ballot(child, ballot);
    await(all_has_left, NULL);
}

static void try_partner(const struct fabric *fabric, int rank, struct ballot *ballot)
{
    char failure[FABRIC_FAILURE_BYTES];
    if (*ballot->objection || transports_shm_member(rank) >= 0)
        return;
    vote.partner = (struct voter){.rank = rank};
    job_request_card(rank);
    await_card(&vote.partner);
    if (vote.partner.has_card && fabric->try_peer(rank, &vote.partners_card, failure))
        return;
    if (!vote.partner.has_card || transports.last_dead)
        object_to_loss(vote.partner.has_card ? transports.last_dead->peer : rank, ballot);
    else
        snprintf(ballot->objection, sizeof ballot->objection, "on %.63s %s", job.host, failure);
}

/* Each rank tries its like on the next host. */
static void hold_trial(const struct fabric *fabric, struct ballot *ballot)
{
    int next = (int)(((int64_t)job.rank + job.local_size) % job.size);
    while (transports_shm_member(next) >= 0)
        next = (next + 1) % job.size;
    fabric->begin_trial();
    try_partner(fabric, next, ballot);
    bool follows_own = false;
    for (int i = 0; i < SAMPLES_LIMIT && *ballot->samples[i].device; i++) {
        if (follows_own && ballot->samples[i].rank != next)
            try_partner(fabric, ballot->samples[i].rank, ballot);
        follows_own |= ballot->samples[i].rank == job.rank;
    }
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

    struct ballot ballot = {.samples[0].rank = job.rank};
    memcpy(ballot.samples[0].device, opening->device, sizeof opening->device);
    memcpy(ballot.provider, opening->provider, sizeof ballot.provider);
    if (!opening->fabric)
        snprintf(ballot.objection, sizeof ballot.objection, "on %.63s it does not open: %s", job.host,
                 opening->failure);
    hold_round(&ballot, parent, children);
    if (!*ballot.objection) {
        hold_trial(opening->fabric, &ballot);
        hold_round(&ballot, parent, children);
        if (has_arbiter())
            arbitrate(&ballot);
    }

    static bool was_refused; /* at the last vote, before a checkpoint */
    if (*ballot.objection && !was_refused && (!parent || (!parent->takes_part && is_lowest_to_take_part(parent))))
        report("the job uses TCP instead of the fabric, since %s. TUTTI_TRANSPORTS=shm,tcp leaves the fabric untried",
               ballot.objection);
    was_refused = *ballot.objection;
    vote.neighbour_count = 0;
    transports_observe_cards(NULL);
    transports_settle_fabric(opening->fabric, !*ballot.objection);
}
