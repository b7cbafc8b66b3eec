/* Looking for discord, only when there is nothing else to do. */
#include "collective/discord.h"

#include "collective/board_area.h"
#include "message/core/call.h"
#include "message/core/internal.h"
#include "message/core/loss.h"
#include "message/core/matching.h"
#include "message/inspect/standing.h"

#include <stdio.h>
#include <string.h>

#define CROSSING "rank %d is in a blocking collective call in place of this one; all ranks must make the same calls"
#define FINALIZED "rank %d has called MPI_Finalize without making this call; look for why it left early"

/* A notice's signature may name a crossing, and is then odd; or it ends in these two bits, below a finalized rank. */
enum { NAMES_FINALIZED = 2 };

static struct list lookouts = LIST_EMPTY(lookouts);

/* `rank` is `peer`'s rank in its own group. */
static bool awaits(const struct lookout *lookout, int rank, int peer)
{
    if (lookout->is_on_board)
        return !board_note_at(lookout->comm->board, rank, lookout->comm->board->step);
    LIST_FOR_EACH(link, &posted_receives) {
        const struct transfer *receive = CONTAINER_OF(link, struct transfer, link);
        if (receive->envelope.context == lookout->context && (receive->envelope.tag & ~REMOTE_TAG) == lookout->tag &&
            receive->awaited == peer)
            return true;
    }
    return false;
}

/* The sender's side of a possible crossing. The call's subject and argument name the receiver's collective. */
struct crossing {
    uint64_t number;
    int64_t rank;
};

static void send_crossing(const struct lookout *lookout, int peer, uint64_t peers_number)
{
    struct crossing crossing = {lookout->number, lookout->comm->rank};
    call_send(CALL_CROSSING,
              &(struct call){peer, lookout->comm->context, (int64_t)peers_number, &crossing, sizeof crossing});
}

/* Only that rank knows whether it has started this collective. If it still owes its part, it cannot have left the job.
 */
static void ask_if_awaited(struct lookout *lookout, int rank, int peer, uint64_t peers_number)
{
    if (!awaits(lookout, rank, peer))
        return;
    send_crossing(lookout, peer, peers_number);
    lookout->has_asked = true;
}

/* Looks for ranks that are already in the coming collective of the other form. */
static bool ask_about_crossing(struct lookout *lookout)
{
    const struct comm *comm = lookout->comm;
    bool is_nonblocking = lookout->tag & NONBLOCKING_TAG;
    uint64_t number = collective_coming_number(comm, !is_nonblocking);
    LIST_FOR_EACH(link, &arrivals) {
        const struct arrival *arrival = CONTAINER_OF(link, struct arrival, link);
        if (arrival->envelope.context == collective_context(comm, number) &&
            (arrival->envelope.tag & ~REMOTE_TAG) == collective_tag(number))
            ask_if_awaited(lookout, arrival->envelope.source, arrival->peer->link.peer, number);
    }
    for (int rank = 0; is_nonblocking && comm->board && rank < comm->size; rank++)
        if (board_note_at(comm->board, rank, comm->board->step + 1))
            ask_if_awaited(lookout, rank, group_peer(comm->group, rank), number);
    return lookout->has_asked;
}

/* The nonblocking side decides, since it alone can still come round to the other collective. */
static void on_crossing(const struct call *call)
{
    struct crossing crossing;
    if (call->length != sizeof crossing)
        return;
    memcpy(&crossing, call->payload, sizeof crossing);
    LIST_FOR_EACH(link, &lookouts) {
        struct lookout *lookout = CONTAINER_OF(link, struct lookout, link);
        if (lookout->comm->context != call->subject || lookout->number != (uint64_t)call->argument ||
            lookout->tag & PERSISTENT_TAG || collective_has_started(lookout->comm, crossing.number))
            continue;
        if (!(lookout->tag & NONBLOCKING_TAG)) {
            send_crossing(lookout, call->peer, crossing.number);
            continue;
        }
        lookout->is_crossed = true;
        lookout->crossing_number = crossing.number;
        lookout->crossing_rank = (int)crossing.rank;
        progress_interrupt();
    }
}

