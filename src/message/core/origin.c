/* Sending and keeping the origins of messages, and giving posted receives their call sites. */
#include "message/core/origin.h"

#include "base/call.h"
#include "base/memory.h"
#include "job/job.h"
#include "job/link.h"
#include "job/peers.h"
#include "message/core/active_message.h"
#include "message/core/race.h"
#include "message/core/sender.h"

#include <search.h>

/* A search tree of those that have come: one for each rank and call site. */
static void *origins;

/* Of the call that any thread has entered last. */
static site_id latest_site;

static struct message_origin origin_named(const char *call, site_id site)
{
    struct message_origin origin = {.site = finding_share_site(site), .rank = job.rank};
    memcpy(origin.call, call, strnlen(call, sizeof origin.call - 1));
    return origin;
}

struct message_origin origin_at(site_id site)
{
    return origin_named(call_site_named(site).call, site);
}

struct message_origin origin_of_call(void)
{
    site_id site = CHECKS_FULLY ? call_current_site() : NO_SITE;
    return site ? origin_at(site) : origin_named(call_site_find().call, NO_SITE);
}

/* All ranks of a collective find the same. Without mpiexec, which merges their reports, only those named make one. */
void origins_report_mismatch(const struct message_origin *one, const struct message_origin *other, const char *why)
{
    if (CHECKS_FULLY && (job_has_agent() || !other || other->rank == job.rank))
        finding_report(
            (struct finding){FINDING_MISMATCH,
                             {origin_as_call(one), other ? origin_as_call(other) : (struct finding_call){0}}},
            "%s", why);
}

/* Posting a receive records nothing, to keep it fast. Those that lack a site are the newest, and of the latest call. */
static void give_receives_their_site(void)
{
    struct list *posted = &main_channel.posted_receives;
    for (struct list *link = posted->previous; link != posted; link = link->previous) {
        struct request *receive = CONTAINER_OF(link, struct request, transfer.link);
        if (receive->transfer.has_site)
            break;
        receive->transfer.has_site = true;
        if (!receive->methods || !receive->methods->start)
            receive->transfer.site = latest_site;
    }
}

/* Through a window or a file, ranks can wait for one another without any message. */
static void before_call(struct call *call)
{
    give_receives_their_site();
    latest_site = call_site(call);
    if (call_has(call, ARG_WIN) || call_has(call, ARG_SIZE) || call_has(call, ARG_FILE))
        races_lose_track();
}

static int compare_origins(const void *one, const void *other)
{
    return memcmp(one, other, sizeof(struct message_origin));
}

static void on_announcement(const struct active_message *message)
{
    struct message_origin origin;
    if (message->length != sizeof origin)
        die_of_frame("an origin of the wrong length");
    memcpy(&origin, message->payload, sizeof origin);
    origin.call[sizeof origin.call - 1] = '\0';
    struct message_origin **known = tfind(&origin, &origins, compare_origins);
    if (!known && !(known = tsearch(duplicate(&origin, 1, sizeof origin), &origins, compare_origins)))
        die_of_memory("the call site of a message");
    peer_get(message->peer)->announced = (struct announced_send){*known, message->subject, message->argument};
}

void origins_start(void)
{
    static struct observer observer = {.before = before_call};
    calls_observe(&observer);
    am_listen(AM_ORIGIN, on_announcement);
    races_start();
}

void origins_stop(void)
{
    races_stop();
    tdestroy(origins, free);
    origins = NULL;
}

bool origin_announce(struct transfer *send)
{
    int to = send->peer->link.peer;
    if (send->stage != SEND_QUEUED || send->send_flags & SEND_ANNOUNCED || peer_is_external(to))
        return true;
    send->send_flags |= SEND_ANNOUNCED;
    races_share_clock(send->peer);
    if (send->send_flags & SEND_TYPED) {
        struct message_origin origin = origin_at(send->site);
        am_send(AM_ORIGIN,
                &(struct active_message){to, send->envelope.context, races_time_of(to), &origin, sizeof origin});
    }
    return list_is_empty(&send->peer->controls);
}

void origin_on_arrival(struct unexpected *message)
{
    struct announced_send announced = message->peer->announced;
    message->peer->announced.origin = NULL;
    if (announced.context != message->envelope.context) /* the announced one was cancelled */
        return;
    message->origin = announced.origin;
    message->signature |= SIGNATURE_HAS_ORIGIN;
    races_on_arrival(message, announced.time);
    struct request *receive = matching_find_receive(&main_channel, &message->envelope);
    if (!receive)
        return;
    message->signature |= SIGNATURE_WAS_AWAITED;
    give_receives_their_site();
    races_on_match(&receive->transfer.envelope, receive->transfer.site, message, &receive->transfer.link);
}

void origin_on_match(struct request *receive, const struct unexpected *message)
{
    struct transfer *transfer = &receive->transfer;
    if (!(message->signature & SIGNATURE_WAS_AWAITED)) {
        if (!receive->methods || !receive->methods->start)
            transfer->site = call_current_site();
        races_on_match(&transfer->envelope, transfer->site, message, &main_channel.posted_receives);
    }
    if (message->is_rts)
        races_share_clock(message->peer);
}
