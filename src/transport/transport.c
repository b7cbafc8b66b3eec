/* Starts and stops the transports, chooses one for each peer, and polls and sleeps on all of them. */
#include "transport/transport.h"

#include "base/activity.h"
#include "base/clock.h"
#include "base/diagnostic.h"
#include "base/lock.h"
#include "base/random.h"
#include "base/settings.h"
#include "job/cards.h"
#include "net/events.h"
#include "transport/async_progress.h"
#include "transport/connect/dial.h"
#include "transport/connect/listener.h"
#include "transport/core/doorbell.h"
#include "transport/core/external_keys.h"
#include "transport/core/service.h"
#include "transport/deaths.h"
#include "transport/fabric/fabric.h"
#include "transport/shm/heap.h"
#include "transport/shm/pair.h"
#include "transport/shm/shm.h"
#include "transport/tcp/tcp.h"

#include <poll.h>
#include <stdio.h>

enum {
    /* A sender has claimed a slot but not filled it, and will not ring. It may have been preempted or stopped. */
    CLAIMED_SLOT_TIMEOUT_MS = 1,
    /* A look at the sockets is a system call. After a frame through shared memory, they wait this many turns. */
    TURNS_BETWEEN_SOCKET_POLLS = 32,
    /* Reading the latest connection is quicker than asking epoll first. */
    READS_PER_EPOLL = 4
};

_Static_assert(sizeof(struct card) <= CARD_BYTES_LIMIT, "the launcher must be able to carry a card");

/* What only this file needs of the layer's state. */
static struct transport_layer {
    int sleep_limit_ms; /* these two are the sleeper's, and need no lock */
    bool sleeps_with_fabric;
    unsigned socket_interval, turns_since_sockets, socket_polls;
    struct card card;
    struct watch cards; /* answers to job_request_card; without a handler if none can come */
    void (*card_observer)(int rank, const struct card *card);
    struct fabric_opening opening;
    bool has_foreign_watch; /* in the background set */
} layer;

static bool poll_sockets(bool thoroughly)
{
    if (transports.fabric && transports.sockets == 1)
        return transports.fabric->poll();
    bool moved = tcp_flush();
    moved |= transports.fabric && transports.fabric->poll();
    if (thoroughly || (transports.sockets > 1 && ++layer.socket_polls % READS_PER_EPOLL == 0) || !tcp_state.latest)
        return events_dispatch(&foreground) || moved;
    return tcp_poll_latest() || moved;
}

static NOINLINE bool poll_beyond_shm(bool got_shm_frame)
{
    unsigned turns = atomic_load_explicit(&service_thread.program_turns, memory_order_relaxed);
    atomic_store_explicit(&service_thread.program_turns, turns + 1, memory_order_relaxed);
    if (!transports.sockets)
        return got_shm_frame;
    got_shm_frame |= shm_needs_mending(&shm_host) && shm_mend(&shm_host);
    got_shm_frame |= pairs_poll();
    if (got_shm_frame)
        layer.socket_interval = TURNS_BETWEEN_SOCKET_POLLS;
    if (++layer.turns_since_sockets < layer.socket_interval)
        return tcp_flush() || got_shm_frame;
    layer.turns_since_sockets = 0;
    service_resume();
    if (!poll_sockets(layer.socket_interval > 1))
        return got_shm_frame;
    layer.socket_interval = 1;
    return true;
}

bool transports_poll(void)
{
    bool got_frame = shm_peek(&shm_host) && shm_poll(&shm_host);
    return unlikely(transports_need_turns()) ? poll_beyond_shm(got_frame) : got_frame;
}

bool transports_poll_sockets(void)
{
    if (!transports.sockets)
        return false;
    service_resume();
    return poll_sockets(transports.sockets > 1);
}

bool transports_have_input(void)
{
    return shm_peek(&shm_host) || transports.sockets || transports.has_channels;
}

bool transports_are_flushed(void)
{
    return tcp_is_flushed() && list_is_empty(&tcp_state.leaving) &&
           (!transports.fabric || transports.fabric->is_flushed());
}

void transports_announce_sleep(void)
{
    tcp_flush();
    transports.has_sleeper = true;
    bool empty = shm_announce_sleep(&shm_host);
    empty &= pairs_request_ring();
    layer.sleep_limit_ms = empty ? -1 : shm_peek(&shm_host) || pairs_poll() ? 0 : CLAIMED_SLOT_TIMEOUT_MS;
    layer.sleeps_with_fabric = empty && transports.fabric;
}

