/* The frames that the message layer exchanges. */
#pragma once

#include "message/core/envelope.h"
#include "transport/transport.h"

enum frame_kind {
    /* These carry an envelope, and keep the order in which the sends were started. */
    FRAME_WHOLE, /* an eager message in one frame */
    FRAME_FIRST, /* the start of a longer one, of `total` bytes */
    FRAME_RTS,   /* ready to send, which starts a rendezvous; the payload is a struct rts */

    FRAME_MORE,      /* the next part of the sender's latest eager message */
    FRAME_CTS,       /* clear to send: the receive `token` wants `bytes` of the payload's send; 0 ends it */
    FRAME_DATA,      /* the next part for the receive `token` */
    FRAME_CANCEL,    /* withdraws the RTS of the send `token` */
    FRAME_CANCELLED, /* that RTS had not been matched */
    FRAME_PAUSE,     /* the sender of this frame holds too much: send it only by rendezvous */
    FRAME_RESUME,
    FRAME_ACK_REQUEST,    /* follows each 512 KiB of eager messages over a network */
    FRAME_ACK,            /* answers it */
    FRAME_JOIN,           /* the sender's further messages for the channel `token` are in that channel's queue */
    FRAME_ACTIVE_MESSAGE, /* for the handler that the signature names */
    FRAME_TYPED,          /* takes the place of FRAME_WHOLE or FRAME_FIRST if the signature is that of a type */
    FRAME_PLACE,   /* before a CTS: the send `token` may write its first `bytes` at the payload's key in the heap */
    FRAME_ADDRESS, /* the same at the payload's address, by kernel copy */
    FRAME_PLACED,  /* it has, so no FRAME_DATA comes for the receive `token` */
    FRAME_TICKET,  /* a CTS that also lets the send write into the receive's GPU memory */
    FRAME_FAILED   /* no more comes for the receive `token`; the payload says why the sender could not read it */
};

enum am_kind { AM_PORT, AM_WINDOW, AM_FORM_MISMATCH, AM_VOTE, AM_AGREE, AM_REVOKE, AM_ORIGIN, AM_CLOCK, AM_KINDS };

/* A send of more than this waits for its receive, and so is never stored as unexpected (row "bandwidth"). */
enum { EAGER_LIMIT = 65536, SIGNATURE_MASK = 0xffffff };

/* In a receive's signature only: a shorter message is no error. */
enum { SIGNATURE_MAY_BE_SHORT = SIGNATURE_MASK + 1 };

/* In that of a transfer above EAGER_LIMIT: its other end is to do the copying, where the kernel lets it. */
enum { SIGNATURE_PEER_COPIES = 2 * SIGNATURE_MAY_BE_SHORT };

/* In that of an unexpected message: it has an origin; and a posted receive takes it at once. */
enum { SIGNATURE_HAS_ORIGIN = 2 * SIGNATURE_PEER_COPIES, SIGNATURE_WAS_AWAITED = 2 * SIGNATURE_HAS_ORIGIN };

/* Of the empty message that stands for a collective's data once a GPU's driver has failed. Real signatures are odd. */
enum { SIGNATURE_DRIVER_FAILED = 4 };

/* Signatures that differ only in this many low bits stand for the same call with different sizes. */
enum { SIGNATURE_SIZE_BITS = 12 };

union header {
    struct frame_header frame;
    struct {
        union {
            struct envelope envelope;
            struct {
                uint64_t token; /* the handle of a request, in its own process */
                int64_t bytes;
            };
        };
        uint32_t label; /* the kind, below the signature */
        uint32_t total;
    };
};

struct rts {
    int64_t total;
    uint64_t token;            /* 0 if the send has failed, and wants no answer; the explanation then follows */
    struct remote_place place; /* where the receiver may read the bytes itself; all zero if it may not */
    uint64_t is_device_run;    /* the bytes are one run of GPU memory */
};

static inline uint32_t frame_label(enum frame_kind kind, uint32_t signature)
{
    return signature << 8 | kind;
}

static inline enum frame_kind frame_kind_of(const union header *header)
{
    return (enum frame_kind)(header->label & 0xff);
}

static inline uint32_t frame_signature(const union header *header)
{
    return header->label >> 8;
}
