/* Control messages over a pair of descriptors. */
#include "launcher/wire/channel.h"

#include "base/diagnostic.h"
#include "base/memory.h"
#include "job/cards.h"
#include "launcher/wire/loop.h"

#include <errno.h>
#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MARK "\001tutti "
#define GREETING MARK WIRE_VERSION_TEXT "\n"

/* All that a pipe holds. A bufferevent would read only 4 KiB in each turn of the loop. */
enum { TRANSFER_SIZE = 64 << 10 };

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

static void lose(struct channel *channel, const char *why)
{
    event_del(channel->readable);
    channel->lose(channel, why);
}

/* Checks what can be checked without knowing the job. */
static bool is_possible(const struct control_message *message)
{
    if (message->kind == CONTROL_CARD || message->kind == CONTROL_CARD_WANTED)
        return message->rank >= 0 && message->value >= 0 && message->length <= CARD_BYTES_LIMIT;
    if (message->kind == CONTROL_SIGNAL || message->kind == CONTROL_SIGNALED)
        return message->value > 0 && message->value < NSIG;
    return true;
}

static void take_messages(struct channel *channel)
{
    struct evbuffer *input = channel->input;
    enum parse_result result = channel->greeted ? PARSE_DONE : greeting_take(input);
    channel->greeted = result == PARSE_DONE;
    if (result == PARSE_WRONG)
        channel->other_version = greeting_version(input);
    struct control_message message;
    while (channel->greeted && (result = control_peek(input, &message)) == PARSE_DONE && is_possible(&message)) {
        if (message.kind != CONTROL_BEAT)
            channel->receive(channel, &message);
        control_drop(input, &message);
    }
    if (result != PARSE_MORE)
        lose(channel, channel->greeted ? "sent something that is no control message" : "is another version of Tutti");
}

static void on_readable(int descriptor, short what UNUSED, void *argument)
{
    static char bytes[TRANSFER_SIZE];
    struct channel *channel = argument;
    ssize_t length = read(descriptor, bytes, sizeof bytes);
    if (length > 0) {
        evbuffer_add(channel->input, bytes, (size_t)length);
        take_messages(channel);
    } else if (length == 0 || (errno != EAGAIN && errno != EINTR)) {
        lose(channel, "has died");
    }
}

void channel_open(struct channel *channel, int input, int output)
{
    evutil_make_socket_nonblocking(input);
    evutil_make_socket_nonblocking(output);
    channel->input = evbuffer_new();
    channel->readable = loop_watch(input, EV_READ, on_readable, channel);
    channel->output = bufferevent_socket_new(loop, output, 0);
    or_die(channel->output ? 0 : -1, "open a channel");
    bufferevent_set_max_single_write(channel->output, TRANSFER_SIZE);
    greeting_put(bufferevent_get_output(channel->output));
}

void channel_send(struct channel *channel, struct control_message message)
{
    if (bufferevent_get_enabled(channel->output) & EV_WRITE)
        control_put(bufferevent_get_output(channel->output), &message);
}

struct card_table known_cards;

void channel_send_object(struct channel *channel, struct control_message message, pass_function *pass,
                         const void *object)
{
    struct blob blob = serialize(pass, object);
    message.bytes = blob.bytes;
    message.length = blob.length;
    channel_send(channel, message);
    free(blob.bytes);
}

void channel_deliver(void *channel, const struct control_message *message)
{
    channel_send(channel, *message);
}

void channel_stop(struct channel *channel)
{
    event_del(channel->readable);
    bufferevent_disable(channel->output, EV_WRITE);
}

void channel_flush(struct channel *channel)
{
    struct evbuffer *output = bufferevent_get_output(channel->output);
    struct pollfd writable = {.fd = bufferevent_getfd(channel->output), .events = POLLOUT};
    if (!(bufferevent_get_enabled(channel->output) & EV_WRITE))
        return;
    evbuffer_unfreeze(output, 1); /* libevent lets only its own loop take from the front */
    while (evbuffer_get_length(output) && (evbuffer_write(output, writable.fd) >= 0 || errno == EAGAIN))
        if (evbuffer_get_length(output))
            poll(&writable, 1, -1);
    evbuffer_freeze(output, 1);
}
