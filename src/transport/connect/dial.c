/* Connects to a peer. All of a peer's addresses are tried at once, and the first on which the peer proves itself wins.
 * Only what the kernel answers is timed: a peer that is slow to prove itself may be stopped, which is no failure. */
#include "transport/connect/dial.h"

#include "base/clock.h"
#include "base/diagnostic.h"
#include "base/memory.h"
#include "base/process.h"
#include "base/reason.h"
#include "base/settings.h"
#include "job/cards.h"
#include "net/events.h"
#include "net/handshake_io.h"
#include "net/local_socket.h"
#include "net/socket.h"
#include "transport/core/external_keys.h"
#include "transport/core/service.h"
#include "transport/shm/pair.h"
#include "transport/tcp/tcp.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <string.h>
#include <unistd.h>

enum {
    SYN_RETRIES = 3,                /* about 15 s */
    RETRY_DELAY = 20 * MILLISECOND, /* a busy listener gets time to empty its queues */
    TRIES_AFTER_HANGUP = 3          /* a reset can overtake HANDSHAKE_LATER, so one hang-up proves little */
};

enum dial_stage { OVER, CONNECTING, SHAKING_HANDS };

struct dial_attempt {
    struct watch watch;
    struct dial *dial;
    enum dial_stage stage;
    int error;
    struct handshake handshake;
};

struct dial {
    struct list link_in_dials;
    struct link *link;
    struct timer timer;
    bool has_card, has_proved;
    bool is_local;       /* the first attempt is on the Unix socket */
    bool is_remote;      /* that has failed, so only TCP is left */
    bool calls_own_host; /* the addresses of other hosts have all failed */
    struct pair *pair;   /* whose segment was passed with the proof */
    int hangups;
    struct card card; /* with the key of the handshake */
    struct dial_attempt attempts[CARD_ADDRESSES];
};

static struct {
    struct list dials;
    struct ifaddrs *interfaces;
} dialer = {.dials = LIST_EMPTY(dialer.dials)};

/* Returns its socket. */
static int end_attempt(struct dial_attempt *attempt, int error)
{
    events_remove(&background, &attempt->watch);
    attempt->stage = OVER;
    attempt->error = error;
    return attempt->watch.descriptor;
}

static void end_attempts(struct dial *dial, const struct dial_attempt *except)
{
    for (struct dial_attempt *attempt = dial->attempts; attempt < dial->attempts + CARD_ADDRESSES; attempt++)
        if (attempt != except && attempt->stage != OVER)
            close(end_attempt(attempt, ECANCELED));
}

static void withdraw_proof(struct dial *dial)
{
    if (dial->pair)
        pair_free(dial->pair);
    dial->pair = NULL;
    dial->has_proved = false;
}

static void end_dial(struct dial *dial)
{
    end_attempts(dial, NULL);
    withdraw_proof(dial);
    timer_cancel(&dial->timer);
    list_remove(&dial->link_in_dials);
    dial->link->dial = NULL;
    free(dial);
}

static const char *result_of(const struct dial_attempt *attempt, char text[static VERSION_MISMATCH_BYTES])
{
    if (attempt->error == EPROTONOSUPPORT && attempt->handshake.received)
        return handshake_version_mismatch(&attempt->handshake, text);
    if (attempt->error == ECONNRESET || attempt->error == EPROTO || attempt->error == EKEYREJECTED)
        return "another process answers there";
    return attempt->error == ETIMEDOUT ? "no answer, as behind a firewall" : reason_of(attempt->error);
}

static char *describe_failure(const struct dial *dial)
{
    char *list = duplicate_text(dial->card.address_count ? "" : "its host has no network address");
    for (int i = 0; i < dial->card.address_count; i++) {
        char address[INET6_ADDRSTRLEN], result[VERSION_MISMATCH_BYTES], *earlier = list;
        card_address_text(&dial->card.addresses[i], address);
        list = format_text("%s%s%s: %s", earlier, i ? "; " : "", address, result_of(&dial->attempts[i], result));
        free(earlier);
    }
    char *text = format_text("on %s cannot be reached at TCP port %d (%s). If it is still running, open that port "
                             "between the hosts, or choose others with the settings ports and interfaces",
                             dial->card.host, dial->card.port, list);
    free(list);
    return text;
}

