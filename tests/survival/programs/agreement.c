/* agreement SHAPE ROUNDS: members agree and shrink while some die at random moments, the last ones as they finalize.
 * Each writes every outcome to the file `outcomes` at once, so the script can compare them, those of the dead too.
 * agreement revoke: a revoke passes members that compute or die. agreement deadlock: one member does not agree.
 * agreement leave: a revoker finalizes while the queues of the others are full. */
#include "survival/programs/survival.h"

#include <fcntl.h>
#include <string.h>

enum { SPAWNED = 4 };

static int rounds, outcomes, own_bit;
static MPI_Group everyone; /* a member's rank in it is its bit */

static int bits_of(MPI_Group group)
{
    int size, bits = 0;
    MPI_Group_size(group, &size);
    for (int rank = 0, bit; rank < size; rank++) {
        MPI_Group_translate_ranks(group, 1, &rank, everyone, &bit);
        bits |= 1 << bit;
    }
    MPI_Group_free(&group);
    return bits;
}

static int bits_from(int (*get)(MPI_Comm, MPI_Group *), MPI_Comm comm)
{
    MPI_Group group;
    CHECK_ERROR(get(comm, &group), MPI_SUCCESS);
    return bits_of(group);
}

static int peers_of(MPI_Comm comm)
{
    int is_inter;
    MPI_Comm_test_inter(comm, &is_inter);
    return bits_from(is_inter ? MPI_Comm_remote_group : MPI_Comm_group, comm);
}

static void record(int round, const char *what, int key, int value)
{
    CHECK(dprintf(outcomes, "%d/%s/%x %x\n", round, what, (unsigned)key, (unsigned)value) > 0, "cannot write");
}

/* Each member clears its own bit, so a bit that is left belongs to one that is known to have failed. */
static void agree(MPI_Comm comm, int round)
{
    int flags[2] = {~own_bit, ~own_bit}, errors[2], acknowledged = bits_from(MPIX_Comm_failure_get_acked, comm);
    MPI_Request request;
    CHECK_ERROR(MPIX_Comm_iagree(comm, &flags[0], &request), MPI_SUCCESS);
    errors[1] = class_of_error(MPIX_Comm_agree(comm, &flags[1]));
    errors[0] = class_of_error(MPI_Wait(&request, MPI_STATUS_IGNORE));
    int peers = peers_of(comm), failed = bits_from(MPIX_Comm_get_failed, comm);
    for (int i = 0; i < 2; i++) {
        int absent = flags[i] & peers;
        CHECK(!errors[i] || (errors[i] == MPIX_ERR_PROC_FAILED && failed), "an error of class %d", errors[i]);
        CHECK(!(absent & ~(errors[i] ? failed : acknowledged)) && !(~flags[i] & ~peers), "the flag %x", flags[i]);
        record(round, i ? "flag" : "iflag", peers, flags[i]);
        record(round, i ? "error" : "ierror", 0, errors[i]);
        if (!errors[i])
            record(round, "acknowledged", 0, acknowledged);
    }
    MPIX_Comm_failure_ack(comm);
}

static void shrink(MPI_Comm *comm, int round)
{
    MPI_Comm shrunk;
    MPI_Request request = MPI_REQUEST_NULL;
    int failed = bits_from(MPIX_Comm_get_failed, *comm);
    if (random_below(2))
        MPIX_Comm_revoke(*comm);
    CHECK_ERROR(random_below(2) ? MPIX_Comm_shrink(*comm, &shrunk) : MPIX_Comm_ishrink(*comm, &shrunk, &request),
                MPI_SUCCESS);
    CHECK_ERROR(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_SUCCESS);
    int own_side = bits_from(MPI_Comm_group, shrunk), members = own_side | peers_of(shrunk), rank;
    int left_out = (bits_from(MPI_Comm_group, *comm) | peers_of(*comm)) & ~members;
    CHECK(!(members & failed) && !(left_out & ~bits_from(MPIX_Comm_get_failed, *comm)), "the members %x", members);
    MPI_Comm_rank(shrunk, &rank);
    CHECK_EQUAL(rank, __builtin_popcount((unsigned)(own_side & (own_bit - 1))));
    record(round, "members", 0, members);
    MPI_Comm_free(comm);
    *comm = shrunk;
}

static MPI_Comm open_session(MPI_Session *session)
{
    MPI_Comm comm;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, session);
    MPI_Group_from_session_pset(*session, "mpi://WORLD", &everyone);
    MPI_Comm_create_from_group(everyone, "agreement", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    return comm;
}

static void await_file(const char *name)
{
    while (access(name, F_OK) != 0)
        sleep_microseconds(1000);
}

static void meet_other_job(int connects, MPI_Comm *comm)
{
    char port[MPI_MAX_PORT_NAME] = "";
    if (world_rank == 0 && connects) {
        await_file("port");
        int file = open("port", O_RDONLY);
        CHECK(read(file, port, sizeof port - 1) > 0 && close(file) == 0, "no port");
    } else if (world_rank == 0) {
        MPI_Open_port(MPI_INFO_NULL, port);
        int file = creat("port.new", 0600);
        CHECK(dprintf(file, "%s", port) > 0 && close(file) == 0 && rename("port.new", "port") == 0, "no port");
    }
    (connects ? MPI_Comm_connect : MPI_Comm_accept)(port, MPI_INFO_NULL, 0, MPI_COMM_WORLD, comm);
}

