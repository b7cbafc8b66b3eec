/* What other groups say when they meet this process: at a port, in MPI_Comm_join, and between two leaders. */
#include "comm/create.h"
#include "comm/group_wire.h"
#include "comm/intercomm.h"
#include "dynamic/port_name.h"
#include "dynamic/port_wire.h"
#include "fuzz/rank.h"
#include "message/core/external_peers.h"
#include "message/core/matching.h"
#include "object/errhandler.h"
#include "object/error.h"
#include "transport/core/external_keys.h"

/* As a port draws it. */
#define TOKEN (UINT64_MAX / UINT8_MAX * FIXED_BYTE)

static int external_peer;

static void meet(void (*speak)(void))
{
    struct card card = card_of_external_peer(0);
    start_rank();
    play_peer(external_peer = external_peer_add(&card));
    mocks.fixes_chance = true;
    mocks.when_idle = speak;
}

static void conclude(int error, MPI_Comm other)
{
    int size = 0;
    if (error) {
        char text[MPI_MAX_ERROR_STRING];
        MPI_Error_string(error, text, &size);
        say("%s", text);
        return;
    }
    MPI_Group group;
    MPI_Comm_remote_group(other, &group);
    MPI_Group_size(group, &size);
    struct group *remote = object_find(OBJECT_GROUP, (uintptr_t)group);
    for (int rank = 0; rank < size; rank++)
        REQUIRE(group_rank_of(remote, group_peer(remote, rank)) == rank);
    say("met %d", size);
}

/* A piece is a word, a ticket and a payload. */
static void speak_at_port(void)
{
    struct bytes piece;
    struct {
        int8_t word;
        uint8_t ticket;
    } call;
    if (!next_piece(&piece)) {
        say("still waiting");
        end_input();
    }
    take(&piece, &call, sizeof call);
    union header header = {
        .token = call.ticket, .bytes = call.word, .label = frame_label(FRAME_ACTIVE_MESSAGE, AM_PORT)};
    transports.client->receive(external_peer, &header.frame, piece.start, piece.length);
}

static void put_verb(enum port_verb word, const void *payload, size_t length)
{
    put((uint8_t[]){word, 1}, 2), put(payload, length), cut();
}

static void put_roster(enum port_verb piece, int second_rank, int third_rank)
{
    struct card cards[] = {card_of_external_peer(0), card_of_external_peer(second_rank),
                           card_of_external_peer(third_rank)};
    put_verb(piece, cards, sizeof cards), put_verb(piece + 1, &(uint64_t){0}, sizeof(uint64_t));
}

static void feed_accept(void)
{
    char name[MPI_MAX_PORT_NAME];
    MPI_Comm other;
    meet(speak_at_port);
    MPI_Open_port(MPI_INFO_NULL, name);
    int error = MPI_Comm_accept(name, MPI_INFO_NULL, 0, MPI_COMM_SELF, &other);
    conclude(error, other);
}

static void accept_samples(void)
{
    struct port_hello hello = {TOKEN, card_of_external_peer(0)};
    put_verb(PORT_HELLO, &hello, sizeof hello), put_roster(PORT_CLIENT_PIECE, 1, 2), put_verb(PORT_CONFIRM, "", 0);
    sample("met 3");
    put_verb(PORT_HELLO, &hello, sizeof hello), put_verb(PORT_WITHDRAW, "", 0), sample("still waiting");
    put_verb(PORT_HELLO, &hello, sizeof hello), put_verb(PORT_CONFIRM, "", 0), sample("damaged list");
    put_verb(PORT_HELLO, &hello, sizeof hello), put_roster(PORT_CLIENT_PIECE, 0, 0), put_verb(PORT_CONFIRM, "", 0);
    sample("damaged list");
    hello.card.public_key[0]++;
    put_verb(PORT_HELLO, &hello, sizeof hello), put_roster(PORT_CLIENT_PIECE, 1, 2), put_verb(PORT_CONFIRM, "", 0);
    sample("still waiting");
}

FUZZ_TARGET(accept, feed_accept, accept_samples, .forks = true)

static void feed_connect(void)
{
    char name[PORT_NAME_BYTES];
    struct card card = card_of_external_peer(0);
    MPI_Comm other;
    meet(speak_at_port);
    port_name_write(&card, TOKEN, name);
    int error = MPI_Comm_connect(name, MPI_INFO_NULL, 0, MPI_COMM_SELF, &other);
    conclude(error, other);
}

