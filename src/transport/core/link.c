/* Links that have no connection: they make one on first use, or report the loss of their peer. */
#include "transport/core/link.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/settings.h"
#include "job/cards.h"
#include "job/peers.h"
#include "transport/core/card.h"
#include "transport/core/service.h"

/* The longest that the control plane may take to give up a silent host, and some more. */
enum { WORD_SECONDS = 35 };

struct link_failure {
    struct list all;
    struct link *link;
    struct timer report;
    char *why;
    bool awaits_host;
    int seconds_left; /* for the control plane's word; a suspension of the job counts as one at most */
};

HOT_DATA struct transports transports = {.failures = LIST_EMPTY(transports.failures)};

static void *connect_first(struct link *link, size_t length UNUSED)
{
    link_connect(link);
    return NULL;
}

size_t link_socket_frame_size(int64_t total UNUSED)
{
    return SOCKET_FRAME_BYTES;
}

bool link_await_wakeup(struct link *link UNUSED)
{
    return true;
}

static const struct transport unconnected = {
    .frame_size = link_socket_frame_size, .reserve = connect_first, .watch_room = link_await_wakeup};

COLD static void *reserve_nowhere(struct link *link UNUSED, size_t length UNUSED)
{
    static _Alignas(16) char ignored[SOCKET_FRAME_BYTES];
    return ignored;
}

static void commit_nothing(struct link *link UNUSED, const struct frame_header *header UNUSED, size_t length UNUSED)
{
}

/* To a rank that has finalized and ended. It has not failed, so sending to it is no error. */
static const struct transport departed = {.frame_size = link_socket_frame_size,
                                          .reserve = reserve_nowhere,
                                          .commit = commit_nothing,
                                          .watch_room = link_await_wakeup};

static bool drops_frames(const struct link *link)
{
    return link->has_departed && !peer_is_external(link->peer);
}

void link_set_unconnected(struct link *link)
{
    if (drops_frames(link))
        link->transport = &departed;
    else if (!link->route)
        link->transport = &unconnected;
}

bool link_is_connected(const struct link *link)
{
    return link->transport != &unconnected && !link->has_ended;
}

bool link_has_connection(const struct link *link)
{
    return link->route ? link->tcp != NULL : link_is_connected(link);
}

void link_connect(struct link *link)
{
    if (link_has_connection(link) || link->dial || link->failure || transports.is_suspended)
        return;
    if (link->has_departed)
        link_give_up(link, duplicate_text("has finalized MPI and ended"));
    else
        transports.dial(link);
}

void link_cancel_connect(struct link *link)
{
    if (link->dial)
        transports.cancel_dial(link);
    if (!link->failure)
        return;
    timer_cancel(&link->failure->report);
    list_remove(&link->failure->all);
    free(link->failure->why);
    free(link->failure);
    link->failure = NULL;
}

/* The program may free its buffers once it has been told. */
static void report_loss(struct timer *timer)
{
    struct link_failure *failure = CONTAINER_OF(timer, struct link_failure, report);
    struct link *link = failure->link;
    if (link->transport->reclaim && !link->transport->reclaim(link))
        timer_set(timer, 20 * MILLISECOND);
    else
        transports.client->lose(link->peer, failure->why);
}

/* A living peer must not be taken for dead, since others would not agree. */
COLD static void await_word(struct timer *timer)
{
    struct link_failure *failure = CONTAINER_OF(timer, struct link_failure, report);
    int peer = failure->link->peer;
    if (--failure->seconds_left > 0)
        timer_set(timer, SECOND);
    else
        job_abort(EXIT_FAILURE, format_text("rank %d%s %s\nIt is not known to be dead, and fault tolerance does not "
                                            "cover a network that parts living ranks",
                                            (int)identity_of(peer).rank,
                                            peer_is_external(peer) ? " of a related job" : "", failure->why));
}

static void record_failure(struct link *link, char *why)
{
    link->failure = allocate(1, sizeof *link->failure);
    *link->failure = (struct link_failure){.link = link, .report.ring = report_loss, .why = why};
    list_append(&transports.failures, &link->failure->all);
}

COLD void link_give_up(struct link *link, char *why)
{
    if (link->dial)
        transports.cancel_dial(link);
    if (link->failure || drops_frames(link) || (link->transport->abandon && !link->transport->abandon(link))) {
        free(why);
        return;
    }
    record_failure(link, why);
    bool is_related = job_id_family(identity_of(link->peer).job) == job_id_family(job.id);
    if (settings.fault_tolerance && is_related && !link->has_departed) {
        link->failure->report.ring = await_word;
        link->failure->seconds_left = WORD_SECONDS;
        timer_set(&link->failure->report, SECOND);
    } else {
        timer_set(&link->failure->report, peer_is_external(link->peer) ? 0 : LAUNCHER_HEAD_START_SECONDS * SECOND);
    }
}

/* An earlier cause is forgotten. */
static void abandon(struct link *link)
{
    link_cancel_connect(link);
    if (link->transport->abandon)
        link->transport->abandon(link);
}

COLD void link_declare_dead(struct link *link, char *why)
{
    link->is_dead = true;
    abandon(link);
    record_failure(link, why);
    report_loss(&link->failure->report);
}

COLD void link_declare_departed(struct link *link)
{
    bool was_needed = link->dial || link->failure;
    link->has_departed = true;
    abandon(link);
    if (!link->shm.queue)
        link_set_unconnected(link);
    transports.client->closed(link->peer);
    if (was_needed)
        link_connect(link);
}

void link_hasten_loss(struct link *link)
{
    if (!link->failure || !timer_is_set(&link->failure->report))
        return;
    link->failure->awaits_host = true;
    if (!peer_is_external(link->peer)) {
        job_request_card(link->peer);
        return;
    }
    size_t length;
    const void *bytes = external_peer_card(link->peer, &length);
    struct card card;
    if (card_read(&card, bytes, length))
        link_name_lost_host(link, card.host);
}

bool link_name_lost_host(struct link *link, const char *host)
{
    struct link_failure *failure = link->failure;
    if (!failure || !failure->awaits_host || !timer_is_set(&failure->report))
        return false;
    char *why = failure->why;
    failure->why = format_text("on %s %s", host, why);
    free(why);
    failure->awaits_host = false;
    failure->seconds_left = 0;
    timer_set(&failure->report, 0);
    return true;
}

bool link_is_lost(const struct link *link)
{
    return link->is_dead || link->has_departed ||
           (link->failure && (link->route || !timer_is_set(&link->failure->report)));
}

bool transports_have_loss_to_report(void)
{
    LIST_FOR_EACH(link, &transports.failures)
        if (timer_is_set(&CONTAINER_OF(link, struct link_failure, all)->report))
            return true;
    return false;
}

void links_forget_failures(void)
{
    LIST_FOR_EACH(link, &transports.failures)
        link_cancel_connect(CONTAINER_OF(link, struct link_failure, all)->link);
}
