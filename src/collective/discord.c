/* Looking for discord, only when there is nothing else to do. */
#include "collective/discord.h"

#include "collective/board_area.h"
#include "message/call.h"
#include "message/internal.h"
#include "message/loss.h"
#include "message/matching.h"
#include "message/standing.h"

#include <stdio.h>
#include <string.h>

#define CROSSING "rank %d is in a blocking collective call in place of this one; all ranks must make the same calls"
#define FINALIZED "rank %d has called MPI_Finalize without making this call; look for why it left early"

/* Of a notice from a rank in MPI_Finalize. Those that name a crossing are odd. */
enum { FINALIZED_SIGNATURE = 2 };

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

/* In MPI_Finalize: tells the ranks that have begun a further collective of the world that this one will not come. */
static bool look_for_stragglers(struct lookout *final)
{
    struct lookout next = {0};
    lookout_assign(&next, final->comm, collective_coming_number(final->comm, false));
    if (final->has_asked || find_witness(&next) == MPI_UNDEFINED)
        return false;
    notify(next.comm, next.number, FINALIZED_SIGNATURE);
    return final->has_asked = true;
}

/* A rank whose part is awaited, though a message of its MPI_Finalize has come. A session's communicators outlive that
 * call, and a nonblocking collective may go on inside it. */
static int find_finalized(const struct lookout *lookout)
{
    if (!comm_world || lookout->comm->session || lookout->tag & NONBLOCKING_TAG)
        return MPI_UNDEFINED;
    struct envelope final = {collective_context(comm_world, FINAL_NUMBER), ANY, ANY};
    struct arrival *first = matching_find_arrival(&final);
    for (struct list *link = first ? &first->link : &arrivals; link != &arrivals; link = link->next) {
        const struct arrival *arrival = CONTAINER_OF(link, struct arrival, link);
        int peer = arrival->peer->link.peer;
        int rank =
            envelope_matches(&final, &arrival->envelope) ? group_rank_of(lookout->comm->peers, peer) : MPI_UNDEFINED;
        if (rank != MPI_UNDEFINED && awaits(lookout, rank, peer))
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
        notify(lookout->comm, lookout->number, 0);
    if (notice && notice->signature == FINALIZED_SIGNATURE) {
        witness = notice->envelope.source;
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
