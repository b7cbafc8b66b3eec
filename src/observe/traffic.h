/* What the program's two-sided calls send and receive, whatever their mode, and whichever call completes them. */
#pragma once

#include "observe/arguments.h"

enum traffic_kind {
    TRAFFIC_SEND,      /* before it starts */
    TRAFFIC_POST,      /* a receive or a matched probe takes its place in the order of matching */
    TRAFFIC_RECEIVED,  /* in the call that completes it, with the message's own peer, tag and size */
    TRAFFIC_UNSEEN,    /* the same for a receive that the program has freed; perhaps outside of any call */
    TRAFFIC_WITHDRAWN, /* a send or a post has failed or was cancelled; only `id` is valid */
};

/* There is none for MPI_PROC_NULL. */
struct traffic {
    enum traffic_kind kind;
    const struct comm *comm;
    const struct call *call; /* null for the last two kinds */
    bool is_partitioned;     /* these match only each other */
    int rank, peer;          /* in `comm`, and as job/peers.h has it; in a post these and the tag may be ANY */
    int tag;
    int64_t bytes;
    int64_t id; /* of the send or post; they count from 1 */
};

/* For good, and before the listener's own calls_observe(): it then hears of a call's traffic before its `after`. The
 * listener runs under the lock. */
void traffic_listen(void (*listener)(const struct traffic *traffic));

/* For when the library is unloaded. */
void traffic_stop(void);
