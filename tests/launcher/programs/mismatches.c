/* Calls that do not match, races for wildcards, and their correct twins, on three ranks or more. Each argument names
 * one. A comment that starts with @ marks a line for tests/launcher/mismatches.sh. */
#include "require.h"

#include <mpi-ext.h>
#include <mpi.h>
#include <string.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define IGNORE MPI_STATUS_IGNORE

enum { MOST_RANKS = 8 };

static int size, out[1024], in[1024];
static int ones[MOST_RANKS], twos[MOST_RANKS], places[MOST_RANKS];
static MPI_Datatype int_float, float_int, own_type; /* the last is MPI_FLOAT on rank 2, and otherwise MPI_INT */
static MPI_Request request;

static void gives(int error, int expected)
{
    MPI_Error_class(error, &error);
    require(error == expected, "a call has the wrong outcome");
}

static MPI_Datatype pair_of(MPI_Datatype first, MPI_Datatype second)
{
    MPI_Datatype type;
    MPI_Type_create_struct(2, ones, (MPI_Aint[]){0, 4}, (MPI_Datatype[]){first, second}, &type);
    MPI_Type_commit(&type);
    return type;
}

/* NOLINTBEGIN(clang-analyzer-optin.mpi.MPI-Checker): it knows too few of these calls */
static void messages(void)
{
    MPI_Message message;
    if (rank == 0) {
        MPI_Send(out, 1, MPI_INT, 2, 0, WORLD);                /* @send */
        MPI_Bsend(out, 2, MPI_BYTE, 2, 1, WORLD);              /* @bsend */
        MPI_Send_init(out, 1, MPI_INT, 2, 2, WORLD, &request); /* @send-init */
        for (int round = 0; round < 2; round++) {
            MPI_Start(&request);
            MPI_Wait(&request, IGNORE);
        }
        MPI_Request_free(&request);
    } else if (rank == 2) {
        MPI_Irecv(in, 1, MPI_FLOAT, 0, 0, WORLD, &request); /* @irecv */
        gives(MPI_Wait(&request, IGNORE), MPI_ERR_TYPE);
        MPI_Mprobe(0, 1, WORLD, &message, IGNORE);
        gives(MPI_Mrecv(in, 1, MPI_BYTE, &message, IGNORE), MPI_ERR_TRUNCATE); /* @mrecv */
        MPI_Recv_init(in, 1, MPI_FLOAT, 0, 2, WORLD, &request);                /* @recv-init */
        for (int round = 0; round < 2; round++) {
            MPI_Start(&request);
            gives(MPI_Wait(&request, IGNORE), MPI_ERR_TYPE);
        }
        MPI_Request_free(&request);
    }
}

static void run_partitions(int expected)
{
    MPI_Start(&request);
    if (rank == 0)
        MPI_Pready_range(0, 1, request);
    gives(MPI_Wait(&request, IGNORE), rank ? expected : MPI_SUCCESS);
    MPI_Request_free(&request);
}

static void partitions(void)
{
    for (int tag = 0; tag < 3 && rank == 0; tag++) {
        MPI_Psend_init(out, 2, 2, MPI_INT, 1, tag, WORLD, MPI_INFO_NULL, &request); /* @psend */
        run_partitions(MPI_SUCCESS);
    }
    if (rank != 1)
        return;
    MPI_Precv_init(in, 1, 2, MPI_2INT, 0, 0, WORLD, MPI_INFO_NULL, &request);
    run_partitions(MPI_SUCCESS);
    MPI_Precv_init(in, 3, 2, MPI_INT, 0, 1, WORLD, MPI_INFO_NULL, &request); /* @longer */
    run_partitions(MPI_ERR_TRUNCATE);
    MPI_Precv_init(in, 4, 1, MPI_FLOAT, 0, 2, WORLD, MPI_INFO_NULL, &request); /* @floats */
    run_partitions(MPI_ERR_TYPE);
}