/* Frames are left to the caller, who must first say that it is awake. A checkpoint may take the fabric away. */
static bool block_with_fabric(int limit_ms)
{
    int64_t start = clock_nanoseconds(), limit = limit_ms < 0 ? INT64_MAX : (int64_t)limit_ms * MILLISECOND;
    for (int64_t slept = 0; slept < limit; slept = clock_nanoseconds() - start) {
        lock_acquire();
        int64_t nap = transports.fabric ? min64(transports.fabric->arm(slept), min64(limit - slept, 3600 * SECOND)) : 0;
        lock_release();
        struct pollfd wait = {foreground.descriptor, POLLIN, 0};
        if (nap == 0 || ppoll(&wait, 1, &(struct timespec){nap / SECOND, nap % SECOND}, NULL) > 0)
            return true;
    }
    return false;
}

bool transports_block(int limit_ms)
{
    if (layer.sleeps_with_fabric)
        return block_with_fabric(limit_ms);
    return events_wait(&foreground, layer.sleep_limit_ms < 0 ? limit_ms : layer.sleep_limit_ms) ||
           layer.sleep_limit_ms >= 0;
}

uint64_t transports_signals_received(void)
{
    return atomic_load(&shm_host.own->rings) + activity.socket_bytes_read + activity.fabric_frames_read;
}

int transports_thread_count(void)
{
    return service_thread.is_running + (transports.fabric ? transports.fabric->thread_count() : 0);
}

void transports_end_sleep(void)
{
    shm_end_sleep(&shm_host);
    transports.has_sleeper = false;
    events_dispatch(&foreground);
    service_resume();
}

void transports_interrupt(void)
{
    shm_wake_self();
}

static bool has_other_duties(void)
{
    return transports.demand || layer.has_foreign_watch || layer.card.local_name;
}

void transports_end_overlap(void)
{
    if (!async_progress_end_overlap())
        return;
    if (!has_other_duties()) {
        service_stop();
        if (has_other_duties()) /* Another thread has begun a session meanwhile. */
            transports_demand_service(0);
    }
    shm_wake_self(); /* A ring that came later would be missing from this rank's last report. */
}

void transports_demand_service(int change)
{
    transports.demand += change;
    layer.has_foreign_watch |= change == 0;
    /* The fabric alone needs only an occasional poll. */
    service_thread.is_strict = transports.demand > (transports.fabric != NULL);
    if (change < 0) /* A window that the program has leaked outlives the thread. */
        return;
    service_start(&async_progress_client);
    service_urge();
}

const struct card *transports_own_card(void)
{
    service_start(&async_progress_client);
    if (!layer.card.local_name) {
        layer.card.identity = identity_of(job.rank);
        random_fill(layer.card.key, sizeof layer.card.key);
        random_fill(&layer.card.local_name, sizeof layer.card.local_name);
        snprintf(layer.card.host, sizeof layer.card.host, "%.*s", CARD_HOST_BYTES - 1, job.host);
    }
    listener_open(&layer.card);
    return &layer.card;
}

void transports_observe_cards(void (*observer)(int rank, const struct card *card))
{
    layer.card_observer = observer;
}

static void on_card(int rank, const void *bytes, size_t length)
{
    struct link *link = transports.client->link_of(rank);
    struct card card;
    bool is_card = card_read(&card, bytes, length);
    if (layer.card_observer)
        layer.card_observer(rank, is_card ? &card : NULL);
    if (is_card && link_name_lost_host(link, card.host))
        return;
    if (link->route && is_card)
        transports.fabric->meet(link, &card);
    dial_take_card(link, bytes, length);
}

static bool on_cards(struct watch *watch, uint32_t events)
{
    job_read_cards(on_card);
    if (events & EPOLLHUP) {
        events_remove(&background, watch);
        watch->ready = NULL;
    }
    return true;
}

static bool has_peers_beyond_shm(void)
{
    if (settings.transports & TRANSPORT_SHM ? job.local_size == job.size : job.size == 1)
        return false;
    if (!(settings.transports & (TRANSPORT_TCP | TRANSPORT_FABRIC)))
        die("the setting transports leaves no way to reach some ranks of this job; add tcp to it");
    if (!(settings.transports & TRANSPORT_TCP) && settings.encrypt == ENCRYPT_REQUIRED)
        die("the setting encrypt=required rules out the fabric, which is not encrypted, and the setting transports "
            "leaves no other way to reach some ranks of this job; add tcp to it");
    return true;
}

static void watch_cards(void)
{
    deaths_start();
    layer.cards = (struct watch){job_cards_descriptor(), on_cards};
    events_add(&background, &layer.cards, EPOLLIN);
}

