/* The table of external peers. Numbers are reused, so it grows with the external peers known at one time. */
#include "job/peers.h"

#include "base/memory.h"
#include "net/handshake.h"

#include <string.h>

enum { NONE = -1, FIRST_CAPACITY = 16 };

struct external_peer {
    struct identity identity;
    int next; /* in its bucket, or among the free entries */
    int references;
    void *card;
    size_t card_bytes;
    bool is_bound;
    uint8_t public_key[PUBLIC_KEY_BYTES];
};

static struct external_peer *external_peers;
static int *buckets;
static int capacity, count, first_free = NONE;
static void (*on_unreferenced)(int peer);

static struct external_peer *external_peer_at(int peer)
{
    return &external_peers[peer - job.size];
}

static int *bucket_of(struct identity identity)
{
    return &buckets[mix64(identity.job.low + (uint64_t)identity.rank) & (uint64_t)(capacity - 1)];
}

static void link_in(int *list, int index)
{
    external_peers[index].next = *list;
    *list = index;
}

/* Only a full table grows. */
static void grow(void)
{
    capacity = capacity ? 2 * capacity : FIRST_CAPACITY;
    external_peers = reallocate(external_peers, (size_t)capacity, sizeof *external_peers);
    buckets = reallocate(buckets, (size_t)capacity, sizeof *buckets);
    for (int i = 0; i < capacity; i++)
        buckets[i] = NONE;
    for (int i = 0; i < count; i++)
        link_in(bucket_of(external_peers[i].identity), i);
    for (int i = capacity - 1; i >= count; i--) {
        external_peers[i].card = NULL;
        link_in(&first_free, i);
    }
}

static int *place_of(struct identity identity)
{
    int *place = bucket_of(identity);
    while (*place != NONE && !identity_equals(external_peers[*place].identity, identity))
        place = &external_peers[*place].next;
    return place;
}

struct identity identity_of(int peer)
{
    return peer_is_external(peer) ? external_peer_at(peer)->identity : (struct identity){job.id, peer};
}

int peer_with_identity(struct identity identity)
{
    if (job_has_had_id(identity.job))
        return identity.rank >= 0 && identity.rank < job.size ? (int)identity.rank : NONE;
    if (count && *place_of(identity) != NONE)
        return job.size + *place_of(identity);
    if (first_free == NONE)
        grow();
    int index = first_free;
    first_free = external_peers[index].next;
    external_peers[index] = (struct external_peer){.identity = identity};
    link_in(bucket_of(identity), index);
    count++;
    return job.size + index;
}

void peer_retain(int peer)
{
    if (peer_is_external(peer))
        external_peer_at(peer)->references++;
}

void peer_release(int peer)
{
    if (peer_is_external(peer) && --external_peer_at(peer)->references == 0 && on_unreferenced)
        on_unreferenced(peer);
}

bool peer_is_referenced(int peer)
{
    return !peer_is_external(peer) || external_peer_at(peer)->references > 0;
}

void external_peers_on_unreferenced(void (*callback)(int peer))
{
    on_unreferenced = callback;
}

void external_peer_forget(int peer)
{
    struct external_peer *external_peer = external_peer_at(peer);
    *place_of(external_peer->identity) = external_peer->next;
    free(external_peer->card);
    external_peer->card = NULL;
    link_in(&first_free, peer - job.size);
    count--;
}

bool external_peer_bind(int peer, const uint8_t *public_key)
{
    struct external_peer *external_peer = external_peer_at(peer);
    if (!external_peer->is_bound)
        memcpy(external_peer->public_key, public_key, PUBLIC_KEY_BYTES);
    external_peer->is_bound = true;
    return memcmp(external_peer->public_key, public_key, PUBLIC_KEY_BYTES) == 0;
}

void external_peer_store_card(int peer, const void *card, size_t bytes)
{
    struct external_peer *external_peer = external_peer_at(peer);
    void *copy = duplicate(card, bytes, 1);
    free(external_peer->card);
    external_peer->card = copy;
    external_peer->card_bytes = bytes;
}

const void *external_peer_card(int peer, size_t *bytes)
{
    *bytes = external_peer_at(peer)->card_bytes;
    return external_peer_at(peer)->card;
}

bool external_peers_exist(void)
{
    return count > 0;
}

bool external_peers_are_referenced(void)
{
    for (int i = 0; i < capacity; i++)
        for (int index = buckets[i]; index != NONE; index = external_peers[index].next)
            if (external_peers[index].references > 0)
                return true;
    return false;
}

void external_peers_free_all(void)
{
    for (int i = 0; i < capacity; i++)
        free(external_peers[i].card);
    free(external_peers);
    free(buckets);
}
