/* What all transports share. A transport moves frames over a link to one peer, in order, and knows nothing of MPI.
 * A frame is a header of fixed size and a payload. */
#pragma once

#include "base/list.h"

struct frame_header {
    uint64_t words[3];
};

struct link;

/* How a peer names memory that has been registered for it. It is all zero if there is none. */
struct remote_place {
    uint64_t address, key;
    uint64_t restarts; /* of the transports; a key from before the last one is void */
};

static inline bool remote_place_exists(const struct remote_place *place)
{
    return place->address || place->key;
}

/* A copy of up to so many bytes goes through a buffer of the transport's, so a write's bytes are free at once. */
enum { COPY_STAGED_BYTES = 16384 };

struct remote_copy {
    void *bytes;
    size_t length;
    struct remote_place place;
    bool writes;
    void (*done)(void *subject); /* once the bytes have arrived */
    void *subject;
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
    /* Copies from the peer's memory without its help, from the end backward, for as long as that is faster.
     * Returns how many bytes it has left to the peer. May be null. */
    size_t (*read)(struct link *link, void *to, uint64_t address, size_t bytes);

    /* Remote copies over a network. All four may be null. This one lets peers read the bytes, and write those of a
     * window, or returns null. */
    struct registered_memory *(*register_memory)(const void *bytes, size_t length, bool is_window,
                                                 struct remote_place *place);
    void (*deregister_memory)(struct registered_memory *registration);
    /* Starts it, or returns false. Unless the peer is lost, a later poll calls `done`. Copies keep no order. */
    bool (*copy)(struct link *link, const struct remote_copy *copy);
    /* Takes back the memory of the copies with a lost peer. False until the network has let go of all. */
    bool (*reclaim)(struct link *link);
    /* The peer is gone: drops what waits for it. False if that is no loss, since it had finalized. May be null. */
    bool (*abandon)(struct link *link);
};

/* This process's side of its traffic with one peer. */
struct link {
    const struct transport *transport;
    struct shm_link {
        struct shm_queue *queue; /* null if another transport serves the link */
        uint64_t freed;          /* the queue's `freed` when last read */
        struct shm_lane *lane;
        struct shm_segment *segment;
        int member;
        uint16_t own_member;
        uint8_t kernel_copy;
    } shm;
    int peer;
    bool is_borrowing;
    bool is_corked;               /* the next frame may wait for another, or for the next turn of progress */
    bool has_ended;               /* its fabric route has ended for good */
    bool is_dead, has_departed;   /* by the word of the control plane; the latter if it had finalized */
    uint64_t signal_balance;      /* its part of activity.signals_sent, less the signals that have come over it */
    struct tcp *tcp;              /* while it is connected by TCP */
    struct dial *dial;            /* while it is trying to connect */
    struct route *route;          /* if the fabric serves it; a TCP connection then only shows that the peer is there */
    struct link_failure *failure; /* once the peer has been given up */
};

/* The payload is valid until it returns. It may send, but not poll. */
typedef void frame_receiver(int peer, const struct frame_header *header, const void *payload, size_t length);

/* What the layer above has to do. Without the lock, these are only hints. */
struct workload {
    unsigned flushes; /* by the program's threads */
    bool has_requests, has_backlog, has_tasks, has_poller, has_channel_input;
};

/* The layer above. The service thread calls these too, under the lock. */
struct transport_client {
    frame_receiver *receive;
    /* Where the payload of a long frame belongs, or null. If it is put there, `receive` gets that address. */
    void *(*landing)(int peer, const struct frame_header *header, size_t length);
    struct link *(*link_of)(int peer);
    /* The open link with the lowest number from `peer` on, or null. */
    struct link *(*first_link_from)(int peer);
    /* `why` continues a sentence that begins with the peer's name. */
    void (*lose)(int peer, const char *why);
    /* A connection has ended in good order. */
    void (*closed)(int peer);
    struct workload (*workload)(void);
    /* The service thread's part of a turn of progress. Says whether anything happened. */
    bool (*work)(void);
    bool (*watch_room)(void);
};

/* The state that the transports share. transports_start fills it in. */
struct transports {
    /* Open connections, with the fabric and a queue that needs mending as one each, and reasons to take frames while
     * the program is outside MPI. */
    int sockets, demand;
    int has_channels; /* 0 or 1: the layer above polls further queues (channel_queues.h) */
    const struct transport_client *client;
    const struct fabric *fabric;                                        /* null until the job has agreed to use it */
    void (*dial)(struct link *link), (*cancel_dial)(struct link *link); /* in connect/ */
    struct list failures;
    const struct link *last_dead; /* to a rank of this job; null while none is known to have died */
    /* A thread of the program sleeps on the foreground set. Other threads must then leave the doorbell unread: epoll
     * would find nothing to report and let it sleep on, and nobody rings twice. */
    bool has_sleeper;
    /* During a checkpoint, whose thread must keep the lock. Links make no new connections, and only those that still
     * have one by TCP take frames. */
    bool is_suspended;
    uint64_t restarts;       /* by checkpoints */
    uint64_t outside_writes; /* how often a peer or a network card has been asked to write to this process's memory */
};

extern HIDDEN struct transports transports;

/* Entries that several transports share. The second is a `watch_room` for links where room comes with an event that
 * ends any sleep: a completion, or the service thread's leaving the lock with sends waiting. */
enum { SOCKET_FRAME_BYTES = 65536 };
size_t link_socket_frame_size(int64_t total);
bool link_await_wakeup(struct link *link);

/* The next open link, or the first after null. */
static inline struct link *link_after(const struct link *link)
{
    return transports.client->first_link_from(link ? link->peer + 1 : 0);
}

/* Makes the link one that connects when it is next used. */
void link_set_unconnected(struct link *link);
bool link_is_connected(const struct link *link);

/* Whether a socket or shared memory joins the two. The fabric does not count. */
bool link_has_connection(const struct link *link);

/* Starts to connect, unless the link is connected, connecting or given up. */
void link_connect(struct link *link);

/* Ends the attempt, if there is one, and forgets its failure. */
void link_cancel_connect(struct link *link);

#define ENDED_ABRUPTLY "has ended without disconnecting or finalizing; see its own output for why"

/* Gives up on the peer, and takes over `why`. The first cause stands. With fault tolerance, a peer whose end the
 * control plane would tell is not lost by this: without that word, the job ends. */
void link_give_up(struct link *link, char *why);

/* The control plane says so, and the link's TCP connection is closed. The first takes over `why`, which replaces any
 * earlier cause, and reports the loss at once. The second is for a peer that had finalized. */
void link_declare_dead(struct link *link, char *why);
void link_declare_departed(struct link *link);

/* Reports the loss of a peer that has been given up without waiting for the launcher, which cannot know the cause. */
void link_hasten_loss(struct link *link);

/* A hastened loss waits for the peer's card, to name its host. Says whether one did. */
bool link_name_lost_host(struct link *link, const char *host);

/* Whether it has been given up, and a new connection would come too late to change that. */
bool link_is_lost(const struct link *link);

/* Whether a peer has been given up, but `lose` has not been called yet. */
bool transports_have_loss_to_report(void);

void links_forget_failures(void);
