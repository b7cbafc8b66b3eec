/* How a communicator's collectives are numbered, and the context and tag that each number gives their messages. */
#pragma once

#include "object/comm.h"

enum {
    PERSISTENT_TAG = 1 << 30,
    /* Marks a message from the other group of an inter-communicator, whose ranks have the same numbers. */
    REMOTE_TAG = 1 << 29,
    /* Says that the sender has abandoned the collective. No receive matches it. */
    NOTICE_TAG = 1 << 28,
    /* MPI demands one order of all collectives, but MPICH and Open MPI number these apart, and programs rely on it.
     * So blocking ones have the even numbers, and the others the odd ones. */
    NONBLOCKING_TAG = 1
};

/* The number of MPI_Finalize's barrier, which no counter reaches. */
#define FINAL_NUMBER ((uint64_t)1 << 63)

static inline uint64_t collective_coming_number(const struct comm *comm, bool is_nonblocking)
{
    return 2 * comm->collectives[is_nonblocking] + is_nonblocking;
}

static inline uint64_t collective_take_number(struct comm *comm, bool is_nonblocking)
{
    return 2 * comm->collectives[is_nonblocking]++ + is_nonblocking;
}

static inline bool collective_has_started(const struct comm *comm, uint64_t number)
{
    return number < collective_coming_number(comm, number & NONBLOCKING_TAG);
}

static inline int collective_tag(uint64_t number)
{
    return (int)(number % NOTICE_TAG);
}

/* The number's high bits go into the context, since a request may outlast any number of later collectives. */
static inline uint64_t collective_context(const struct comm *comm, uint64_t number)
{
    return (comm->context + (number & -(uint64_t)NOTICE_TAG)) | CONTEXT_COLLECTIVE;
}
