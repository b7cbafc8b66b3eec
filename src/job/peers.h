/* The numbers by which this process knows others. A rank of its own job has its rank. An external peer, from another
 * job, has a higher number for as long as something refers to it. */
#pragma once

#include "job/job.h"

/* Who a process is, in a form that means the same everywhere. */
struct identity {
    struct job_id job;
    int64_t rank;
};

static inline bool job_id_equals(struct job_id one, struct job_id other)
{
    return one.high == other.high && one.low == other.low;
}

static inline bool identity_equals(struct identity one, struct identity other)
{
    return job_id_equals(one.job, other.job) && one.rank == other.rank;
}

/* An order on which all processes agree. */
static inline bool identity_precedes(struct identity one, struct identity other)
{
    if (job_id_equals(one.job, other.job))
        return one.rank < other.rank;
    return one.job.high != other.job.high ? one.job.high < other.job.high : one.job.low < other.job.low;
}

static inline bool peer_is_external(int peer)
{
    return peer >= job.size;
}

struct identity identity_of(int peer);

/* A new external peer gets a number, with no references. -1 for a rank that this job does not have. */
int peer_with_identity(struct identity identity);

/* These two do nothing for a rank of this job. */
void peer_retain(int peer);
void peer_release(int peer);

bool peer_is_referenced(int peer);

/* `callback` runs when an external peer loses its last reference. It calls external_peer_forget, once that is safe. */
void external_peers_on_unreferenced(void (*callback)(int peer));
void external_peer_forget(int peer);

/* Ties an external peer to a public key of PUBLIC_KEY_BYTES, until it is forgotten. False if it has another. */
bool external_peer_bind(int peer, const uint8_t *public_key);

/* The card is null until one has been stored. */
void external_peer_store_card(int peer, const void *card, size_t bytes);
const void *external_peer_card(int peer, size_t *bytes);

/* Whether this process knows any. */
bool external_peers_exist(void);
bool external_peers_are_referenced(void);

void external_peers_free_all(void);