static void uneven(void)
{
    MPI_Datatype mix = rank == 2 ? float_int : int_float, types[MOST_RANKS];
    gives(MPI_Gatherv(out, 1, mix, in, ones, places, int_float, 1, WORLD), MPI_ERR_TYPE);    /* @gatherv */
    gives(MPI_Scatterv(out, ones, places, int_float, in, 1, mix, 0, WORLD), MPI_ERR_TYPE);   /* @scatterv */
    gives(MPI_Allgatherv(out, 1, mix, in, ones, places, int_float, WORLD), MPI_ERR_TYPE);    /* @allgatherv */
    MPI_Ialltoallv(out, ones, places, MPI_INT, in, ones, places, own_type, WORLD, &request); /* @ialltoallv */
    gives(MPI_Wait(&request, IGNORE), MPI_ERR_TYPE);
    for (int i = 0; i < size; i++)
        types[i] = rank == 1 && i == 2 ? MPI_SHORT : MPI_INT;
    gives(MPI_Alltoallw(out, ones, places, types, in, ones, places, types, WORLD), MPI_ERR_TRUNCATE); /* @alltoallw */
    int shares[MOST_RANKS] = {rank == 2, rank != 2};
    gives(MPI_Reduce_scatter(out, in, shares, MPI_INT, MPI_SUM, WORLD), MPI_ERR_TRUNCATE); /* @shares */
}

/* Along a line, each rank's blocks go one way as integers, and the other way as mixes. */
static void neighbours(void)
{
    MPI_Comm line;
    MPI_Cart_create(WORLD, 1, &size, (int[]){0}, 0, &line);
    MPI_Aint at[] = {0, 8};
    MPI_Datatype sent[] = {MPI_2INT, int_float}, received[] = {int_float, MPI_2INT};
    gives(MPI_Neighbor_alltoallw(out, ones, at, sent, in, ones, at, received, line), MPI_SUCCESS);
    MPI_Neighbor_allgather_init(out, 1, MPI_INT, in, 1, own_type, line, MPI_INFO_NULL, &request); /* @neighbours */
    for (int round = 0; round < 2; round++) {
        MPI_Start(&request);
        gives(MPI_Wait(&request, IGNORE), MPI_ERR_TYPE);
    }
    MPI_Request_free(&request);
    MPI_Comm_free(&line);
}

/* Rank 2 faces the others. */
static void two_groups(void)
{
    MPI_Comm group, both;
    MPI_Datatype other = rank == 2 ? MPI_INT : MPI_FLOAT;
    MPI_Comm_split(WORLD, rank == 2, 0, &group);
    MPI_Intercomm_create(group, 0, WORLD, rank == 2 ? 0 : 2, 0, &both);
    int sent = rank == 2 ? 2 : 1, root = rank == 2 ? 0 : rank ? MPI_PROC_NULL : MPI_ROOT;
    gives(MPI_Allgather(out, sent, own_type, in, 3 - sent, other, both), MPI_SUCCESS);
    gives(MPI_Alltoallv(out, ones, places, own_type, in, ones, places, other, both), MPI_SUCCESS);
    gives(MPI_Gatherv(out, 1, int_float, in, ones, places, int_float, root, both), MPI_SUCCESS);
    gives(MPI_Allgather(out, 1, own_type, in, 1, MPI_INT, both), MPI_ERR_TYPE); /* @inter-allgather */
    gives(MPI_Alltoall(out, 1, MPI_INT, in, 1, own_type, both), MPI_ERR_TYPE);  /* @inter-alltoall */
    MPI_Comm_free(&both);
    MPI_Comm_free(&group);
}

static void order(void)
{
    MPI_Comm copy;
    if (rank == 2)
        gives(MPI_Comm_dup(WORLD, &copy), MPI_ERR_NOT_SAME); /* @dup */
    else
        gives(MPI_Barrier(WORLD), MPI_ERR_NOT_SAME); /* @barrier */
    if (rank == 1)
        gives(MPI_Cart_create(WORLD, 1, &size, ones, 0, &copy), MPI_ERR_NOT_SAME); /* @cart */
    else if (rank == 2)
        gives(MPI_Comm_create(WORLD, MPI_GROUP_EMPTY, &copy), MPI_ERR_NOT_SAME);
    else
        gives(MPI_Comm_dup(WORLD, &copy), MPI_ERR_NOT_SAME);
    MPI_Comm_idup(WORLD, &copy, &request);
    gives(MPI_Wait(&request, IGNORE), MPI_SUCCESS);
    gives(MPI_Barrier(copy), MPI_SUCCESS);
    MPI_Comm_free(&copy);
    gives(MPI_Allgather(out, 2, MPI_INT, in, 1, MPI_INT, MPI_COMM_SELF), MPI_ERR_TRUNCATE); /* @own-sizes */
}

