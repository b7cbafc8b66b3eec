/* outlasts_hosts GATE: the ranks exchange checked messages, and shrink their communicator after each failure, until
 * the file GATE exists. Each prints "RANK step NUMBER" for every step, "RANK among RANKS" for every communicator, and
 * "RANK ends STEPS" once it has finalized. With the variable SPAWN_ON, a child on that host is the last rank. */
#include <mpi.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { WORDS = 40000, SUCCEEDED = 1, MAY_END = 2, NAP_US = 5000 };

static MPI_Comm everyone;
static int own;

static void require(bool condition, const char *complaint)
{
    if (condition)
        return;
    fprintf(stderr, "rank %d: %s\n", own, complaint);
    exit(99);
}

static void print_members(MPI_Comm comm)
{
    MPI_Group group, world;
    int size;
    MPI_Comm_group(comm, &group);
    MPI_Comm_group(everyone, &world);
    MPI_Group_size(group, &size);
    printf("%d among", own);
    for (int rank = 0, member; rank < size; rank++) {
        MPI_Group_translate_ranks(group, 1, &rank, world, &member);
        printf(" %d", member);
    }
    printf("\n");
    MPI_Group_free(&group);
    MPI_Group_free(&world);
}

/* The distance changes, so new pairs need each other's cards. Every other message takes a rendezvous. */
static bool exchange(MPI_Comm comm, int step)
{
    static int sent[WORDS], received[WORDS];
    int rank, size, count = step % 2 ? WORDS : 10;
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    int to = (rank + step) % size, from = (rank + size - step % size) % size;
    for (int i = 0; i < count; i++)
        sent[i] = step + i * (rank + 1);
    if (MPI_Sendrecv(sent, count, MPI_INT, to, 0, received, count, MPI_INT, from, 0, comm, MPI_STATUS_IGNORE))
        return false;
    for (int i = 0; i < count; i++)
        require(received[i] == step + i * (from + 1), "a message is wrong");
    return true;
}

static MPI_Comm merge_with_child(char **argv, const char *host)
{
    MPI_Comm parent, inter, merged;
    MPI_Comm_get_parent(&parent);
    inter = parent;
    if (parent == MPI_COMM_NULL) {
        MPI_Info info;
        MPI_Info_create(&info);
        MPI_Info_set(info, "host", host);
        MPI_Comm_spawn(argv[0], argv + 1, 1, info, 0, MPI_COMM_WORLD, &inter, MPI_ERRCODES_IGNORE);
        MPI_Info_free(&info);
    }
    MPI_Intercomm_merge(inter, parent != MPI_COMM_NULL, &merged);
    return merged;
}

int main(int argc, char **argv)
{
    MPI_Comm comm;
    MPI_Init(&argc, &argv);
    const char *host = getenv("SPAWN_ON");
    everyone = host ? merge_with_child(argv, host) : MPI_COMM_WORLD;
    MPI_Comm_rank(everyone, &own);
    MPI_Comm_set_errhandler(everyone, MPI_ERRORS_RETURN);
    require(MPIX_Comm_shrink(everyone, &comm) == MPI_SUCCESS, "cannot shrink the world");
    print_members(comm);
    int step = 0;
    for (int flags = 0; flags != (SUCCEEDED | MAY_END); step++) {
        printf("%d step %d\n", own, step);
        flags = (exchange(comm, step) ? SUCCEEDED : 0) | (access(argv[1], F_OK) == 0 ? MAY_END : 0);
        if (!(flags & SUCCEEDED))
            MPIX_Comm_revoke(comm);
        if (MPIX_Comm_agree(comm, &flags) != MPI_SUCCESS || !(flags & SUCCEEDED)) {
            MPI_Comm former = comm;
            require(MPIX_Comm_shrink(former, &comm) == MPI_SUCCESS, "cannot shrink");
            MPI_Comm_free(&former);
            print_members(comm);
            flags = 0;
        }
        usleep(NAP_US);
    }
    MPI_Comm_free(&comm);
    MPI_Finalize();
    printf("%d ends %d\n", own, step);
    return 0;
}
