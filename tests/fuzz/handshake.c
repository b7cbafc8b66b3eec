/* Both ends of the handshake between ranks. Only bytes that hold the proof may make a connection. */
#include "net/handshake.h"
#include "fuzz/rank.h"
#include "job/peers.h"
#include "message/core/external_peers.h"
#include "net/events.h"
#include "transport/core/external_keys.h"

#include <unistd.h>

enum { VISITORS = 3, TURNS = 4 };

static int connections; /* the most at one time */

static struct identity own_identity(void)
{
    struct identity own = {0};
    memset(&own.job, FIXED_BYTE, sizeof own.job);
    return own;
}

static struct identity other_rank(void)
{
    return (struct identity){own_identity().job, 1};
}

static struct handshake model(struct identity dialer, struct identity listener)
{
    return fixed_handshake(&dialer, &listener);
}

static const struct card *start(void)
{
    mocks.fixes_chance = true;
    start_rank();
    mocks.fixes_chance = false; /* Its socket needs a name of its own. */
    const struct card *own = transports_own_card();
    mocks.fixes_chance = true;
    external_card(own); /* which draws the keys */
    return own;
}

static void serve(void)
{
    for (int turn = 0; turn < TURNS; turn++) {
        events_dispatch(&background);
        connections = (int)max64(connections, transports.sockets);
    }
}

/* A piece starts with the number of its visitor. */
static void feed_listener(void)
{
    char name[CARD_LOCAL_NAME_BYTES];
    card_local_name(start(), name);
    int visitors[VISITORS] = {0};
    for (struct bytes piece; next_piece(&piece); serve()) {
        uint8_t number;
        take(&piece, &number, 1);
        if (!visitors[number % VISITORS])
            visitors[number % VISITORS] = call_own_socket(name, SOCK_STREAM);
        send_piece(visitors[number % VISITORS], piece);
    }
    /* What a port's name holds is not the key for a rank of the listener's job. */
    struct handshake_challenge answer, with_ports_key = model(other_rank(), own_identity()).challenge;
    REQUIRE(recv(visitors[1], &answer, sizeof answer, MSG_DONTWAIT) != sizeof answer ||
            memcmp(&answer, &with_ports_key, sizeof answer) != 0);
    REQUIRE(external_peers_exist() == (connections > 0));
    for (int peer = 1; peer < main_channel.peer_count; peer++)
        REQUIRE(!main_channel.peers[peer] || identity_equals(identity_of(peer), card_of_external_peer(0).identity));
    say("%d admitted", connections);
}

static void listener_samples(void)
{
    struct handshake dialer = model(card_of_external_peer(0).identity, own_identity());
    struct handshake_hello hello = dialer.hello;
    put("\1", 1), put(&hello, sizeof hello), cut(), put("\1", 1), put(dialer.proof, PROOF_BYTES), sample("1 admitted");
    put("\1", 1), put(&hello, sizeof hello), cut(), put("\2", 1), put(dialer.proof, PROOF_BYTES), sample("0 admitted");
    hello.dialer[offsetof(struct identity, rank)]++;
    put("\1", 1), put(&hello, sizeof hello), put(dialer.proof, PROOF_BYTES), sample("0 admitted");
    hello = model(other_rank(), own_identity()).hello;
    put("\1", 1), put(&hello, sizeof hello), sample("0 admitted");
    put_text("\1GET / HTTP/1.1\r\n%100s\r\n", ""), sample("0 admitted");
}

FUZZ_TARGET(listener, feed_listener, listener_samples, .forks = true)

static void feed_dialer(void)
{
    struct bytes answers;
    struct card card = card_of_external_peer(0);
    start();
    next_piece(&answers);
    mocks.connection = socket_with(answers);
    link_connect(&peer_get(external_peer_add(&card))->link);
    serve();
    struct handshake_challenge challenge = model(own_identity(), card.identity).challenge;
    REQUIRE(!connections || memcmp(answers.start, &challenge, sizeof challenge) == 0);
    say("%d connected", connections);
}

static void dialer_samples(void)
{
    struct handshake_challenge challenge = model(own_identity(), card_of_external_peer(0).identity).challenge;
    put(&challenge, sizeof challenge), PUT(char, HANDSHAKE_ACCEPTED), sample("1 connected");
    put(&challenge, sizeof challenge), PUT(char, HANDSHAKE_LATER), sample("0 connected");
    put(&challenge, sizeof challenge), PUT(char, HANDSHAKE_SHARED), sample("1 connected");
    challenge.proof[0]++;
    put(&challenge, sizeof challenge), PUT(char, HANDSHAKE_ACCEPTED), sample("0 connected");
}

FUZZ_TARGET(dialer, feed_dialer, dialer_samples, .forks = true)