static int refuse_copy(MPI_Comm comm, int key, void *state, void *value, void *copy, int *is_copied)
{
    (void)comm, (void)key, (void)state, (void)value, (void)copy;
    *is_copied = 0;
    return rank == 1 ? MPI_ERR_OTHER : MPI_SUCCESS;
}

static void refused_copy(void)
{
    int key;
    MPI_Comm copy;
    MPI_Comm_create_keyval(refuse_copy, MPI_COMM_NULL_DELETE_FN, &key, NULL);
    MPI_Comm_set_attr(WORLD, key, NULL);
    gives(MPI_Comm_idup(WORLD, &copy, &request), rank == 1 ? MPI_ERR_OTHER : MPI_SUCCESS);
    if (rank != 1) {
        gives(MPI_Wait(&request, IGNORE), MPI_SUCCESS);
        MPI_Comm_free(&copy);
    }
    MPI_Comm_delete_attr(WORLD, key);
    MPI_Comm_free_keyval(&key);
}

static void agreeing(void)
{
    int some[MOST_RANKS];
    for (int i = 0; i < size; i++)
        some[i] = rank != 2 && i != 2;
    gives(MPI_Alltoallv(out, some, places, own_type, in, some, places, own_type, WORLD), MPI_SUCCESS);
    gives(MPI_Alltoallv(out, twos, places, MPI_INT, in, ones, places, MPI_2INT, WORLD), MPI_SUCCESS);
    gives(MPI_Alltoallv(MPI_IN_PLACE, NULL, NULL, MPI_DATATYPE_NULL, in, ones, places, int_float, WORLD), MPI_SUCCESS);
    gives(MPI_Allgatherv(out, 8, MPI_PACKED, in, ones, places, int_float, WORLD), MPI_SUCCESS);
    gives(MPI_Gatherv(rank ? out : MPI_IN_PLACE, 1, rank ? int_float : MPI_CHAR, in, ones, places, int_float, 0, WORLD),
          MPI_SUCCESS);
}

static void both_there(void)
{
    if (rank == 1 || rank == 2)
        MPI_Bsend(out, 1, MPI_INT, 0, rank, WORLD); /* @early */
    if (rank != 0)
        return;
    MPI_Probe(1, 1, WORLD, IGNORE);
    MPI_Probe(2, 2, WORLD, IGNORE);
    MPI_Probe(MPI_ANY_SOURCE, 2, WORLD, IGNORE);
    MPI_Probe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, IGNORE); /* @probe */
    for (int i = 0; i < 2; i++)
        MPI_Recv(in, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, IGNORE); /* @either */
}

/* These two order the ranks behind MPI's back. */
static void signal_match(const char *name)
{
    FILE *file = fopen(name, "w");
    require(file && fclose(file) == 0, "cannot make a file");
}

static void await_match(const char *name)
{
    while (unlink(name) != 0)
        usleep(1000);
}

static void late(void)
{
    if (rank == 0) {
        MPI_Irecv(in, 1, MPI_INT, MPI_ANY_SOURCE, 3, WORLD, &request); /* @first */
        MPI_Wait(&request, IGNORE);
        signal_match("late");
        MPI_Recv(in, 1, MPI_INT, 2, 3, WORLD, IGNORE);
    } else if (rank == 1) {
        MPI_Send(out, 1, MPI_INT, 0, 3, WORLD); /* @punctual */
    } else if (rank == 2) {
        await_match("late");
        MPI_Ssend(out, 1, MPI_INT, 0, 3, WORLD); /* @late */
    }
    MPI_Barrier(WORLD); /* A tail call would have its caller's line. */
}

/* The late message would have gone to an earlier receive, which is cancelled before it comes. */
static void shadowed(void)
{
    if (rank == 0) {
        MPI_Irecv(in + 1, 1, MPI_INT, 2, 4, WORLD, &request);
        MPI_Recv(in, 1, MPI_INT, MPI_ANY_SOURCE, 4, WORLD, IGNORE);
        MPI_Cancel(&request);
        MPI_Wait(&request, IGNORE);
        signal_match("shadowed");
        MPI_Recv(in, 1, MPI_INT, 2, 4, WORLD, IGNORE);
    } else if (rank <= 2) {
        if (rank == 2)
            await_match("shadowed");
        MPI_Send(out, 1, MPI_INT, 0, 4, WORLD);
    }
}

static void relay(int from, int to)
{
    if (rank == from)
        MPI_Bsend(NULL, 0, MPI_INT, to, 6, WORLD);
    if (rank == to)
        MPI_Recv(NULL, 0, MPI_INT, from, 6, WORLD, IGNORE);
}