/* A rank that has taken the board sends nothing, so one that only receives would never hear of it. */
static int find_witness_on_board(const struct lookout *lookout)
{
    const struct board *board = lookout->is_on_board ? NULL : lookout->comm->board;
    for (int rank = 0; board && rank < board->size; rank++) {
        const struct note *note = board_note_at(board, rank, board->step + 1);
        if (note && atomic_load_explicit(&note->tag, memory_order_relaxed) == lookout->tag)
            return rank;
    }
    return MPI_UNDEFINED;
}

static int find_witness(const struct lookout *lookout)
{
    LIST_FOR_EACH(link, &arrivals) {
        const struct arrival *arrival = CONTAINER_OF(link, struct arrival, link);
        if (arrival->envelope.context == lookout->context &&
            (arrival->envelope.tag & ~(REMOTE_TAG | NOTICE_TAG)) == lookout->tag &&
            (arrival->envelope.tag & NOTICE_TAG || arrival->signature != lookout->signature))
            return arrival->envelope.source;
    }
    return find_witness_on_board(lookout);
}

static void notify_group(const struct comm *comm, const struct group *group, uint64_t number, uint32_t signature)
{
    struct internal_message notice = {.context = collective_context(comm, number),
                                      .source = comm->rank,
                                      .tag = collective_tag(number) | NOTICE_TAG,
                                      .signature = signature,
                                      .type = datatype_byte};
    for (int rank = 0; rank < group->size; rank++) {
        struct request *send = rank == group->rank ? NULL : internal_send(&notice, group_peer(group, rank));
        if (send)
            request_abandon(send);
    }
}

static void notify(const struct comm *comm, uint64_t number, uint32_t signature)
{
    notify_group(comm, comm->group, number, signature);
    if (comm_is_inter(comm))
        notify_group(comm, comm->peers, number, signature);
}

static const struct arrival *find_notice(const struct lookout *lookout)
{
    return matching_find_arrival(&(struct envelope){lookout->context, ANY, lookout->tag | NOTICE_TAG});
}

static bool abandon(struct lookout *lookout, int error, const char *why)
{
    lookout->is_abandoned = true;
    lookout->abandon(lookout, error, why);
    return true;
}

/* A notice of a crossing names the other collective, which its receiver then counts too, so that later ones match. */
static uint32_t crossing_signature(uint64_t number)
{
    return (number | 1) & SIGNATURE_MASK;
}

static void heed(const struct lookout *lookout, const struct arrival *notice)
{
    bool others_form = !(lookout->tag & NONBLOCKING_TAG);
    if (notice->signature == crossing_signature(collective_coming_number(lookout->comm, others_form)))
        (void)collective_take_number(lookout->comm, others_form);
}

static bool abandon_crossed(struct lookout *lookout)
{
    notify(lookout->comm, lookout->number, crossing_signature(lookout->crossing_number));
    notify(lookout->comm, lookout->crossing_number, crossing_signature(lookout->number));
    (void)collective_take_number(lookout->comm, false);
    char why[sizeof CROSSING + 16];
    snprintf(why, sizeof why, CROSSING, lookout->crossing_rank);
    return abandon(lookout, MPI_ERR_NOT_SAME, why);
}

static bool is_in_blocking_collective(void)
{
    LIST_FOR_EACH(link, &lookouts)
        if (!(CONTAINER_OF(link, struct lookout, link)->tag & NONBLOCKING_TAG))
            return true;
    return false;
}

/* A crossing is borne with, unless the rank that put off the blocking call first sleeps in another kind of call. */
static bool look_for_crossing(struct lookout *lookout)
{
    if (lookout->is_crossed && !collective_has_started(lookout->comm, lookout->crossing_number) &&
        !is_in_blocking_collective())
        return abandon_crossed(lookout);
    return !lookout->has_asked && ask_about_crossing(lookout);
}

static bool others_have_begun(struct comm *comm, bool is_nonblocking)
{
    struct lookout next = {0};
    lookout_assign(&next, comm, collective_coming_number(comm, is_nonblocking));
    return find_witness(&next) != MPI_UNDEFINED;
}

/* In MPI_Finalize: if a rank has begun a further collective of the world, tells all that this one takes part in no
 * more. The notice is in the final barrier's context, and has another tag. */
