/* Transfers whose buffer is in GPU memory. Their bytes pass through pieces of host memory, so no transport sees a
 * device's address, and the other side need not know.
 *
 * An eager message is one piece, with one blocking copy. A rendezvous is a pipeline: the sender packs the next pieces
 * while one leaves, and the receiver unpacks the last ones while one fills. If both buffers are one run of GPU memory
 * on one host, the CTS carries a ticket for the receiver's, and the sender puts the bytes there with one copy.
 *
 * A peer holds a few pieces at most. A transfer that finds the pinned pool empty takes ordinary memory, so none waits
 * for a transfer with another peer. A peer with copies in flight is among the busy ones, and so is seen by progress. */
#pragma once

#include "gpu/gpu.h"
#include "message/core/peer.h"

/* A part of a message, and the copy that moves it to or from the device. */
struct device_piece {
    struct list link;
    struct request *request;
    int64_t offset, length; /* in the message */
    char *bytes;
    enum { PIECE_PINNED, PIECE_ALLOCATED, PIECE_IMPORTED, PIECE_BORROWED } origin; /* of `bytes` */
    struct gpu_batch copy;
    int64_t started_at;
    bool is_copying, has_failed, is_last;
};

static inline int64_t piece_end(const struct device_piece *piece)
{
    return piece->offset + piece->length;
}

/* The payload of FRAME_TICKET. */
struct cts_with_ticket {
    uint64_t send_token;
    struct gpu_ticket ticket;
};

void piece_free(struct device_piece *piece);

static inline void pipeline_drop_piece(struct transfer *transfer)
{
    if (!USES_GPU(transfer->piece))
        return;
    piece_free(transfer->piece);
    transfer->piece = NULL;
}

/* Makes all of an eager send its piece, unless it is already. False if that has failed the request. */
bool pipeline_pack_eager(struct request *request);

/* Takes the part of an eager message that follows `moved`. The buffer is written with the last one. */
void pipeline_store_eager(struct request *request, const void *part, size_t length);

/* Gives the first of a peer's streams the piece that it is to send from. It needs none if all has left. One whose copy
 * has failed is broken off, and leaves the list. */
enum supply { SUPPLY_READY, SUPPLY_LATER, SUPPLY_BROKEN_OFF };
enum supply pipeline_supply(struct request *request);

/* For a send whose CTS has come, perhaps with a ticket. True if one copy into the receiver's buffer will end it. */
bool pipeline_put(struct request *request, const struct gpu_ticket *ticket);

/* For a receive that awaits data: sends this CTS, with a ticket if the sender can use one. */
void pipeline_answer(struct request *request, union header cts, const struct rts *rts);

/* Where the next `length` bytes of such a receive belong, or null. */
void *pipeline_landing(struct request *request, size_t length);
void pipeline_on_data(struct request *request, const void *part, size_t length);

/* Ends such a receive, for which no more will come, once its copies have finished. */
void pipeline_break_off(struct request *request);

/* For a peer that has a pipeline: ends the transfers whose last copy has finished, and says whether any copy has. */
bool pipeline_poll(struct peer *peer);

/* When the oldest copy began whose end would let a transfer with the peer go on, or INT64_MAX. */
int64_t pipeline_awaited_since(const struct peer *peer);

/* Before a sleep: the driver tells nobody of a copy's end, so this sets an alarm. */
void pipeline_wake_for(int64_t awaited_since);

/* For a lost peer: waits for its copies, and ends the transfers that needed nothing else. */
void pipeline_settle(struct peer *peer) COLD;

/* The same for all peers. The transfers that are left also lose their pieces. */
void pipelines_stop(void) COLD;
