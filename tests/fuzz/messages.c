/* The frames of the message layer, between the program's own calls. Once the peer is lost, no request may be left.
 * A token below REQUESTS stands for the handle of that request, and context 0 for that of MPI_COMM_WORLD. */
#include "base/memory.h"
#include "collective/mismatch.h"
#include "fuzz/rank.h"
#include "message/core/active_message.h"
#include "message/core/loss.h"
#include "message/core/matching.h"
#include "message/core/progress.h"
#include "transport/tcp/tcp.h"

enum { REQUESTS = 24, BYTES_LIMIT = 1 << 18 };
enum action { FRAME, RECEIVE, RECEIVE_STRIDED, SEND, SEND_AND_WAIT, CANCEL, ACTIONS };

/* For a frame, `bytes` is how many zeros follow the header and the rest of the piece. */
struct step {
    uint8_t action;
    int8_t tag;
    uint16_t request;
    uint32_t bytes;
};

static MPI_Request requests[REQUESTS];
static char *buffers[REQUESTS];
static int count;
static MPI_Datatype every_other;

static void prepare(void)
{
    start_rank();
    mismatch_watch();
    MPI_Type_create_resized(MPI_BYTE, 0, 2, &every_other);
    MPI_Type_commit(&every_other);
}

static uint64_t handle_for(uint64_t token)
{
    return token < (uint64_t)count ? (uintptr_t)requests[token] : token;
}

/* As TCP does. */
static void deliver(const union header *header, const char *payload, size_t length)
{
    char *landing = length > TCP_FRAME_BYTES ? transports.client->landing(0, &header->frame, length) : NULL;
    if (landing)
        payload = memcpy(landing, payload, length);
    size_t done = 0;
    do {
        size_t part = landing ? length : (size_t)min64((int64_t)(length - done), TCP_FRAME_BYTES);
        transports.client->receive(0, &header->frame, payload + done, part);
        done += part;
    } while (done < length);
}

static void take_frame(struct bytes piece, size_t zeros)
{
    static char *payload;
    union header header;
    take(&piece, &header, sizeof header);
    free(payload);
    payload = memcpy(allocate_zeroed(piece.length + zeros, 1), piece.start, piece.length);
    enum frame_kind kind = frame_kind_of(&header);
    if (kind <= FRAME_RTS || kind == FRAME_TYPED)
        header.envelope.context ^= comm_world->context;
    else
        header.token = handle_for(header.token);
    if (kind == FRAME_CTS && piece.length == sizeof(uint64_t))
        *(uint64_t *)(void *)payload = handle_for(*(uint64_t *)(void *)payload);
    deliver(&header, payload, piece.length + zeros);
}

static void make_call(enum action action, int bytes, int tag)
{
    char *buffer = buffers[count] = allocate((size_t)bytes, action == RECEIVE_STRIDED ? 2 : 1);
    MPI_Request *request = &requests[count++];
    if (action == SEND || action == SEND_AND_WAIT)
        (action == SEND ? MPI_Isend : MPI_Issend)(buffer, bytes, MPI_BYTE, 0, abs(tag), MPI_COMM_WORLD, request);
    else
        MPI_Irecv(buffer, bytes, action == RECEIVE ? MPI_BYTE : every_other, tag % 2 ? MPI_ANY_SOURCE : 0,
                  tag < 0 ? MPI_ANY_TAG : tag, MPI_COMM_WORLD, request);
}

static void feed(void)
{
    play_peer(0);
    for (struct bytes piece; next_piece(&piece); progress_keep_up()) {
        struct step step;
        take(&piece, &step, sizeof step);
        enum action action = step.action % ACTIONS;
        if (action == FRAME)
            take_frame(piece, step.bytes % BYTES_LIMIT);
        else if (action == CANCEL && step.request < count)
            MPI_Cancel(&requests[step.request]);
        else if (action != CANCEL && count < REQUESTS)
            make_call(action, (int)(step.bytes % BYTES_LIMIT), step.tag);
    }
    int complete = 0;
    for (int i = 0, is_over; i < count; i++)
        complete += MPI_Request_get_status(requests[i], &is_over, MPI_STATUS_IGNORE) == MPI_SUCCESS && is_over;
    say("%d of %d have succeeded", complete, count);
}