/* Random ranks send to random wildcards, but the news of each match takes a random way to the next sender. */
static void chained(void)
{
    unsigned seed = 23;
    for (int round = 0, sender = 0; round < 200; round++) {
        int receiver = rand_r(&seed) % size, is_synchronous = rand_r(&seed) % 2;
        if (rank == receiver)
            MPI_Irecv(in, 1, MPI_INT, MPI_ANY_SOURCE, 5, WORLD, &request);
        if (rank == sender)
            (is_synchronous ? MPI_Ssend : MPI_Bsend)(out, 1, MPI_INT, receiver, 5, WORLD);
        if (!is_synchronous)
            MPI_Wait(&request, IGNORE);
        int holder = is_synchronous ? sender : receiver;
        for (int hops = rand_r(&seed) % 3; hops >= 0; hops--, holder = sender) {
            sender = rand_r(&seed) % size;
            if (rand_r(&seed) % 4)
                relay(holder, sender);
            else
                MPI_Bcast(in + 1, 1, MPI_INT, holder, WORLD);
        }
        MPI_Wait(&request, IGNORE);
    }
}

/* Rank 2 sends only once `tell` has passed on the news that the message of rank 1 is matched. */
static void in_turn(void (*tell)(void))
{
    if (rank == 0)
        MPI_Recv(in, 1, MPI_INT, MPI_ANY_SOURCE, 7, WORLD, IGNORE);
    if (rank == 1)
        MPI_Bsend(out, 1, MPI_INT, 0, 7, WORLD);
    tell();
    if (rank == 2)
        MPI_Bsend(out, 1, MPI_INT, 0, 7, WORLD);
    if (rank == 0)
        MPI_Recv(in, 1, MPI_INT, 2, 7, WORLD, IGNORE);
}

static void agree(void)
{
    MPIX_Comm_agree(WORLD, &(int){1});
}

static void after_agreement(void)
{
    in_turn(agree);
}

static MPI_Win window;

static void raise_flag(void)
{
    int flag = rank != 2;
    if (rank == 0)
        MPI_Accumulate(ones, 1, MPI_INT, 2, 0, 1, MPI_INT, MPI_REPLACE, window);
    MPI_Win_flush(2, window);
    while (!flag) {
        MPI_Fetch_and_op(NULL, &flag, MPI_INT, 2, 0, MPI_NO_OP, window);
        MPI_Win_flush(2, window);
    }
}

static void after_flag(void)
{
    int *flag;
    MPI_Win_allocate(sizeof *flag, 1, MPI_INFO_NULL, WORLD, &flag, &window);
    *flag = 0;
    MPI_Barrier(WORLD);
    MPI_Win_lock_all(0, window);
    in_turn(raise_flag);
    MPI_Win_unlock_all(window);
    MPI_Win_free(&window);
}
/* NOLINTEND(clang-analyzer-optin.mpi.MPI-Checker) */

static const struct way {
    const char *name;
    void (*run)(void);
} ways[] = {{"messages", messages},     {"partitions", partitions},    {"uneven", uneven},
            {"neighbours", neighbours}, {"two-groups", two_groups},    {"order", order},
            {"agreeing", agreeing},     {"both-there", both_there},    {"late", late},
            {"shadowed", shadowed},     {"chained", chained},          {"after-agreement", after_agreement},
            {"after-flag", after_flag}, {"refused-copy", refused_copy}};

int main(int argc, char **argv)
{
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    require(size >= 3 && size <= MOST_RANKS, "the number of ranks does not suit");
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
    for (int i = 0; i < MOST_RANKS; i++) {
        ones[i] = 1;
        twos[i] = 2;
        places[i] = 8 * i;
    }
    request = MPI_REQUEST_NULL;
    own_type = rank == 2 ? MPI_FLOAT : MPI_INT;
    int_float = pair_of(MPI_INT, MPI_FLOAT);
    float_int = pair_of(MPI_FLOAT, MPI_INT);
    for (int i = 1; i < argc; i++) {
        const struct way *way = ways;
        while (strcmp(way->name, argv[i]) != 0)
            require(++way < ways + sizeof ways / sizeof *ways, "no such way");
        way->run();
        gives(MPI_Barrier(WORLD), MPI_SUCCESS);
    }
    MPI_Type_free(&int_float);
    MPI_Type_free(&float_int);
    MPI_Finalize();
    return 0;
}
