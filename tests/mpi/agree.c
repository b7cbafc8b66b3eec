/* Agree, shrink and revoke, where nobody dies.
 * ranks: 1 2 11
 * variant: TUTTI_FAULT_TOLERANCE=1
 */
#include "check.h"

#include <malloc.h>

enum { AT_ONCE = 12 };

static int flag_of(int rank, int turn)
{
    return ~(1 << (rank + turn) % 31);
}

/* What the members that a communicator talks to give together. */
static int due_flag(MPI_Comm comm, int turn)
{
    int is_inter, size, flag = ~0;
    MPI_Group peers, world;
    MPI_Comm_test_inter(comm, &is_inter);
    (is_inter ? MPI_Comm_remote_group : MPI_Comm_group)(comm, &peers);
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_size(peers, &size);
    for (int rank = 0, in_world; rank < size; rank++) {
        MPI_Group_translate_ranks(peers, 1, &rank, world, &in_world);
        flag &= flag_of(in_world, turn);
    }
    MPI_Group_free(&peers);
    MPI_Group_free(&world);
    return flag;
}

static void check_shrunk(MPI_Comm old, MPI_Comm *shrunk)
{
    int comparison, is_revoked, flag = flag_of(world_rank, 0), joined;
    MPI_Errhandler handler;
    MPI_Comm_compare(old, *shrunk, &comparison);
    CHECK_EQUAL(comparison, MPI_CONGRUENT);
    MPI_Comm_get_errhandler(*shrunk, &handler);
    CHECK(handler == MPI_ERRORS_RETURN, "the handler is not inherited");
    MPI_Errhandler_free(&handler);
    MPIX_Comm_is_revoked(*shrunk, &is_revoked);
    CHECK_EQUAL(is_revoked, 0);
    CHECK_ERROR(MPI_Allreduce(&flag, &joined, 1, MPI_INT, MPI_BAND, *shrunk), MPI_SUCCESS);
    CHECK_EQUAL(joined, due_flag(old, 0));
    MPI_Comm_free(shrunk);
}

static void several_at_once(MPI_Comm comm)
{
    int flags[AT_ONCE];
    MPI_Comm shrunk[AT_ONCE];
    MPI_Request requests[AT_ONCE];
    for (int i = 0; i < AT_ONCE; i++) {
        flags[i] = flag_of(world_rank, i);
        shrunk[i] = MPI_COMM_NULL;
        requests[i] = MPI_REQUEST_NULL;
        int kind = random_below(4);
        CHECK_ERROR(kind == 0   ? MPIX_Comm_agree(comm, &flags[i])
                    : kind == 1 ? MPIX_Comm_iagree(comm, &flags[i], &requests[i])
                    : kind == 2 ? MPIX_Comm_shrink(comm, &shrunk[i])
                                : MPIX_Comm_ishrink(comm, &shrunk[i], &requests[i]),
                    MPI_SUCCESS);
        if (random_below(4) == 0)
            MPI_Barrier(MPI_COMM_WORLD);
    }
    CHECK_ERROR(MPI_Waitall(AT_ONCE, requests, MPI_STATUSES_IGNORE), MPI_SUCCESS);
    for (int i = 0; i < AT_ONCE; i++) {
        if (shrunk[i] == MPI_COMM_NULL)
            CHECK_EQUAL(flags[i], due_flag(comm, i));
        else
            check_shrunk(comm, &shrunk[i]);
    }
}

static void await_revoke(MPI_Comm comm)
{
    CHECK_ERROR(MPI_Recv(NULL, 0, MPI_INT, MPI_ANY_SOURCE, 0, comm, MPI_STATUS_IGNORE), MPIX_ERR_REVOKED);
}

/* The revoker first makes the counts of creations differ. */
static void before_and_after_a_revoke(MPI_Comm parent)
{
    MPI_Comm comm, lone;
    MPI_Comm_dup(parent, &comm);
    several_at_once(comm);
    if (world_rank == random_below(world_size)) {
        if (!is_checked()) { /* where it would wait for the others */
            MPI_Comm_dup(comm, &lone);
            MPI_Comm_free(&lone);
        }
        MPIX_Comm_revoke(comm);
    }
    await_revoke(comm);
    several_at_once(comm);
    MPI_Comm_free(&comm);
}

/* Some make the communicator only after the revoke, and others have freed it before. */
static void revoke_meets_no_communicator(void)
{
    enum { HOLDS, LATE, FREES };
    int role = HOLDS;
    int revoker = random_below(world_size);
    for (int rank = 0; rank < world_size; rank++) {
        int drawn = random_below(3);
        role = rank == world_rank && rank != revoker ? drawn : role;
    }
    MPI_Comm parent, comm = MPI_COMM_NULL;
    MPI_Comm_dup(MPI_COMM_WORLD, &parent);
    if (role != LATE)
        MPI_Comm_dup(parent, &comm);
    if (role == FREES)
        MPI_Comm_free(&comm);
    MPI_Barrier(MPI_COMM_WORLD);
    if (world_rank == revoker)
        MPIX_Comm_revoke(comm);
    else if (role == HOLDS)
        await_revoke(comm);
    if (role == HOLDS)
        MPI_Comm_free(&comm);
    MPI_Barrier(MPI_COMM_WORLD);
    if (role == LATE) {
        MPI_Comm_dup(parent, &comm);
        await_revoke(comm);
        MPI_Comm_free(&comm);
    }
    MPI_Comm_free(&parent);
}

/* A record of each would take at least 32 bytes of the heap. */
static void agreements_leave_nothing(void)
{
    enum { ROUNDS = 2000 };
    size_t before = 0;
    for (int round = -ROUNDS / 10, flag = 1; round < ROUNDS; round++) {
        before = round == 0 ? mallinfo2().uordblks : before;
        CHECK_ERROR(MPIX_Comm_agree(MPI_COMM_WORLD, &flag), MPI_SUCCESS);
    }
    size_t after = mallinfo2().uordblks;
    CHECK(after < before + 16 * ROUNDS, "the heap grew from %zu to %zu bytes", before, after);
}

int main(void)
{
    test_start();
    return_errors();
    MPI_Comm part, inter = MPI_COMM_NULL;
    int front = 1 + world_size / 3, is_in_front = world_rank < front;
    MPI_Comm_split(MPI_COMM_WORLD, is_in_front, -world_rank, &part);
    if (world_size > 1)
        MPI_Intercomm_create(part, 0, MPI_COMM_WORLD, is_in_front ? world_size - 1 : front - 1, 0, &inter);
    for (int round = 0; round < scaled(2); round++) {
        before_and_after_a_revoke(MPI_COMM_WORLD);
        if (world_size > 1)
            before_and_after_a_revoke(inter);
        for (int turn = 0; turn < 4 && !is_checked(); turn++) /* where no rank can make it later than the others */
            revoke_meets_no_communicator();
    }
    if (world_size == 2)
        agreements_leave_nothing();
    if (world_size > 1)
        MPI_Comm_free(&inter);
    MPI_Comm_free(&part);
    /* MPI_Finalize must finish all the same. */
    int flag = 1;
    MPIX_Comm_agree(MPI_COMM_WORLD, &flag);
    if (world_rank == world_size - 1)
        MPIX_Comm_revoke(MPI_COMM_WORLD);
    return test_finish();
}
