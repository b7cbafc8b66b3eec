/* The active messages of a window. The subject is the receiver's token, and the argument is the sender's rank and one
 * of these verbs. A target handles messages in order, so a reply confirms all that was sent before. */
#pragma once

#include "datatype/datatype.h"
#include "message/core/active_message.h"
#include "window/action.h"
#include "window/window.h"

enum verb {
    VERB_OPERATE, /* a struct piece, its runs, and the origin's bytes */
    VERB_FLUSH,
    VERB_LOCK_SHARED,
    VERB_LOCK_EXCLUSIVE,
    VERB_INSIST, /* see lock_queue_insist */
    VERB_UNLOCK,
    VERB_POST,
    VERB_COMPLETE,
    VERB_REPLY,   /* to a flush, an unlock, or a piece that fetches, with the bytes fetched */
    VERB_REFUSED, /* with the reason as text; the refused piece's reply, if it has one, follows and is empty */
    VERB_PAUSED,  /* to a shared lock, with the nanoseconds after which to insist, as an int64_t */
    VERB_GRANTED, /* to a lock, out of order with the replies */
    VERB_WAKE_UP  /* the lock of a mapped window has been granted */
};

struct piece {
    struct action action;
    uint32_t run_count;
};

enum { PIECE_RUNS = (AM_PAYLOAD_LIMIT - PIECE_BYTES - sizeof(struct piece)) / sizeof(struct runs) };

/* The list in a message is not aligned. */
static inline struct runs runs_of(const char *list, uint32_t index)
{
    struct runs runs;
    memcpy(&runs, list + index * sizeof runs, sizeof runs);
    return runs;
}

static inline void window_send(const struct win *win, int rank, enum verb verb, const void *payload, size_t length)
{
    am_send(AM_WINDOW, &(struct active_message){window_peer(win, rank), win->targets[rank].exposure.token,
                                                (int64_t)win->comm->rank << 8 | verb, payload, length});
}
