/* Writing frames to a TCP connection. */
#include "base/activity.h"
#include "base/clock.h"
#include "job/peers.h"
#include "transport/tcp/tcp.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/socket.h>

enum {
    /* Frames that follow each other this closely are a burst. Past its first few they wait for the next turn of
     * progress, or the service thread, and leave in one system call (row message rate 8 B). */
    BURST_GAP = MICROSECOND,
    BYTES_WRITTEN_PER_NANOSECOND = 2, /* the gap grows by about the time that the kernel takes for the payload */
    BURST_SENT_SINGLY = 3,
    LONG_BURST = 8, /* after one of these, all frames of the next wait */
    BATCH_BYTES = 16384,
    BATCH_FRAMES = 16, /* the least, for long ones (row bandwidth 64 KiB) */
    /* A batch that the program leaves lying loses more than many can gain, so the next bursts hold less back. */
    LATE_BATCH = 200 * MICROSECOND,
    CAUTIOUS_BURSTS = 256,
    ACKNOWLEDGED_WRITE_BYTES = 1024, /* an acknowledgement widens the window as much, however short the write */
    SEALED_WRITE_BYTES = 128 << 10,  /* the peer decrypts these while the next are encrypted (row latency 8 MiB) */
    LENT_FRAME_BYTES = 1 << 20       /* frames for other transfers wait behind one */
};

static bool has_frames(const struct tcp *tcp)
{
    return tcp->output.start < tcp->output.end || tcp->lent_bytes;
}

static bool has_output(const struct tcp *tcp)
{
    return has_frames(tcp) || tcp->sealed_output.end;
}

static void set_unflushed(struct tcp *tcp, bool is_unflushed)
{
    if (is_unflushed && list_is_empty(&tcp->unflushed)) {
        list_append(&tcp_state.unflushed, &tcp->unflushed);
        service_urge();
    } else if (!is_unflushed) {
        list_leave(&tcp->unflushed);
    }
}

static void append(struct tcp *tcp, struct tcp_header header, size_t payload_in_place)
{
    if (!header.flags && !peer_is_external(tcp->link->peer)) {
        activity.signals_sent += sizeof header + header.length;
        tcp->link->signal_balance += sizeof header + header.length;
    }
    tcp_buffer_ensure(&tcp->output);
    memcpy(tcp->output.bytes + tcp->output.end, &header, sizeof header);
    tcp->output.end += sizeof header + payload_in_place;
}

/* After an error all is taken, and dropped. */
static size_t send_some(struct tcp *tcp, struct iovec parts[2])
{
    int socket = tcp->data.descriptor;
    ssize_t sent = -1;
    if (!tcp->error && parts[1].iov_len)
        sent = sendmsg(socket, &(struct msghdr){.msg_iov = parts, .msg_iovlen = 2}, MSG_NOSIGNAL);
    else if (!tcp->error)
        sent = send(socket, parts[0].iov_base, parts[0].iov_len, MSG_NOSIGNAL);
    if (sent < 0 && !tcp->error && errno != EAGAIN && errno != EINTR) {
        tcp->error = errno;
        shutdown(socket, SHUT_RDWR);
    }
    if (tcp->bytes_until_reno > 0 && (tcp->bytes_until_reno -= max64(sent, ACKNOWLEDGED_WRITE_BYTES)) <= 0)
        setsockopt(socket, IPPROTO_TCP, TCP_CONGESTION, "reno", strlen("reno"));
    activity.tcp_bytes_sent += (uint64_t)max64(sent, 0);
    return tcp->error ? parts[0].iov_len + parts[1].iov_len : (size_t)max64(sent, 0);
}

/* After the peer's goodbye the socket is always readable, which is of use only once nothing is left to write. */
void tcp_update_watch(struct tcp *tcp)
{
    events_change(&foreground, &tcp->data, !tcp->is_full ? EPOLLIN : tcp->got_goodbye ? EPOLLOUT : EPOLLIN | EPOLLOUT);
    if (tcp->got_goodbye)
        events_change(&background, &tcp->hangup, tcp->is_full ? EPOLLOUT : EPOLLRDHUP);
}

