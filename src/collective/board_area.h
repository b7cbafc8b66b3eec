/* A board: one panel of shared memory for each member of a communicator, which only that member writes. */
#pragma once

#include "base/copy.h"
#include "object/comm.h"
#include "transport/shm/shm.h"

enum {
    BOARD_LEVELS = 6, /* of radix 8, for all the ranks that a host can have */
    STAGE_BYTES = 128 << 10
};

struct note {
    alignas(CACHE_LINE) _Atomic uint64_t step;
    uint32_t signature;
    _Atomic int tag; /* of the collective, for a member that has taken messages for it instead */
    alignas(16) char data[COPY_SMALL_LIMIT];
};

/* Odd and even steps have their own halves. No member finishes a step before all have begun it, so what was written for
 * one step has been read by the time that anyone begins the next but one. */
struct panel {
    struct note notes[BOARD_LEVELS][2];
    alignas(CACHE_LINE) _Atomic int readers; /* members that have not released the board yet */
    alignas(4096) char stages[2][STAGE_BYTES];
};

struct board {
    struct comm *comm;
    uint64_t step;
    uint64_t number; /* of the current collective */
    int size, rank, radix;
    struct seat {
        struct panel *panel;
        int member;
    } seats[];
};

/* A note that the member has written for `step`, or null if it is not at that step. */
static inline const struct note *board_note_at(const struct board *board, int rank, uint64_t step)
{
    for (int number = 0, width = 1; width < board->size; width *= board->radix, number++) {
        const struct note *note = &board->seats[rank].panel->notes[number][step % 2];
        if (atomic_load(&note->step) == step)
            return note;
    }
    return NULL;
}

struct board *board_earn(struct comm *comm);

/* The communicator's board, or null. Every call counts as a use, so all members must make the same calls. */
static inline struct board *board_of(struct comm *comm)
{
    return likely(comm->board) ? comm->board : board_earn(comm);
}
