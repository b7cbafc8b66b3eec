/* The framing of control messages. */
#include "net/control.h"

#include <arpa/inet.h>
#include <string.h>

enum { KIND, RANK, VALUE, LENGTH, HOST, HEADER_WORDS };

void control_encode_header(const struct control_message *message, char header[static CONTROL_HEADER_BYTES])
{
    uint32_t words[HEADER_WORDS] = {htonl(message->kind), htonl((uint32_t)message->rank),
                                    htonl((uint32_t)message->value), htonl((uint32_t)message->length),
                                    htonl((uint32_t)message->host)};
    memcpy(header, words, CONTROL_HEADER_BYTES);
}

size_t control_encode(struct control_message message, struct control_buffer *buffer)
{
    if (message.length > CONTROL_BYTES_LIMIT)
        message.length = CONTROL_BYTES_LIMIT;
    control_encode_header(&message, buffer->wire);
    if (message.length)
        memcpy(buffer->wire + CONTROL_HEADER_BYTES, message.bytes, message.length);
    return CONTROL_HEADER_BYTES + message.length;
}

enum parse_result control_parse(const char *input, size_t available, size_t limit, struct control_message *message)
{
    uint32_t words[HEADER_WORDS];
    message->length = 0;
    if (available < CONTROL_HEADER_BYTES)
        return PARSE_MORE;
    memcpy(words, input, CONTROL_HEADER_BYTES);
    if (ntohl(words[KIND]) > CONTROL_DONE || ntohl(words[LENGTH]) > limit)
        return PARSE_WRONG;
    *message = (struct control_message){ntohl(words[KIND]),           (int)ntohl(words[RANK]), (int)ntohl(words[VALUE]),
                                        input + CONTROL_HEADER_BYTES, ntohl(words[LENGTH]),    (int)ntohl(words[HOST])};
    return available - CONTROL_HEADER_BYTES < message->length ? PARSE_MORE : PARSE_DONE;
}