/* So many bytes of the frames have been sent or sealed. */
static void consume(struct tcp *tcp, size_t bytes)
{
    size_t from_buffer = (size_t)min64((int64_t)bytes, (int64_t)(tcp->output.end - tcp->output.start));
    tcp->output.start += from_buffer;
    tcp->lent = displace(tcp->lent, (int64_t)(bytes - from_buffer));
    tcp->lent_bytes -= bytes - from_buffer;
    tcp->link->is_borrowing = tcp->lent_bytes > 0;
    tcp_buffer_release_if_empty(&tcp->output);
}

static size_t write_plain(struct tcp *tcp)
{
    struct tcp_buffer *output = &tcp->output;
    struct iovec parts[] = {{displace(output->bytes, (int64_t)output->start), output->end - output->start},
                            {(void *)tcp->lent, tcp->lent_bytes}};
    size_t sent = send_some(tcp, parts);
    consume(tcp, sent);
    return sent;
}

/* Seals frames until there are enough records for a write, and says whether there are. */
static bool seal(struct tcp *tcp)
{
    struct tcp_buffer *output = &tcp->output, *sealed = &tcp->sealed_output;
    while (has_frames(tcp) && sealed->end < SEALED_WRITE_BYTES) {
        size_t buffered = output->end - output->start;
        size_t length = (size_t)min64((int64_t)(buffered ? buffered : tcp->lent_bytes), RECORD_DATA_BYTES);
        tcp_buffer_ensure(sealed);
        sealed->end += record_seal(&tcp->records, sealed->bytes + sealed->end,
                                   buffered ? output->bytes + output->start : tcp->lent, length);
        consume(tcp, length);
    }
    return sealed->end >= SEALED_WRITE_BYTES;
}

static size_t write_sealed(struct tcp *tcp)
{
    struct tcp_buffer *sealed = &tcp->sealed_output;
    size_t total = 0;
    do {
        seal(tcp);
        size_t sent = send_some(tcp, (struct iovec[2]){{sealed->bytes + sealed->start, sealed->end - sealed->start}});
        sealed->start += sent;
        total += sent;
        tcp_buffer_release_if_empty(sealed);
    } while (!sealed->end && has_frames(tcp));
    return total;
}

bool tcp_write(struct tcp *tcp)
{
    if (tcp->closing && !tcp->sent_goodbye && !has_output(tcp)) {
        append(tcp, (struct tcp_header){.flags = TCP_GOODBYE}, 0);
        tcp->sent_goodbye = true;
    }
    if (!has_output(tcp))
        return false;
    size_t sent = tcp->records.is_encrypted ? write_sealed(tcp) : write_plain(tcp);
    tcp->is_unconfirmed = true;

    if (tcp->is_full != has_output(tcp)) {
        tcp->is_full = !tcp->is_full;
        tcp_update_watch(tcp);
    }
    set_unflushed(tcp, tcp->is_full);
    if (tcp->closing && !tcp->is_full) {
        if (tcp->sent_goodbye) /* This wakes the peer's service thread. */
            shutdown(tcp->data.descriptor, SHUT_WR);
        else
            tcp_write(tcp);
    }
    return sent > 0;
}

/* Full connections are left to epoll. */
bool tcp_flush(void)
{
    bool moved = false;
    LIST_FOR_EACH(link, &tcp_state.unflushed) {
        struct tcp *tcp = CONTAINER_OF(link, struct tcp, unflushed);
        if (!tcp->is_full) {
            if ((tcp->burst || tcp->expects_burst) && tcp->last_commit &&
                clock_nanoseconds() - tcp->last_commit > LATE_BATCH)
                tcp->cautious_bursts = CAUTIOUS_BURSTS;
            tcp->last_commit = 0;
            moved |= tcp_write(tcp);
        }
    }
    return moved;
}

