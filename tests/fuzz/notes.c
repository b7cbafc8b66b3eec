/* The streams of notes: both ends of the server's protocol, a group's leader, and the watch that ranks keep under
 * other launchers. For a switchboard, a piece is the number of a caller and what it sends; with nothing, it hangs up.
 */
#include "base/diagnostic.h"
#include "base/memory.h"
#include "base/settings.h"
#include "bootstrap/peer/leader.h"
#include "bootstrap/pmi/failure_detector.h"
#include "fuzz/mocks.h"
#include "names/name_store.h"
#include "names/server_client.h"
#include "net/local_socket.h"
#include "net/rpc_server.h"
#include "net/socket.h"

#include <errno.h>
#include <unistd.h>

enum { CALLERS = 4 };

static char socket_name[40];
static int callers[CALLERS];
static size_t handshake_bytes, handshake_left[CALLERS]; /* that come back before any message */
static uint8_t key[KEY_BYTES];
static char heard[DIAGNOSTIC_MAX];

/* No fuzzer finds a valid record, so these streams are plain. */
static void prepare(void)
{
    settings.encrypt = ENCRYPT_FALSE;
    memset(key, FIXED_BYTE, sizeof key);
    mocks.fixes_chance = true;
}

static void hang_up(int *caller)
{
    if (*caller)
        close(*caller);
    *caller = 0;
}

/* Keeps the latest message that has come back. */
static void listen_to(int caller)
{
    struct control_buffer buffer;
    for (const struct control_message *message; (message = control_receive(control_plain(caller), &buffer, 0));)
        snprintf(heard, sizeof heard, "kind %d, rank %d, value %d: %.200s", message->kind, message->rank,
                 message->value, message->bytes);
}

/* Says whether the handshake is over. */
static bool skip_handshake(int caller, size_t *left)
{
    for (char byte; *left;) {
        ssize_t count = recv(caller, &byte, 1, MSG_DONTWAIT);
        if (count <= 0 && *left == handshake_bytes && !*heard && (count == 0 || errno == ECONNRESET))
            strcpy(heard, "no answer");
        if (count <= 0)
            return false;
        if (--*left == 0)
            snprintf(heard, sizeof heard, "verdict %c", byte);
    }
    return true;
}

static void speak(void)
{
    struct bytes piece;
    uint8_t number;
    for (int i = 0; i < CALLERS; i++)
        if (callers[i] && skip_handshake(callers[i], &handshake_left[i]))
            listen_to(callers[i]);
    if (!next_piece(&piece)) {
        say("%s", heard);
        end_input();
    }
    take(&piece, &number, 1);
    int *caller = &callers[number % CALLERS];
    if (!*caller && piece.length) {
        *caller = call_own_socket(socket_name, SOCK_STREAM);
        handshake_left[number % CALLERS] = handshake_bytes;
    }
    if (piece.length)
        send_piece(*caller, piece);
    else
        hang_up(caller);
}

static int open_door(bool has_key)
{
    handshake_bytes = has_key ? sizeof(struct handshake_challenge) + 1 : 0;
    snprintf(socket_name, sizeof socket_name, "tutti-fuzz-%d", getpid());
    int door = local_listen(socket_name, SOCK_STREAM | SOCK_NONBLOCK);
    REQUIRE(door >= 0);
    mocks.when_idle = speak;
    *heard = '\0';
    return door;
}

static void from(uint8_t caller)
{
    cut(), put(&caller, 1);
}

enum prover { BY_DIALER, BY_LISTENER };

static void put_proof(enum prover prover)
{
    struct handshake fixed = fixed_handshake(NULL, NULL);
    if (prover == BY_LISTENER)
        put(&fixed.challenge, sizeof fixed.challenge), PUT(char, HANDSHAKE_ACCEPTED);
    else
        put(&fixed.hello, sizeof fixed.hello), put(fixed.proof, PROOF_BYTES);
}

static struct name_store store;
static struct rpc_server server;
static struct list published[1024];
static size_t publishers;

static void on_request(struct rpc_client *client, void **state, const struct control_message *request)
{
    if (!*state)
        list_init(*state = &published[publishers++]);
    rpc_client_send(client, name_store_answer(&store, *state, request));
}

static void on_parting(void *state)
{
    name_store_forget(&store, state);
}

static void feed_server(void)
{
    server = (struct rpc_server){.listener = open_door(true),
                                 .key = key,
                                 .client_limit = CALLERS - 1,
                                 .on_message = on_request,
                                 .on_disconnect = on_parting};
    rpc_server_open(&server);
    for (;;)
        rpc_server_turn(&server, INT64_MAX);
}

static void tidy_server(void)
{
    rpc_server_close(&server);
    for (int i = 0; i < CALLERS; i++)
        hang_up(&callers[i]);
    while (publishers)
        on_parting(&published[--publishers]);
    REQUIRE(store.count == 0 && !store.tree);
}

static void server_samples(void)
{
    for (int goes = 0; goes < 2; goes++) {
        from(0), put_proof(BY_DIALER), put_control(CONTROL_NAME, NAME_PUBLISH, "name\0port", 9);
        from(1), put_proof(BY_DIALER), put_control(CONTROL_NAME, NAME_UNPUBLISH, "name", 4);
        from(goes ? 0 : 2), from(1), put_control(CONTROL_NAME, NAME_LOOKUP, "name", 4);
        sample(goes ? "value 1: " : "value 0: port");
    }
    from(0), put_control(CONTROL_NAME, NAME_PUBLISH, "name\0port", 9), sample("no answer");
    from(0), put_proof(BY_DIALER), put_control(CONTROL_NAME, NAME_PUBLISH, format_text("%1024s", ""), 1024),
        sample("too long");
    from(0), put((uint32_t[]){0, 0, UINT32_MAX}, 12), from(1), put_proof(BY_DIALER), sample("verdict A");
    for (int caller = 0; caller < CALLERS; caller++)
        from((uint8_t)caller), put_proof(BY_DIALER);
    sample("verdict N");
}

