/* The rank under test. */
#include "fuzz/rank.h"

#include "message/core/active_message.h"
#include "transport/core/doorbell.h"
#include "transport/tcp/tcp.h"

void start_rank(void)
{
    setenv("TUTTI_TRANSPORTS", "shm", 1);
    MPI_Init(NULL, NULL);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
}

static size_t frame_size(int64_t total UNUSED)
{
    return TCP_FRAME_BYTES;
}

static void *reserve(struct link *link UNUSED, size_t length)
{
    static char payload[TCP_FRAME_BYTES];
    REQUIRE(length <= sizeof payload);
    return payload;
}

static void commit(struct link *link UNUSED, const struct frame_header *header UNUSED, size_t length UNUSED)
{
}

struct peer *play_peer(int number)
{
    static const struct transport drain = {.frame_size = frame_size, .reserve = reserve, .commit = commit};
    struct peer *peer = peer_get(number);
    peer->link = (struct link){.transport = &drain, .peer = number};
    return peer;
}

struct card card_of_external_peer(int rank)
{
    struct card card = {.identity = {{1, 2}, rank}, .host = "far", .port = 1, .address_count = 1};
    card.addresses[0] = in6addr_loopback;
    memset(card.key, FIXED_BYTE, sizeof card.key);
    memcpy(card.public_key, fixed_key_pair()->public_key, sizeof card.public_key);
    return card;
}

/* A wait in MPI is where a peer speaks. */
MOCK(transports_poll);
bool __wrap_transports_poll(void)
{
    if (!mocks.when_idle)
        return __real_transports_poll();
    mocks.when_idle();
    return true;
}

/* With fixed draws, targets that run at the same time would all want one name for the socket. */
MOCK(doorbell_open);
void __wrap_doorbell_open(void)
{
    bool fixes_chance = mocks.fixes_chance;
    mocks.fixes_chance = false;
    __real_doorbell_open();
    mocks.fixes_chance = fixes_chance;
}
