/* The state of the message layer. A comment names the file that owns each group of fields. What belongs to the process
 * but concerns one file only is in a struct there: backoff.h, inspect/wait_reporter.c and vote.c. */
#pragma once

#include "message/core/envelope.h"
#include "message/core/wire.h"
#include "object/comm.h"
#include "transport/core/service.h"

/* Which fields of a receive's pattern are wildcards. */
enum { SHAPE_ANY_SOURCE = 1, SHAPE_ANY_TAG = 2, SHAPES = 4 };
enum { SIZE_CLASSES = 41, FREED_CONTEXT_SETS = 256, FREED_CONTEXT_WAYS = 8 };

/* One ordered stream of messages to and from each peer, with all that matches them. A process with threads has further
 * ones (channels.h). The holder of the library's lock keeps the spares, the counts and the lists of peers and waiters
 * of them all in the main channel. */
struct message_channel {
    struct message_channel *next; /* from the main channel, this leads through all that are open */
    /* matching.c */
    struct list posted_receives, unexpected_queue;
    struct index receive_index; /* by pattern; `sequence` orders receives with different wildcards */
    size_t receives_of_shape[SHAPES];
    uint64_t last_sequence;
    struct index unexpected_indexes[SHAPES]; /* each is filled only once its shape has been searched for */
    /* unexpected.c */
    struct list *spares[SIZE_CLASSES];
    size_t spare_bytes, held_bytes;
    unsigned eviction_turn;
    struct list paused_peers;
    struct list unreceivable_rendezvous; /* RTSs for freed communicators, which their senders may still cancel */
    /* peer.c */
    struct peer **peers; /* null for a process never spoken to */
    int peer_count;
    struct peer **direct_peers; /* for the program's small sends: `peers`, or all null once channels are open */
    struct list busy_peers;     /* those for which something waits to be sent */
    /* loss.c */
    struct list lost_peers;
    uint64_t swept_sequence; /* the posted receives up to this one have been looked at since the last news of a peer */
    /* external_peers.c */
    struct list disconnecting;
    struct timer review;
    /* sender.c: how many sends have SEND_READABLE */
    int readable_rendezvous;
    /* request.c */
    uint64_t completions; /* a wait for one of many requests need not look again until this changes */
    uint64_t activations; /* less the completions: how many requests are active */
    size_t abandoned;     /* freed by the program while active; MPI_Finalize waits for them */
    /* progress.c */
    struct list deferred_tasks, followers;
    struct waiter *poller;
    bool poller_sleeps;
    int64_t next_deadline; /* of the conditions that were looked at since the sleep was announced, or INT64_MAX */
    unsigned failed_tests_to_skip;
    unsigned flushes; /* shows the service thread that the program is sending */
};

struct active_message;

/* What all channels of a process share. */
struct messaging {
    bool is_running; /* from messages_start to messages_stop */
    /* May be null. Runs before each sleep, and in a failing test once a peer is lost; says whether it has acted. */
    bool (*before_sleep)(void);
    const struct wait_observer *observer;
    /* active_message.c */
    void (*am_handlers[AM_KINDS])(const struct active_message *message);
    /* loss.c */
    struct loss_listener *loss_listeners;
    uint64_t failures; /* of peers and requests: a wait for many need not look for one until this changes */
    /* buffered.c */
    struct send_buffer *send_buffer; /* of MPI_Buffer_attach */
    int64_t buffered_messages;       /* in all buffers */
    /* partitioned.c */
    uint64_t partitioned_sends;
    /* unexpected.c: in each set, the latest first */
    uint64_t freed_contexts[FREED_CONTEXT_SETS][FREED_CONTEXT_WAYS];
};

extern HIDDEN struct message_channel main_channel;
extern HIDDEN struct messaging messaging;

/* Where a message or a receive is matched. */
extern HIDDEN struct message_channel *channels_by_context[(CONTEXT_CHANNEL_BITS | CONTEXT_BITS) + 1];

static inline struct message_channel *channel_of(const struct envelope *envelope)
{
    return channels_by_context[envelope->context % COUNT_OF(channels_by_context)];
}
