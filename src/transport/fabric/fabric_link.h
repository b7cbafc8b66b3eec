/* A link over the fabric, as its parts see it. */
#pragma once

#include "base/list.h"
#include "net/events.h"
#include "transport/core/service.h"
#include "transport/fabric/fabric_endpoint.h"

/* So many packets may be unconfirmed. Providers keep those that find no receive, each in a buffer of full size. */
enum { FABRIC_WINDOW = 64 };

/* A receipt only confirms, and is outside the sequence and the window. PACKET_FINALIZED asks for one at once, and holds
 * until its sender's next frames. PACKET_DRAINING only asks for one. PACKET_READING asks the peer to poll, since a read
 * leaves no completion there. */
enum packet_kind { PACKET_FRAMES, PACKET_GOODBYE, PACKET_RECEIPT, PACKET_FINALIZED, PACKET_READING, PACKET_DRAINING };

struct packet {
    uint32_t job_mark; /* an address may have been another job's */
    int32_t source;
    uint16_t sequence, confirms;
    uint32_t kind;
};

/* Any number of these follow the packet's header. */
struct packed_frame {
    uint64_t length;
    struct frame_header header;
    char payload[];
};

static inline size_t packed_frame_bytes(size_t length)
{
    return sizeof(struct packed_frame) + (length + 7) / 8 * 8;
}

enum operation_kind { OPERATION_SEND, OPERATION_RECEIVE, OPERATION_COPY };

struct fabric_operation {
    struct fi_context2 context; /* the provider's; its address names the operation */
    struct list link;           /* in its pool, or among its route's waiting or posted ones */
    enum operation_kind kind;
    struct route *route; /* null once that has ended */
    struct pool *pool;   /* null for a copy that is not staged */
    struct fid_mr *region;
    void *bytes;
    size_t length;
    struct remote_copy copy; /* what is left of it */
    struct link *lender;     /* if `bytes` are the layer above's */
};

struct route {
    struct list all, blocked; /* the latter while anything is waiting */
    struct link *link;
    fi_addr_t address;
    bool awaits_sign_of_life; /* it has an address, but a first send would block on a peer that is stopped */
    bool has_address, sent_goodbye, got_goodbye, got_finalized;
    struct list finalizing; /* until this side's PACKET_FINALIZED is confirmed */

    struct list waiting, posted;
    int posted_count;
    size_t held_bytes;                                /* in both lists */
    uint16_t sent, confirmed, received, acknowledged; /* counts of packets, which wrap */
    struct list early;                                /* packets that have overtaken another, in order */

    int64_t last_commit;
    unsigned burst, retries_at_commit;

    bool was_used, was_reached, has_moved, is_probing;
    int stuck_checks, unreached_checks;
    int64_t reclaim_deadline;
};

struct pool {
    size_t capacity, per_slab;
    struct list free; /* the latest last, as its lines are still in the cache */
};

enum { FABRIC_COMPLETION_BATCH = 16 };

/* All that the fabric keeps beside its endpoint. Each opening begins with fabric_reset. */
struct fabric_state {
    struct list routes, blocked, finalizing; /* of routes */
    struct timer health_check;
    bool is_leaving;

    struct list unposted, orphans;     /* receives; operations that the provider holds for routes that have ended */
    struct fabric_operation *reserved; /* between a reserve and its commit */
    int outstanding;                   /* sends and copies that are not complete, on routes that have not ended */
    size_t posted_count;
    unsigned retries;
    struct list registrations, windows; /* the former for sends under way */

    struct fi_cq_msg_entry batch[FABRIC_COMPLETION_BATCH];
    ssize_t batch_size; /* or the error of reading it; 0 once it has been handled */
    struct watch wait_watch;
    bool is_watched;
    bool has_moved;               /* since moved_at was set */
    int64_t moved_at, reading_at; /* the latter is when a read began that needs both sides to poll */

    struct pool small, large;
    struct slab *slabs;
};

extern HIDDEN struct fabric_state fabric_state;
extern HIDDEN const struct transport fabric_transport;

void fabric_reset(void);

/* Posts the receives, and reads completions unless the last batch is still unhandled. */
void fabric_fill_batch(void);
int64_t fabric_nap_after(int64_t idle_time);

static inline uint32_t job_mark(void)
{
    return (uint32_t)job.id.low;
}

/* fabric_send.c */

/* Makes buffers, registered where the provider demands it. Gives 0 or a negative error. */
int pools_open(void);

/* Null if no more memory can be registered. */
struct fabric_operation *operation_take(size_t bytes);

void operation_free(struct fabric_operation *operation);
void route_start(struct route *route, struct fabric_operation *operation);

/* Sees to it that some thread drives the provider. */
void routes_attend(void);

void route_send_empty(struct route *route, enum packet_kind kind);
void route_say_goodbye(struct route *route);
void route_send_receipt(struct route *route);
void route_drop_operations(struct route *route);

/* Posts what is waiting, and says whether anything moved. With `keeps_batches`, a batch that still grows waits on. */
bool routes_retry(bool keeps_batches);

/* For a send or a copy. */
void operation_complete(struct fabric_operation *operation);
void operation_fail(struct fabric_operation *operation, const char *cause);

/* Stops the endpoint, and frees the pools, and the regions and copies that were left. */
void operations_stop(void);

/* fabric_copy.c */

struct registered_memory *fabric_register(const void *bytes, size_t length, bool is_window, struct remote_place *place);
void fabric_deregister(struct registered_memory *registration);
void registrations_close(void);
bool fabric_copy(struct link *link, const struct remote_copy *copy);
bool fabric_reclaim(struct link *link);

/* Posts the next part, and goes on when that is complete. */
ssize_t copy_submit(const struct route *route, struct fabric_operation *operation);
void copy_continue(struct route *route, struct fabric_operation *operation);

/* fabric_trial.c */

void trial_begin(void);
bool trial_send(int rank, const struct card *card, char failure[static FABRIC_FAILURE_BYTES]);
void trial_end(void);
void trial_forget(void);

/* False unless the trial has reached that rank. */
bool trial_address_of(int rank, fi_addr_t *address);

/* fabric_route.c */

void route_open(struct link *link);
void route_meet(struct link *link, const struct card *card);
void route_end(struct link *link);
bool route_abandon(struct link *link);
void route_announce_finalize(struct link *link);

/* Whether the provider may be given operations for the peer. Asks for a sign of life where that is what lacks. */
bool route_is_ready(struct route *route);

/* `what` continues a sentence that begins with the peer's name. */
void route_lose(struct route *route, const char *what, const char *cause);

/* Call when an operation has been added. */
void routes_watch(void);

void routes_close(void);

/* Passes on the frames that are now in order, unless this rank is leaving. */
void route_receive(const struct packet *packet, size_t length);
