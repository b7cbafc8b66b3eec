/* Calls. */
#include "message/core/call.h"

static call_handler *handlers[CALL_KINDS];

void call_listen(enum call_kind kind, call_handler *handler)
{
    handlers[kind] = handler;
}

void call_send(enum call_kind kind, const struct call *call)
{
    union header header = {.token = call->subject, .bytes = call->argument, .label = frame_label(FRAME_CALL, kind)};
    peer_send_frame(peer_get(call->peer), header, call->payload, call->length, NULL);
}

void call_on_frame(int peer, const union header *header, const void *payload, size_t length)
{
    uint32_t kind = frame_signature(header);
    if (kind < CALL_KINDS && handlers[kind])
        handlers[kind](&(struct call){peer, header->token, header->bytes, payload, length});
}
