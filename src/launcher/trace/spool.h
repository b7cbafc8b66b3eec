/* The ranks' records, in a file with no name, so that the root's memory does not grow with the length of the job. */
#pragma once

#include "job/trace_records.h"

struct trace_record {
    enum trace_kind kind;
    int64_t fields[TRACE_FIELDS_MAX];
    char text[TRACE_TEXT_MAX + 1];
};

/* What has become of a send or a post. */
struct traced_outcome {
    enum { OUTCOME_UNKNOWN, OUTCOME_RECEIVED, OUTCOME_WITHDRAWN } state;
    int rank, peer, tag;
    int64_t bytes;
    struct flight *flight; /* during the replay */
};

/* The first errno of any access. After it nothing is appended, and what cannot be read seems empty. */
extern int spool_error;

/* Takes over an empty file. */
void spool_open(int file, int ranks);
void spool_close(void);

void spool_append(int rank, const void *bytes, size_t length);

/* Once all is there: finds the outcomes, and prepares for reading. */
void spool_seal(void);

/* False at the end of the rank's records, or where they are damaged. Slots, ranks, tags and numbers are not checked. */
bool spool_read(int rank, struct trace_record *record);

/* Of the send or post that is so far back from the last one read; null if there is none. It may be changed, and is
 * valid until the next call for that rank. */
struct traced_outcome *spool_outcome(int rank, int64_t back);