static bool look_for_stragglers(struct lookout *final)
{
    if (final->has_asked || lookouts.next != lookouts.previous ||
        !(others_have_begun(final->comm, false) || others_have_begun(final->comm, true)))
        return false;
    notify(final->comm, FINAL_NUMBER + 1, 0);
    return final->has_asked = true;
}

struct offer_search {
    const struct lookout *lookout;
    const struct peer *peer;
    bool is_found;
};

static void note_own_offer(struct request *request, void *subject)
{
    struct offer_search *search = subject;
    const struct transfer *send = &request->transfer;
    search->is_found |= send->stage == SEND_OFFERED && send->peer == search->peer &&
                        send->envelope.context == search->lookout->context &&
                        (send->envelope.tag & ~REMOTE_TAG) == search->lookout->tag;
}

/* A rank that is awaited, though a message from its MPI_Finalize has come. A session's communicators outlive that call.
 * A nonblocking collective may go on inside it, unless the message is a notice. */
static int find_finalized(const struct lookout *lookout)
{
    if (!comm_world || lookout->comm->session)
        return MPI_UNDEFINED;
    struct envelope final = {collective_context(comm_world, FINAL_NUMBER), ANY,
                             lookout->tag & NONBLOCKING_TAG ? collective_tag(FINAL_NUMBER + 1) | NOTICE_TAG : ANY};
    struct arrival *first = matching_find_arrival(&final);
    for (struct list *link = first ? &first->link : &arrivals; link != &arrivals; link = link->next) {
        const struct arrival *arrival = CONTAINER_OF(link, struct arrival, link);
        int peer = arrival->peer->link.peer, rank = group_rank_of(lookout->comm->peers, peer);
        if (rank == MPI_UNDEFINED || !envelope_matches(&final, &arrival->envelope))
            continue;
        struct offer_search offers = {lookout, arrival->peer, false};
        requests_visit_active(note_own_offer, &offers);
        if (offers.is_found || awaits(lookout, rank, peer))
            return rank;
    }
    return MPI_UNDEFINED;
}

static bool abandon_in_discord(struct lookout *lookout, int witness, bool has_finalized)
{
    const struct arrival *notice = find_notice(lookout);
    if (notice)
        heed(lookout, notice);
    else
        notify(lookout->comm, lookout->number, has_finalized ? (uint32_t)witness << 2 | NAMES_FINALIZED : 0);
    if (notice && notice->signature % 4 == NAMES_FINALIZED) {
        witness = (int)(notice->signature >> 2);
        has_finalized = true;
    }
    char why[sizeof DISCORD + 16];
    snprintf(why, sizeof why, has_finalized ? FINALIZED : DISCORD, witness);
    return abandon(lookout, MPI_ERR_NOT_SAME, why);
}

static bool look_at(struct lookout *lookout)
{
    const char *loss = loss_of_member(lookout->comm);
    if (loss)
        return abandon(lookout, MPI_ERR_PROC_ABORTED, loss);
    /* The messages that an abandoned collective leaves behind would match a persistent one's next round. */
    if (lookout->tag & PERSISTENT_TAG)
        return false;
    if (lookout->number == FINAL_NUMBER && !lookout->has_failed && !find_notice(lookout))
        return look_for_stragglers(lookout);
    int finalized = find_finalized(lookout), witness = finalized == MPI_UNDEFINED ? find_witness(lookout) : finalized;
    if (witness != MPI_UNDEFINED || lookout->has_failed)
        return abandon_in_discord(lookout, witness, finalized != MPI_UNDEFINED);
    return look_for_crossing(lookout);
}

static bool look_for_discord(void)
{
    LIST_FOR_EACH(link, &lookouts) {
        struct lookout *lookout = CONTAINER_OF(link, struct lookout, link);
        if (!lookout->is_abandoned && look_at(lookout))
            return true;
    }
    return false;
}

static struct comm *latest_comm(void)
{
    return list_is_empty(&lookouts) ? NULL : CONTAINER_OF(lookouts.previous, struct lookout, link)->comm;
}

void discord_watch(void)
{
    standing_facts.collective = latest_comm;
    progress_before_sleep = look_for_discord;
    call_listen(CALL_CROSSING, on_crossing);
}

void lookout_begin(struct lookout *lookout)
{
    lookout->is_abandoned = lookout->has_asked = lookout->is_crossed = false;
    list_append(&lookouts, &lookout->link);
}
