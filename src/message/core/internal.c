/* The library's own messages. */
#include "message/core/internal.h"

#include "message/core/receiver.h"
#include "message/core/sender.h"

static struct envelope envelope_of(const struct internal_message *message)
{
    return (struct envelope){message->context, message->source, message->tag};
}

static struct request *unless_over(struct request *request)
{
    if (request->phase == REQUEST_ACTIVE || request->error)
        return request;
    request_free(request);
    return NULL;
}

struct request *internal_send(const struct internal_message *message, int peer_number)
{
    struct peer *peer = peer_get(peer_number);
    struct envelope envelope = envelope_of(message);
    int64_t bytes = message->count * message->type->size;
    if (sender_try_small(peer, envelope, message->signature, message->base, message->type, bytes,
                         &activity.shm_bytes_sent) ||
        sender_try_whole(peer, envelope, message->signature, message->base, message->type, bytes))
        return NULL;
    struct request *request = request_create(NULL, NULL);
    sender_prepare(request, peer, envelope, message->base, message->type, bytes,
                   message->signature & SIGNATURE_PEER_COPIES ? 0 : SEND_ATTENDED);
    request->transfer.signature = message->signature;
    sender_start(request);
    return unless_over(request);
}

struct request *internal_receive(const struct internal_message *message, int peer, const struct fold *fold)
{
    struct request *request = request_create(NULL, NULL);
    receiver_prepare(request, envelope_of(message), message->base, message->type, message->count * message->type->size);
    request->transfer.signature =
        message->signature & (SIGNATURE_MASK | SIGNATURE_MAY_BE_SHORT | SIGNATURE_PEER_COPIES);
    request->transfer.awaited = peer;
    if (fold)
        request->transfer.fold = *fold;
    receiver_start(request);
    return unless_over(request);
}

void internal_cancel(struct request *request)
{
    if (request->transfer.stage != RECEIVE_POSTED) {
        sender_cancel(request);
        return;
    }
    matching_withdraw(&request->transfer);
    request->cancelled = true;
    request_complete(request);
}
