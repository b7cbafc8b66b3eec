/* The program's calls, as observers see them: the checker, the trace and the profile. api/README.md has the rules, and
 * observe/arguments.h says what the arguments mean. All of it is guarded by the library's lock. */
#pragma once

#include "base/call_site.h"

/* What a parameter is for. api/generator/descriptors.py gives them out. */
enum role {
    /* What the call only reads, and what it writes; also for files, and at the origin of one-sided calls. */
    ARG_SEND_BUFFER,
    ARG_SEND_COUNT,
    ARG_SEND_DISPLACEMENTS,
    ARG_SEND_TYPE,
    ARG_RECEIVE_BUFFER,
    ARG_RECEIVE_COUNT,
    ARG_RECEIVE_DISPLACEMENTS,
    ARG_RECEIVE_TYPE,
    ARG_COMPARE_BUFFER,
    ARG_DEST,
    ARG_SEND_TAG,
    ARG_SOURCE,
    ARG_RECEIVE_TAG,
    ARG_ROOT,
    ARG_TARGET_RANK, /* also of a lock or a flush */
    ARG_TARGET_DISP,
    ARG_TARGET_COUNT,
    ARG_TARGET_TYPE,
    ARG_ASSERTION,
    ARG_LOCK_TYPE,
    ARG_BASE, /* of a window's memory, like the next */
    ARG_SIZE,
    ARG_PACKED, /* the packed buffer of MPI_Pack and its kin, and a pointer to the position in it */
    ARG_POSITION,
    ARG_PARTITIONS,
    ARG_PARTITION, /* the first of a range, or the length of a list */
    ARG_LAST_PARTITION,
    ARG_PARTITION_LIST,
    /* Handles: the first of each kind. */
    ARG_COMM,
    ARG_WIN,
    ARG_FILE,
    ARG_SESSION,
    ARG_GROUP,
    ARG_OP,
    ARG_REQUEST,
    ARG_REQUEST_COUNT,
    /* Pointers. */
    ARG_REQUESTS,
    ARG_FLAG,
    ARG_STATUS,
    ARG_NEW,
    ARG_SECOND_NEW,
    ARG_FREED, /* also the message of MPI_Mrecv */
    ROLES
};

enum {
    CALL_IS_COLLECTIVE = 1 << 0,  /* one of the collective operations that have three forms */
    CALL_IS_NONBLOCKING = 1 << 1, /* makes an active request */
    CALL_IS_PERSISTENT = 1 << 2,  /* makes an inactive one */
    CALL_STARTS_REQUESTS = 1 << 3,
    CALL_COMPLETES_REQUESTS = 1 << 4, /* a wait or a test */
    CALL_POLLS = 1 << 5,              /* a test or a probe that returns at once */
    CALL_IS_WIDE = 1 << 6,            /* a _c form */
    CALL_IS_TOOL = 1 << 7,            /* MPI_T_ */
    CALL_IS_INTERNAL = 1 << 8,        /* a service to the Fortran library that is no MPI function */
    CALL_IS_THREAD_SAFE = 1 << 9,     /* at every thread level */
    CALL_UPDATES_BUFFER = 1 << 10,    /* it may read the buffer that it writes */
    CALL_HAS_TYPE_ARRAYS = 1 << 11,
    CALL_INITIALIZES = 1 << 12,
    CALL_HAS_SHARES = 1 << 13, /* an array of counts without displacements */
};

/* Generated from a function's entry in the API tables. */
struct function {
    uint16_t id; /* FUNCTION_Send and so on, from the generated functions.h; a _c form has that of the other */
    uint16_t flags;
    uint8_t layouts[2];   /* of the two buffers, for observe/arguments.c */
    uint8_t handle_kinds; /* for the same: the object_kind of ARG_NEW, and above it that of ARG_FREED */
    uint8_t name_size;
    char name[]; /* then the role of each argument that the entry point passes on, then ROLES */
};

struct call {
    const struct function *function; /* all zero in the minimal build, which has no roles either */
    const char *name;                /* "MPI_Send"; constant, and at one address for each function */
    struct call *outer;              /* the call whose callback has made this one, or null */
    int error;                       /* afterwards */
    site_id site;                    /* use call_site() */
    struct call_origin origin;
    int64_t began_at, ended_at; /* clock_nanoseconds(), if any observer wants times */
    uint64_t roles;             /* a bit for each that the function has */
    int64_t arguments[ROLES];   /* as they came, unchecked */
    uintptr_t freed;            /* the handle that ARG_FREED pointed to at first */
    uintptr_t *requests;        /* for call_next_completed() */
    size_t request_room;
};

/* Either function may be null. They must not call MPI. A call that never returns has no `after`. */
struct observer {
    void (*before)(struct call *call); /* before the arguments are checked */
    void (*after)(struct call *call);  /* once the results are stored, or before the error handler runs */
    bool wants_times;
    struct observer *next;
};

/* For good; a second time does nothing. Inside MPI_Init or MPI_Session_init, `before` runs at once for that call. */
void calls_observe(struct observer *observer);

/* This thread's innermost call. Null outside of calls, and while nothing observes. */
struct call *call_current(void);

/* Only for the thread that is in the call. */
site_id call_site(struct call *call);

/* That of call_current(), or NO_SITE. */
site_id call_current_site(void);

static inline bool call_has(const struct call *call, enum role role)
{
    return call->roles >> role & 1;
}

static inline int64_t call_number(const struct call *call, enum role role, int64_t otherwise)
{
    return call_has(call, role) ? call->arguments[role] : otherwise;
}

static inline void *call_pointer(const struct call *call, enum role role)
{
    return (void *)(uintptr_t)call_number(call, role, 0);
}

/* The rest is for entry points. */
extern HIDDEN struct observer *call_observers;

/* Its origin and arguments are set between these two. */
struct call *call_push(const struct function *function, const char *name);
void call_begin(struct call *call);

/* Both, for a call without a descriptor. */
void call_begin_named(const char *name);

void call_finish(int error);
