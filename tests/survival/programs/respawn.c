/* respawn VICTIMS [FILE]: replaces the dead until the job has its first size again, and no member is about to die.
 * So many of the first ranks die at seeded moments, and so do some of the first children, from before MPI_Init on. With
 * a file, the job also lasts until that exists. Each member prints its host at the end. A word for VICTIMS has one
 * rank die: "port" while all wait at a port, "late" before another has made an inter-communicator with it, and "stale"
 * before children, whose hosts are the next argument, are spawned to connect to it. */
#include "survival.h"

#include <string.h>

enum { LIFE_MICROSECONDS = 60000, CHILD_LIFE_MICROSECONDS = 30000, MERGE_MICROSECONDS = 2000, RISKY_SPAWNS = 3 };

static MPI_Comm comm;
static char *program;
static const char *awaited_file = ".";
static int full_size, spawns, is_doomed;

static int size_of(MPI_Comm measured)
{
    int size;
    MPI_Comm_size(measured, &size);
    return size;
}

/* A death that makes a merge fail comes before the end of the first agreement, and so makes the second fail. */
static int merge(MPI_Comm both, int is_child, MPI_Comm *merged)
{
    int error = MPI_Intercomm_merge(both, is_child, merged);
    if (error && is_child) /* the parents may have given up */
        die_now();
    MPIX_Comm_agree(both, &(int){1});
    int is_merged = MPIX_Comm_agree(both, &(int){1}) == MPI_SUCCESS;
    if (is_merged)
        CHECK_ERROR(error, MPI_SUCCESS);
    else if (!error)
        MPI_Comm_free(merged);
    CHECK_ERROR(MPI_Comm_disconnect(&both), MPI_SUCCESS);
    return is_merged;
}

static void replace_dead(int victims)
{
    char counts[64];
    MPI_Comm children, merged;
    (void)snprintf(counts, sizeof counts, "%d %d %d", victims, full_size, ++spawns);
    int error = MPI_Comm_spawn(program, (char *[]){counts, (char *)awaited_file, NULL}, full_size - size_of(comm),
                               MPI_INFO_NULL, spawns % size_of(comm), comm, &children, MPI_ERRCODES_IGNORE);
    if (error && class_of_error(error) != MPI_ERR_SPAWN)
        CHECK_ERROR(error, MPIX_ERR_PROC_FAILED);
    if (is_doomed && spawns % 2) /* chance would seldom hit the merge */
        die_within(MERGE_MICROSECONDS);
    int all_have_them = !error;
    MPIX_Comm_agree(comm, &all_have_them);
    if (!all_have_them && !error) {
        MPIX_Comm_revoke(children);
        MPI_Comm_free(&children);
    } else if (all_have_them && merge(children, 0, &merged)) {
        MPI_Comm_free(&comm);
        comm = merged;
    }
}

static void shrink(void)
{
    MPI_Comm old = comm;
    MPIX_Comm_shrink(old, &comm);
    if (old != MPI_COMM_WORLD)
        MPI_Comm_free(&old);
}

static int is_sum_right(void)
{
    int rank, sum, size = size_of(comm);
    MPI_Comm_rank(comm, &rank);
    if (MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, comm))
        return 0;
    CHECK_EQUAL(sum, size * (size - 1) / 2);
    return 1;
}

/* Nobody comes to the port, so only the death of a member, and then a revoke, can end the root's wait. */
static void check_port(void)
{
    char port[MPI_MAX_PORT_NAME];
    MPI_Comm other;
    MPI_Open_port(MPI_INFO_NULL, port);
    shrink();
    if (world_rank == world_size - 1)
        die_after(10000);
    CHECK_ERROR(MPI_Comm_accept(port, MPI_INFO_NULL, 0, comm, &other), MPIX_ERR_PROC_FAILED);
    CHECK_ERROR(MPI_Comm_spawn(program, MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, comm, &other, MPI_ERRCODES_IGNORE),
                MPIX_ERR_PROC_FAILED);
    shrink();
    if (world_rank == 0)
        MPIX_Comm_revoke(comm);
    CHECK_ERROR(MPI_Comm_connect(port, MPI_INFO_NULL, 1, comm, &other), MPIX_ERR_REVOKED);
    MPI_Close_port(port);
}

static void await_death(int rank)
{
    CHECK_ERROR(MPI_Recv(NULL, 0, MPI_INT, rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE), MPIX_ERR_PROC_FAILED);
}