bool tcp_is_flushed(void)
{
    return list_is_empty(&tcp_state.unflushed);
}

static bool has_room(const struct tcp *tcp, size_t length)
{
    return !tcp->closing && !tcp->lent_bytes &&
           tcp->output.end + sizeof(struct tcp_header) + length <= TCP_BUFFER_BYTES;
}

static void *tcp_reserve(struct link *link, size_t length)
{
    struct tcp *tcp = link->tcp;
    if (!has_room(tcp, length))
        return NULL;
    tcp_buffer_ensure(&tcp->output);
    return tcp->output.bytes + tcp->output.end + sizeof(struct tcp_header);
}

/* Counts a frame, and says whether it is to wait for others. */
static bool joins_batch(struct tcp *tcp, size_t length)
{
    int64_t now = clock_nanoseconds();
    if (now - tcp->last_commit < BURST_GAP + (int64_t)length / BYTES_WRITTEN_PER_NANOSECOND) {
        tcp->burst++;
    } else {
        tcp->cautious_bursts -= tcp->cautious_bursts > 0;
        tcp->expects_burst = tcp->burst >= LONG_BURST && !tcp->cautious_bursts;
        tcp->burst = 0;
    }
    tcp->last_commit = now;
    return tcp->expects_burst || tcp->burst >= BURST_SENT_SINGLY;
}

static void write_in_burst(struct tcp *tcp)
{
    tcp_write(tcp);
    tcp->last_commit = clock_nanoseconds();
}

static void add_to_batch(struct tcp *tcp, size_t length)
{
    if (tcp->output.end < (size_t)max64(BATCH_BYTES, BATCH_FRAMES * (int64_t)length) && has_room(tcp, TCP_FRAME_BYTES))
        set_unflushed(tcp, true);
    else
        write_in_burst(tcp);
}

static void tcp_commit(struct link *link, const struct frame_header *header, size_t length)
{
    struct tcp *tcp = link->tcp;
    append(tcp, (struct tcp_header){(uint32_t)length, 0, *header}, length);
    if (tcp->is_full)
        return;
    if (link->is_corked || joins_batch(tcp, length))
        add_to_batch(tcp, length);
    else
        write_in_burst(tcp);
}

/* A copy costs less than a write of its own, and encryption makes one anyway. */
static size_t tcp_lend(struct link *link, const struct frame_header *header, const void *payload, size_t length)
{
    struct tcp *tcp = link->tcp;
    if (!has_room(tcp, 0))
        return 0;
    length = (size_t)min64((int64_t)length, LENT_FRAME_BYTES);
    struct tcp_header tcp_header = {(uint32_t)length, 0, *header};
    bool waits = length <= TCP_FRAME_BYTES && !tcp->is_full && joins_batch(tcp, length) && !tcp->cautious_bursts;
    if (waits && !tcp->records.is_encrypted && has_room(tcp, length)) {
        memcpy(tcp_reserve(link, length), payload, length);
        append(tcp, tcp_header, length);
        add_to_batch(tcp, length);
        return length;
    }
    append(tcp, tcp_header, 0);
    tcp->lent = payload;
    tcp->lent_bytes = length;
    link->is_borrowing = true;
    if (waits && tcp->records.is_encrypted && !seal(tcp))
        set_unflushed(tcp, true);
    else
        write_in_burst(tcp);
    return length;
}

/* A full connection is watched already, and a closing one is replaced by the service thread. */
static bool tcp_watch_room(struct link *link)
{
    return link->tcp->is_full || link->tcp->closing;
}

void tcp_hang_up(struct link *link)
{
    link->tcp->closing = true;
    tcp_write(link->tcp);
}

const struct transport tcp_transport = {
    .frame_size = link_socket_frame_size,
    .reserve = tcp_reserve,
    .commit = tcp_commit,
    .lend = tcp_lend,
    .hang_up = tcp_hang_up,
    .watch_room = tcp_watch_room,
};
