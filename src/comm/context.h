/* Context ids. They are hashed from a parent's or drawn at random, and never negotiated. */
#pragma once

#include "object/comm.h"

static inline uint64_t context_in_channel(uint64_t context, uint64_t channel)
{
    return (context & ~(uint64_t)CONTEXT_CHANNEL_BITS) | channel % CHANNELS << CONTEXT_CHANNEL_SHIFT;
}

/* Derives context number `which` from `seed`, in the same channel. Every process gets the same, without communication.
 */
static inline uint64_t context_derive(uint64_t seed, uint64_t which)
{
    return context_in_channel(mix64(mix64(seed) + which + 1) & ~(uint64_t)CONTEXT_BITS, context_channel(seed));
}

/* The seed for the contexts of a call that is collective over all of `parent`. Every rank takes it when the call is
 * made, also one that gets no communicator. A parent's children take the channels in turn, and so does a chain of first
 * children, by the factor. */
static inline uint64_t context_next_seed(struct comm *parent)
{
    uint64_t seed = context_derive(parent->context, parent->creations++);
    return context_in_channel(seed, 5 * (uint64_t)context_channel(seed) + parent->creations);
}

/* A random context, which a leader draws for a call that is not collective over a parent. */
uint64_t context_draw(void);

/* The leader sends it in a temporary context, which is hashed from the call's arguments. */
enum setup_kind { SETUP_GROUP = 1, SETUP_LEADERS };

static inline uint64_t context_for_setup(enum setup_kind kind, uint64_t seed, int tag)
{
    return context_derive(context_derive(seed, ~(uint64_t)kind), (uint64_t)tag);
}

/* Orders a search tree whose elements begin with a context. */
int context_compare(const void *one, const void *other);

/* Hashes some bytes into `seed`. */
uint64_t context_absorb(uint64_t seed, const void *data, size_t bytes);