FUZZ_TARGET(server, feed_server, server_samples, prepare, tidy_server)

/* The pieces are the file with the server's address, and its answers. */
static void feed_client(void)
{
    struct bytes answers;
    char value[NAME_BYTES] = "";
    strcpy(settings.server, "file:a");
    next_piece(&mocks.files[1]);
    next_piece(&answers);
    mocks.connection = socket_with(answers);
    enum name_result result = server_ask(NAME_LOOKUP, "name", value);
    REQUIRE((unsigned)result <= NAME_FAILED);
    say("%s", result == NAME_FAILED ? server_problem() : value);
    server_disconnect();
    hang_up(&mocks.connection);
}

static void put_address(const char *rest)
{
    put_text(SERVER_SCHEME "07070707070707070707070707070707@%s\n", rest), cut();
}

static void client_samples(void)
{
    put_address("a,b:1"), put_proof(BY_LISTENER), put_control(0, NAME_OK, "found", 5), sample("found");
    put_address("a:1"), put_text("HTTP/1.1 400"), sample("of another version");
    put_address("a:1"), put((char[PROTOCOL_BYTES]){"tutti wire 1"}, PROTOCOL_BYTES);
    sample("protocol 1, and this is " WIRE_VERSION_TEXT);
    put_address("a:65536"), sample("must be what");
    put_address("a:1"), PUT(struct handshake_challenge, .protocol = WIRE_PROTOCOL);
    sample("has another key");
    put_address("a:1"), put_proof(BY_LISTENER), put_control(0, 77, "odd", 3), sample("the server refuses");
}

FUZZ_TARGET(server_client, feed_client, client_samples, prepare)

static struct group_request request_for(int rank)
{
    return (struct group_request){rank > 0, -1, 3, rank, .name = "g", .host = "h"};
}

static void feed_leader(void)
{
    struct group_request own = request_for(-1);
    callers[0] = leader_start(open_door(false), NULL, &own).socket;
    mocks.thread(NULL);
    listen_to(callers[0]);
    say("%s", heard);
}

static void put_join(int version, const struct group_request *request)
{
    struct blob blob = serialize(pass_group_request, request);
    put_control(CONTROL_JOIN, version, blob.bytes, blob.length);
    free(blob.bytes);
}

static void put_member(uint8_t caller, struct group_request request)
{
    from(caller), put_join(WIRE_VERSION, &request);
}

static void put_group(void)
{
    put("\3", 1), put_member(1, request_for(2)), put_member(2, request_for(-1));
}

static void leader_samples(void)
{
    put_group(), from(1), put_message((struct control_message){CONTROL_CARD_WANTED, .rank = 2}),
        put_control(CONTROL_CARD, 0, "card", 4);
    sample("rank 2, value 0: card");
    put_group(), from(1), put_control(CONTROL_ABORT, 9, "why", 3), sample("on h): why");
    put_group(), from(2), put_control(CONTROL_ACTIVE, 0, "", 0), from(2), from(1), sample("has died");
    put("\3", 1), put_member(1, request_for(2)), put_member(2, request_for(2)), sample("claimed twice");
    struct group_request patient = request_for(2);
    patient.time_left = INT64_MAX;
    put("\3", 1), put_member(1, patient), put_member(2, request_for(2)), sample("claimed twice");
    put("\3", 1), from(1), put_join(0, &patient), sample("another version");
    put("\3", 1), from(1), put_control(CONTROL_JOIN, 99, "\16h\0of another layout", 20),
        sample("pid 7 on h has another version of Tutti (protocol 99) than pid 0 on h (protocol " WIRE_DIGITS);
}

FUZZ_TARGET(group_leader, feed_leader, leader_samples, prepare, .forks = true)

static bool keeps_watch;

MOCK(rpc_server_listen_anywhere);
int __wrap_rpc_server_listen_anywhere(struct rpc_address *post, int first_port UNUSED, int last_port UNUSED)
{
    memcpy(post->key, key, sizeof key);
    return open_door(true);
}

/* The last step before the job ends is a nap. */
MOCK(socket_await);
bool __wrap_socket_await(int socket, short events, int64_t deadline)
{
    if (socket < 0 && keeps_watch)
        end_input();
    return __real_socket_await(socket, events, deadline);
}

static void feed_failure_detector(void)
{
    struct rpc_address post;
    job = (struct job){.size = 3, .local_size = 1, .host_count = 3};
    keeps_watch = true;
    failure_detector_listen(&post);
    failure_detector_start(NULL, &post, NULL);
    mocks.thread(NULL);
}

static void failure_detector_samples(void)
{
    from(0), put_proof(BY_DIALER),
        put_message((struct control_message){CONTROL_JOIN, 1, WIRE_VERSION, "h1", .length = 2}),
        put_control(CONTROL_ABORT, 3, "the cause", 9), sample("the cause");
    from(0), put_proof(BY_DIALER),
        put_message((struct control_message){CONTROL_JOIN, 1, WIRE_VERSION, "h1", .length = 2}),
        put_control(CONTROL_ACTIVE, 0, "", 0), from(0);
    from(1), put_proof(BY_DIALER),
        put_message((struct control_message){CONTROL_JOIN, 2, WIRE_VERSION, "h2", .length = 2}),
        put_control(CONTROL_ENDING, 0, "", 0), sample(format_text("kind %d,", CONTROL_ENDING));
}

FUZZ_TARGET(failure_detector, feed_failure_detector, failure_detector_samples, prepare, .forks = true)