static void connect_samples(void)
{
    put_verb(PORT_INVITE, "", 0), put_verb(PORT_DEFER, "", 0), put_roster(PORT_SERVER_PIECE, 2, 1), sample("met 3");
    put_verb(PORT_REFUSE, "", 0), sample("has been closed");
    put_roster(PORT_SERVER_PIECE, 1, 0), sample("damaged list");
}

FUZZ_TARGET(connect, feed_connect, connect_samples, .forks = true)

static void feed_join(void)
{
    struct bytes hello;
    MPI_Comm other;
    meet(NULL);
    next_piece(&hello);
    int ends[2];
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    send_piece(ends[1], hello);
    shutdown(ends[1], SHUT_WR);
    int error = MPI_Comm_join(ends[0], &other);
    char sent[2 * sizeof(struct card)];
    ssize_t length = recv(ends[1], sent, sizeof sent, MSG_DONTWAIT);
    const struct card *own = transports_own_card(), external = external_card(own);
    REQUIRE(length > 0 && !memmem(sent, (size_t)length, own->key, KEY_BYTES) &&
            !memmem(sent, (size_t)length, external.key, KEY_BYTES));
    conclude(error, other);
}

static void put_hello(const struct card *card)
{
    put((char[24]){WIRE_PROTOCOL}, 24), put(card, sizeof *card), put(card->key, sizeof card->key);
}

static void join_samples(void)
{
    struct card card = card_of_external_peer(1), impostor = card_of_external_peer(0);
    put_hello(&card), sample("met 1");
    card.address_count = CARD_ADDRESSES + 1;
    put_hello(&card), sample("damaged list");
    impostor.public_key[0]++;
    put_hello(&impostor), sample("damaged list");
    memset(impostor.public_key, 0, sizeof impostor.public_key);
    put_hello(&impostor), sample("not from MPI_Comm_join");
    put_text("%1000s", "hello"), sample("not from MPI_Comm_join");
}

FUZZ_TARGET(join, feed_join, join_samples, .forks = true)

/* A piece is the message that is waited for. */
static void speak_as_leader(void)
{
    struct bytes piece;
    if (list_is_empty(&main_channel.posted_receives))
        return;
    if (!next_piece(&piece))
        end_input();
    union header header = {.envelope =
                               CONTAINER_OF(main_channel.posted_receives.next, struct transfer, link)->envelope};
    transports.client->receive(external_peer, &header.frame, piece.start, piece.length);
}

static void feed_leaders(void)
{
    struct comm *bridge;
    MPI_Comm other;
    meet(speak_as_leader);
    comm_create(1 << 20, group_of_range(0, 1, 2), NULL, errhandler_initial(), &bridge);
    int error =
        MPI_Intercomm_create(MPI_COMM_SELF, 0, (MPI_Comm)object_hand_out(&bridge->object), external_peer, 0, &other);
    conclude(error, other);
}

static void put_roster_header(uint64_t bytes)
{
    put((uint64_t[]){1, 2, 0}, 24), cut(), put((uint64_t[]){0, bytes, 0}, 24), cut();
}

static void leaders_samples(void)
{
    struct card card = card_of_external_peer(0);
    put_roster_header(sizeof card), put(&card, sizeof card), sample("met 1");
    put_roster_header((uint64_t)1 << 60), sample("than the limit of 256 MiB");
}

FUZZ_TARGET(leaders, feed_leaders, leaders_samples, .forks = true)

/* A group of this job's ranks, as runs. */
static void feed_runs(void)
{
    struct bytes runs;
    struct group *group;
    job.size = 100;
    next_piece(&runs);
    if (group_read(runs.start, runs.length, &group) != MPI_SUCCESS) {
        say("%s", error_explanation());
        return;
    }
    for (int rank = 0; rank < group->size; rank++)
        REQUIRE(group_peer(group, rank) < job.size && group_rank_of(group, group_peer(group, rank)) == rank);
    say("%d members", group->size);
    object_release(&group->object);
}

static void put_run(int first, int32_t stride, int32_t length)
{
    PUT(struct identity, .rank = first), put(&stride, sizeof stride), put(&length, sizeof length);
}

static void runs_samples(void)
{
    put_run(0, 2, 50), put_run(99, -2, 3), sample("53 members");
    put_run(0, 1, INT32_MAX), sample("does not know");
    put_run(0, 1, 100), put_run(0, 1, 100), sample("does not know");
    put_run(5, 1, 1), put_run(5, 1, 1), sample("damaged list");
}

FUZZ_TARGET(group_runs, feed_runs, runs_samples)
