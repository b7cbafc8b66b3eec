/* Windows. In a mapped window every member has every other's memory in its address space, and operations are copies. In
 * any other, they are active messages that the target handles, or RDMA. */
#pragma once

#include "message/core/request.h"
#include "object/info.h"
#include "transport/core/link.h"

enum access { ACCESS_NONE, ACCESS_STARTED, ACCESS_LOCKED };

/* An epoch has no lock under MPI_MODE_NOCHECK, or before the first use under a lazy lock_all. */
enum lock_stage { LOCK_NONE, LOCK_ASKED, LOCK_HELD };

enum memory_kind { MEMORY_ON_HOST, MEMORY_ON_DEVICE, MEMORY_UNUSABLE };

/* What each member tells the others when the window is made. */
struct exposure {
    int64_t size, unit;
    int64_t alignment;   /* of allocated memory; 0 if the member's hint is wrong */
    uint64_t heap_key;   /* of the program's memory, if the host's other ranks can map that; otherwise 0 */
    int64_t is_in_arena; /* the program's memory is part of a mapped window */
    int64_t has_fabric;
    int64_t memory_kind;
    uint64_t token; /* for messages to the member: its slot of the window, below a serial number */
};

struct target {
    struct exposure exposure;
    char *memory;
    int peer;
    bool is_direct;      /* the target's memory can be accessed directly, at `memory` */
    bool is_exposed;     /* this process can reach it by RDMA, at `place` */
    uint8_t access;      /* the epoch that this process has opened on it */
    uint8_t lock;        /* an enum lock_stage */
    bool is_dirty;       /* operations have been sent that no reply will confirm yet */
    bool is_busy;        /* it is in `busy_ranks` */
    bool has_unlocked;   /* likewise an unlock, which only MPI_Win_free has to wait for */
    bool completes_each; /* the latest completion was of one piece, so the next piece asks for the reply itself */
    uint8_t pieces;      /* since then: 0, 1, or 2 for more */
    int posts;           /* MPI_Win_post messages received that no MPI_Win_start has used yet */
    int64_t insist_at;   /* see lock_queue_request; 0 for never */
    struct target *locked_before;
    char *refusal;       /* why an operation on it was refused or has failed, until the program is told */
    struct list awaited; /* the replies to come, in order */
    int64_t awaited_bytes;
    int64_t unanswered_bytes; /* sent after a fence that waited for nobody, since a reply was last asked for */
    uint64_t replies_asked, replies_come;
    uint64_t transfers, drains; /* bulk and RDMA transfers under way, and how often that has come down to none */
    uint64_t awaited_drain;
    uint64_t staged_puts; /* the transfers that no longer need the origin's buffer */
    int copies;           /* the transport's, under way */
    bool may_access;      /* it has yet to answer VERB_BROKEN */
    bool awaits_stop;     /* it waits for that answer, and so for the `copies` */
    struct remote_place place;
    uint64_t passed_fences; /* the window's, when it was last known to have left them all */
    int refusal_class;
    struct arrivals *arrivals; /* fetched bytes on their way to a device, or null */
};

struct win {
    struct object object;
    struct comm *comm; /* private to the window */
    struct target *targets;
    struct info *hints;
    unsigned plain_ranks;           /* the ranks that fast paths serve: all, or none if it is checked */
    struct checked_window *checked; /* see observer.h; or null */

    /* The predefined attributes. */
    void *base;
    MPI_Aint size;
    int unit, flavor;

    void *mapping; /* of a mapped window; it starts with the guards */
    int64_t mapping_bytes, guard_bytes;
    struct arena *arena;
    void *allocated;
    struct datatype *bytes_type; /* MPI_BYTE, or its twin if this member's memory is on a device; retained */
    int64_t host_size;           /* `size`, or 0 in that case */
    size_t device_regions;       /* how many of the attached regions are on a device */
    bool may_refuse;             /* a target may fail an operation, which only a reply can show */
    bool is_served;
    bool is_exposed; /* some member's memory can be reached by RDMA */
    struct registered_memory *registration;
    const struct transport *registrar;
    bool overlaps_mapped;  /* so that ranks can load and store a target's memory without asking it */
    bool has_shown_others; /* the program has pointers to other members' memory */
    void *regions;         /* of a dynamic window, for tsearch */

    bool after_fence, has_fence_operations;
    bool has_passed_fence; /* without waiting for the others */
    uint64_t passed_fences;
    uint8_t fences;    /* how many it has left; members differ by at most two */
    struct list early; /* requests from origins that have left more */
    bool is_locked_all, locks_lazily, has_started, has_posted;
    int lock_count;
    struct target *last_locked; /* by a lazy lock_all */
    int *started_ranks, started_count;
    int completions_awaited;
    struct list spare_replies;
    int *busy_ranks, busy_count; /* those that may be dirty or await a reply */

    struct lock_queue *lock_queue; /* this member's, in a window that is not mapped, from its first use */
    int *granted_ranks;            /* room for a struct grants */

    uint64_t open_token; /* this member's, or 0 once the window is broken */
    char *failure;       /* why it is broken (failure.h), or null */
    int failure_class;
    char *missed_write;     /* why this member's device lacks bytes of the exposure epoch, or null */
    int bulk_parts, copies; /* under way, with all targets */
    struct list rdma_transfers;
};

int window_create(void *base, int64_t size, int64_t unit, const struct info *info, struct comm *comm,
                  struct win **created);
int window_create_dynamic(const struct info *info, struct comm *comm, struct win **created);
int window_allocate(int64_t size, int64_t unit, const struct info *info, struct comm *comm, void *base_out,
                    struct win **created, int flavor);

/* Collective: all that precedes the release. If it fails because the window is broken, that may follow too. */
int window_close(struct win *win);
/* It gives up the handle itself, since it frees a broken window and still fails. */
int window_free(MPI_Win *handle);

int window_shared_query(struct win *win, int rank, MPI_Aint *size, int64_t *unit, void *base_out);
int window_get_attribute(struct win *win, int key, void *value, int *found);
int window_get_attribute_fortran(struct win *win, int key, MPI_Aint *value, int *found);
void window_group(struct win *win, struct group **group);
void window_set_hints(struct win *win, const struct info *info);

static inline int window_peer(const struct win *win, int rank)
{
    return win->targets[rank].peer;
}

int window_bad_rank(const struct win *win, const char *name, int rank) COLD;
