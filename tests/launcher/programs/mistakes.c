/* Mistakes for checking mode to find, and correct twins that it must leave alone. Each argument names one, and they run
 * in turn. A comment that starts with @ marks a line for tests/launcher/findings.sh. */
#include <malloc.h>
#include <mpi.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD

static int rank, size;
static int data[1024];

/* NOLINTBEGIN(clang-analyzer-optin.mpi.MPI-Checker): the mistakes are meant */

/* Leaks, leftovers and freed requests. */

static void unfinished_receive(void)
{
    MPI_Request request;
    MPI_Irecv(data + 1000, 1, MPI_INT, MPI_ANY_SOURCE, 9999, WORLD, &request); /* @unfinished */
}

static void combine_nothing(void *in, void *inout, int *count, MPI_Datatype *type)
{
    (void)in, (void)inout, (void)count, (void)type;
}

static void ignore_error(MPI_Comm *comm, int *code, ...)
{
    (void)comm, (void)code;
}

static void leak_each_kind(void)
{
    MPI_Comm comm;
    MPI_Datatype type;
    MPI_Op op;
    MPI_Info info;
    MPI_Errhandler handler;
    MPI_Win win;
    MPI_File file;
    MPI_Request request;
    MPI_Message message;
    int key;
    static void *memory;                   /* so that a sanitizer does not find the leak too */
    MPI_Comm_idup(WORLD, &comm, &request); /* @comm */
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    for (int i = 0; i < 1000; i++)
        MPI_Type_contiguous(2, MPI_INT, &type);                                            /* @type */
    MPI_Op_create(combine_nothing, 1, &op);                                                /* @op */
    MPI_Info_create(&info);                                                                /* @info */
    MPI_Comm_create_errhandler(ignore_error, &handler);                                    /* @handler */
    MPI_Win_allocate(8, 1, MPI_INFO_NULL, WORLD, &memory, &win);                           /* @win */
    MPI_File_open(WORLD, "leaked", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file); /* @file */
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, MPI_COMM_NULL_DELETE_FN, &key, NULL);    /* @key */
    MPI_Alloc_mem(8, MPI_INFO_NULL, &memory);                                              /* @memory */
    MPI_Send_init(data, 1, MPI_INT, 0, 0, WORLD, &request);                                /* @persistent */
    MPI_Isend(data, 0, MPI_INT, 0, 0, MPI_COMM_SELF, &request);                            /* @unmatched */
    MPI_Mprobe(0, 0, MPI_COMM_SELF, &message, MPI_STATUS_IGNORE);                          /* @message */
}

/* Each of these calls gives the same handle as its neighbour. */
static void leak_one_of_two(void)
{
    MPI_Group freed, leaked;
    MPI_Comm_group(WORLD, &freed);
    if (rank != 1)
        MPI_Comm_group(WORLD, &leaked); /* @group */
    MPI_Group_free(&freed);

    MPI_Datatype inner, outer, part;
    MPI_Type_contiguous(2, MPI_INT, &inner);
    MPI_Type_dup(inner, &outer);
    MPI_Type_get_contents(outer, 0, 0, 1, NULL, NULL, &part); /* @contents */
    MPI_Type_free(&inner);
    MPI_Type_free(&outer);

    MPI_Request forgotten, completed;
    MPI_Isend(data, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, &forgotten); /* @forgotten */
    MPI_Isend(data, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, &completed);
    MPI_Wait(&completed, MPI_STATUS_IGNORE);
}

static MPI_Comm late_comm;
static MPI_Info late_info;
static MPI_Datatype late_type;

static int free_in_finalize(MPI_Comm comm, int key, void *value, void *state)
{
    (void)comm, (void)value, (void)state;
    MPI_Comm_free_keyval(&key);
    return MPI_Comm_free(&late_comm);
}

static void free_after_finalize(void)
{
    MPI_Session session;
    MPI_Info_free(&late_info);
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Type_free(&late_type);
    MPI_Session_finalize(&session);
}

