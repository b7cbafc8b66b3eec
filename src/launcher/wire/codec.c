/* Greetings and control messages, on libevent's buffers. */
#include "launcher/wire/codec.h"

#include "base/memory.h"

#include <event2/buffer.h>
#include <string.h>

#define MARK "\001tutti "
#define GREETING MARK WIRE_VERSION_TEXT "\n"

void greeting_put(struct evbuffer *output)
{
    evbuffer_add(output, GREETING, strlen(GREETING));
}

enum parse_result greeting_take(struct evbuffer *input)
{
    int64_t length = (int64_t)evbuffer_get_length(input);
    ssize_t start = evbuffer_search(input, MARK, strlen(MARK), NULL).pos;
    evbuffer_drain(input, start >= 0 ? (size_t)start : (size_t)max64(length - (int64_t)strlen(MARK), 0));
    if (start < 0)
        return PARSE_MORE;

    char seen[sizeof GREETING - 1];
    size_t count = (size_t)evbuffer_copyout(input, seen, sizeof seen);
    if (memcmp(seen, GREETING, count) != 0)
        return PARSE_WRONG;
    if (count < sizeof seen)
        return PARSE_MORE;
    evbuffer_drain(input, count);
    return PARSE_DONE;
}

char *greeting_version(struct evbuffer *input)
{
    char seen[64] = "", *version = seen + strlen(MARK);
    evbuffer_copyout(input, seen, sizeof seen - 1);
    return format_text("%.*s", (int)strspn(version, "0123456789. abcdefghijklmnopqrstuvwxyz-"), version);
}

void control_put(struct evbuffer *output, const struct control_message *message)
{
    char header[CONTROL_HEADER_BYTES];
    control_encode_header(message, header);
    evbuffer_add(output, header, sizeof header);
    if (message->length)
        evbuffer_add(output, message->bytes, message->length);
}

enum parse_result control_peek(struct evbuffer *input, struct control_message *message)
{
    char header[CONTROL_HEADER_BYTES];
    size_t available = evbuffer_get_length(input);
    evbuffer_copyout(input, header, sizeof header);
    enum parse_result result = control_parse(header, available, CONTROL_LONG_BYTES_LIMIT, message);
    if (result == PARSE_DONE)
        message->bytes = (char *)evbuffer_pullup(input, (ssize_t)(sizeof header + message->length)) + sizeof header;
    return result;
}

void control_drop(struct evbuffer *input, const struct control_message *message)
{
    evbuffer_drain(input, CONTROL_HEADER_BYTES + message->length);
}
