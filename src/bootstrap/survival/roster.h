/* The roster: the state of every rank, as one rank knows it, and the protocol that makes all know the same although any
 * may die. It owns no socket and no timer.
 *
 * A state only rises, so news may come twice and in any order. It spreads over a tree that follows from the roster: the
 * root is the lowest rank that has not gone, its children are the lowest of each other host, and those of each host are
 * the rest. A rank keeps a line to each neighbour. If one has gone the tree changes, and each new line first carries
 * the whole roster. So ranks that die together are found in turn, by whoever becomes their neighbour.
 *
 * A rank confirms its roster's digest to a neighbour once all its other neighbours have confirmed that digest to it. If
 * all have, the roster is settled: every rank that has not gone has had the same. */
#pragma once

#include "net/control.h"

/* The states start at 0 and count a rank's starts and ends of MPI, so an odd one means that it has MPI in use. */
enum {
    ROSTER_DOOMED = 1 << 30,     /* it is to exit: plus 256 times the rank that has aborted, plus the status */
    ROSTER_LEFT = INT32_MAX - 2, /* has gone after finalizing */
    ROSTER_DEAD,
    ROSTER_NAMED /* dead, and the user has been told */
};

struct job_roster {
    int self, size, host_count;
    const int *hosts; /* of each rank */
    /* False if there is no line to that neighbour yet. The caller then makes one, and calls roster_on_line. */
    bool (*has_line)(struct job_roster *roster, int rank);
    void (*send)(struct job_roster *roster, int rank, struct control_message message);
    void (*on_gone)(struct job_roster *roster, int rank); /* again if one that had left turns out to be dead */
    void (*name_death)(struct job_roster *roster, int rank);

    struct roster_entry {
        int32_t state;
        bool is_neighbour;
        uint64_t changed_at, sent_until;     /* by `clock`: its state; and what it has been sent */
        uint64_t confirmed_by, confirmed_to; /* digests */
    } * entries;
    int *neighbours, neighbour_count;
    int root, unnamed_count;
    uint64_t clock, digest;
    bool has_tree;
};

/* The members down to `name_death` must be set. */
void roster_open(struct job_roster *roster);
void roster_close(struct job_roster *roster);

static inline bool roster_has_gone(const struct job_roster *roster, int rank)
{
    return roster->entries[rank].state >= ROSTER_LEFT;
}

/* Does nothing unless the state is higher than the known one. */
void roster_raise(struct job_roster *roster, int rank, int32_t state);

/* The process is no more, or its host has been given up. */
void roster_on_gone(struct job_roster *roster, int rank);

void roster_on_line(struct job_roster *roster, int rank);

/* Takes a CONTROL_ROSTER or _CONFIRMED, and ignores what is malformed or comes from a rank that has gone. */
void roster_on_message(struct job_roster *roster, int sender, const struct control_message *message);

/* Sends what is due after any of the above. Returns whether the roster is settled, with every death named. */
bool roster_advance(struct job_roster *roster);