static void leak_nothing(void)
{
    int key;
    void *memory;
    MPI_Comm parent;
    MPI_Datatype real, twin;
    MPI_Group empty, groups[2];
    MPI_Errhandler handlers[3];
    MPI_Comm_dup(WORLD, &late_comm);
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, free_in_finalize, &key, NULL);
    MPI_Comm_set_attr(MPI_COMM_SELF, key, NULL);
    MPI_Info_create(&late_info);
    MPI_Type_contiguous(2, MPI_INT, &late_type);
    if (atexit(free_after_finalize))
        abort();
    MPI_Comm_get_parent(&parent);
    MPI_Type_create_f90_real(6, 30, &real);
    MPI_Type_dup(real, &twin);
    MPI_Type_get_contents(twin, 0, 0, 1, NULL, NULL, &real);
    MPI_Type_free(&twin);
    MPI_Comm_get_errhandler(WORLD, &handlers[0]);
    MPI_Comm_create_errhandler(ignore_error, &handlers[1]);
    MPI_Comm_set_errhandler(late_comm, handlers[1]);
    MPI_Comm_get_errhandler(late_comm, &handlers[2]);
    MPI_Comm_group(MPI_COMM_SELF, &groups[0]);
    MPI_Comm_group(MPI_COMM_SELF, &groups[1]);
    MPI_Group_incl(groups[0], 0, NULL, &empty);
    for (int i = 0; i < 2; i++) {
        MPI_Group copy = groups[i];
        MPI_Group_free(&copy);
        MPI_Errhandler_free(&handlers[i + 1]);
    }
    MPI_Alloc_mem(8, MPI_INFO_NULL, &memory);
    MPI_Free_mem(memory);
}

static void leak_in_session(void)
{
    MPI_Session sessions[2];
    MPI_Group leaked, kept;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &sessions[0]);
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &sessions[1]);
    MPI_Group_from_session_pset(sessions[0], "mpi://WORLD", &leaked); /* @session */
    MPI_Group_from_session_pset(sessions[1], "mpi://WORLD", &kept);
    MPI_Session_finalize(&sessions[0]);
    MPI_Group_free(&kept);
    MPI_Session_finalize(&sessions[1]);
}

/* The leak is found at the exit, but not at a child's. */
static void fork_quietly(void)
{
    int status;
    pid_t child = fork();
    if (child == 0)
        exit(0);
    if (waitpid(child, &status, 0) != child || status != 0)
        abort();
}

static void leak_and_fork(void)
{
    MPI_Datatype type;
    MPI_Type_dup(MPI_INT, &type);
    if (atexit(fork_quietly))
        abort();
}

static void free_active_send(void)
{
    MPI_Request request;
    MPI_Isend(NULL, 0, MPI_INT, (rank + 1) % size, 0, WORLD, &request); /* @freed-send */
    MPI_Request_free(&request);                                         /* @send-free */
    MPI_Recv(NULL, 0, MPI_INT, (rank + size - 1) % size, 0, WORLD, MPI_STATUS_IGNORE);
}

static void free_active_receives(void)
{
    static int places[1000];
    for (int tag = 0; tag < 1000; tag++) {
        MPI_Request request;
        MPI_Irecv(places + tag, 1, MPI_INT, rank, tag, WORLD, &request); /* @freed-receive */
        MPI_Request_free(&request);                                      /* @receive-free */
        MPI_Send(data, 1, MPI_INT, rank, tag, WORLD);
    }
}

static void free_active_barrier(void)
{
    MPI_Request request;
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Ibarrier(WORLD, &request); /* @freed-barrier */
    MPI_Request_free(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL);
}

