/* Looking for mismatched collectives, only when there is nothing else to do. A rank that finds one abandons it, and
 * sends the other members a notice, which is an empty message with NOTICE_TAG. */
#include "collective/mismatch.h"

#include "collective/engine.h"
#include "collective/shm_area.h"
#include "message/core/active_message.h"
#include "message/core/internal.h"
#include "message/core/loss.h"
#include "message/core/matching.h"
#include "message/core/wire.h"
#include "message/inspect/inspect.h"

#include <stdio.h>
#include <string.h>

#define FORM_MISMATCH \
    "rank %d is in a blocking collective call in place of this one; all ranks must make the same calls"
#define FINALIZED "rank %d has called MPI_Finalize without making this call; look for why it left early"

/* A notice's signature is odd for a form mismatch, or has these low bits below the number of a finalized rank. */
enum { NAMES_FINALIZED = 2 };

static struct list pending_collectives = LIST_EMPTY(pending_collectives);

/* `rank` is `peer`'s rank in its own group. */
static bool awaits(const struct pending_collective *pending, int rank, int peer)
{
    if (pending->is_in_shm)
        return !shm_area_slot_at(pending->comm->lease->area, rank, pending->comm->lease->area->step);
    for (int remote = 0; remote <= comm_is_inter(pending->comm); remote++) {
        const struct request *receive =
            matching_search_receives(&(struct envelope){pending->context, rank, pending->tag | remote * REMOTE_TAG});
        if (receive && receive->transfer.awaited == peer)
            return true;
    }
    return false;
}

/* Steps through the unexpected messages with a tag, from both groups of an inter-communicator. Start with null. */
static const struct unexpected *next_message(const struct comm *comm, uint64_t context, int tag,
                                             const struct unexpected *previous)
{
    struct envelope pattern = {context, ANY, previous ? previous->envelope.tag : tag};
    const struct unexpected *next =
        previous ? matching_next_unexpected(&pattern, previous) : matching_find_unexpected(&pattern);
    if (next || !comm_is_inter(comm) || pattern.tag & REMOTE_TAG)
        return next;
    pattern.tag |= REMOTE_TAG;
    return matching_find_unexpected(&pattern);
}

static const struct unexpected *find_notice(const struct pending_collective *pending)
{
    return matching_find_unexpected(&(struct envelope){pending->context, ANY, pending->tag | NOTICE_TAG});
}

/* Has the next member that begins such a step wake this one. A look at the sync slots must follow. */
static void watch_area(const struct shm_area *area, int wanted)
{
    _Atomic int *watch = &area->members[area->rank].state->watch;
    if (atomic_load(watch) != WATCH_ANY)
        atomic_store(watch, wanted);
}

/* What one look at all pending collectives has found out, so that it need not do so for each. */
struct look {
    bool is_in_blocking_collective;
    const struct shm_area *idle_area; /* none of its members has begun the coming step */
};

/* The sender's side of a possible form mismatch. `subject` and `argument` name the receiver's collective. */
struct form_mismatch {
    uint64_t number;
    int64_t rank;
    struct message_origin origin;
};

static void send_form_mismatch(const struct pending_collective *pending, int peer, uint64_t peers_number)
{
    struct form_mismatch form_mismatch = {pending->number, .rank = pending->comm->rank};
    if (CHECKS_FULLY)
        form_mismatch.origin = origin_at(pending->site);
    am_send(AM_FORM_MISMATCH, &(struct active_message){peer, pending->comm->context, (int64_t)peers_number,
                                                       &form_mismatch, sizeof form_mismatch});
}

/* Only that rank knows whether it has started this collective. While it owes its part, it is still in the job. */
static void ask_if_awaited(struct pending_collective *pending, int rank, int peer, uint64_t peers_number)
{
    if (!awaits(pending, rank, peer))
        return;
    send_form_mismatch(pending, peer, peers_number);
    pending->has_asked = true;
}