static const struct fabric_opening *open_to_other_hosts(void)
{
    if (!has_peers_beyond_shm()) {
        if (settings.fault_tolerance && job.launched) /* Deaths come the same way. */
            watch_cards();
        return NULL;
    }
    if (settings.encrypt != ENCRYPT_FALSE)
        cipher_load();
    transports_own_card();
    struct card *card = &layer.card;
    card->wants_fabric = settings.transports & TRANSPORT_FABRIC && settings.encrypt != ENCRYPT_REQUIRED &&
                         (!(settings.transports & TRANSPORT_TCP) || fabric_has_device());
    if (card->wants_fabric)
        layer.opening = fabric_open(card);
    job_publish_card(card, card_bytes(card));
    watch_cards();
    return card->wants_fabric ? &layer.opening : NULL;
}

const struct fabric_opening *transports_start(const struct transport_client *client)
{
    layer = (struct transport_layer){.socket_interval = 1};
    transports.client = client;
    transports.dial = dial_begin;
    transports.cancel_dial = dial_cancel;
    events_open(&foreground);
    doorbell_open();
    shm_start();
    if (settings.fault_tolerance) /* It then serves until the exit; see async_progress.c. */
        transports_demand_service(0);
    return open_to_other_hosts();
}

static void link_move_to_fabric(struct link *link)
{
    if (!link->shm.queue && !peer_is_external(link->peer))
        transports.fabric->adopt(link);
}

/* Many providers accept connections, answer reads and acknowledge only while they are polled. */
void transports_settle_fabric(const struct fabric *opened, bool is_used)
{
    if (is_used) {
        transports.fabric = opened;
        transports.fabric->start();
        transports.sockets++;
        transports_demand_service(1);
        for (struct link *link = link_after(NULL); link; link = link_after(link))
            link_move_to_fabric(link);
    } else if (opened) {
        opened->close();
    }
}

void link_take_leave(struct link *link)
{
    if (link->route)
        transports.fabric->announce_finalize(link);
    if (link->tcp)
        tcp_take_leave(link);
    else if (link->transport->hang_up)
        link->transport->hang_up(link);
}

static void ignore_frame(int peer UNUSED, const struct frame_header *header UNUSED, const void *payload UNUSED,
                         size_t length UNUSED)
{
}

static void *land_nowhere(int peer UNUSED, const struct frame_header *header UNUSED, size_t length UNUSED)
{
    return NULL;
}

static void ignore_closing(int peer UNUSED)
{
}

static void close_fabric(void)
{
    if (!transports.fabric)
        return;
    transports.fabric->close();
    transports.fabric = NULL;
    transports.sockets--;
    transports_demand_service(-1);
}

static void close_sockets(void)
{
    listener_close();
    pairs_stop();
    tcp_stop();
    dial_stop();
    doorbell_close();
}

void transports_stop(void)
{
    static const struct transport_client discarding = {
        .receive = ignore_frame, .landing = land_nowhere, .closed = ignore_closing};
    if (transports.fabric)
        transports.fabric->take_leave();
    service_stop();
    close_fabric();
    transports.client = &discarding;
    close_sockets();
    events_close(&foreground);
    links_forget_failures();
    deaths_stop();
    service_close();
    shared_heap_stop();
    shm_stop();
}

COLD void transports_suspend(void)
{
    close_fabric();
    close_sockets();
    if (layer.cards.ready)
        events_remove(&background, &layer.cards);
    layer.cards.ready = NULL;
    layer.card = (struct card){0};
    external_keys_forget();
    links_forget_failures();
    for (struct link *link = link_after(NULL); link; link = link_after(link)) {
        *link = (struct link){.peer = link->peer};
        link_set_unconnected(link);
    }
    shared_heap_suspend();
    shm_stop();
    activity.signals_sent = activity.socket_bytes_read = activity.fabric_frames_read = 0;
    transports.restarts++;
}

COLD const struct fabric_opening *transports_resume(void)
{
    doorbell_open();
    shm_start();
    shared_heap_resume();
    service_pace();
    if (transports.has_sleeper) /* It will end its sleep in this segment. */
        shm_announce_sleep(&shm_host);
    for (struct link *link = link_after(NULL); link; link = link_after(link))
        link_open(link, link->peer);
    return open_to_other_hosts();
}

int transports_shm_member(int peer)
{
    if (peer_is_external(peer) || (!(settings.transports & TRANSPORT_SHM) && peer != job.rank))
        return -1;
    return job_local_rank_of(peer);
}

void link_open(struct link *link, int peer)
{
    int member = transports_shm_member(peer);
    link->peer = peer;
    if (member >= 0)
        shm_link_open(link, &shm_host, member);
    else
        link_set_unconnected(link);
    if (transports.fabric)
        link_move_to_fabric(link);
}