/* Rank 0 leads the merge but not the creation, so the others need not wait for it there. */
static void check_late_member(void)
{
    enum { VICTIM = 3 };
    MPI_Comm half, both = MPI_COMM_NULL, merged;
    int is_high = world_rank >= 2;
    MPI_Comm_split(MPI_COMM_WORLD, is_high, 0, &half);
    if (world_rank > 0)
        CHECK_ERROR(MPI_Intercomm_create(half, !is_high, MPI_COMM_WORLD, is_high ? 1 : 2, 0, &both), MPI_SUCCESS);
    if (world_rank == VICTIM) {
        for (int rank = 0; rank < VICTIM; rank++)
            MPI_Recv(NULL, 0, MPI_INT, rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        die_now();
    }
    MPI_Send(NULL, 0, MPI_INT, VICTIM, 0, MPI_COMM_WORLD);
    await_death(VICTIM);
    if (world_rank == 0)
        CHECK_ERROR(MPI_Intercomm_create(half, 1, MPI_COMM_WORLD, 2, 0, &both), MPI_SUCCESS);
    CHECK_ERROR(MPI_Intercomm_merge(both, is_high, &merged), MPIX_ERR_PROC_FAILED);
    MPI_Comm_free(&both);
    MPI_Comm_free(&half);
}

/* A child that had not been told of the death would take the refused connection for a fault of the network. */
static void check_stale_port(const char *argument)
{
    char port[MPI_MAX_PORT_NAME];
    MPI_Comm other;
    MPI_Comm_get_parent(&other);
    if (other != MPI_COMM_NULL) {
        CHECK_ERROR(MPI_Comm_connect(argument, MPI_INFO_NULL, 0, MPI_COMM_SELF, &(MPI_Comm){0}), MPI_ERR_PORT);
    } else if (world_rank == 1) {
        MPI_Open_port(MPI_INFO_NULL, port);
        MPI_Ssend(port, sizeof port, MPI_CHAR, 0, 0, MPI_COMM_WORLD);
        die_now();
    } else {
        MPI_Info info;
        MPI_Info_create(&info);
        MPI_Info_set(info, "add-host", argument);
        MPI_Recv(port, sizeof port, MPI_CHAR, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        await_death(1);
        CHECK_ERROR(MPI_Comm_spawn(program, (char *[]){"stale", port, NULL}, 2, info, 0, MPI_COMM_SELF, &other,
                                   MPI_ERRCODES_IGNORE),
                    MPI_SUCCESS);
        MPI_Info_free(&info);
    }
    MPI_Comm_disconnect(&other);
    printf("survived\n");
}

int main(int argc, char **argv)
{
    char *rest, host[MPI_MAX_PROCESSOR_NAME];
    int victims = (int)strtol(argv[1], &rest, 10), is_on, *value;
    full_size = (int)strtol(rest, &rest, 10);
    spawns = (int)strtol(rest, NULL, 10);
    program = argv[0];
    awaited_file = argc > 2 ? argv[2] : awaited_file;
    if (victims && spawns && spawns <= scaled(RISKY_SPAWNS)) {
        uint64_t state = (uint64_t)number_from_environment("SEED") << 32 | (uint64_t)spawns << 16 |
                         (uint64_t)number_from_environment("TUTTI_RANK");
        if ((is_doomed = random_next(&state) % (uint64_t)(1 + scaled(1)) > 0))
            die_after((long)(random_next(&state) % CHILD_LIFE_MICROSECONDS));
    }
    test_start();
    return_errors();
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPIX_FT, &value, &is_on);
    CHECK(is_on && *value, "fault tolerance is off");
    if (strcmp(argv[1], "stale") == 0) {
        check_stale_port(argv[2]);
        return test_finish();
    }
    MPI_Comm parents;
    MPI_Comm_get_parent(&parents);
    CHECK_EQUAL(parents != MPI_COMM_NULL, spawns > 0);
    if (spawns) {
        MPI_Comm_set_errhandler(parents, MPI_ERRORS_RETURN);
        if (!merge(parents, 1, &comm))
            die_now();
    } else {
        comm = MPI_COMM_WORLD;
        full_size = world_size;
        if (strcmp(argv[1], "port") == 0)
            check_port();
        if (strcmp(argv[1], "late") == 0)
            check_late_member();
        if ((is_doomed = is_victim(victims)))
            die_within(LIFE_MICROSECONDS);
        printf("started\n");
    }
    for (;;) {
        shrink();
        if (size_of(comm) < full_size) {
            replace_dead(victims);
            continue;
        }
        int is_done = is_sum_right() && !is_doomed && access(awaited_file, F_OK) == 0;
        if (MPIX_Comm_agree(comm, &is_done) == MPI_SUCCESS && is_done)
            break;
        sleep_microseconds(1000);
    }
    MPI_Get_processor_name(host, &is_on);
    printf("survived on %s\n", host);
    MPI_Comm_free(&comm);
    return test_finish();
}
