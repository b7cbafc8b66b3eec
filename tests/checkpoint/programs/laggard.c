/* laggard COUNT: random collectives, of which COUNT get a checkpoint while some ranks are inside and others stay away.
 * For the k-th, one makes the file ask.k, and those wait outside MPI for the file done.k. */
#include "../../mpi/shm_collectives.h"

#include <string.h>

enum { COMMS = 3, FIRST_AREA_CALL = 8, LONG = 400000 /* doubles; enough for a pipeline among three hosts */ };
enum { LONG_BCAST = CALLS, LONG_ALLGATHER, USER_OP, BY_HOST, FROM_GROUP, BETWEEN_GROUPS, ALL_CALLS };

static double long_vector[LONG];

static MPI_Comm random_comm(void)
{
    MPI_Comm comm;
    int cut = random_below(2) ? world_size : random_below(world_size), sign = random_below(2) ? 1 : -1;
    MPI_Comm_split(MPI_COMM_WORLD, world_rank < cut, sign * world_rank, &comm);
    return comm;
}

/* Its ranks are those that have this one's host name. */
static MPI_Comm checked_host(MPI_Comm comm, int size)
{
    MPI_Comm host;
    MPI_Comm_split_type(comm, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    char own[MPI_MAX_PROCESSOR_NAME] = "", (*names)[sizeof own] = test_allocate(size * sizeof own);
    int length, members, alike = 0, strangers = 0;
    MPI_Get_processor_name(own, &length);
    MPI_Comm_size(host, &members);
    MPI_Allgather(own, sizeof own, MPI_CHAR, names, sizeof own, MPI_CHAR, comm);
    for (int rank = 0; rank < size; rank++)
        alike += strcmp(names[rank], own) == 0;
    MPI_Allgather(own, sizeof own, MPI_CHAR, names, sizeof own, MPI_CHAR, host);
    for (int rank = 0; rank < members; rank++)
        strangers += strcmp(names[rank], own) != 0;
    CHECK(members == alike && !strangers, "%d members, %d from elsewhere, for %d ranks", members, strangers, alike);
    free(names);
    return host;
}

static void add(void *left, void *right, int *count, MPI_Datatype *type)
{
    (void)type;
    for (int i = 0; i < *count; i++)
        ((double *)right)[i] += ((double *)left)[i];
}

static void check_long(MPI_Comm comm, int rank, int size, int root, bool gathers)
{
    int block = gathers ? LONG / size : LONG;
    fill(long_vector + (gathers ? rank * block : 0), block, rank);
    if (gathers)
        MPI_Allgather(MPI_IN_PLACE, 0, MPI_DOUBLE, long_vector, block, MPI_DOUBLE, comm);
    else
        MPI_Bcast(long_vector, LONG, MPI_DOUBLE, root, comm);
    for (int i = 0; i < (gathers ? block * size : LONG); i += 61)
        CHECK(long_vector[i] == value(gathers ? i / block : root, i % block), "element %d", i);
}

static MPI_Comm made_by(MPI_Comm comm, int rank, int size, int call)
{
    MPI_Comm made;
    if (call == BY_HOST)
        return checked_host(MPI_COMM_WORLD,
                            world_size); /* which has the laggard, so no restart comes after the split */
    if (call == BETWEEN_GROUPS && rank < size / 2 * 2) {
        MPI_Intercomm_create(MPI_COMM_SELF, 0, comm, rank ^ 1, 0, &made);
        return made;
    }
    MPI_Group group;
    MPI_Comm_group(call == FROM_GROUP ? comm : MPI_COMM_SELF, &group);
    MPI_Comm_create_group(comm, group, 0, &made);
    MPI_Group_free(&group);
    return made;
}

static void check_call(MPI_Comm comm, int call, int count, bool in_place)
{
    int rank, size;
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    round_number++;
    if (call < CALLS) {
        check_one(comm, call, count, in_place);
    } else if (call == LONG_BCAST || call == LONG_ALLGATHER) {
        check_long(comm, rank, size, count % size, call == LONG_ALLGATHER);
    } else if (call == USER_OP) {
        MPI_Op op;
        MPI_Op_create(add, false, &op);
        fill(out, count, rank);
        MPI_Allreduce(MPI_IN_PLACE, out, count, MPI_DOUBLE, op, comm);
        check_sums(size, 0, count);
        MPI_Op_free(&op);
    } else {
        MPI_Comm made = made_by(comm, rank, size, call);
        MPI_Barrier(made);
        MPI_Comm_free(&made);
    }
}

static void check_random(MPI_Comm comm, int calls)
{
    static const int counts[] = {12, 12, 1200, MOST};
    int call = random_below(4) ? random_below(calls) : ALLREDUCE;
    int count = random_below(counts[random_below(LENGTH(counts))]);
    check_call(comm, call, count, random_below(2));
}

static void await(const char *prefix, int number)
{
    char name[32];
    (void)snprintf(name, sizeof name, "%s.%d", prefix, number);
    while (access(name, F_OK) != 0)
        sleep_microseconds(2000);
}

/* The others go on until a call holds them up, which need not be the first. The first few times, that is one of those
 * that are hardest to carry over, and only the last rank lags. */
static void check_with_laggards(MPI_Comm comm, int number)
{
    int first = random_below(world_size), others = random_below(2) ? 0 : random_below(1 << world_size);
    static const int hardest[] = {ALLREDUCE, LONG_BCAST, BY_HOST, FROM_GROUP, BETWEEN_GROUPS};
    bool is_chosen = number <= LENGTH(hardest);
    if (is_chosen)
        first = world_size - 1, others = 0;
    for (int i = 0; i < FIRST_AREA_CALL; i++)
        MPI_Barrier(MPI_COMM_WORLD);
    if (world_rank == first) {
        char name[32];
        (void)snprintf(name, sizeof name, "ask.%d", number);
        sleep_microseconds(10000);
        CHECK(fclose(fopen(name, "w")) == 0, "cannot make %s", name);
    }
    if (world_rank == first || others >> world_rank & 1)
        await("done", number);
    if (is_chosen)
        check_call(MPI_COMM_WORLD, hardest[number - 1], 3, true);
    for (int i = 0; i < 3; i++)
        check_random(comm, ALL_CALLS);
    await("done", number);
}

static unsigned long long bytes_sent_within_host(void)
{
    static MPI_T_pvar_session session;
    static MPI_T_pvar_handle handle;
    static int index = -1;
    if (index < 0) {
        int count;
        MPI_T_init_thread(MPI_THREAD_SINGLE, &count);
        MPI_T_pvar_get_index("shm_bytes_sent", MPI_T_PVAR_CLASS_AGGREGATE, &index);
        MPI_T_pvar_session_create(&session);
        MPI_T_pvar_handle_alloc(session, index, NULL, &handle, &count);
        MPI_T_pvar_start(session, handle);
    }
    unsigned long long bytes;
    CHECK_EQUAL(MPI_T_pvar_read(session, handle, &bytes), MPI_SUCCESS);
    return bytes;
}

static void make_barriers(MPI_Comm comm)
{
    for (int i = 0; i < FIRST_AREA_CALL; i++)
        MPI_Barrier(comm);
}

static void split_by_color(MPI_Comm comm)
{
    MPI_Comm_split(comm, 0, 0, &comm);
    MPI_Comm_free(&comm);
}

static void split_by_host(MPI_Comm comm)
{
    MPI_Comm_split_type(comm, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &comm);
    MPI_Comm_free(&comm);
}

/* On a new communicator. The least of several tries leaves out what the library sends now and then. */
static unsigned long long cost_of(void (*calls)(MPI_Comm))
{
    unsigned long long least = ~0ULL;
    for (int i = 0; i < 5; i++) {
        MPI_Comm comm;
        MPI_Comm_dup(MPI_COMM_WORLD, &comm);
        unsigned long long before = bytes_sent_within_host();
        calls(comm);
        unsigned long long sent = bytes_sent_within_host() - before;
        least = sent < least ? sent : least;
        MPI_Comm_free(&comm);
    }
    return least;
}

static void check_nothing_is_sent_for_checkpoints(MPI_Comm host)
{
    int size;
    MPI_Comm_size(host, &size);
    if (size < world_size)
        CHECK_EQUAL(cost_of(make_barriers), 0);
    unsigned long long by_color = cost_of(split_by_color);
    CHECK_EQUAL(cost_of(split_by_host), by_color);
}

/* Ranks that all share a host, or are placed as at first, pass the data through their areas and not in messages,
 * unless each had a host of its own at first. */
static void check_areas_are_back(MPI_Comm comm, MPI_Comm first_host)
{
    MPI_Comm host = checked_host(MPI_COMM_WORLD, world_size);
    int size, first_size, likeness, shares;
    MPI_Comm_size(first_host, &first_size);
    MPI_Comm_size(host, &size);
    MPI_Comm_compare(host, first_host, &likeness);
    MPI_Comm_free(&host);
    shares = (size == world_size && first_size > 1) || (likeness == MPI_CONGRUENT && size > 2);
    for (int i = 0; i < FIRST_AREA_CALL; i++)
        MPI_Allreduce(MPI_IN_PLACE, &shares, 1, MPI_INT, MPI_MIN, comm);
    unsigned long long before = bytes_sent_within_host();
    check_one(comm, ALLGATHER, 2000 * world_size, false);
    unsigned long long sent = bytes_sent_within_host() - before;
    CHECK(!shares || sent < (size == world_size ? 1 : 2000 * sizeof(double) * size), "%llu bytes were sent", sent);
}

int main(int count, char **arguments)
{
    test_start();
    CHECK_EQUAL(count, 2);
    MPI_Comm comms[COMMS] = {MPI_COMM_WORLD, random_comm(), random_comm()}, fresh;
    MPI_Comm first_host = checked_host(MPI_COMM_WORLD, world_size);
    check_nothing_is_sent_for_checkpoints(first_host);
    for (int number = 1; number <= strtol(arguments[1], NULL, 10); number++) {
        MPI_Comm *comm = &comms[random_below(COMMS)];
        if (comm != comms && random_below(2)) { /* so that the checkpoint may fall where the members agree on areas */
            MPI_Comm_free(comm);
            *comm = random_comm();
        }
        for (int calls = FIRST_AREA_CALL - random_below(4); calls > 0; calls--)
            check_random(*comm, ALLREDUCE + 1);
        check_with_laggards(*comm, number);
        for (int i = 0; i < COMMS; i++)
            check_random(comms[i], CALLS);
        check_areas_are_back(MPI_COMM_WORLD, first_host);
        MPI_Comm_dup(MPI_COMM_WORLD, &fresh);
        check_areas_are_back(fresh, first_host);
        MPI_Comm_free(&fresh);
    }
    return test_finish();
}
