/* What a rank tells the root for the profile's web page, after its last finalize. Times are in nanoseconds. */
#pragma once

#include "base/serial.h"

enum call_class {
    CLASS_SEND,
    CLASS_RECEIVE,
    CLASS_WAIT,
    CLASS_COLLECTIVE,
    CLASS_WINDOW,
    CLASS_FILE,
    CLASS_OTHER,
    CLASSES
};
enum size_series { SIZES_TWO_SIDED, SIZES_ONE_SIDED, SIZES_COLLECTIVE, SIZE_SERIES };

enum {
    SIZE_BUCKETS = 64, /* by the number of bits in a size */
    DETAIL_SITES_LIMIT = 1 << 16,
    DETAILS_PER_MESSAGE = 64, /* fits CONTROL_BYTES_LIMIT */
};

/* All calls from one place. It comes before the tallies and meetings that use its number. */
struct site_detail {
    int site, class;
    int64_t count, time, longest;
    uint64_t offset;
    char call[40], file[256];
    char comm[128]; /* the name of the longest call's communicator; may be empty */
};

enum tally_kind {
    TALLY_SIZE,     /* subject: a size_series; index: the bucket; amount: bytes */
    TALLY_SENT,     /* index: the rank that got the bytes */
    TALLY_FETCHED,  /* index: the rank out of whose window they came */
    TALLY_LATE,     /* subject: a site; index: the rank that it waited for; amount: the time */
    TALLY_NEIGHBOR, /* index: a rank that this one hears from in a neighbourhood collective */
    TALLY_KINDS
};

struct tally {
    int kind, subject, index;
    int64_t count, amount;
};

enum { MEETING_ARRIVES = 1, MEETING_WAITS = 2, MEETING_IS_SOURCE = 4, MEETING_OF_NEIGHBORS = 8, MEETING_FLAGS = 15 };

/* A rank's part in one collective operation. Only the root of the job can see who came last. A blocking call both
 * arrives and waits; a nonblocking one and its wait are two records. */
struct meeting {
    uint64_t key;               /* the same on all members */
    int64_t began_at, ended_at; /* by the clock of the job's root */
    int64_t weight;             /* how many like it the record stands for, in units of MEETING_UNIT */
    int site, members, flags;
};
enum { MEETING_UNIT = 256 };

struct details {
    struct site_detail *sites;
    struct tally *tallies;
    struct meeting *meetings;
    int site_count, tally_count, meeting_count;
};

pass_function pass_details;

/* For a rank: whether mpiexec writes a page, and sending to it. */
bool job_wants_details(void);
void job_send_details(const struct details *details);
