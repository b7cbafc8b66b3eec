/* The MPI program that `tutti doctor` runs on the hosts. */
#include "base/diagnostic.h"
#include "base/memory.h"
#include "cli/doctor/probe/probe.h"

#include <errno.h>
#include <mpi.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/uio.h>
#include <unistd.h>

#define WITHOUT_KERNEL_COPY "Large messages are copied twice instead"

static int rank, size;

void answer(enum grade grade, const char *topic, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    printf(PROBE_MARK "%c\t%s\t", grade, topic);
    vprintf(format, arguments);
    va_end(arguments);
    putchar('\n');
    (void)fflush(stdout);
}

/* Whether a setting that is true or false is true, with this host's own files counted. */
static bool is_set(const char *name)
{
    int index, count;
    int64_t value = 0;
    MPI_T_cvar_handle handle;
    MPI_T_cvar_get_index(name, &index);
    MPI_T_cvar_handle_alloc(index, NULL, &handle, &count);
    MPI_T_cvar_read(handle, &value);
    MPI_T_cvar_handle_free(&handle);
    return value;
}

static int ptrace_scope(void)
{
    FILE *file = fopen("/proc/sys/kernel/yama/ptrace_scope", "re");
    if (!file)
        return 0;
    int digit = fgetc(file);
    (void)fclose(file);
    return digit - '0';
}

struct probe_place {
    pid_t pid;
    void *address;
};

/* The library falls back silently, so only trying the system call shows the cause. */
static void check_kernel_copy(struct probe_place peer)
{
    if (!is_set("kernel_copy")) {
        answer(GRADE_OK, "kernel copy", "turned off by the setting kernel_copy");
        return;
    }
    char byte;
    if (process_vm_readv(peer.pid, &(struct iovec){&byte, 1}, 1, &(struct iovec){peer.address, 1}, 1, 0) == 1) {
        answer(GRADE_OK, "kernel copy", "works");
        return;
    }
    int error = errno;
    /* Yama cannot be what keeps a process from its own memory. */
    bool reads_itself = process_vm_readv(getpid(), &(struct iovec){&byte, 1}, 1, &(struct iovec){&rank, 1}, 1, 0) == 1;
    int scope = ptrace_scope();
    if (!reads_itself && prctl(PR_GET_SECCOMP) > 0)
        answer(GRADE_WARNING, "kernel copy",
               "a seccomp filter refuses process_vm_readv. " WITHOUT_KERNEL_COPY "; allow that call in the "
               "container's profile");
    else if (reads_itself && scope > 1) /* at 1, the ranks have named their agent */
        answer(GRADE_WARNING, "kernel copy",
               "Yama's ptrace_scope is %d. " WITHOUT_KERNEL_COPY "; root can allow it with: sysctl "
               "kernel.yama.ptrace_scope=1%s",
               scope, scope == 3 ? " (from 3, only in /etc/sysctl.d and after a reboot)" : "");
    else
        answer(GRADE_WARNING, "kernel copy",
               "process_vm_readv fails: %s. " WITHOUT_KERNEL_COPY "; it needs a kernel with CROSS_MEMORY_ATTACH, and "
               "a security policy that lets a user's processes trace each other",
               strerror(error));
}

/* Rank 0 sends to every other, and learns from an MPI_T counter whether shared memory was used. */
static void check_shared_memory(void)
{
    int index, count;
    unsigned long long bytes = 0;
    MPI_T_pvar_session session;
    MPI_T_pvar_handle counter;
    MPI_T_pvar_get_index("shm_bytes_sent", MPI_T_PVAR_CLASS_AGGREGATE, &index);
    MPI_T_pvar_session_create(&session);
    MPI_T_pvar_handle_alloc(session, index, NULL, &counter, &count);
    MPI_T_pvar_start(session, counter);
    for (int peer = 1; peer < size; peer++)
        MPI_Ssend(&peer, 1, MPI_INT, peer, 0, MPI_COMM_WORLD);
    MPI_T_pvar_read(session, counter, &bytes);
    MPI_T_pvar_session_free(&session);

    struct probe_place peer;
    MPI_Recv(&peer, sizeof peer, MPI_BYTE, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (bytes) {
        answer(GRADE_OK, "shared memory", "works for %d ranks", size);
        check_kernel_copy(peer);
    } else {
        answer(GRADE_WARNING, "shared memory",
               "unused, so ranks here talk over TCP; add shm to the setting transports");
    }
}

static void try_within(void)
{
    MPI_T_init_thread(MPI_THREAD_SINGLE, &(int){0});
    if (rank == 0)
        check_shared_memory();
    else
        MPI_Recv(&(int){0}, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    static struct probe_place own;
    own = (struct probe_place){getpid(), &own};
    if (rank == 1)
        MPI_Send(&own, sizeof own, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
    if (rank < 2)
        measure_speed(rank);
    MPI_T_finalize();
}

static void answer_for_pair(int peer, int error)
{
    char topic[32], text[MPI_MAX_ERROR_STRING] = "";
    (void)snprintf(topic, sizeof topic, "%d %d", rank, peer);
    if (error)
        MPI_Error_string(error, text, &(int){0});
    answer(error ? GRADE_BROKEN : GRADE_OK, topic, "%s", text);
}

/* A send completes only when it has a connection. Nothing is received, so that only the lower rank dials. */
static _Noreturn void try_reaching(void)
{
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Request *requests = allocate((size_t)size, sizeof(MPI_Request));
    for (int peer = 0; peer < size; peer++) {
        requests[peer] = MPI_REQUEST_NULL;
        int error = peer > rank ? MPI_Isend(NULL, 0, MPI_BYTE, peer, 0, MPI_COMM_WORLD, &requests[peer]) : MPI_SUCCESS;
        if (error)
            answer_for_pair(peer, error);
    }
    for (;;) {
        int peer = MPI_UNDEFINED, error = MPI_Waitany(size, requests, &peer, MPI_STATUS_IGNORE);
        if (peer == MPI_UNDEFINED)
            break;
        answer_for_pair(peer, error);
    }
    /* Ranks that may not reach each other cannot agree on an end. The service thread goes on taking connections. */
    for (;;)
        pause();
}

int main(int argc, char **argv)
{
    const char *task = argc > 1 ? argv[1] : "";
    if (strcmp(task, "survey") == 0 && argc > 5) {
        survey_host(argv + 2);
        return 0;
    }
    void (*try)(void) = strcmp(task, "within") == 0 ? try_within : strcmp(task, "reach") == 0 ? try_reaching : NULL;
    if (!try && strcmp(task, "between") != 0)
        die("this program is a part of `tutti doctor`, of Tutti " TUTTI_VERSION "; run that instead");
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (try)
        try();
    else
        measure_speed(rank);
    return MPI_Finalize();
}
