/* Sessions before, beside and after the world model, and from several threads at once.
 * ranks: 1 4
 */
#include "check.h"

#include <pthread.h>
#include <string.h>

enum { THREADS = 3, LARGE = 200000 };

static void check_and_free_info(MPI_Info info, const char *key, const char *expected)
{
    char value[64] = "";
    int room = sizeof value, found;
    MPI_Info_get_string(info, key, &room, value, &found);
    CHECK(strcmp(value, expected) == 0, "%s is \"%s\", not \"%s\"", key, value, expected);
    MPI_Info_free(&info);
}

static MPI_Comm comm_of(MPI_Session session, const char *set, const char *tag)
{
    MPI_Group group;
    MPI_Comm comm;
    MPI_Group_from_session_pset(session, set, &group);
    MPI_Comm_create_from_group(group, tag, MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    MPI_Group_free(&group);
    return comm;
}

/* Calls that were mixed up would give a sum of different tags. */
static void *use_sessions(void *tag)
{
    for (int round = 0; round < scaled(30); round++) {
        MPI_Session session;
        MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
        MPI_Comm comm = comm_of(session, "mpi://WORLD", tag);
        int own = *(unsigned char *)tag + round, sum, size;
        MPI_Comm_size(comm, &size);
        MPI_Allreduce(&own, &sum, 1, MPI_INT, MPI_SUM, comm);
        CHECK_EQUAL(sum, own * size);
        MPI_Comm_free(&comm);
        MPI_Session_finalize(&session);
        CHECK(session == MPI_SESSION_NULL, "the handle was kept");
    }
    return NULL;
}

static void test_threads(void)
{
    static char tags[THREADS][2] = {"a", "b", "c"};
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, use_sessions, tags[i]);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
}

static void test_process_sets(MPI_Session session)
{
    char name[MPI_MAX_PSET_NAME_LEN];
    int count, room = 0, size;
    MPI_Session_get_num_psets(session, MPI_INFO_NULL, &count);
    CHECK_EQUAL(count, 2);
    MPI_Session_get_nth_pset(session, MPI_INFO_NULL, 0, &room, NULL);
    CHECK_EQUAL(room, sizeof "mpi://WORLD");
    room = 4;
    MPI_Session_get_nth_pset(session, MPI_INFO_NULL, 1, &room, name);
    CHECK(strcmp(name, "mpi") == 0, "the name is %s", name);
    MPI_Session_get_nth_pset(session, MPI_INFO_NULL, 1, &room, name);
    MPI_Info info;
    MPI_Session_get_pset_info(session, name, &info);
    check_and_free_info(info, "mpi_size", "1");

    MPI_Comm all = comm_of(session, "mpi://WORLD", "sets"), part;
    MPI_Info_create(&info);
    MPI_Info_set(info, "mpi_pset_name", name);
    MPI_Comm_split_type(all, MPI_COMM_TYPE_RESOURCE_GUIDED, 0, info, &part);
    MPI_Comm_size(part, &size);
    CHECK_EQUAL(size, 1);
    MPI_Comm_free(&part);
    int rank;
    MPI_Comm_rank(all, &rank);
    MPI_Comm_split_type(all, rank ? MPI_COMM_TYPE_RESOURCE_GUIDED : MPI_UNDEFINED, 0, info, &part);
    CHECK_EQUAL(part != MPI_COMM_NULL, rank > 0);
    if (rank)
        MPI_Comm_free(&part);
    MPI_Comm_free(&all);
    MPI_Info_free(&info);
}

static int handled;

static void count_error(MPI_Session *session, int *code, ...)
{
    (void)session;
    handled += *code != MPI_SUCCESS;
}

static void test_levels_and_errors(void)
{
    MPI_Errhandler handler;
    MPI_Session session;
    MPI_Info info;
    MPI_Group group;
    MPI_Comm comm;
    MPI_Session_create_errhandler(count_error, &handler);
    MPI_Info_create(&info);
    MPI_Info_set(info, "thread_level", "many");
    CHECK_ERROR(MPI_Session_init(info, handler, &session), MPI_ERR_INFO_VALUE);
    CHECK_ERROR(MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, NULL), MPI_ERR_ARG);
    MPI_Info_set(info, "thread_level", "MPI_THREAD_FUNNELED");
    MPI_Session_init(info, handler, &session);
    MPI_Errhandler_free(&handler);
    MPI_Info_free(&info);
    MPI_Session_get_info(session, &info);
    check_and_free_info(info, "thread_level", "MPI_THREAD_FUNNELED");
    CHECK_ERROR(MPI_Group_from_session_pset(session, "mpi://NONE", &group), MPI_ERR_ARG);
    CHECK_ERROR(MPI_Session_get_nth_pset(session, MPI_INFO_NULL, 2, &(int){0}, NULL), MPI_ERR_ARG);
    MPI_Session_call_errhandler(session, MPI_ERR_OTHER);
    CHECK_ERROR(MPI_Comm_create_from_group(MPI_GROUP_NULL, "", MPI_INFO_NULL, MPI_ERRORS_RETURN, &comm), MPI_ERR_GROUP);
    CHECK_EQUAL(handled, 4);
    test_process_sets(session);
    MPI_Session_finalize(&session);
}

/* Only the session has a buffer, so a communicator that had lost its session could not send. */
static void test_buffer(void)
{
    static char buffer[LARGE + MPI_BSEND_OVERHEAD], data[LARGE];
    MPI_Session session;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Session_attach_buffer(session, buffer, sizeof buffer);
    MPI_Comm comms[5] = {comm_of(session, "mpi://SELF", "buffer")};
    MPI_Group group, same;
    MPI_Comm_dup(comms[0], &comms[1]);
    MPI_Comm_split(comms[1], 0, 0, &comms[2]);
    MPI_Comm_group(comms[2], &group);
    MPI_Group_union(MPI_GROUP_EMPTY, group, &same);
    MPI_Comm_create_group(comms[2], same, 0, &comms[3]);
    MPI_Graph_create(comms[3], 1, (int[]){0}, (int[]){0}, 1, &comms[4]);
    for (int i = 0; i < LENGTH(comms); i++) {
        data[LARGE - 1] = (char)(i + 1);
        MPI_Bsend(data, LARGE, MPI_CHAR, 0, 0, comms[i]);
        data[LARGE - 1] = 0;
        MPI_Recv(data, LARGE, MPI_CHAR, 0, 0, comms[i], MPI_STATUS_IGNORE);
        CHECK_EQUAL(data[LARGE - 1], i + 1);
        MPI_Session_flush_buffer(session);
        MPI_Comm_free(&comms[i]);
    }
    MPI_Group_free(&group);
    MPI_Group_free(&same);
    MPI_Session_finalize(&session);
}

int main(void)
{
    test_levels_and_errors();
    test_threads();
    test_buffer();

    MPI_Session outlives_world;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &outlives_world);
    MPI_Comm comm = comm_of(outlives_world, "mpi://WORLD", "outlives");
    int flag;
    MPI_Initialized(&flag);
    CHECK_EQUAL(flag, 0);
    test_start();
    MPI_Comm_compare(comm, MPI_COMM_WORLD, &flag);
    CHECK_EQUAL(flag, MPI_CONGRUENT);
    test_threads();
    int status = test_finish();
    MPI_Barrier(comm);
    MPI_Comm_free(&comm);
    MPI_Session_finalize(&outlives_world);
    test_threads();
    return status;
}
