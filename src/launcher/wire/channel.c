/* Control messages over a pair of descriptors. */
#include "launcher/wire/channel.h"

#include "base/diagnostic.h"
#include "base/memory.h"
#include "job/cards.h"
#include "launcher/wire/loop.h"

#include <errno.h>
#include <event2/buffer.h>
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
    if (channel->silence_check)
        channel_stop(channel);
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
    ssize_t length = channel->records ? record_receive(channel->records, descriptor, bytes, sizeof bytes)
                                      : read(descriptor, bytes, sizeof bytes);
    if (length > 0) {
        evbuffer_add(channel->input, bytes, (size_t)length);
        take_messages(channel);
    } else if (length == 0 || (errno != EAGAIN && errno != EINTR)) {
        lose(channel, length && errno == EBADMSG ? "is cut off, since " RECORD_TAMPERED : "has died");
    }
}

static ssize_t write_some(struct channel *channel, int descriptor)
{
    if (!channel->records)
        return evbuffer_write_atmost(channel->output, descriptor, TRANSFER_SIZE);
    ssize_t length = (ssize_t)min64((int64_t)evbuffer_get_length(channel->output), TRANSFER_SIZE);
    length = record_send(channel->records, descriptor, evbuffer_pullup(channel->output, length), (size_t)length);
    if (length > 0)
        evbuffer_drain(channel->output, (size_t)length);
    return length;
}

static bool has_output(const struct channel *channel)
{
    return !channel->drops_output && evbuffer_get_length(channel->output);
}

/* Reading finds the end of a side that has gone. */
static void on_writable(int descriptor, short what UNUSED, void *argument)
{
    struct channel *channel = argument;
    if (write_some(channel, descriptor) < 0 && errno != EAGAIN && errno != EINTR)
        channel->drops_output = true;
    if (!has_output(channel))
        event_del(channel->writable);
}

static void attach(struct channel *channel, int input, int output)
{
    evutil_make_socket_nonblocking(input);
    evutil_make_socket_nonblocking(output);
    channel->input = channel->input ? channel->input : evbuffer_new();
    channel->output = evbuffer_new();
    channel->drops_output = false;
    channel->readable = loop_watch(input, EV_READ, on_readable, channel);
    channel->writable = event_new(loop, output, EV_WRITE | EV_PERSIST, on_writable, channel);
}

void channel_open(struct channel *channel, int input, int output)
{
    attach(channel, input, output);
    greeting_put(channel->output);
    or_die(event_add(channel->writable, NULL), "open a channel");
}

static void check_silence(int descriptor UNUSED, short what UNUSED, void *argument)
{
    struct channel *channel = argument;
    if (uplink_is_silent(event_get_fd(channel->readable)))
        lose(channel, "cannot be reached");
}

void channel_move(struct channel *channel, struct control_stream stream)
{
    if (channel->readable) {
        event_free(channel->readable);
        event_free(channel->writable);
        evbuffer_free(channel->output);
    }
    control_allow_backlog(stream.socket); /* the other side may be stopped */
    attach(channel, stream.socket, stream.socket);
    channel->records = stream.records;
    channel->greeted = true;
    channel->silence_check = event_new(loop, -1, EV_PERSIST, check_silence, channel);
    loop_set_timer(channel->silence_check, SILENCE_CHECK_MS);
}

void channel_send(struct channel *channel, struct control_message message)
{
    if (channel->drops_output)
        return;
    control_put(channel->output, &message);
    or_die(event_add(channel->writable, NULL), "write to a channel");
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
    event_del(channel->writable);
    if (channel->silence_check)
        event_del(channel->silence_check);
    channel->drops_output = true;
}

void channel_flush(struct channel *channel)
{
    struct pollfd writable = {.fd = event_get_fd(channel->writable), .events = POLLOUT};
    while (has_output(channel)) {
        on_writable(writable.fd, EV_WRITE, channel);
        if (has_output(channel))
            poll(&writable, 1, -1);
    }
}
