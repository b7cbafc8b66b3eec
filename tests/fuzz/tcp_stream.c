/* The bytes of a TCP connection, cut at any places, against a reader that has them all at once.
 * A piece is one write: a count of KiB of filling, after the bytes that follow it. */
#include "fuzz/mocks.h"
#include "job/job.h"
#include "transport/tcp/tcp.h"

#include <unistd.h>

enum { STREAM_LIMIT = 1 << 19, LANDING_BYTES = 3 * TCP_FRAME_BYTES, FILLING = 'f' };

static char stream[STREAM_LIMIT], *landing;
static size_t written, checked, frame_left;
static struct tcp_header frame;
static int frames;

static void receive(int peer UNUSED, const struct frame_header *header, const void *payload, size_t length)
{
    if (!frame_left) {
        memcpy(&frame, stream + checked, sizeof frame);
        checked += sizeof frame;
        frame_left = frame.length;
        frames++;
    }
    REQUIRE(!frame.flags && memcmp(header, &frame.frame, sizeof *header) == 0);
    REQUIRE(length == frame_left || (length == TCP_FRAME_BYTES && length < frame_left));
    REQUIRE(checked + length <= written && memcmp(payload, stream + checked, length) == 0);
    checked += length;
    frame_left -= length;
}

static void *land(int peer UNUSED, const struct frame_header *header, size_t length)
{
    return header->words[0] % 2 && length <= LANDING_BYTES ? landing = realloc(landing, length) : NULL;
}

static void feed(void)
{
    int ends[2];
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
    struct tcp tcp = {.link = &(struct link){0}, .data.descriptor = ends[0]};
    transports.client = &(struct transport_client){.receive = receive, .landing = land};
    written = checked = frame_left = frames = 0;
    for (struct bytes piece; next_piece(&piece) && !tcp.got_goodbye;) {
        uint8_t kibibytes;
        take(&piece, &kibibytes, 1);
        size_t filling = (size_t)kibibytes << 10, end = written + piece.length + filling;
        if (end > STREAM_LIMIT)
            break;
        memset(mempcpy(stream + written, piece.start, piece.length), FILLING, filling);
        while (written < end && !tcp.got_goodbye) {
            written += (size_t)max64(write(ends[1], stream + written, end - written), 0);
            while (!tcp.got_goodbye && tcp_read(&tcp) == 0)
                continue;
        }
    }
    memcpy(&frame, stream + min64((int64_t)checked, STREAM_LIMIT - sizeof frame), sizeof frame);
    if (!frame_left && written - checked >= sizeof frame)
        REQUIRE(frame.flags ? tcp.got_goodbye : frame.length > written - checked - sizeof frame);
    say("%d frames%s", frames, tcp.got_goodbye ? " and a goodbye" : "");
    free(tcp.input.bytes);
    close(ends[0]);
    close(ends[1]);
}

static void put_header(uint8_t kibibytes, uint32_t length, uint64_t lands)
{
    put(&kibibytes, 1);
    PUT(struct tcp_header, length, 0, {{lands, 2, 3}});
}

static void samples(void)
{
    put_header(0, 5, 0), put_text("sh"), cut(), put("\0ort", 4);
    PUT(struct tcp_header, 0), PUT(struct tcp_header, .flags = TCP_GOODBYE), sample("2 frames and a goodbye");
    put_header(64, TCP_FRAME_BYTES, 0), cut(), put_header(150, 150 << 10, 0), sample("2 frames");
    put_header(100, 150 << 10, 1), cut(), PUT(uint8_t, 50), cut(), put_header(1, 1024, 1), sample("2 frames");
    put_header(1, UINT32_MAX, 1), sample("0 frames");
}

FUZZ_TARGET(tcp_stream, feed, samples)
