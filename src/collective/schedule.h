/* Schedules: one rank's part in a collective, as a list of steps. Building one communicates nothing.
 *
 * Steps start in order. A transfer may go on until the next wait, or the end; the other steps are over at once.
 * Messages between two ranks match in the order of their steps. */
#pragma once

#include "datatype/op.h"

/* Algorithms wait once this many transfers are in flight, which bounds their requests. */
enum { SCHEDULE_WINDOW = 64 };

/* Large data passes from the network to a host's members in segments. Bench row: "hosts broadcast 2 MiB". */
enum { SEGMENT_BYTES = 256 << 10 };

/* A run of positions, slots or elements. */
struct run {
    int64_t first, count;
};

/* The ranks that run an algorithm together, numbered by position from 0. */
struct team {
    int size, position;
    int (*rank_at)(const struct team *team, int position); /* null where they are the same */
    bool oversubscribed; /* each round costs a context switch; the same on all members */
    bool remote;         /* the remote group of an inter-communicator; `position` is still in the local one */
    bool distant;        /* members are on several hosts */
    bool own_host_is_oversubscribed;
    bool staging_is_private;         /* each member has its own, so messages must carry the bytes */
    const struct host_layout *hosts; /* if some members of a distant team share a host; its positions are then ranks */
    char *staging[2]; /* with `hosts`: SEGMENT_BYTES each, which this host's members share for this call; or null */
};

struct array {
    void *base;
    int64_t count;
    struct datatype *type;
};

static inline struct array array_of_nothing(void)
{
    return (struct array){NULL, 0, datatype_byte};
}

static inline int64_t array_bytes(struct array array)
{
    return array.count * array.type->size;
}

/* Equal bases alone say nothing, since every array at MPI_BOTTOM has the same. */
static inline bool arrays_are_same(struct array one, struct array other)
{
    return one.base == other.base && one.type == other.type && one.count == other.count;
}

static inline struct array array_slice(struct array array, int64_t first, int64_t count)
{
    return (struct array){displace(array.base, first * array.type->extent), count, array.type};
}

/* Of a row of blocks like `block`, which is the first, `count` blocks from number `first` on. */
static inline struct array array_blocks(struct array block, int64_t first, int64_t count)
{
    return array_slice(block, first * block.count, count * block.count);
}

enum step_kind {
    STEP_SEND,
    STEP_RECEIVE,
    STEP_FOLD, /* receives and combines in one */
    STEP_COMBINE,
    STEP_COPY,
    STEP_COMPARE, /* of the argument check in checking mode */
    STEP_REGROUP, /* these two work on parcels */
    STEP_INSPECT,
    STEP_VERIFY, /* that the GPU's driver has made the copy before it */
    STEP_WAIT
};

/* Returns an error class, and explains any but MPI_SUCCESS. */
typedef int comparison(struct array data, char *why);

struct step {
    uint8_t kind;
    bool other_is_left; /* of a fold */
    bool remote;        /* `rank` is in the other group */
    bool is_parcel;     /* the message may be shorter than `data` */
    int rank;           /* at the other end of a transfer */
    struct array data;  /* what is sent or written */
    union {
        const void *other; /* a fold's second operand */
        struct {
            const void *left, *right;
        };
        struct array from;
        const int64_t *length; /* of a parcel that is sent, by the time of this step */
        const struct hop *hop;
        comparison *compare;
        bool has_failed; /* the copy to verify was made before the schedule began */
    };
};

enum { SCRATCH_ALIGNMENT = 64, SMALL_SCRATCH = 4096 };

struct schedule {
    struct step *steps;
    size_t length, capacity;
    int in_flight;             /* transfers since the last wait */
    struct op *op;             /* of folds and combinations */
    int64_t lacking;           /* scratch bytes that could not be allocated; if not 0, steps must touch no data */
    char *free_from, *free_to; /* scratch memory not yet given out */
    struct chunk *chunks;
    char small_scratch[SMALL_SCRATCH];
};