/* Looks for ranks that are already in the coming collective of the other form. */
static bool ask_about_form_mismatch(struct pending_collective *pending, struct look *look)
{
    struct comm *comm = pending->comm;
    bool is_nonblocking = pending->tag & NONBLOCKING_TAG;
    uint64_t number = collective_coming_number(comm, !is_nonblocking);
    for (const struct unexpected *early = NULL;
         (early = next_message(comm, collective_context(comm, number), collective_tag(number), early));)
        ask_if_awaited(pending, early->envelope.source, early->peer->link.peer, number);
    if (!is_nonblocking || !shm_area_if_any(comm) || look->is_in_blocking_collective || comm->area == look->idle_area)
        return pending->has_asked;
    watch_area(comm->area, WATCH_ANY);
    look->idle_area = comm->area;
    for (int rank = 0; rank < comm->size; rank++)
        if (shm_area_slot_at(comm->area, rank, comm->area->step + 1)) {
            ask_if_awaited(pending, rank, group_peer(comm->group, rank), number);
            look->idle_area = NULL;
        }
    return pending->has_asked;
}

/* The nonblocking side decides, since it alone can still come round to the other collective. */
static void on_form_mismatch(const struct active_message *message)
{
    struct form_mismatch form_mismatch;
    if (message->length != sizeof form_mismatch)
        return;
    memcpy(&form_mismatch, message->payload, sizeof form_mismatch);
    LIST_FOR_EACH(link, &pending_collectives) {
        struct pending_collective *pending = CONTAINER_OF(link, struct pending_collective, link);
        if (pending->comm->context != message->subject || pending->number != (uint64_t)message->argument ||
            pending->tag & PERSISTENT_TAG || collective_has_started(pending->comm, form_mismatch.number))
            continue;
        if (!(pending->tag & NONBLOCKING_TAG)) {
            send_form_mismatch(pending, message->peer, form_mismatch.number);
            continue;
        }
        pending->has_form_mismatch = true;
        pending->form_mismatch_number = form_mismatch.number;
        pending->form_mismatch_rank = (int)form_mismatch.rank;
        pending->form_mismatch_origin = form_mismatch.origin;
        progress_interrupt();
    }
}

/* A rank that has chosen shared memory sends nothing, so one that only receives would never hear of it. */
static int find_mismatch_in_shm(const struct pending_collective *pending)
{
    const struct shm_area *area =
        pending->is_in_shm || pending->tag & NONBLOCKING_TAG ? NULL : shm_area_if_any(pending->comm);
    if (area)
        watch_area(area, WATCH_TAG + pending->tag);
    for (int rank = 0; area && rank < area->size; rank++) {
        const struct sync_slot *slot = shm_area_slot_at(area, rank, area->step + 1);
        if (slot && atomic_load_explicit(&slot->tag, memory_order_relaxed) == pending->tag)
            return rank;
    }
    return MPI_UNDEFINED;
}

