/* Agreeing on a board, and giving it back. Each rank has a few panels, and a communicator earns one by repeated use. */
#include "collective/board_area.h"

#include "base/memory.h"
#include "base/settings.h"
#include "collective/board.h"
#include "collective/collective.h"
#include "job/job.h"

enum {
    PANELS = SHM_AREA_BYTES / sizeof(struct panel),
    FIRST_ATTEMPT = 8, /* after a refusal, the next is at twice the uses */
    RADIX = 8,
    FLAT_RADIX = 512 /* a level costs a context switch, which is worth this many lines */
};

static struct panel *panel_of(int member, int index)
{
    return (struct panel *)shm_area(member) + index;
}

static int member_of(const struct comm *comm, int rank)
{
    return transports_shm_member(group_peer(comm->group, rank));
}

bool collective_shares_segment(const struct comm *comm)
{
    for (int rank = 0; rank < comm->size; rank++)
        if (member_of(comm, rank) < 0)
            return false;
    return true;
}

/* Returns its index, or -1. */
static int claim_panel(int readers)
{
    for (int index = 0; index < PANELS; index++) {
        struct panel *panel = panel_of(shm_host.own_member, index);
        /* Acquires the last reads of the members that released it. */
        if (atomic_load_explicit(&panel->readers, memory_order_acquire) == 0) {
            memset(panel->notes, 0, sizeof panel->notes);
            atomic_store_explicit(&panel->readers, readers, memory_order_relaxed);
            return index;
        }
    }
    return -1;
}

static struct board *board_from(struct comm *comm, const int *indices)
{
    for (int rank = 0; rank < comm->size; rank++)
        if (indices[rank] < 0)
            return NULL;
    struct board *board = allocate(1, sizeof *board + (size_t)comm->size * sizeof(struct seat));
    *board =
        (struct board){.comm = comm, .size = comm->size, .rank = comm->rank, .radix = job.crowded ? FLAT_RADIX : RADIX};
    for (int rank = 0; rank < comm->size; rank++)
        board->seats[rank] = (struct seat){panel_of(member_of(comm, rank), indices[rank]), member_of(comm, rank)};
    return board;
}

struct board *board_earn(struct comm *comm)
{
    uint64_t uses = ++comm->board_uses;
    if (uses < FIRST_ATTEMPT || (uses & (uses - 1)) || comm->size == 1 || settings.check ||
        !collective_shares_segment(comm))
        return NULL;
    int own = claim_panel(comm->size);
    int *indices = allocate((size_t)comm->size, sizeof *indices);
    struct datatype *type = datatype_named(MPI_INT);
    if (collective_allgather(&own, 1, type, indices, 1, type, comm, FORM_INTERNAL, NULL) == MPI_SUCCESS)
        comm->board = board_from(comm, indices);
    if (!comm->board && own >= 0)
        atomic_store_explicit(&panel_of(shm_host.own_member, own)->readers, 0, memory_order_relaxed);
    free(indices);
    return comm->board;
}

void board_release(struct comm *comm)
{
    /* A communicator that the program leaked outlives the segment. */
    for (int rank = 0; shm_host.own && rank < comm->board->size; rank++)
        atomic_fetch_sub_explicit(&comm->board->seats[rank].panel->readers, 1, memory_order_release);
    free(comm->board);
    comm->board = NULL;
}
