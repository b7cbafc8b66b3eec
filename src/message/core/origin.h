/* For checking mode: the call that a message comes from, so that a finding can name both ends.
 *
 * An active message goes right ahead of each of the program's messages, with its origin and the sender's clock. */
#pragma once

#include "base/settings.h"
#include "job/finding.h"
#include "message/core/matching.h"

/* Whether to make the checks that the minimal build leaves out. */
#ifdef WITHOUT_DESCRIPTORS
#define CHECKS_FULLY false
#else
#define CHECKS_FULLY unlikely(settings.check)
#endif

/* A call of the program's, as other processes are told of it. */
struct message_origin {
    uint64_t site; /* of finding_share_site */
    int32_t rank;  /* in the job */
    char call[36];
};

struct message_origin origin_at(site_id site) COLD;
struct message_origin origin_of_call(void) COLD;

static inline struct finding_call origin_as_call(const struct message_origin *origin)
{
    return (struct finding_call){origin->call, origin->site, true, origin->rank};
}

/* For an error of the call, which `why` explains. `other` may be null. */
void origins_report_mismatch(const struct message_origin *one, const struct message_origin *other, const char *why)
    COLD;

void origins_start(void) COLD;
void origins_stop(void) COLD;

/* Sends what must precede a send whose turn it is. Returns whether all of that has left. */
bool origin_announce(struct transfer *send) COLD;

/* For a message that follows an announcement. It is queued, and has not been matched yet. */
void origin_on_arrival(struct unexpected *message) COLD;

/* For a message with SIGNATURE_HAS_ORIGIN, before its sender hears of the match. */
void origin_on_match(struct request *receive, const struct unexpected *message) COLD;
