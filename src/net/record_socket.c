/* Carries records over a socket, one at a time. */
#include "net/record_socket.h"

#include "base/memory.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>

void record_socket_start(struct record_socket *stream, const struct session_keys *keys)
{
    *stream = (struct record_socket){0};
    records_start(&stream->records, keys);
}

static void discard(struct record_buffer *buffer)
{
    free(buffer->bytes);
    *buffer = (struct record_buffer){0};
}

void record_socket_stop(struct record_socket *stream)
{
    records_stop(&stream->records);
    discard(&stream->output);
    discard(&stream->input);
    *stream = (struct record_socket){0};
}

static bool is_encrypted(const struct record_socket *stream)
{
    return stream && stream->records.is_encrypted;
}

/* Its data counts as sent only when all of the record is. */
static ssize_t send_record(struct record_socket *stream, int socket, const void *bytes, size_t length)
{
    struct record_buffer *output = &stream->output;
    if (!output->bytes) {
        *output = (struct record_buffer){allocate(RECORD_HEADER_BYTES + length, 1), length, 0};
        record_seal(&stream->records, output->bytes, bytes, length);
    }
    length = output->length;
    while (output->done < RECORD_HEADER_BYTES + length) {
        ssize_t count = send(socket, output->bytes + output->done, RECORD_HEADER_BYTES + length - output->done,
                             MSG_NOSIGNAL | MSG_DONTWAIT);
        if (count < 0)
            return -1;
        output->done += (size_t)count;
    }
    discard(output);
    return (ssize_t)length;
}

ssize_t record_send(struct record_socket *stream, int socket, const void *bytes, size_t length)
{
    if (!is_encrypted(stream))
        return send(socket, bytes, length, MSG_NOSIGNAL | MSG_DONTWAIT);
    return length ? send_record(stream, socket, bytes, length < RECORD_DATA_BYTES ? length : RECORD_DATA_BYTES) : 0;
}

static bool receive_some(int socket, char *bytes, size_t length, int flags, size_t *done)
{
    ssize_t count = recv(socket, bytes, length, flags | MSG_DONTWAIT);
    if (count == 0)
        errno = ECONNRESET;
    *done += (size_t)max64(count, 0);
    return count > 0;
}

static bool refuse(struct record_socket *stream)
{
    stream->is_damaged = true;
    errno = EBADMSG;
    return false;
}

/* The last byte of the data stays in the socket until all has been given out, so that poll finds it readable. */
static bool receive_record(struct record_socket *stream, int socket)
{
    struct record_buffer *input = &stream->input;
    if (stream->is_damaged)
        return refuse(stream);
    while (input->done < RECORD_HEADER_BYTES)
        if (!receive_some(socket, stream->header + input->done, RECORD_HEADER_BYTES - input->done, 0, &input->done))
            return false;
    if (!input->bytes) {
        if (!record_length(&stream->records, stream->header, &input->length))
            return refuse(stream);
        input->bytes = memcpy(allocate(RECORD_HEADER_BYTES + input->length, 1), stream->header, RECORD_HEADER_BYTES);
    }
    for (size_t missing; (missing = RECORD_HEADER_BYTES + input->length - input->done);)
        if (!receive_some(socket, input->bytes + input->done, missing > 1 ? missing - 1 : 1, missing > 1 ? 0 : MSG_PEEK,
                          &input->done))
            return false;
    if (!record_open(&stream->records, input->bytes, input->length, input->bytes + RECORD_HEADER_BYTES))
        return refuse(stream);
    stream->unread = input->length;
    return true;
}

ssize_t record_receive(struct record_socket *stream, int socket, void *bytes, size_t length)
{
    if (!is_encrypted(stream))
        return recv(socket, bytes, length, MSG_DONTWAIT);
    if (!stream->unread && !receive_record(stream, socket))
        return -1;
    length = length < stream->unread ? length : stream->unread;
    memcpy(bytes, stream->input.bytes + stream->input.done - stream->unread, length);
    stream->unread -= length;
    if (!stream->unread) {
        recv(socket, &(char){0}, 1, MSG_DONTWAIT);
        discard(&stream->input);
    }
    return (ssize_t)length;
}
