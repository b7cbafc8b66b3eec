/* Links that have no connection: they make one on first use, or report the loss of their peer. */
#include "transport/core/link.h"

#include "base/clock.h"
#include "base/memory.h"
#include "job/cards.h"
#include "job/peers.h"
#include "transport/core/card.h"
#include "transport/core/service.h"

struct link_failure {
    struct list all;
    struct link *link;
    struct timer report;
    char *why;
    bool awaits_host;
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

void link_set_unconnected(struct link *link)
{
    if (!link->route)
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
    if (!link_has_connection(link) && !link->dial && !link->failure && !transports.is_suspended)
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

void link_report_closed(struct link *link)
{
    if (transports.is_suspended)
        link->reconnects = true;
    else
        transports.client->closed(link->peer);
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

void link_give_up(struct link *link, char *why)
{
    if (link->dial)
        transports.cancel_dial(link);
    if (link->failure || (link->transport->abandon && !link->transport->abandon(link))) {
        free(why);
        return;
    }
    link->failure = allocate(1, sizeof *link->failure);
    *link->failure = (struct link_failure){.link = link, .report.ring = report_loss, .why = why};
    list_append(&transports.failures, &link->failure->all);
    timer_set(&link->failure->report, peer_is_external(link->peer) ? 0 : LAUNCHER_HEAD_START_SECONDS * SECOND);
}

void link_declare_dead(struct link *link, char *why)
{
    link_give_up(link, duplicate_text(why));
    if (!link->failure) {
        transports.client->lose(link->peer, why);
        free(why);
        return;
    }
    free(link->failure->why);
    link->failure->why = why;
    link->failure->awaits_host = false;
    timer_cancel(&link->failure->report);
    report_loss(&link->failure->report);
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
    timer_set(&failure->report, 0);
    return true;
}

bool link_is_lost(const struct link *link)
{
    return link->failure && (link->route || !timer_is_set(&link->failure->report));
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
