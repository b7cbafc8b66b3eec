/* Finds whom a wait was for. */
#include "message/core/lateness.h"

#include "base/clock.h"
#include "message/core/peer.h"
#include "message/core/progress.h"

bool lateness_is_wanted;
static _Thread_local struct lateness own;

struct lateness *lateness_own(void)
{
    return &own;
}

void lateness_reset(void)
{
    own.has_idled = false;
    own.ended_at = 0;
    own.awaited = NULL;
}

static const struct request *innermost(const struct request *request)
{
    while (request && request->phase == REQUEST_ACTIVE && request->methods && request->methods->awaited_part)
        request = request->methods->awaited_part(request);
    return request && request->phase == REQUEST_ACTIVE && request->comm ? request : NULL;
}

static bool is_unmatched(const struct request *request)
{
    return request->transfer.stage == RECEIVE_POSTED || request->transfer.stage == SEND_AWAITING_CTS;
}

/* ANY for a wildcard that is not yet matched. */
static int peer_of(const struct request *request)
{
    if (request->transfer.stage == SEND_AWAITING_CTS)
        return request->transfer.peer->link.peer;
    int source = request->transfer.stage == RECEIVE_POSTED ? request->transfer.envelope.source : request->source;
    return source >= 0 && source < request->comm->peer_count ? group_peer(request->comm->peers, source) : ANY;
}

/* A part of a request may have been freed since the last look, but a freed request keeps its memory. */
static void note_arrival(struct lateness *lateness)
{
    const struct request *request = lateness->awaited;
    bool lives = request->object.kind == OBJECT_REQUEST && request->comm,
         was_collective = lives && request_is_collective(request);
    if (lives && request->phase == REQUEST_ACTIVE && (was_collective || is_unmatched(request)))
        return;
    lateness->peer =
        lateness->awaited_peer == ANY && lives && !was_collective ? peer_of(request) : lateness->awaited_peer;
    lateness->collective = was_collective;
    lateness->label = request->transfer;
    lateness->ended_at = clock_nanoseconds();
    lateness->awaited = NULL;
}

void lateness_look(struct lateness *lateness, const struct condition *condition, void *subject)
{
    lateness->has_idled = true;
    if (lateness->awaited)
        note_arrival(lateness);
    if (lateness->awaited || !condition->awaited)
        return;
    const struct request *request = innermost(condition->awaited(subject));
    if (request && (is_unmatched(request) || request_is_collective(request))) {
        lateness->awaited = request;
        lateness->awaited_peer = is_unmatched(request) ? peer_of(request) : ANY;
    }
}
