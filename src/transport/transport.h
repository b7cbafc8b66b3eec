/* Transports move frames between processes, in order for each pair, and know nothing of MPI.
 * A frame is a header of fixed size and a payload. */
#pragma once

#include "base/compiler.h"

struct frame_header {
    uint64_t words[3];
};

struct card;
struct fabric;
struct fabric_opening;
struct link;

/* How a peer names memory that has been exposed to it. */
struct remote_place {
    uint64_t address, key;
};

struct transport {
    /* How many bytes each frame of a message of `total` bytes should carry: a multiple of 1024. */
    size_t (*frame_size)(int64_t total);
    /* Where to write a frame's payload, or null if there is no room now. A commit must follow at once. */
    void *(*reserve)(struct link *link, size_t length);
    void (*commit)(struct link *link, const struct frame_header *header, size_t length);
    /* Sends a frame from the caller's memory, which must last while the link `is_borrowing`. Returns how much of the
     * payload the frame takes, which is a multiple of frame_size unless it is all, or 0 if there is no room. The
     * receiver may get it as several frames with the same header. May be null. */
    size_t (*lend)(struct link *link, const struct frame_header *header, const void *payload, size_t length);
    /* Arranges for room on a full link to end the coming sleep. False if there is room already. */
    bool (*watch_room)(struct link *link);
    /* Ends the connection in good order; the link makes another if it is used again. May be null. */
    void (*hang_up)(struct link *link);
    /* Copies from the peer's memory without its help, from the end backward, for as long as that is the better way.
     * Returns how many bytes it has left to the peer. May be null. */
    size_t (*read)(struct link *link, void *to, uint64_t address, size_t bytes);

    /* Remote reads over a network. All three may be null. This one lets peers fetch the bytes, or returns null. */
    struct registered_memory *(*register_memory)(const void *bytes, size_t length, struct remote_place *place);
    void (*deregister_memory)(struct registered_memory *registration);
    /* Starts to copy, or returns false. Unless the peer is lost, a later poll passes `subject` to `fetched`. */
    bool (*fetch)(struct link *link, void *to, struct remote_place from, size_t length, void *subject);
};

/* The way to one peer. */
struct link {
    const struct transport *transport;
    struct shm_link {
        struct shm_queue *queue; /* null if another transport serves the link */
        uint64_t freed;          /* the queue's `freed` when last read */
        struct shm_segment *segment;
        int member;
        uint16_t own_member;
        uint8_t kernel_copy;
    } shm;
    int peer;
    bool is_borrowing;
    bool has_ended;      /* its route has */
    struct tcp *tcp;     /* while it is connected by TCP */
    struct dial *dial;   /* while it is trying to connect, and once it has failed to */
    struct route *route; /* if the fabric serves it; a TCP connection then only shows that the peer is there */
};

/* The payload is valid until it returns. It may send, but not poll. */
typedef void frame_receiver(int peer, const struct frame_header *header, const void *payload, size_t length);

/* The layer above. The service thread calls these too, under the lock. */
struct transport_client {
    frame_receiver *receive;
    /* Where the payload of a long frame belongs, or null. If it is put there, `receive` gets that address. */
    void *(*landing)(int peer, const struct frame_header *header, size_t length);
    void (*fetched)(void *subject);
    struct link *(*link_of)(int peer);
    /* `why` continues a sentence that begins with the peer's name. */
    void (*lose)(int peer, const char *why);
    /* A connection has ended in good order. */
    void (*closed)(int peer);
    bool (*has_backlog)(void);
    bool (*flush)(void);
    bool (*watch_room)(void);
};

extern HIDDEN const struct transport_client *transport_client;

/* Open connections, with the fabric as one, and reasons to take frames while the program is outside MPI. */
extern HIDDEN int transports_sockets, transports_demand;

/* Null unless this rank wants the fabric. It must then find out whether all have it, before it sends anything else. */
const struct fabric_opening *transports_start(const struct transport_client *client);

/* `opened` may be null. If it is used, links that are open already have to be moved. */
void transports_settle_fabric(const struct fabric *opened, bool is_used);
void link_move_to_fabric(struct link *link);

/* Shows `hear` the cards of this job as they come: null for a rank that has ended without one. */
void transports_observe_cards(void (*hear)(int rank, const struct card *card));

/* Drops the lock for a moment. */
void transports_stop(void);

/* Adds to the reasons, or takes from them. While there is one, frames are taken within a millisecond. */
void transports_demand_service(int change);

/* The peer's place in the host's segment, or -1 if messages to it take another way. */
int transports_shm_member(int peer);

/* Starts to listen, unless this process does already, and gives its card. */
const struct card *transports_own_card(void);

void link_open(struct link *link, int peer);
bool link_is_connected(const struct link *link);

/* Starts to connect, if the link is not yet connected or connecting. */
void link_connect(struct link *link);

/* Ends the attempt, if there is one, and forgets its failure. */
void link_cancel_connect(struct link *link);

/* This process may end in any way from now on, or use the link again. Once transports_are_flushed, the peer has all
 * that was sent, and does not take the end for a death. */
void link_take_leave(struct link *link);

/* Whether looking at the host's queue is not all that a poll has to do. */
static inline bool transports_need_turns(void)
{
    return transports_sockets | transports_demand;
}

/* Passes on a frame if one has arrived, and says whether it did. */
bool transports_poll(void);

/* A poll looks at the sockets only now and then. This one looks at all of them, for a caller that polls seldom. */
bool transports_poll_sockets(void);

/* Whether all frames that have been committed are in shared memory, the kernel or the fabric; after
 * link_take_leave, on the peer's side. */
bool transports_are_flushed(void);

/* Whether a peer has been given up, but `lose` is yet to hear of it. */
bool transports_have_loss_to_report(void);

/* Whether a poll might find something. */
bool transports_have_input(void);

/* A sleep has three steps. After the first, whatever a peer sends or announces with shm_wake ends the sleep, so the
 * caller looks once more at what it waits for; then it may block, without the lock; and it always takes the last. */
void transports_announce_sleep(void);
/* False if a signal or `limit_ms`, unless negative, has ended it with nothing on its way here. */
bool transports_block(int limit_ms);
void transports_end_sleep(void);

/* The other side of activity.signals_sent. */
uint64_t transports_signals_received(void);

/* How many threads the transports have started. */
int transports_thread_count(void);

/* Ends the sleep of another thread of this process. */
void transports_interrupt(void);
