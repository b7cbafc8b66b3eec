/* A finding on its way from a rank to the user. The rank names each call's place by a file and an offset. Its agent,
 * which is on the host that has the file, turns these into lines. */
#pragma once

#include "base/serial.h"
#include "job/finding.h"

#include <errno.h>

/* Of a job that ends well but for mistakes, with the setting check=strict. */
enum { FINDINGS_STATUS = EPROTO };

struct sent_finding {
    int kind, call_count;
    bool is_strict; /* the rank has check=strict, if only from its own environment */
    uint64_t format_hash;
    const char *sentence;
    struct sent_call {
        const char *name;
        int rank;         /* -1 if it is of another job */
        const char *file; /* empty if unknown */
        int64_t file_size;
        uint64_t file_digest, offset;
        const char *place; /* such as " at solver.c:12"; empty until it is resolved, and if unknown */
    } calls[FINDING_CALLS_MAX];
};

pass_function pass_sent_finding;

/* Of its base name. It is all that is known of the file in which another process has made a call. */
uint64_t finding_file_digest(const char *file);

/* Fills in the calls' places, which last. Debug information is read once for all of them. */
void findings_resolve(struct sent_finding *findings, int count);

static inline const char *finding_severity(int kind)
{
    return kind < FIRST_NOTE ? "mistake" : "note";
}

/* In bootstrap/mpiexec/agent.c. */
void job_send_finding(struct blob finding);

/* After a checkpoint, for an mpiexec that may not have heard them. */
void findings_send_again(void);