static void tidy(void)
{
    loss_record(0, "is over");
    while (count) {
        int is_over = false;
        count--;
        REQUIRE(MPI_Test(&requests[count], &is_over, MPI_STATUS_IGNORE) != MPI_SUCCESS || is_over);
        free(buffers[count]);
    }
    LIST_FOR_EACH(link, &main_channel.unexpected_queue) {
        matching_remove_unexpected(CONTAINER_OF(link, struct unexpected, link));
        unexpected_free(CONTAINER_OF(link, struct unexpected, link));
    }
    REQUIRE(main_channel.held_bytes == 0);
    peer_close(peer_get(0));
}

static void call(enum action action, int8_t tag, uint32_t bytes)
{
    PUT(struct step, action, tag, 0, bytes), cut();
}

static void put_frame(uint32_t zeros, union header header, const void *payload, size_t length)
{
    PUT(struct step, FRAME, .bytes = zeros), put(&header, sizeof header), put(payload, length), cut();
}

static void part(uint32_t label, int tag, uint32_t length, uint32_t total)
{
    put_frame(length, (union header){.envelope.tag = tag, .label = label, .total = total}, "", 0);
}

static void rts(int64_t total)
{
    put_frame(0, (union header){.label = FRAME_RTS}, &(struct rts){.total = total, .token = 99}, sizeof(struct rts));
}

static void accept_send(int64_t bytes)
{
    put_frame(0, (union header){.bytes = bytes, .label = FRAME_CTS}, &(uint64_t){0}, sizeof(uint64_t));
}

/* The empty piece after a sample's last cut is an empty message with tag 0. */
static void samples(void)
{
    call(RECEIVE, 1, 8), part(FRAME_WHOLE, 1, 8, 0), sample("1 of 1");
    call(RECEIVE_STRIDED, -1, 99), part(FRAME_FIRST, 1, 50, 99), part(FRAME_MORE, 0, 49, 0), sample("1 of 1");
    part(FRAME_FIRST, 2, 50, 99), call(RECEIVE, 2, 99), part(FRAME_MORE, 0, 49, 0), sample("1 of 1");
    part(FRAME_FIRST, 2, 50, 99), part(FRAME_WHOLE, 1, 8, 0), part(FRAME_MORE, 0, 49, 0), call(RECEIVE, 2, 99);
    sample("1 of 1");
    call(RECEIVE, 2, 9), part(frame_label(FRAME_TYPED, 77), 2, 8, 8), sample(" of 1");
    call(RECEIVE, 0, 99999), rts(99999), part(FRAME_DATA, 0, 99999, 0), sample("1 of 1");
    rts(99999), call(RECEIVE_STRIDED, 0, 99999), part(FRAME_DATA, 0, 99999, 0), sample("1 of 1");
    rts(9), put_frame(0, (union header){.token = 99, .label = FRAME_CANCEL}, "", 0), sample("0 of 0");
    call(SEND, 0, 99999), accept_send(99999), sample("1 of 1");
    call(SEND_AND_WAIT, 0, 8), call(CANCEL, 0, 0), part(FRAME_CANCELLED, 0, 0, 0), sample("1 of 1");
    part(FRAME_PAUSE, 0, 0, 0), call(SEND, 0, 8), part(FRAME_RESUME, 0, 0, 0), call(SEND, 0, 8);
    part(FRAME_ACK_REQUEST, 0, 0, 0), part(FRAME_ACK, 0, 0, 0), sample("1 of 2");
    for (int8_t tag = 1; tag <= 10; tag++)
        part(FRAME_WHOLE, tag, 1, 0), call(RECEIVE, (int8_t)(tag + 10), 1);
    call(RECEIVE, 10, 1), part(FRAME_WHOLE, 20, 1, 0), sample("2 of 11");

    part(FRAME_FIRST, 1, 8, UINT32_MAX), sample("too long");
    part(FRAME_WHOLE, 1, TCP_FRAME_BYTES + 1, 0), sample("too long");
    part(FRAME_MORE, 0, 8, 0), sample("without its start");
    part(FRAME_DATA, 0, 8, 0), sample("does not exist");
    call(SEND_AND_WAIT, 0, 8), accept_send(9), sample("more of a message than there is");
    call(RECEIVE, 0, 99999), rts(-1), sample("a negative size");
    call(RECEIVE, 1, 99), call(RECEIVE, 1, 99), part(FRAME_FIRST, 1, 8, 99), part(FRAME_FIRST, 1, 8, 99);
    sample("before the end of the last");
    part(frame_label(FRAME_ACTIVE_MESSAGE, AM_FORM_MISMATCH), 0, 1, 0), sample("0 of 0");
}

FUZZ_TARGET(messages, feed, samples, prepare, tidy)
