/* Findings: what checking mode has to say about a program, without changing its run. A rank sends each distinct one to
 * mpiexec at once, and the root prints it once for the job. Without mpiexec the rank prints it. */
#pragma once

#include "base/call.h"

/* Kinds from FIRST_NOTE on are notes: the program may be correct, so they never fail the job. */
enum finding_kind {
    FINDING_BUFFER,
    FINDING_WINDOW,
    FINDING_MISMATCH,
    FINDING_THREAD,
    FINDING_LEAK,
    FINDING_LEFTOVER,
    FINDING_REQUEST,
    FIRST_NOTE,
    NOTE_WILDCARD = FIRST_NOTE,
    NOTE_REQUEST,
    NOTE_WINDOW,
    FINDING_KINDS
};

enum { FINDING_CALLS_MAX = 3 };

/* A call that is involved. */
struct finding_call {
    const char *name; /* "MPI_Isend"; null after the last call */
    uint64_t site;  /* a call site's id if the call is this process's, or what finding_share_site gave; 0 if unknown */
    bool is_remote; /* another process has made it: */
    int rank;       /* its rank in this job, or -1 if it is of another job */
};

struct finding {
    enum finding_kind kind;
    struct finding_call calls[FINDING_CALLS_MAX];
};

/* Two findings are the same if their kinds, formats, and calls' names and sites are. So the sentence may give tags,
 * sizes and peers: the first one's are shown, and a repeat costs only a look-up. It begins in lower case, and need not
 * name this rank or any line. The caller has the library's lock. */
void finding_report(struct finding finding, const char *format, ...) PRINTF_LIKE(2);

/* The call that this process has made at a call site. */
struct finding_call finding_call_at(site_id site);

/* The call that this thread is in. */
static inline struct finding_call finding_call_of(struct call *call)
{
    return (struct finding_call){.name = call->name, .site = call_site(call)};
}

/* A call site's id in a form that means the same to other processes. It is cheap after the first time. */
uint64_t finding_share_site(uint64_t site);