static void try_addresses(struct timer *timer);

static void try_again(struct dial *dial)
{
    dial->timer.ring = try_addresses;
    timer_set(&dial->timer, RETRY_DELAY);
}

static void after_failure(struct dial *dial)
{
    if (dial->is_local) {
        withdraw_proof(dial);
        dial->is_remote = dial->attempts[0].error != EBUSY;
        dial->attempts[0].error = 0;
        if (dial->is_remote)
            try_addresses(&dial->timer);
        else
            try_again(dial);
        return;
    }
    bool hung_up = false, was_busy = false;
    for (int i = 0; i < dial->card.address_count; i++) {
        if (dial->attempts[i].stage != OVER)
            return;
        hung_up |= dial->attempts[i].error == ECONNRESET;
        was_busy |= dial->attempts[i].error == EBUSY;
    }
    withdraw_proof(dial);
    if (was_busy || (hung_up && ++dial->hangups < TRIES_AFTER_HANGUP)) {
        try_again(dial);
    } else if (!dial->calls_own_host) {
        dial->calls_own_host = true;
        try_addresses(&dial->timer);
    } else {
        link_give_up(dial->link, describe_failure(dial));
    }
}

static int send_hello(struct dial_attempt *attempt)
{
    int error = socket_error(attempt->watch.descriptor);
    if (error)
        return error;
    if (!attempt->dial->is_local)
        cipher_load_late();
    struct identity own = identity_of(job.rank);
    handshake_start_dialer(&attempt->handshake, attempt->dial->card.key, &own, &attempt->dial->card.identity);
    if (peer_is_external(attempt->dial->link->peer))
        memcpy(attempt->handshake.hello.public_key, external_public_key(), PUBLIC_KEY_BYTES);
    handshake_write(&attempt->handshake, attempt->watch.descriptor, NO_DESCRIPTOR);
    events_change(&background, &attempt->watch, EPOLLIN);
    attempt->stage = SHAKING_HANDS;
    return 0;
}

/* The peer has proved itself on this attempt, so the others end. */
static void send_proof(struct dial_attempt *attempt)
{
    int segment = NO_DESCRIPTOR;
    if (attempt->dial->is_local)
        attempt->dial->pair = pair_create(&segment);
    handshake_write(&attempt->handshake, attempt->watch.descriptor, segment);
    if (segment >= 0)
        close(segment);
    end_attempts(attempt->dial, attempt);
    attempt->dial->has_proved = true;
}

/* Ends the dial, unless it returns an errno. */
static int adopt_connection(struct dial_attempt *attempt)
{
    struct dial *dial = attempt->dial;
    struct link *link = dial->link;
    struct pair *pair = NULL;
    if (attempt->handshake.verdict == HANDSHAKE_SHARED) {
        if (!dial->pair)
            return EPROTO;
        pair = dial->pair;
        dial->pair = NULL;
    }
    int socket = end_attempt(attempt, 0);
    struct session_keys keys = attempt->handshake.keys;
    end_dial(dial);
    if (pair)
        pair_adopt(pair, link, socket);
    else
        tcp_adopt(link, socket, &keys);
    return 0;
}

static bool on_attempt(struct watch *watch, uint32_t events UNUSED)
{
    struct dial_attempt *attempt = CONTAINER_OF(watch, struct dial_attempt, watch);
    struct handshake *handshake = &attempt->handshake;
    int error = attempt->stage == CONNECTING ? send_hello(attempt) : handshake_read(handshake, watch->descriptor, NULL);
    if (!error && handshake->output_bytes)
        send_proof(attempt);
    else if (!error && handshake->stage == HANDSHAKE_DONE)
        error = adopt_connection(attempt);
    if (error) {
        close(end_attempt(attempt, error));
        after_failure(attempt->dial);
    }
    return true;
}

static int open_socket(int family)
{
    int result = socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (result < 0 && more_descriptors())
        return open_socket(family);
    return result < 0 && errno == EMFILE ? or_die(result, "open a connection to another rank") : result;
}

