/* Noticing that ranks which disagree on a call have taken different algorithms, so that neither's messages match. */
#pragma once

#include "base/list.h"
#include "collective/numbering.h"

/* A collective that is waiting. Before the process sleeps, its early messages and its board are searched for signs of
 * discord, and its members for one that is lost. */
struct lookout {
    struct list link;
    struct comm *comm;
    uint64_t number, context;
    int tag;
    uint32_t signature; /* of the messages that belong to it; 0 if none do */
    bool is_on_board, has_failed, is_abandoned;
    /* Two collectives cross if one rank has started only the blocking one, and another only the nonblocking one. */
    bool has_asked, is_crossed;
    uint64_t crossing_number; /* for the nonblocking one: the blocking one, */
    int crossing_rank;        /* and a rank that sleeps in it */
    /* Called once the others have been told, or a member is lost. */
    void (*abandon)(struct lookout *lookout, int error, const char *why);
};

/* Must come before the first lookout. */
void discord_watch(void);

static inline void lookout_assign(struct lookout *lookout, struct comm *comm, uint64_t number)
{
    lookout->comm = comm;
    lookout->number = number;
    lookout->context = collective_context(comm, number);
    lookout->tag = collective_tag(number);
}

void lookout_begin(struct lookout *lookout);

static inline void lookout_end(struct lookout *lookout)
{
    list_remove(&lookout->link);
}

#define DISCORD "rank %d is in another collective call, gave another root, op or size, or has failed in this one"