static int find_mismatched_rank(const struct pending_collective *pending)
{
    for (const struct unexpected *early = NULL;
         (early = next_message(pending->comm, pending->context, pending->tag, early));)
        if (early->signature != pending->signature &&
            (early->signature != SIGNATURE_DRIVER_FAILED || pending->is_in_shm))
            return early->envelope.source;
    const struct unexpected *notice = find_notice(pending);
    return notice ? notice->envelope.source : find_mismatch_in_shm(pending);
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

static bool abandon(struct pending_collective *pending, int error, const char *why)
{
    pending->is_abandoned = true;
    pending->abandon(pending, error, why);
    return true;
}

/* A form mismatch's notice names the other collective, which its receiver then counts too, so that later ones match. */
static uint32_t form_mismatch_signature(uint64_t number)
{
    return (number | 1) & SIGNATURE_MASK;
}

void pending_collective_report_mismatch(const struct pending_collective *pending, const struct message_origin *other,
                                        const char *why)
{
    if (!CHECKS_FULLY || !argument_check_applies(pending->comm))
        return;
    struct message_origin own = origin_at(pending->site);
    origins_report_mismatch(other ? other : &own, other ? &own : NULL, why);
}

static bool abandon_in_form_mismatch(struct pending_collective *pending)
{
    notify(pending->comm, pending->number, form_mismatch_signature(pending->form_mismatch_number));
    notify(pending->comm, pending->form_mismatch_number, form_mismatch_signature(pending->number));
    (void)collective_take_number(pending->comm, false);
    char why[sizeof FORM_MISMATCH + 16];
    snprintf(why, sizeof why, FORM_MISMATCH, pending->form_mismatch_rank);
    pending_collective_report_mismatch(pending, &pending->form_mismatch_origin, why);
    return abandon(pending, MPI_ERR_NOT_SAME, why);
}

static bool is_in_blocking_collective(void)
{
    LIST_FOR_EACH(link, &pending_collectives)
        if (!(CONTAINER_OF(link, struct pending_collective, link)->tag & NONBLOCKING_TAG))
            return true;
    return false;
}

/* A form mismatch is tolerated, unless the rank that put off the blocking call sleeps in another kind of call first. */
static bool look_for_form_mismatch(struct pending_collective *pending, struct look *look)
{
    if (pending->has_form_mismatch && !collective_has_started(pending->comm, pending->form_mismatch_number) &&
        !look->is_in_blocking_collective)
        return abandon_in_form_mismatch(pending);
    return !pending->has_asked && ask_about_form_mismatch(pending, look);
}

static bool others_have_begun(struct comm *comm, bool is_nonblocking)
{
    struct pending_collective next = {0};
    pending_collective_assign(&next, comm, collective_coming_number(comm, is_nonblocking));
    return find_mismatched_rank(&next) != MPI_UNDEFINED;
}

/* In MPI_Finalize: if a rank has begun a further collective of the world, tells all that this one takes part in no
 * more. The notice is in the final barrier's context, and has another tag. */
static bool look_for_stragglers(struct pending_collective *final)
{
    if (final->has_asked || pending_collectives.next != pending_collectives.previous ||
        !(others_have_begun(final->comm, false) || others_have_begun(final->comm, true)))
        return false;
    notify(final->comm, FINAL_NUMBER + 1, 0);
    return final->has_asked = true;
}

struct rts_search {
    const struct pending_collective *pending;
    const struct peer *peer;
    bool is_found;
};

static void find_own_rts(struct request *request, void *subject)
{
    struct rts_search *search = subject;
    const struct transfer *send = &request->transfer;
    search->is_found |= send->stage == SEND_AWAITING_CTS && send->peer == search->peer &&
                        send->envelope.context == search->pending->context &&
                        (send->envelope.tag & ~REMOTE_TAG) == search->pending->tag;
}

/* A rank that is awaited, though a message from its MPI_Finalize has come. A session's communicators outlive that call.
 * A nonblocking collective may go on inside it, unless the message is a notice. */
static int find_finalized(const struct pending_collective *pending)
{
    if (!comm_world || pending->comm->session)
        return MPI_UNDEFINED;
    struct envelope final = {collective_context(comm_world, FINAL_NUMBER), ANY,
                             pending->tag & NONBLOCKING_TAG ? collective_tag(FINAL_NUMBER + 1) | NOTICE_TAG : ANY};
    for (const struct unexpected *unexpected = matching_find_unexpected(&final); unexpected;
         unexpected = matching_next_unexpected(&final, unexpected)) {
        int peer = unexpected->peer->link.peer, rank = group_rank_of(pending->comm->peers, peer);
        if (rank == MPI_UNDEFINED)
            continue;
        struct rts_search search = {pending, unexpected->peer, false};
        requests_visit_active(find_own_rts, &search);
        if (search.is_found || awaits(pending, rank, peer))
            return rank;
    }
    return MPI_UNDEFINED;
}

static bool abandon_in_mismatch(struct pending_collective *pending, int mismatched, bool has_finalized)
{
    const struct unexpected *notice = find_notice(pending);
    bool others_form = !(pending->tag & NONBLOCKING_TAG);
    if (!notice)
        notify(pending->comm, pending->number, has_finalized ? (uint32_t)mismatched << 2 | NAMES_FINALIZED : 0);
    else if (notice->signature == form_mismatch_signature(collective_coming_number(pending->comm, others_form)))
        (void)collective_take_number(pending->comm, others_form);
    if (notice && notice->signature % 4 == NAMES_FINALIZED) {
        mismatched = (int)(notice->signature >> 2);
        has_finalized = true;
    }
    char why[sizeof MISMATCH + 16];
    snprintf(why, sizeof why, has_finalized ? FINALIZED : MISMATCH, mismatched);
    if (CHECKS_FULLY && has_finalized && !notice) {
        struct message_origin finalize = argument_check_finalize_of(group_peer(pending->comm->peers, mismatched));
        pending_collective_report_mismatch(pending, &finalize, why);
    }
    return abandon(pending, MPI_ERR_NOT_SAME, why);
}

/* A revoke spares the barrier in MPI_Finalize. */
int pending_collective_doom(const struct pending_collective *pending, const char **why)
{
    if (pending->number != FINAL_NUMBER)
        return loss_of_collective(pending->comm, why);
    *why = loss_of_member(pending->comm);
    return *why ? loss_class() : MPI_SUCCESS;
}

static bool abandon_if_doomed(struct pending_collective *pending)
{
    const char *why;
    int error = pending_collective_doom(pending, &why);
    return error && abandon(pending, error, why);
}

static void abandon_doomed(void)
{
    LIST_FOR_EACH(link, &pending_collectives) {
        struct pending_collective *pending = CONTAINER_OF(link, struct pending_collective, link);
        if (!pending->is_abandoned && !comm_is_whole(pending->comm))
            abandon_if_doomed(pending);
    }
}

static bool look_at(struct pending_collective *pending, struct look *look)
{
    if (pending->is_in_shm && pending->comm->lease->area->is_withdrawn)
        return false;
    if (abandon_if_doomed(pending))
        return true;
    loss_watch_members(pending->comm);
    /* The messages that an abandoned collective leaves behind would match a persistent one's next round. */
    if (pending->tag & PERSISTENT_TAG)
        return false;
    if (pending->number == FINAL_NUMBER && !pending->has_failed && !find_notice(pending))
        return look_for_stragglers(pending);
    int finalized = find_finalized(pending),
        mismatched = finalized == MPI_UNDEFINED ? find_mismatched_rank(pending) : finalized;
    if (mismatched != MPI_UNDEFINED || (pending->has_failed && !pending->blames_driver))
        return abandon_in_mismatch(pending, mismatched, finalized != MPI_UNDEFINED);
    return look_for_form_mismatch(pending, look);
}

static bool look_for_mismatch(void)
{
    struct look look = {.is_in_blocking_collective = is_in_blocking_collective()};
    LIST_FOR_EACH(link, &pending_collectives) {
        struct pending_collective *pending = CONTAINER_OF(link, struct pending_collective, link);
        if (!pending->is_abandoned && look_at(pending, &look))
            return true;
    }
    return false;
}

struct pending_collective *pending_blocking_schedule(const struct comm *comm)
{
    LIST_FOR_EACH(link, &pending_collectives) {
        struct pending_collective *pending = CONTAINER_OF(link, struct pending_collective, link);
        if (pending->comm == comm && !pending->is_in_shm && !(pending->tag & NONBLOCKING_TAG))
            return pending;
    }
    return NULL;
}

static struct comm *latest_comm(void)
{
    return list_is_empty(&pending_collectives)
               ? NULL
               : CONTAINER_OF(pending_collectives.previous, struct pending_collective, link)->comm;
}

void mismatch_watch(void)
{
    static struct loss_listener listener = {.on_news = abandon_doomed};
    loss_listen(&listener);
    wait_report_facts.collective = latest_comm;
    messaging.before_sleep = look_for_mismatch;
    am_listen(AM_FORM_MISMATCH, on_form_mismatch);
}

void pending_collective_begin(struct pending_collective *pending)
{
    pending->is_abandoned = pending->has_asked = pending->has_form_mismatch = false;
    list_append(&pending_collectives, &pending->link);
}

/* Between hosts, a broadcast's root may wait for ranks that have left, or send them further segments. */
void pending_collective_report_failure(const struct pending_collective *pending)
{
    if (pending->comm->hosts && !(pending->tag & PERSISTENT_TAG) && !pending->is_abandoned && !pending->blames_driver &&
        !find_notice(pending) && !loss_of_member(pending->comm))
        notify(pending->comm, pending->number, 0);
}
