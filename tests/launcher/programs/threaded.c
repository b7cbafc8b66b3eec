/* Threads that break their level of support, and twins that keep to it, for tests/launcher/findings.sh. Each argument
 * names one. LEVEL is funneled or serialized, or unset for multiple. */
#include <mpi.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

static MPI_Comm comm, other_comm;
static MPI_Request request;

/* NOLINTBEGIN(clang-analyzer-optin.mpi.MPI-Checker): the mistakes are meant */

static void in_thread(void *(*body)(void *))
{
    pthread_t thread;
    pthread_create(&thread, NULL, body, NULL);
    pthread_join(thread, NULL);
}

/* Runs `body` in another thread while this one is certainly inside a call: in a callback, or a reduction's op. */
static void *(*intruder)(void *);

static int intrude_once(void *state, MPI_Status *status)
{
    (void)state, (void)status;
    void *(*body)(void *) = intruder;
    intruder = NULL;
    if (body)
        in_thread(body);
    return MPI_SUCCESS;
}

static int intrude_on_free(MPI_Comm freed, int key, void *value, void *state)
{
    (void)freed, (void)key, (void)value;
    return intrude_once(state, NULL);
}

static void during_a_call(void *(*body)(void *))
{
    int key;
    intruder = body;
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, intrude_on_free, &key, NULL);
    MPI_Comm_set_attr(comm, key, NULL);
    MPI_Comm_delete_attr(comm, key); /* @inside */
    MPI_Comm_free_keyval(&key);
}

static void *probe(void *unused)
{
    int flag;
    MPI_Iprobe(0, 0, comm, &flag, MPI_STATUS_IGNORE); /* @probe */
    return unused;
}

static void *make_safe_calls(void *unused)
{
    int value;
    MPI_Info info;
    MPI_Is_thread_main(&value);
    MPI_Error_class(MPI_ERR_ARG, &value);
    MPI_Info_create(&info);
    MPI_Info_free(&info);
    return unused;
}

static void open_session(const char *level, MPI_Session *session, MPI_Comm *created)
{
    MPI_Info info;
    MPI_Group group;
    MPI_Info_create(&info);
    MPI_Info_set(info, "thread_level", level);
    MPI_Session_init(info, MPI_ERRORS_ARE_FATAL, session); /* @session */
    MPI_Info_free(&info);
    MPI_Group_from_session_pset(*session, "mpi://SELF", &group);
    MPI_Comm_create_from_group(group, "threads", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, created);
    MPI_Group_free(&group);
}

static void *use_own_session(void *unused)
{
    MPI_Session session;
    MPI_Comm own;
    MPI_Win win;
    open_session("MPI_THREAD_SINGLE", &session, &own);
    MPI_Win_create_dynamic(MPI_INFO_NULL, own, &win);
    MPI_Win_fence(0, win);
    MPI_Win_free(&win);
    MPI_Comm_free(&own);
    MPI_Session_finalize(&session);
    return unused;
}

static void use_foreign_session(void)
{
    MPI_Session session;
    MPI_Comm usual = comm;
    open_session("MPI_THREAD_FUNNELED", &session, &comm);
    in_thread(probe);
    MPI_Comm_free(&comm);
    MPI_Session_finalize(&session);
    comm = usual;
}

static void *wait_too(void *unused)
{
    MPI_Request copy = request;
    int index, flag;
    MPI_Testany(1, &copy, &index, &flag, MPI_STATUS_IGNORE); /* @second-wait */
    return unused;
}

/* The second request stays active while the first one's callback runs. */
static void share_request(void)
{
    MPI_Request requests[2];
    int completed, indices[2];
    MPI_Grequest_start(intrude_once, NULL, NULL, NULL, &requests[0]);
    MPI_Grequest_complete(requests[0]);
    MPI_Irecv(NULL, 0, MPI_INT, 0, 0, MPI_COMM_SELF, &requests[1]);
    request = requests[1];
    intruder = wait_too;
    MPI_Waitsome(2, requests, &completed, indices, MPI_STATUSES_IGNORE); /* @first-wait */
    MPI_Send(NULL, 0, MPI_INT, 0, 0, MPI_COMM_SELF);
    MPI_Wait(&requests[1], MPI_STATUS_IGNORE);
}

static void *start_barrier(void *unused)
{
    MPI_Barrier_init(other_comm, MPI_INFO_NULL, &request); /* @second-collective */
    return unused;
}

static void intrude_on_reduction(void *in, void *out, int *count, MPI_Datatype *type)
{
    (void)in, (void)out, (void)count, (void)type;
    intrude_once(NULL, NULL);
}

static void reduce_beside(MPI_Comm second)
{
    MPI_Op op;
    int value = 0;
    MPI_Op_create(intrude_on_reduction, 1, &op);
    other_comm = second;
    intruder = start_barrier;
    MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, op, comm); /* @first-collective */
    intrude_once(NULL, NULL);                                  /* if only the other rank has run the op */
    MPI_Request_free(&request);
    MPI_Op_free(&op);
}

/* NOLINTEND(clang-analyzer-optin.mpi.MPI-Checker) */

static void *finalize(void *unused)
{
    MPI_Finalize(); /* @finalize */
    return unused;
}

int main(int argc, char **argv)
{
    const char *level = getenv("LEVEL");
    int provided, required = !level                         ? MPI_THREAD_MULTIPLE
                             : !strcmp(level, "serialized") ? MPI_THREAD_SERIALIZED
                                                            : MPI_THREAD_FUNNELED;
    MPI_Init_thread(NULL, NULL, required, &provided); /* @init */
    comm = MPI_COMM_WORLD;
    for (char **way = argv + 1; way < argv + argc; way++) {
        if (!strcmp(*way, "other-thread"))
            in_thread(probe);
        else if (!strcmp(*way, "at-once"))
            during_a_call(probe);
        else if (!strcmp(*way, "safe-calls"))
            during_a_call(make_safe_calls);
        else if (!strcmp(*way, "own-session"))
            during_a_call(use_own_session);
        else if (!strcmp(*way, "foreign-session"))
            use_foreign_session();
        else if (!strcmp(*way, "one-request"))
            share_request();
        else if (!strcmp(*way, "one-communicator"))
            reduce_beside(comm);
        else if (!strcmp(*way, "two-communicators"))
            reduce_beside(MPI_COMM_SELF);
        else if (!strcmp(*way, "finalize"))
            return in_thread(finalize), 0;
        else
            return 2;
    }
    return MPI_Finalize();
}
