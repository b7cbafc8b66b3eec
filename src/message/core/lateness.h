/* Finds whom a wait was for: the peer of the last awaited transfer to be matched. Only a wait that has been idle looks,
 * and only for the profile's page. */
#pragma once

#include "message/core/request.h"

struct condition;

/* Of one thread's call. Whoever polls for that thread writes it, under the lock. */
struct lateness {
    bool has_idled;
    int64_t ended_at;      /* when the awaited peer came, or 0 */
    int peer;              /* that one, or ANY */
    bool collective;       /* it was a collective's request instead, */
    struct transfer label; /* which had this from the profile */
    const struct request *awaited;
    int awaited_peer;
};

extern HIDDEN bool lateness_is_wanted;

#ifdef WITHOUT_DESCRIPTORS
#define MEASURES_LATENESS(test) false
#else
#define MEASURES_LATENESS(test) unlikely(test)
#endif

/* This thread's. The second is for the start of a call. */
struct lateness *lateness_own(void);
void lateness_reset(void);

/* Partitioned requests have parts, and agreements their own words. */
static inline bool request_is_collective(const struct request *request)
{
    const struct request_methods *methods = request->methods;
    return methods && methods->cannot_be_freed_while_active && !methods->awaited_part && !methods->describe &&
           request->comm;
}

/* After each turn of progress. */
void lateness_look(struct lateness *lateness, const struct condition *condition, void *subject);