static void free_in_time(void)
{
    MPI_Request request;
    MPI_Irecv(data, 1, MPI_INT, rank, 0, WORLD, &request);
    MPI_Cancel(&request);
    MPI_Request_free(&request);
    MPI_Recv_init(data, 1, MPI_INT, rank, 0, WORLD, &request);
    MPI_Start(&request);
    MPI_Send(data + 1, 1, MPI_INT, rank, 0, WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Request_free(&request);
}

static void ignore_mismatch(void)
{
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Sendrecv(data, 1, MPI_INT, rank, 0, data + 1, 1, MPI_FLOAT, rank, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL);
}

/* How a job goes on after its findings. */

static void crash(void)
{
    if (rank == 0)
        (void)raise(SIGKILL);
}

static void deadlock(void)
{
    MPI_Recv(NULL, 0, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
}

static void idle(void)
{
    pause();
}

static void spawn_mistaken(void)
{
    char program[4096] = "";
    MPI_Comm children;
    if (readlink("/proc/self/exe", program, sizeof program - 1) > 0)
        MPI_Comm_spawn(program, (char *[]){"free-receives", NULL}, 2, MPI_INFO_NULL, 0, WORLD, &children,
                       MPI_ERRCODES_IGNORE);
    MPI_Comm_free(&children);
}

/* Buffers. */

/* One-sided communication. */

static MPI_Win open_window(void *memory, int ints, const char *accumulate_ops)
{
    MPI_Win win;
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "accumulate_ops", accumulate_ops);
    MPI_Win_create(memory, ints * (MPI_Aint)sizeof(int), sizeof(int), info, WORLD, &win); /* @exposed */
    MPI_Info_free(&info);
    return win;
}

/* With one conflict among many operations that have none. */
static void long_epoch(void)
{
    enum { PUTS = 20000 };
    int *memory = calloc((size_t)size * PUTS + 1, sizeof *memory), got;
    MPI_Win win = open_window(memory, size * PUTS + 1, "same_op_no_op");
    MPI_Win_lock_all(0, win);
    for (int i = 0; i < PUTS; i++) {
        MPI_Put(data, 4, MPI_BYTE, 1, 1 + i * size + rank, 1, MPI_INT, win); /* @one-of-many */
        MPI_Accumulate(data, 1, MPI_INT, 1, 0, 1, MPI_INT, rank ? MPI_SUM : MPI_REPLACE, win);
    }
    if (rank == 2)
        MPI_Get(&got, 1, MPI_INT, 1, 301, 1, MPI_INT, win); /* @stray-get */
    MPI_Barrier(WORLD);
    MPI_Win_unlock_all(win);
    MPI_Win_free(&win);
    free(memory);
}

static void accumulate_rules(void)
{
    static int memory[2][4];
    int twice[] = {1, 1}, got;
    MPI_Win usual = open_window(memory[0], 4, "same_op_no_op"), strict = open_window(memory[1], 4, "same_op");
    MPI_Datatype type;
    MPI_Type_create_indexed_block(2, 1, twice, MPI_INT, &type);
    MPI_Type_commit(&type);
    MPI_Win_fence(0, usual);
    MPI_Accumulate(data, 1, MPI_INT, 1, 0, 1, MPI_INT, rank ? MPI_SUM : MPI_MAX, usual); /* @two-ops */
    if (rank == 0)
        MPI_Accumulate(data, 2, MPI_INT, 1, 0, 1, type, MPI_SUM, usual); /* @entries */
    MPI_Win_fence(0, usual);
    MPI_Win_fence(0, strict);
    MPI_Fetch_and_op(data, &got, MPI_INT, 1, 0, rank ? MPI_SUM : MPI_NO_OP, strict); /* @same-op */
    MPI_Win_fence(0, strict);
    MPI_Win_free(&usual);
    MPI_Win_free(&strict);
    MPI_Type_free(&type);
}

static void one_sided_types(void)
{
    static int memory[4];
    MPI_Win win = open_window(memory, 4, "same_op_no_op");
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    MPI_Win_fence(0, win);
    if (rank == 0 && (MPI_Put(data, 2, MPI_INT, 1, 0, 2, MPI_FLOAT, win) == MPI_SUCCESS ||  /* @put-type */
                      MPI_Get(data, 2, MPI_INT, 1, 0, 1, MPI_DOUBLE, win) == MPI_SUCCESS || /* @get-type */
                      MPI_Get(data, 2, MPI_INT, 1, 0, 1, MPI_2INT, win) != MPI_SUCCESS))
        MPI_Abort(WORLD, 3);
    MPI_Win_fence(0, win);
    MPI_Win_free(&win);
}

/* A get is over at its target once its request is complete, and two epochs overlap although messages pass. */
static void passive_order(void)
{
    static int memory[4];
    int got;
    MPI_Request request;
    MPI_Win win = open_window(memory, 4, "same_op_no_op");
    MPI_Win_lock_all(0, win);
    MPI_Rget(&got, 1, MPI_INT, 1, 1 + rank, 1, MPI_INT, win, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Put(data, 1, MPI_INT, 1, 1 + rank, 1, MPI_INT, win);
    if (rank != 1) {
        MPI_Put(data, 1, MPI_INT, 1, 0, 1, MPI_INT, win); /* @unflushed */
        MPI_Sendrecv(NULL, 0, MPI_INT, 2 - rank, 0, NULL, 0, MPI_INT, 2 - rank, 0, WORLD, MPI_STATUS_IGNORE);
    }
    MPI_Win_unlock_all(win);
    MPI_Win_free(&win);
}

static void store_under_lock(void)
{
    static int memory[1];
    int got;
    MPI_Win win = open_window(memory, 1, "same_op_no_op");
    MPI_Win_lock(MPI_LOCK_SHARED, 1, 0, win); /* @shared-lock */
    if (rank == 0)
        MPI_Get(&got, 1, MPI_INT, 1, 0, 1, MPI_INT, win); /* @get-beside-store */
    memory[0]++;
    MPI_Win_unlock(1, win);
    MPI_Win_free(&win);
}

static void pass_by_file(int from, int to)
{
    if (rank == from && symlink("done", "turn") != 0)
        MPI_Abort(WORLD, 3);
    while (rank == to && unlink("turn") != 0)
        usleep(1000);
}

/* A correct program, in which a file orders two puts, and a rank answers a flag that it has polled by loads. */
static void order_outside_mpi(void)
{
    int *memory, one = 1;
    MPI_Win win;
    MPI_Win_allocate(2 * sizeof(int), sizeof(int), MPI_INFO_NULL, WORLD, &memory, &win);
    memory[1] = 0;
    MPI_Win_lock_all(0, win);
    MPI_Barrier(WORLD);
    for (int turn = 0; turn <= 2; turn += 2) {
        if (rank == turn) {
            MPI_Put(&one, 1, MPI_INT, 1, 0, 1, MPI_INT, win); /* @in-turn */
            MPI_Win_flush(1, win);
        }
        if (turn == 0)
            pass_by_file(0, 2);
    }
    MPI_Barrier(WORLD);
    if (rank == 0)
        MPI_Put(&one, 1, MPI_INT, 1, 1, 1, MPI_INT, win);
    for (int seen = 0; rank == 1 && !seen; MPI_Win_sync(win))
        seen = *(volatile int *)&memory[1];
    if (rank == 1)
        MPI_Put(data, 1, MPI_INT, 1, 1, 1, MPI_INT, win);
    MPI_Barrier(WORLD);
    MPI_Win_unlock_all(win);
    MPI_Win_free(&win);
}

/* Once the checker's tables are full, more operations in an epoch take no more memory. */
static void endless_epoch(void)
{
    enum { PUTS = 140000 };
    int *memory = calloc(PUTS, 2 * sizeof *memory);
    size_t used[2];
    MPI_Win win = open_window(memory, 2 * PUTS, "same_op_no_op");
    MPI_Win_lock(MPI_LOCK_SHARED, 1, 0, win);
    for (int half = 0; half < 2; half++) {
        for (int i = 0; i < PUTS && rank == 0; i++)
            MPI_Put(data, 1, MPI_INT, 1, half * PUTS + i, 1, MPI_INT, win);
        used[half] = mallinfo2().uordblks;
    }
    if (rank == 0 && used[1] > used[0] + (24 << 20))
        MPI_Abort(WORLD, 3);
    MPI_Win_unlock(1, win);
    MPI_Win_free(&win);
    free(memory);
}

static void exposed_memory_freed(void)
{
    void *memory;
    MPI_Alloc_mem(16, MPI_INFO_NULL, &memory);
    MPI_Win win = open_window(memory, 4, "same_op_no_op");
    MPI_Free_mem(memory); /* @free-mem */
    MPI_Win_free(&win);
}

/* Types and wildcards. */

/* NOLINTEND(clang-analyzer-optin.mpi.MPI-Checker) */

static const struct way {
    const char *name;
    void (*run)(void);
} ways[] = {
    /* Leaks, leftovers and freed requests. */
    {"unfinished-receive", unfinished_receive},
    {"leak-each-kind", leak_each_kind},
    {"leak-one-of-two", leak_one_of_two},
    {"leak-nothing", leak_nothing},
    {"leak-in-session", leak_in_session},
    {"leak-and-fork", leak_and_fork},
    {"free-send", free_active_send},
    {"free-receives", free_active_receives},
    {"free-barrier", free_active_barrier},
    {"free-in-time", free_in_time},
    {"ignore-mismatch", ignore_mismatch},
    {"crash", crash},
    {"deadlock", deadlock},
    {"idle", idle},
    {"spawn", spawn_mistaken},

    /* Buffers. */

    /* One-sided communication. */
    {"long-epoch", long_epoch},
    {"accumulate-rules", accumulate_rules},
    {"one-sided-types", one_sided_types},
    {"passive-order", passive_order},
    {"order-outside-mpi", order_outside_mpi},
    {"endless-epoch", endless_epoch},
    {"store-under-lock", store_under_lock},
    {"exposed-memory-freed", exposed_memory_freed},

    /* Types and wildcards. */
};

int main(int argc, char **argv)
{
    int provided;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &provided);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    for (int i = 1; i < argc; i++) {
        const struct way *way = ways;
        while (strcmp(way->name, argv[i]) != 0)
            if (++way == ways + sizeof ways / sizeof *ways)
                MPI_Abort(WORLD, 2);
        way->run();
        MPI_Barrier(WORLD);
    }
    MPI_Finalize(); /* @finalize */
    return 0;
}
