/* Reading frames from a TCP connection. */
#include "base/activity.h"
#include "job/peers.h"
#include "transport/tcp/tcp.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>

/* Of a long frame, no more than this comes through the buffer before its place is known. */
enum { READ_BYTES = TCP_FRAME_BYTES + 2 * sizeof(struct tcp_header) };
enum { SEALED_READ_BYTES = 2 * (RECORD_HEADER_BYTES + RECORD_DATA_BYTES) };

_Static_assert((size_t)RECORD_DATA_BYTES <= READ_BYTES, "a record is opened in the place of a read");

static void count_signals(const struct tcp *tcp, int64_t bytes)
{
    activity.socket_bytes_read += peer_is_external(tcp->link->peer) ? 0 : (uint64_t)bytes;
    tcp->link->signal_balance -= (uint64_t)bytes;
}

static void land(struct tcp *tcp, size_t bytes)
{
    tcp->landing += bytes;
    tcp->long_bytes_left -= bytes;
    if (tcp->long_bytes_left)
        return;
    transports.client->receive(tcp->link->peer, &tcp->long_frame, tcp->landing_start,
                               (size_t)(tcp->landing - tcp->landing_start));
    tcp->landing = NULL;
}

/* Returns how many of the bytes it has used. */
static size_t continue_long_frame(struct tcp *tcp, const char *bytes, size_t available)
{
    size_t piece = (size_t)min64((int64_t)tcp->long_bytes_left, tcp->landing ? (int64_t)available : TCP_FRAME_BYTES);
    if (piece > available)
        return 0;
    if (tcp->landing) {
        memcpy(tcp->landing, bytes, piece);
        land(tcp, piece);
    } else {
        tcp->long_bytes_left -= piece;
        transports.client->receive(tcp->link->peer, &tcp->long_frame, bytes, piece);
    }
    return piece;
}

static size_t begin_frame(struct tcp *tcp, const char *bytes, size_t available)
{
    struct tcp_header header;
    if (available < sizeof header)
        return 0;
    memcpy(&header, bytes, sizeof header);
    if (header.flags) {
        tcp->got_goodbye = true;
        count_signals(tcp, -(int64_t)sizeof header); /* Its sender has given its last count already. */
    } else if (header.length > TCP_FRAME_BYTES) {
        tcp->long_frame = header.frame;
        tcp->long_bytes_left = header.length;
        tcp->landing = tcp->landing_start = transports.client->landing(tcp->link->peer, &header.frame, header.length);
    } else if (available >= sizeof header + header.length) {
        transports.client->receive(tcp->link->peer, &header.frame, bytes + sizeof header, header.length);
        return sizeof header + header.length;
    } else {
        return 0;
    }
    return sizeof header;
}

/* Passes on the frames in `input`. */
static void parse(struct tcp *tcp)
{
    struct tcp_buffer *input = &tcp->input;
    for (size_t used = 1; used && input->start < input->end && !tcp->got_goodbye; input->start += used) {
        const char *bytes = input->bytes + input->start;
        size_t available = input->end - input->start;
        used = tcp->long_bytes_left ? continue_long_frame(tcp, bytes, available) : begin_frame(tcp, bytes, available);
    }
}

static void make_room(struct tcp_buffer *buffer, size_t bytes)
{
    tcp_buffer_ensure(buffer);
    if (buffer->end + bytes <= TCP_BUFFER_BYTES)
        return;
    memmove(buffer->bytes, buffer->bytes + buffer->start, buffer->end - buffer->start);
    buffer->end -= buffer->start;
    buffer->start = 0;
}

static int result_of(ssize_t got)
{
    return got > 0 ? 0 : got == 0 ? ECONNRESET : errno == EAGAIN || errno == EINTR ? TCP_NOTHING_READ : errno;
}

static int read_plain(struct tcp *tcp)
{
    struct tcp_buffer *input = &tcp->input;
    make_room(input, READ_BYTES);
    char *end = input->bytes + input->end;
    size_t to_land = tcp->landing ? tcp->long_bytes_left : 0;
    struct iovec parts[] = {{tcp->landing, to_land}, {end, sizeof(struct tcp_header)}};
    ssize_t got = to_land ? recvmsg(tcp->data.descriptor, &(struct msghdr){.msg_iov = parts, .msg_iovlen = 2}, 0)
                          : recv(tcp->data.descriptor, end, READ_BYTES, 0);
    int result = result_of(got);
    if (got > 0) {
        count_signals(tcp, got);
        size_t landed = (size_t)min64(got, (int64_t)to_land);
        if (landed)
            land(tcp, landed);
        input->end += (size_t)got - landed;
        parse(tcp);
    }
    tcp_buffer_release_if_empty(input);
    return result;
}

/* Nothing is decrypted straight into a landing: the program could see it there before the tag has been checked. */
static int open_records(struct tcp *tcp)
{
    struct tcp_buffer *sealed = &tcp->sealed_input, *input = &tcp->input;
    while (sealed->end - sealed->start >= RECORD_HEADER_BYTES && !tcp->got_goodbye) {
        const char *record = sealed->bytes + sealed->start;
        size_t length;
        if (!record_length(&tcp->records, record, &length))
            return EBADMSG;
        if (sealed->end - sealed->start < RECORD_HEADER_BYTES + length)
            break;
        make_room(input, length);
        if (!record_open(&tcp->records, record, length, input->bytes + input->end))
            return EBADMSG;
        sealed->start += RECORD_HEADER_BYTES + length;
        input->end += length;
        count_signals(tcp, (int64_t)length);
        parse(tcp);
        tcp_buffer_release_if_empty(input);
    }
    return 0;
}

static int read_sealed(struct tcp *tcp)
{
    struct tcp_buffer *sealed = &tcp->sealed_input;
    make_room(sealed, SEALED_READ_BYTES);
    ssize_t got = recv(tcp->data.descriptor, sealed->bytes + sealed->end, SEALED_READ_BYTES, 0);
    int result = result_of(got);
    if (got > 0) {
        sealed->end += (size_t)got;
        result = open_records(tcp);
    }
    tcp_buffer_release_if_empty(sealed);
    return result;
}

int tcp_read(struct tcp *tcp)
{
    return tcp->records.is_encrypted ? read_sealed(tcp) : read_plain(tcp);
}