/* Empties a schedule that is zeroed or has been used. It keeps some room for steps. */
void schedule_clear(struct schedule *schedule);

void schedule_destroy(struct schedule *schedule);

/* Frees the scratch memory that cleared schedules have left for later ones. */
void schedules_stop(void);

/* Memory that lasts until the schedule is cleared: for packed data, or laid out by `type`. */
struct array schedule_bytes(struct schedule *schedule, int64_t bytes);
struct array schedule_array(struct schedule *schedule, int64_t count, struct datatype *type);

/* The same for bookkeeping that steps refer to. It is zeroed, and never lacking. */
void *schedule_notes(struct schedule *schedule, size_t count, size_t size);

/* Takes over the memory of a schedule that has not used its small scratch. */
void schedule_take_scratch(struct schedule *schedule, struct schedule *from);

/* Explains that it is `lacking`. */
int schedule_fail_lacking(const struct schedule *schedule) COLD;

/* The packed bytes of an array: itself if its type is direct, or else room for a copy. */
struct array schedule_packed(struct schedule *schedule, struct array data);

void schedule_grow(struct schedule *schedule) COLD;

static inline struct step *schedule_append(struct schedule *schedule, enum step_kind kind, struct array data)
{
    if (unlikely(schedule->length == schedule->capacity))
        schedule_grow(schedule);
    struct step *step = &schedule->steps[schedule->length++];
    step->kind = (uint8_t)kind;
    step->data = data;
    return step;
}

static inline struct step *schedule_transfer(struct schedule *schedule, enum step_kind kind, const struct team *team,
                                             int64_t position, struct array data)
{
    struct step *step = schedule_append(schedule, kind, data);
    step->rank = unlikely(team->rank_at) ? team->rank_at(team, (int)position) : (int)position;
    step->remote = team->remote;
    step->is_parcel = false;
    schedule->in_flight++;
    return step;
}

static inline void schedule_send(struct schedule *schedule, const struct team *team, int64_t to, struct array data)
{
    schedule_transfer(schedule, STEP_SEND, team, to, data);
}

static inline void schedule_receive(struct schedule *schedule, const struct team *team, int64_t from, struct array data)
{
    schedule_transfer(schedule, STEP_RECEIVE, team, from, data);
}

/* Has a transfer that only says that a buffer is full carry its bytes too. One that comes may still be empty. */
static inline void step_carry_segment(struct step *step, int64_t bytes)
{
    step->is_parcel = step->kind == STEP_RECEIVE;
    step->data.count = step->is_parcel ? SEGMENT_BYTES : bytes;
}

/* Combines a message with `other` as it arrives. The op must have a kernel for the type. */
static inline void schedule_fold(struct schedule *schedule, const struct team *team, int64_t from, struct array out,
                                 const void *other, bool other_is_left)
{
    struct step *step = schedule_transfer(schedule, STEP_FOLD, team, from, out);
    step->other = other;
    step->other_is_left = other_is_left;
}

static inline void schedule_combine(struct schedule *schedule, struct array out, const void *left, const void *right)
{
    struct step *step = schedule_append(schedule, STEP_COMBINE, out);
    step->left = left;
    step->right = right;
}

/* Adds nothing if the data is in its place already. */
static inline void schedule_copy(struct schedule *schedule, struct array to, struct array from)
{
    if (!arrays_are_same(to, from))
        schedule_append(schedule, STEP_COPY, to)->from = from;
}

static inline void schedule_wait(struct schedule *schedule)
{
    if (schedule->in_flight)
        schedule_append(schedule, STEP_WAIT, (struct array){0});
    schedule->in_flight = 0;
}

/* Keeps a long run of transfers within the window. None of them may depend on a later one. */
static inline void schedule_pace(struct schedule *schedule)
{
    if (schedule->in_flight >= SCHEDULE_WINDOW)
        schedule_wait(schedule);
}
