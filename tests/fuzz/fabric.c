/* The packets of the fabric, in any order. A piece is a packet. */
#include "fuzz/mocks.h"
#include "job/cards.h"
#include "transport/fabric/fabric_link.h"

static struct link link_to_peer;
static bool is_opening;
static int frames;
static size_t bytes;

MOCK(job_request_card);
void __wrap_job_request_card(int rank)
{
    if (!is_opening)
        __real_job_request_card(rank);
}

MOCK(route_say_goodbye);
void __wrap_route_say_goodbye(struct route *route UNUSED)
{
}

MOCK(route_send_receipt);
void __wrap_route_send_receipt(struct route *route)
{
    route->acknowledged = route->received;
}

static struct link *link_of(int peer)
{
    REQUIRE(peer == 0);
    return &link_to_peer;
}

static void receive(int peer UNUSED, const struct frame_header *header UNUSED, const void *payload, size_t length)
{
    for (size_t i = 0; i < length; i++)
        bytes += ((const char *)payload)[i] != 0;
    frames++;
}

static void feed(void)
{
    static const struct transport_client client = {.receive = receive, .link_of = link_of};
    transports.client = &client;
    job.size = 1;
    link_to_peer = (struct link){0};
    bytes = frames = 0;
    is_opening = true;
    fabric_reset();
    route_open(&link_to_peer);
    for (struct bytes piece; next_piece(&piece);)
        route_receive((const struct packet *)(void *)piece.start, piece.length);
    int early = 0;
    LIST_FOR_EACH(link, &link_to_peer.route->early)
        early++;
    REQUIRE(early <= FABRIC_WINDOW);
    say("%d frames with %zu bytes, and %d early packets", frames, bytes, early);
}

static void tidy(void)
{
    routes_close();
}

static void put_packet(uint16_t sequence, enum packet_kind kind, uint64_t length)
{
    PUT(struct packet, .sequence = sequence, .kind = kind), PUT(struct packed_frame, .length = length);
    put_text("payload."), cut();
}

static void samples(void)
{
    put_packet(2, PACKET_GOODBYE, 8), put_packet(1, PACKET_FRAMES, 3), put_packet(0, PACKET_RECEIPT, 8);
    put_packet(0, PACKET_FRAMES, 8), sample("3 frames with 19 bytes, and 0 early");
    put_packet(0, PACKET_FRAMES, UINT64_MAX), sample("cut short");
    put_packet(2 * FABRIC_WINDOW, PACKET_FRAMES, 8), sample("0 early");
    put_packet(1, PACKET_FRAMES, 8), put_packet(1, PACKET_FRAMES, 8), sample("1 early");
}

FUZZ_TARGET(fabric, feed, samples, .tidy = tidy)
