/* Sending active messages, and running their handlers. */
#include "message/core/active_message.h"

void am_listen(enum am_kind kind, am_handler *handler)
{
    messaging.am_handlers[kind] = handler;
}

void am_send(enum am_kind kind, const struct active_message *message)
{
    union header header = {
        .token = message->subject, .bytes = message->argument, .label = frame_label(FRAME_ACTIVE_MESSAGE, kind)};
    peer_send_frame(peer_get(message->peer), header, message->payload, message->length, NULL);
}

void am_on_frame(int peer, const union header *header, const void *payload, size_t length)
{
    uint32_t kind = frame_signature(header);
    if (kind < AM_KINDS && messaging.am_handlers[kind])
        messaging.am_handlers[kind](&(struct active_message){peer, header->token, header->bytes, payload, length});
}
