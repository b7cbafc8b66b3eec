/* Records that are sealed, damaged on their way, and read by the TCP transport and by a control stream. Both must give
 * exactly the data before the first record that differs. A piece is a `struct step`, and the data of a record. */
#include "fuzz/mocks.h"
#include "net/record_socket.h"
#include "transport/tcp/tcp.h"

#include <errno.h>
#include <unistd.h>

enum { STREAM_LIMIT = 1 << 15, RECORDS_LIMIT = 64 };
enum fault { INTACT, CHANGE, SHORTEN, DROP, REPEAT, FORGE, FAULTS };

struct step {
    uint8_t fault, mask;
    uint16_t place;
};

/* What was to be sent, what was sealed, and what arrives. Each record holds one frame. */
static struct stream {
    char bytes[2 * STREAM_LIMIT];
    size_t length;
} frames, sealed, wire, delivered;

static void add(struct stream *stream, const void *bytes, size_t length)
{
    memcpy(stream->bytes + stream->length, bytes, length);
    stream->length += length;
}

static void damage(struct step step, const char *record, size_t length, struct bytes data)
{
    enum fault fault = step.fault % FAULTS;
    if (fault == FORGE)
        add(&wire, data.start, data.length);
    else if (fault != DROP)
        add(&wire, record, fault == SHORTEN ? step.place % length : length);
    if (fault == CHANGE)
        ((uint8_t *)wire.bytes)[wire.length - length + step.place % length] ^= step.mask;
    if (fault == REPEAT)
        add(&wire, record, length);
}

/* Returns how many bytes of the frames arrive whole. */
static size_t send_records(enum cipher_kind kind)
{
    struct records sender;
    size_t sealed_ends[RECORDS_LIMIT], frame_ends[RECORDS_LIMIT], count = 0, intact = 0;
    records_start(&sender, &(struct session_keys){kind, .sending = "secret"});
    frames.length = sealed.length = wire.length = 0;
    for (struct bytes piece; count < RECORDS_LIMIT && next_piece(&piece); count++) {
        struct step step;
        take(&piece, &step, sizeof step);
        size_t length = sizeof(struct tcp_header) + piece.length;
        if (sealed.length + RECORD_HEADER_BYTES + length > STREAM_LIMIT)
            break;
        add(&frames, &(struct tcp_header){.length = (uint32_t)piece.length}, sizeof(struct tcp_header));
        add(&frames, piece.start, piece.length);
        char *record = sealed.bytes + sealed.length;
        sealed.length += record_seal(&sender, record, frames.bytes + frames.length - length, length);
        damage(step, record, RECORD_HEADER_BYTES + length, piece);
        sealed_ends[count] = sealed.length;
        frame_ends[count] = frames.length;
    }
    records_stop(&sender);
    for (size_t i = 0; i < count && sealed_ends[i] <= wire.length && !memcmp(wire.bytes, sealed.bytes, sealed_ends[i]);)
        intact = frame_ends[i++];
    return intact;
}

static void receive(int peer UNUSED, const struct frame_header *header, const void *payload, size_t length)
{
    add(&delivered, &(struct tcp_header){(uint32_t)length, 0, *header}, sizeof(struct tcp_header));
    add(&delivered, payload, length);
}

static int read_as_transport(int socket, const struct session_keys *keys)
{
    struct tcp tcp = {.link = &(struct link){0}, .data.descriptor = socket};
    transports.client = &(struct transport_client){.receive = receive};
    records_start(&tcp.records, keys);
    int error;
    while (!(error = tcp_read(&tcp)))
        continue;
    records_stop(&tcp.records);
    free(tcp.sealed_input.bytes);
    free(tcp.input.bytes);
    return error;
}

static int read_as_control_stream(int socket, const struct session_keys *keys)
{
    struct record_socket stream;
    record_socket_start(&stream, keys);
    ssize_t count;
    while ((count = record_receive(&stream, socket, delivered.bytes + delivered.length, 100)) > 0)
        delivered.length += (size_t)count;
    int error = count ? errno : 0;
    record_socket_stop(&stream);
    return error;
}

static void feed(void)
{
    struct bytes first = {0};
    uint8_t offer;
    next_piece(&first);
    take(&first, &offer, 1);
    struct session_keys keys = {cipher_choose(offer & ~(1 << CIPHER_NONE), cipher_offer()), .receiving = "secret"};
    size_t intact = send_records(keys.cipher);
    int errors[2];
    for (int i = 0; i < 2; i++) {
        int socket = socket_with((struct bytes){wire.bytes, wire.length});
        delivered.length = 0;
        errors[i] = (i ? read_as_transport : read_as_control_stream)(socket, &keys);
        close(socket);
        REQUIRE(delivered.length == intact && memcmp(delivered.bytes, frames.bytes, intact) == 0);
    }
    REQUIRE(errors[0] == errors[1] && (errors[0] == EBADMSG || errors[0] == ECONNRESET));
    say("read %zu bytes, then %s", intact, errors[0] == EBADMSG ? "refused" : "cut");
}

static void put_record(enum fault fault, uint16_t place)
{
    cut(), PUT(struct step, fault, 1, place), put_text("eighteen of bytes.");
}

static void samples(void)
{
    for (int kind = 0; kind < CIPHER_NONE; kind++) {
        uint8_t offer = (uint8_t)(1 << kind);
        put(&offer, 1), put_record(INTACT, 0), put_record(INTACT, 0), sample("read 100 bytes, then cut");
        put(&offer, 1), put_record(INTACT, 0), put_record(SHORTEN, 40), sample("read 50 bytes, then cut");
        put(&offer, 1), put_record(INTACT, 0), put_record(CHANGE, 1), sample("read 50 bytes, then refused");
        put(&offer, 1), put_record(CHANGE, 60), put_record(INTACT, 0), sample("read 0 bytes, then refused");
        put(&offer, 1), put_record(REPEAT, 0), sample("read 50 bytes, then refused");
        put(&offer, 1), put_record(DROP, 0), put_record(INTACT, 0), sample("read 0 bytes, then refused");
        put(&offer, 1), put_record(FORGE, 0), put_record(INTACT, 0), sample("read 0 bytes, then refused");
    }
}

FUZZ_TARGET(records, feed, samples, .prepare = cipher_load)
