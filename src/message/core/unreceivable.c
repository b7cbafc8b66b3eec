/* Discarding messages for freed communicators. Making a communicator sends nothing, so a message with an unknown
 * context may be for a future one, and the freed ones have to be remembered. The latest thousand or so are, in a cache.
 */
#include "message/core/unreceivable.h"

#include "base/settings.h"
#include "message/core/peer.h"
#include "message/core/receiver.h"

#include <string.h>

static uint64_t *set_of(uint64_t context)
{
    return messaging.freed_contexts[(context >> 32) % FREED_CONTEXT_SETS];
}

static void free_sink(struct request *request)
{
    request_free(request);
}

static void discard(struct unexpected *unexpected)
{
    matching_remove_unexpected(unexpected);
    if (unexpected->is_rts && !unexpected->peer->loss) {
        unexpected->indexed_shapes = 0;
        list_append(&main_channel.unreceivable_rendezvous, &unexpected->link);
        return;
    }
    /* A receive with no room also takes the parts that are still to come. */
    struct request *sink = request_create(NULL, NULL);
    receiver_prepare(sink, unexpected->envelope, NULL, datatype_byte, 0);
    sink->on_complete = free_sink;
    receiver_take(sink, unexpected);
}

void unreceivable_add_context(uint64_t context)
{
    if (settings.check) /* MPI_Finalize lists them */
        return;
    uint64_t *set = set_of(context);
    memmove(set + 1, set, (FREED_CONTEXT_WAYS - 1) * sizeof *set);
    set[0] = context;
    for (uint64_t kind = 0; kind < CONTEXT_BITS; kind++)
        for (struct unexpected *unexpected;
             (unexpected = matching_find_unexpected(&(struct envelope){context | kind, ANY, ANY}));)
            discard(unexpected);
}

void unreceivable_screen(struct unexpected *unexpected)
{
    uint64_t context = unexpected->envelope.context & ~(uint64_t)CONTEXT_BITS;
    const uint64_t *set = set_of(context);
    for (int way = 0; way < FREED_CONTEXT_WAYS && set[way]; way++)
        if (unlikely(set[way] == context)) {
            discard(unexpected);
            return;
        }
}