static void try_address(struct dial *dial, int index)
{
    union socket_address address;
    socklen_t length = card_socket_address(&dial->card.addresses[index], dial->card.port, &address);
    struct dial_attempt *attempt = &dial->attempts[index];
    int socket = open_socket(address.any.sa_family);
    *attempt = (struct dial_attempt){.watch = {socket, on_attempt}, .dial = dial, .error = errno};
    if (socket < 0)
        return;
    setsockopt(socket, IPPROTO_TCP, TCP_SYNCNT, &(int){SYN_RETRIES}, sizeof(int));
    tcp_configure(socket);
    if (connect(socket, &address.any, length) != 0 && errno != EINPROGRESS) {
        attempt->error = errno;
        close(socket);
        return;
    }
    attempt->stage = CONNECTING;
    events_add(&background, &attempt->watch, EPOLLOUT);
}

/* An external peer is on this host if its Unix socket answers as this user. */
static bool try_locally(struct dial *dial)
{
    if (!peer_is_external(dial->link->peer) || !(settings.transports & TRANSPORT_SHM) || dial->is_remote)
        return false;
    char name[CARD_LOCAL_NAME_BYTES];
    int socket = local_dial(card_local_name(&dial->card, name), SOCK_STREAM | SOCK_NONBLOCK, 0);
    if (socket < 0 && more_descriptors())
        return try_locally(dial);
    if (socket < 0 && errno != EMFILE)
        return false;
    or_die(socket, "open a connection to another rank");
    dial->attempts[0] = (struct dial_attempt){.watch = {socket, on_attempt}, .dial = dial, .stage = CONNECTING};
    events_add(&background, &dial->attempts[0].watch, EPOLLOUT);
    return true;
}

static bool is_own(const struct in6_addr *address)
{
    char text[INET6_ADDRSTRLEN];
    card_address_text(address, text);
    if (!dialer.interfaces)
        or_die(getifaddrs(&dialer.interfaces), "list this host's network interfaces");
    return address_is_own(dialer.interfaces, text);
}

static void try_addresses(struct timer *timer)
{
    struct dial *dial = CONTAINER_OF(timer, struct dial, timer);
    dial->is_local = try_locally(dial);
    if (dial->is_local)
        return;
    for (int i = 0; i < dial->card.address_count; i++)
        if (is_own(&dial->card.addresses[i]) == dial->calls_own_host)
            try_address(dial, i);
    after_failure(dial);
}

void dial_take_card(struct link *link, const void *bytes, size_t length)
{
    struct dial *dial = link->dial;
    if (!dial || dial->has_card)
        return;
    bool is_external = peer_is_external(link->peer);
    dial->has_card =
        card_read(&dial->card, bytes, length) && (!is_external || external_key_to_call(&dial->card, dial->card.key));
    if (dial->has_card)
        try_addresses(&dial->timer);
    else
        link_give_up(link, duplicate_text(is_external ? "has hung up" : "has ended without starting MPI"));
}

void dial_begin(struct link *link)
{
    link->dial = allocate_zeroed(1, sizeof *link->dial);
    link->dial->link = link;
    list_append(&dialer.dials, &link->dial->link_in_dials);
    if (!peer_is_external(link->peer)) {
        job_request_card(link->peer);
        return;
    }
    size_t bytes;
    const void *card = external_peer_card(link->peer, &bytes);
    dial_take_card(link, card, bytes);
}

void dial_cancel(struct link *link)
{
    end_dial(link->dial);
}

/* If both sides have sent their proof, the connection that the lower identity made survives. */
bool dial_give_way(struct link *link)
{
    struct dial *dial = link->dial;
    if (!peer_is_external(link->peer) && link->shm.queue)
        die("rank %d of this host connects by TCP; all ranks must have the same setting transports", link->peer);
    if (link_has_connection(link) || link_is_lost(link))
        return false;
    if (dial && dial->has_proved && identity_precedes(identity_of(job.rank), identity_of(link->peer)))
        return false;
    link_cancel_connect(link);
    return true;
}

void dial_stop(void)
{
    LIST_FOR_EACH(link, &dialer.dials)
        end_dial(CONTAINER_OF(link, struct dial, link_in_dials));
    freeifaddrs(dialer.interfaces);
    dialer.interfaces = NULL;
}
