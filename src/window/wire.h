/* The active messages of a window. The subject is the receiver's token, and the argument holds the sender's rank, its
 * count of fences, and one of these verbs. A target handles an origin's requests in order, so a reply confirms all that
 * was sent before, bulk transfers apart. It keeps those that come from beyond a fence until it has left that too. */
#pragma once

#include "datatype/copy.h"
#include "datatype/datatype.h"
#include "message/core/active_message.h"
#include "window/action.h"
#include "window/window.h"

enum verb {
    VERB_OPERATE, /* a struct piece, its runs, and the origin's bytes */
    VERB_PUT,     /* a struct bulk */
    VERB_GET,     /* likewise */
    VERB_FLUSH,
    VERB_LOCK_SHARED,
    VERB_LOCK_EXCLUSIVE,
    VERB_INSIST, /* see lock_queue_insist */
    VERB_UNLOCK,
    VERB_POST,
    VERB_COMPLETE, /* ends an epoch of MPI_Win_start or of a fence */
    VERB_OBSERVED, /* for the window's observer (observer.h) */
    /* The rest wait for no fence. */
    VERB_REPLY,   /* to a piece that fetches, with the bytes fetched, or to WANTS_REPLY */
    VERB_LANDED,  /* to VERB_PUT */
    VERB_REFUSED, /* with the reason as text; the refused piece's reply, if it has one, follows and is empty */
    VERB_FAILED,  /* the same for an error of the GPU's driver */
    VERB_PAUSED,  /* to a shared lock, with the nanoseconds after which to insist, as an int64_t */
    VERB_GRANTED, /* to a lock, out of order with the replies */
    VERB_WAKE_UP, /* the lock of a mapped window has been granted */
    VERB_LOCATE,  /* asks for a key to the receiver's memory, since a checkpoint has voided the last */
    VERB_LOCATED, /* to that, with a struct remote_place */
    VERB_BROKEN,  /* the sender has given the window up (failure.c) */
    VERB_STOPPED  /* to that, if asked: the sender will touch the receiver's memory no more */
};

/* Added to a request's verb. */
enum { WANTS_REPLY = 0x80 };

static inline enum verb verb_of(const struct active_message *message)
{
    return (enum verb)(message->argument & (WANTS_REPLY - 1));
}

/* With no runs, it is for the `bytes` from `at` on. A short operation then fits the first cache line of a slot. */
struct piece {
    struct action action;
    uint16_t run_count, bytes;
    int64_t at;
};

struct bulk {
    int64_t at, bytes;
};

enum { PIECE_RUNS = (AM_PAYLOAD_LIMIT - PIECE_BYTES - sizeof(struct piece)) / sizeof(struct runs) };

/* The list in a message is not aligned. */
static inline struct runs runs_of(const char *list, uint32_t index)
{
    struct runs runs;
    memcpy(&runs, list + index * sizeof runs, sizeof runs);
    return runs;
}

/* Returns the end of the packed bytes. */
static inline char *move_host_runs(const struct win *win, struct runs runs, char *packed, bool into_window)
{
    char *memory = displace(win->base, runs.at);
    if (into_window)
        copy_strided(memory, runs.stride, packed, runs.length, runs.length, runs.count);
    else
        copy_strided(packed, runs.length, memory, runs.stride, runs.length, runs.count);
    return packed + runs.length * runs.count;
}

/* See am_send_ahead. */
void window_send_ahead(const struct win *win, int rank, unsigned verb, const void *payload, size_t length,
                       bool is_followed);

static inline void window_send(const struct win *win, int rank, unsigned verb, const void *payload, size_t length)
{
    window_send_ahead(win, rank, verb, payload, length, false);
}
