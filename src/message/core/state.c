/* The state of the message layer as a process starts. */
#include "message/core/matching.h"

#define UNEXPECTED_INDEX(shape)                                                                                        \
    {                                                                                                                  \
        .envelope_offset =                                                                                             \
            (ptrdiff_t)offsetof(struct unexpected, envelope) - (ptrdiff_t)offsetof(struct unexpected, entries[shape]), \
        .any_source = (shape)&SHAPE_ANY_SOURCE ? ANY : 0, .any_tag = (shape)&SHAPE_ANY_TAG ? ANY : 0                   \
    }

struct messaging messaging;

struct message_channel main_channel = {
    .receive_index.envelope_offset =
        (ptrdiff_t)offsetof(struct transfer, envelope) - (ptrdiff_t)offsetof(struct transfer, entry),
    .unexpected_indexes = {UNEXPECTED_INDEX(0), UNEXPECTED_INDEX(1), UNEXPECTED_INDEX(2), UNEXPECTED_INDEX(3)},
    .posted_receives = LIST_EMPTY(main_channel.posted_receives),
    .unexpected_queue = LIST_EMPTY(main_channel.unexpected_queue),
    .paused_peers = LIST_EMPTY(main_channel.paused_peers),
    .unreceivable_rendezvous = LIST_EMPTY(main_channel.unreceivable_rendezvous),
    .busy_peers = LIST_EMPTY(main_channel.busy_peers),
    .lost_peers = LIST_EMPTY(main_channel.lost_peers),
    .disconnecting = LIST_EMPTY(main_channel.disconnecting),
    .deferred_tasks = LIST_EMPTY(main_channel.deferred_tasks),
    .followers = LIST_EMPTY(main_channel.followers),
    .next_deadline = INT64_MAX,
};