static MPI_Comm open_world(char **argv)
{
    MPI_Comm comm, part, all;
    test_start();
    MPI_Comm_get_parent(&comm);
    int is_behind = comm != MPI_COMM_NULL;
    if (strcmp(argv[1], "inter") == 0) {
        is_behind = world_rank >= world_size / 2;
        MPI_Comm_split(MPI_COMM_WORLD, is_behind, 0, &part);
        MPI_Intercomm_create(part, 0, MPI_COMM_WORLD, is_behind ? 0 : world_size / 2, 0, &comm);
        MPI_Comm_free(&part);
    } else if (strcmp(argv[1], "accept") == 0 || strcmp(argv[1], "connect") == 0) {
        is_behind = argv[1][0] == 'c';
        meet_other_job(is_behind, &comm);
    } else if (strcmp(argv[1], "spawn") != 0) {
        MPI_Comm_dup(MPI_COMM_WORLD, &comm);
        MPI_Comm_group(comm, &everyone);
        return comm;
    } else if (!is_behind) {
        MPI_Comm_spawn(argv[0], argv + 1, SPAWNED, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &comm, MPI_ERRCODES_IGNORE);
    }
    MPI_Intercomm_merge(comm, is_behind, &all);
    MPI_Comm_group(all, &everyone);
    MPI_Comm_free(&all);
    return comm;
}

/* The root and its successors are the likeliest victims. Returns the round before which this member's time starts. */
static int draw_last_round(int size)
{
    int last = -1;
    for (int rank = 0; rank < size - 1; rank++) {
        int round = random_below(4) ? random_below(rounds) : rounds - random_below(2);
        if (random_below(4) < (rank < 3 ? 3 : 2) && own_bit == 1 << rank)
            last = round;
    }
    return last;
}

static void agree_and_shrink(MPI_Comm *comm, int size)
{
    int last_round = draw_last_round(size);
    for (int round = 0; round <= rounds; round++) {
        if (round == last_round)
            die_within(size * (rounds > 1 ? 400L : 60L)); /* about ten rounds, or two */
        if (round < rounds && random_below(4))
            agree(*comm, round);
        else if (round < rounds)
            shrink(comm, round);
    }
}

/* The last rank's way from rank 1 leads through 0 and 8, of which SEED chooses one to die, or none. */
static void revoke_past_others(MPI_Comm comm, int rank, int size)
{
    int victim = (int[]){0, 8, -1}[number_from_environment("SEED") % 3];
    if (rank == victim)
        die_within(2000);
    if (rank == 1)
        MPIX_Comm_revoke(comm);
    if (rank != size - 1 && rank != 1)
        await_file("revoked");
    CHECK_ERROR(MPI_Recv(NULL, 0, MPI_INT, rank, 0, comm, MPI_STATUS_IGNORE), MPIX_ERR_REVOKED);
    if (rank == size - 1)
        close(creat("revoked", 0600));
}

/* Rank 1 needs the notice. Rank 2 never makes room for it. The naps only let a fault show. */
static void revoke_and_leave(MPI_Comm comm, int rank)
{
    enum { SENDS = 2000 };
    static MPI_Request sends[SENDS];
    if (rank == 0) {
        for (int i = 0; i < SENDS; i++)
            MPI_Isend(NULL, 0, MPI_INT, 1 + i % 2, 1, comm, &sends[i]);
        MPIX_Comm_revoke(comm);
        for (int i = 0; i < SENDS; i++)
            MPI_Wait(&sends[i], MPI_STATUS_IGNORE);
        close(creat("revoked", 0600));
        return;
    }
    await_file("revoked");
    sleep_microseconds(rank * 50000L);
    if (rank == 1)
        CHECK_ERROR(MPI_Recv(NULL, 0, MPI_INT, 0, 0, comm, MPI_STATUS_IGNORE), MPIX_ERR_REVOKED);
}

int main(int argc, char **argv)
{
    rounds = argc > 2 ? (int)strtol(argv[2], NULL, 10) : 0;
    int leaves = strcmp(argv[1], "leave") == 0, uses_session = leaves || strcmp(argv[1], "session") == 0;
    MPI_Session session = MPI_SESSION_NULL;
    MPI_Comm comm = uses_session ? open_session(&session) : open_world(argv);
    MPI_Group_rank(everyone, &world_rank);
    MPI_Group_size(everyone, &world_size);
    random_state = (uint64_t)number_from_environment("SEED");
    own_bit = 1 << world_rank;
    outcomes = open("outcomes", O_WRONLY | O_CREAT | O_APPEND, 0600);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    int flag = 1;
    CHECK_ERROR(MPIX_Comm_agree(comm, &flag), MPI_SUCCESS); /* Nobody dies before all are here. */
    if (strcmp(argv[1], "revoke") == 0)
        revoke_past_others(comm, world_rank, world_size);
    else if (leaves)
        revoke_and_leave(comm, world_rank);
    else if (strcmp(argv[1], "deadlock") != 0)
        agree_and_shrink(&comm, world_size);
    else if (world_rank == 0)
        die_now();
    else if (world_rank == 1)
        MPI_Recv(NULL, 0, MPI_INT, 2, 0, comm, MPI_STATUS_IGNORE);
    else
        MPIX_Comm_agree(comm, &flag);
    CHECK_ERROR(MPI_Comm_free(&comm), MPI_SUCCESS);
    MPI_Group_free(&everyone);
    CHECK_ERROR(session == MPI_SESSION_NULL ? MPI_Finalize() : MPI_Session_finalize(&session), MPI_SUCCESS);
    if (world_rank == world_size - 1)
        puts("finished");
    return 0;
}
