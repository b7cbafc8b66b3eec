/* Noticing that ranks which disagree on a call have taken different algorithms, so that neither's messages match. */
#pragma once

#include "base/list.h"
#include "collective/numbering.h"
#include "message/core/origin.h"

/* A collective that is waiting. Before the process sleeps, its unexpected messages and its area are searched for signs
 * of a mismatch, and its members for one that is lost. */
struct pending_collective {
    struct list link;
    struct comm *comm;
    uint64_t number, context;
    int tag;
    uint32_t signature; /* of the messages that belong to it; 0 if none do */
    bool is_in_shm, has_failed, is_abandoned;
    bool blames_driver; /* if it `has_failed`: only since a GPU's driver has, here or at another rank */
    /* A form mismatch: one rank has started only a blocking collective, and another only a nonblocking one. */
    bool has_asked, has_form_mismatch;
    uint64_t form_mismatch_number;              /* for the nonblocking one: the blocking one, */
    int form_mismatch_rank;                     /* and a rank that sleeps in it */
    struct message_origin form_mismatch_origin; /* these two only in checking mode */
    site_id site;
    /* Called once the others have been told, or a member is lost, or the communicator is revoked. */
    void (*abandon)(struct pending_collective *pending, int error, const char *why);
};

/* Must come before the first pending_collective_begin. */
void mismatch_watch(void);

static inline void pending_collective_assign(struct pending_collective *pending, struct comm *comm, uint64_t number)
{
    pending->comm = comm;
    pending->number = number;
    pending->context = collective_context(comm, number);
    pending->tag = collective_tag(number);
}

void pending_collective_begin(struct pending_collective *pending);

/* That of the communicator's blocking call, or null. */
struct pending_collective *pending_blocking_schedule(const struct comm *comm);

/* loss_of_collective, for this one. */
int pending_collective_doom(const struct pending_collective *pending, const char **why) COLD;

/* For a collective that has failed: tells the members that may be waiting for this one in vain. */
void pending_collective_report_failure(const struct pending_collective *pending) COLD;

/* In checking mode, makes a finding of an error that only this rank explains. `other` may be null. */
void pending_collective_report_mismatch(const struct pending_collective *pending, const struct message_origin *other,
                                        const char *why) COLD;

static inline void pending_collective_end(struct pending_collective *pending)
{
    list_remove(&pending->link);
}

#define MISMATCH "rank %d is in another collective call, gave another root, op or size, or has failed in this one"
