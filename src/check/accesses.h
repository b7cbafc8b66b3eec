/* Accesses to a window's memory. Origins note them and send them to the target (windows.c), which compares them with
 * each other (conflicts.c) and with what has become of its memory (stores.c).
 *
 * The blocking collectives that all of a window's members are in cut its life into numbered phases. Within one, a rank
 * can order its access before another's only if it has "told" something afterwards, or the other has "heard" something
 * beforehand. Any call that might do either counts as doing so, so a conflict may be missed but is never made up.
 * What can still have been ordered outside MPI is only a note. */
#pragma once

#include "job/finding.h"
#include "window/window.h"

enum access_kind {
    ACCESS_OPERATION,
    ACCESS_BUFFER, /* of the target's own two-sided or collective call */
    ACCESS_BEFORE, /* a sample of the bytes that an operation is about to write */
    ACCESS_AFTER,  /* and of what it has left */
    ACCESS_LOST,   /* the origin has left some out */
    ACCESS_KINDS
};

enum {
    ACCESS_WRITES = 1 << 0,
    ACCESS_FETCHES = 1 << 1,
    ACCESS_COMPARES = 1 << 2,
    ACCESS_IS_PASSIVE = 1 << 3,
    ACCESS_IS_EXCLUSIVE = 1 << 4,
    ACCESS_HAS_HEARD = 1 << 5, /* in the phase that it began in, and before that */
    ACCESS_HAS_TOLD = 1 << 6,  /* likewise after its end; in an active epoch, it may have ended before the epoch */
    ACCESS_IS_UNSURE = 1 << 7, /* its origin has lost count of the phases */
    ACCESS_IS_SAMPLED = 1 << 8,
    ACCESS_HAS_SUM = 1 << 9, /* of a sample; otherwise the target takes it on arrival */
};

/* One run of bytes. */
struct access_record {
    int64_t start, end;
    uint64_t site;                  /* shared, unless it is a buffer's; in a sample, the sum */
    uint64_t first_tick, last_tick; /* in the order of its origin's events; the latter is 0 until it is complete */
    int64_t first_time, last_time;  /* it had been called and was not complete between these */
    uint32_t first_phase, last_phase;
    int32_t origin;
    uint16_t flags;
    uint8_t kind, name; /* see access_functions */
    uint8_t op, operand;
    uint8_t unit; /* the size of an accumulate's elements, 1 if they have gaps, and 0 in a put or a get */
    uint8_t unused[5];
};

struct access_log {
    struct access_record *items;
    size_t count, room;
};

/* The start of this member's memory, as it was at both ends of an epoch. */
struct store_watch {
    enum { WATCH_NONE, WATCH_OPEN, WATCH_CLOSED } state;
    bool is_passive;
    uint32_t phase;
    int64_t bytes;
    char *images; /* `bytes` from the opening, and then as many from the closing */
    struct finding_call opening;
    struct access_log samples;
};

/* Bound the cost of an epoch: in one under a lock, which may be short and frequent, and in any other. */
enum { PASSIVE_WATCH_BYTES = 4096, WATCH_BYTES = 32768 };

/* What a target knows. All of `active` is of one epoch. */
struct target_accesses {
    struct access_log active, passive;
    size_t compared; /* how long `passive` was when it was last searched */
    bool has_gaps;   /* some accesses are missing */
    struct store_watch watch;
};

enum { ACCESS_FUNCTIONS = 10 };
extern HIDDEN const char access_functions[ACCESS_FUNCTIONS][sizeof "MPI_Compare_and_swap"];

void access_log_add(struct access_log *log, const struct access_record *access);
struct finding_call access_call(const struct win *win, const struct access_record *access);

/* Sorts the log. */
void conflicts_report(const struct win *win, struct access_log *log);

uint64_t watch_sum(const char *bytes, int64_t length);
void watch_open(struct store_watch *watch, const struct win *win, bool is_passive, uint32_t phase);
void watch_close(struct store_watch *watch, const struct win *win);
/* False if there is no room for it. */
bool watch_take_sample(struct store_watch *watch, const struct win *win, struct access_record sample);

/* For a closed watch, once all accesses of its time have arrived. */
void stores_report(const struct win *win, const struct target_accesses *accesses);
