/* The processes of an agent's ranks. Each rank leads a process group. The agent adopts orphans, so that it can kill
 * them. If it is killed itself, the kernel kills each group through its lifeline: a pipe whose closing raises SIGKILL.
 */
#include "launcher/agent/ranks.h"

#include "base/children.h"
#include "base/diagnostic.h"
#include "base/memory.h"
#include "base/process.h"
#include "job/link.h"
#include "launcher/image/image.h"
#include "launcher/program/program.h"
#include "launcher/redirect/boundary.h"
#include "launcher/wire/loop.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <search.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

/* For each rank: output, error, the lifeline, the link, and the socket for cards. Spare ones are the agent's own and
 * inherited ones. */
enum { DESCRIPTORS_PER_RANK = 5, SPARE_DESCRIPTORS = 32 };

static const struct local_ranks *locals;
static const char *agent_name;
static pid_t *pids;  /* 0 once reaped */
static void *by_pid; /* a search tree of the elements of `pids` */
static struct process_group {
    pid_t id;
    int lifeline; /* the reading end that its processes inherit; or -1 */
    int64_t pipes[IMAGE_PIPES];
    bool is_held;
} * groups;
static pid_t *keepers; /* of pid namespaces; 0 once reaped */
static size_t keeper_count;
static int started, running;
static struct rlimit users_limit;
static char lifeline[32]; /* the path of a pipe that only the agent writes to, and never does */

enum rank_value { RANK, LOCAL_RANK, SIZE, LOCAL_SIZE, UNIVERSE_SIZE, VALUES };

/* Tutti's names, and those that scripts know from Hydra and from Open MPI. */
static const struct {
    const char *name;
    enum rank_value value;
} names[] = {
    {"TUTTI_RANK", RANK},
    {"TUTTI_SIZE", SIZE},
    {"TUTTI_LOCAL_RANK", LOCAL_RANK},
    {"TUTTI_LOCAL_SIZE", LOCAL_SIZE},
    {"PMI_RANK", RANK},
    {"PMI_SIZE", SIZE},
    {"PMI_ID", RANK},
    {"PMIX_RANK", RANK},
    {"MPI_LOCALRANKID", LOCAL_RANK},
    {"MPI_LOCALNRANKS", LOCAL_SIZE},
    {"OMPI_COMM_WORLD_RANK", RANK},
    {"OMPI_COMM_WORLD_SIZE", SIZE},
    {"OMPI_COMM_WORLD_LOCAL_RANK", LOCAL_RANK},
    {"OMPI_COMM_WORLD_LOCAL_SIZE", LOCAL_SIZE},
    {"OMPI_COMM_WORLD_NODE_RANK", LOCAL_RANK},
    {"OMPI_UNIVERSE_SIZE", UNIVERSE_SIZE},
};

static int values[VALUES];
/* The environments point here, so rewriting these changes them. The last is the link's. */
static char texts[COUNT_OF(names) + 1][96];

void ranks_reserve_descriptors(int count)
{
    struct rlimit limit = process_limit(RLIMIT_NOFILE);
    if (!users_limit.rlim_max)
        users_limit = limit;
    uint64_t needed = (uint64_t)count * DESCRIPTORS_PER_RANK + SPARE_DESCRIPTORS;
    if (limit.rlim_max < needed)
        die("%d rank%s on one host need%s %" PRIu64 " descriptors, but ulimit -Hn allows %" PRIu64
            "; raise that limit or start fewer ranks",
            count, count == 1 ? "" : "s", count == 1 ? "s" : "", needed, (uint64_t)limit.rlim_max);
    process_allow_descriptors(INT_MAX);
}

static void describe_rank(int local_rank)
{
    values[RANK] = locals->ranks[local_rank];
    values[LOCAL_RANK] = local_rank;
    for (size_t i = 0; i < COUNT_OF(names); i++)
        (void)snprintf(texts[i], sizeof *texts, "%s=%d", names[i].name, values[names[i].value]);
    (void)snprintf(texts[COUNT_OF(names)], sizeof *texts, LINK_VARIABLE "=%s:%d", agent_name, values[RANK]);
}

char **ranks_prepare(const struct launch *launch, const struct local_ranks *ranks, const char *link_name)
{
    static char *variables[COUNT_OF(texts) + 1];
    locals = ranks;
    agent_name = link_name;
    pids = allocate_zeroed((size_t)ranks->count, sizeof *pids);
    groups = allocate_zeroed((size_t)ranks->count, sizeof *groups);
    for (int i = 0; i < ranks->count; i++)
        groups[i].lifeline = -1;

    values[SIZE] = launch->map.size;
    values[LOCAL_SIZE] = ranks->count;
    values[UNIVERSE_SIZE] = launch->universe_size;
    describe_rank(0);
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        variables[i] = texts[i];

    int ends[2];
    or_die(pipe2(ends, O_CLOEXEC), "make a pipe");
    close(ends[0]);
    (void)snprintf(lifeline, sizeof lifeline, "/proc/self/fd/%d", ends[1]);
    prctl(PR_SET_CHILD_SUBREAPER, 1); /* qemu-user refuses; then an orphan that leaves its rank's group survives */
    return variables;
}

/* The group has a reading end of its own, whose "ready" signal is made SIGKILL. It becomes ready when the last writer
 * is gone. The parent-death signal serves a rank that closes what it has inherited. */
static void hold_lifeline(int end)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    fcntl(end, F_SETFD, 0);
    fcntl(end, F_SETOWN, -getpid());
    fcntl(end, F_SETSIG, SIGKILL);
    fcntl(end, F_SETFL, O_ASYNC);
}

/* Runs in the agent's memory, so it makes only system calls. posix_spawn can neither bind nor set a lifeline. */
static _Noreturn void become_rank(const struct setup *setup, const int streams[3], const struct cpu_mask *share,
                                  volatile int *error)
{
    setpgid(0, 0);
    hold_lifeline(groups[started].lifeline);
    prctl(PR_SET_PTRACER, (unsigned long)getppid()); /* for kernel copy under Yama; it outlasts exec, but no fork */
    for (int descriptor = 0; descriptor < 3; descriptor++)
        dup2(streams[descriptor], descriptor);
    if (share)
        sched_setaffinity(0, sizeof *share, share->sets);
    setrlimit(RLIMIT_NOFILE, &users_limit);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    struct boundary boundary = {setup->path, setup->command, setup->environment, NULL, false};
    char *const *environment = CROSSED(&boundary);
    if (setup->directory < 0 || fchdir(setup->directory) == 0)
        execve(setup->path, setup->command, environment);
    if (errno == ENOEXEC && setup->as_script)
        execve(*setup->as_script, setup->as_script, environment);
    *error = errno;
    _exit(STATUS_NOT_FOUND);
}

static int compare_pids(const void *left, const void *right)
{
    return *(const pid_t *)left - *(const pid_t *)right;
}

void ranks_adopt(int local_rank, pid_t pid)
{
    groups[local_rank].id = pids[local_rank] = pid;
    or_die(tsearch(&pids[local_rank], &by_pid, compare_pids) ? 0 : -1, "record a rank");
    started = local_rank < started ? started : local_rank + 1;
    running++;
}

int ranks_open_lifeline(int local_rank)
{
    return groups[local_rank].lifeline = open(lifeline, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
}

int ranks_start(const struct setup *setup, const int streams[3], const struct cpu_mask *share)
{
    describe_rank(started);
    for (int stream = 0; stream < 3; stream++)
        groups[started].pipes[stream] = image_pipe_inode(streams[stream]);
    groups[started].pipes[IMAGE_PIPE_LIFELINE] = image_pipe_inode(ranks_open_lifeline(started));
    volatile int error = 0;
    pid_t pid = vfork(); // NOLINT(clang-analyzer-security.insecureAPI.vfork)
    if (pid == 0)
        become_rank(setup, streams, share, &error); // NOLINT(clang-analyzer-unix.Vfork)
    ranks_adopt(started, or_die(pid, "start another rank"));
    return error;
}

pid_t ranks_pid(int local_rank)
{
    return pids[local_rank];
}

int64_t *ranks_pipes(int local_rank)
{
    return groups[local_rank].pipes;
}

bool ranks_hold(int local_rank, bool holds)
{
    bool was_held = groups[local_rank].is_held;
    groups[local_rank].is_held = holds;
    return was_held;
}

void ranks_add_keeper(pid_t keeper)
{
    keepers = reallocate(keepers, keeper_count + 1, sizeof keeper);
    keepers[keeper_count++] = keeper;
}

static pid_t *find_keeper(pid_t pid)
{
    for (size_t i = 0; i < keeper_count; i++)
        if (keepers[i] == pid)
            return &keepers[i];
    return NULL;
}

int ranks_running(void)
{
    return running;
}

void ranks_signal(int signal)
{
    for (int i = 0; i < started; i++)
        if (pids[i] && !(signal == SIGCONT && groups[i].is_held))
            kill(-pids[i], signal);
}

static void kill_group(int descriptor UNUSED, short what UNUSED, void *pid)
{
    if (*(pid_t *)pid)
        kill(-*(pid_t *)pid, SIGKILL);
}

void ranks_end_one(int local_rank, int grace_ms)
{
    if (local_rank < 0 || local_rank >= started || !pids[local_rank])
        return;
    kill(-pids[local_rank], SIGTERM);
    kill(-pids[local_rank], SIGCONT);
    loop_call_after(grace_ms, kill_group, &pids[local_rank]);
}

bool ranks_reap(void (*ended)(int local_rank, int wait_status), void (*other_ended)(pid_t pid, int wait_status))
{
    pid_t pid;
    int status;
    while ((pid = waitpid(-1, &status, WNOHANG)) > 0) {
        pid_t **found = tfind(&pid, &by_pid, compare_pids);
        if (!found) {
            pid_t *keeper = find_keeper(pid);
            if (keeper)
                *keeper = 0;
            other_ended(pid, status);
            continue;
        }
        pid_t *slot = *found;
        tdelete(&pid, &by_pid, compare_pids);
        ended((int)(slot - pids), status);
        *slot = 0;
        running--;
    }
    return pid == 0;
}

bool ranks_lead_group(pid_t group)
{
    for (int i = 0; i < started; i++)
        if (groups[i].id == group)
            return true;
    return false;
}

pid_t *ranks_list_children(size_t *count)
{
    size_t listed;
    pid_t *children = children_of_this_thread(&listed);
    *count = 0;
    for (size_t i = 0; i < listed; i++) {
        /* Only for a child is the number certain: /proc may show another pid namespace. */
        siginfo_t info;
        if (children[i] > 0 && !find_keeper(children[i]) &&
            waitid(P_PID, (id_t)children[i], &info, WEXITED | WNOHANG | WNOWAIT) == 0)
            children[(*count)++] = children[i];
    }
    for (size_t i = 0; i < keeper_count; i++) {
        pid_t *orphans = children_of(keepers[i], &listed, NULL, NULL);
        children = reallocate(children, *count + listed + 1, sizeof *children);
        while (listed)
            children[(*count)++] = orphans[--listed];
        free(orphans);
    }
    return children;
}

void ranks_kill_leaders(void)
{
    for (int i = 0; i < started; i++)
        if (pids[i])
            kill(pids[i], SIGKILL);
}

bool ranks_kill(void)
{
    ranks_signal(SIGKILL);
    bool any = running > 0;
    size_t count;
    pid_t *children = ranks_list_children(&count);
    for (size_t i = 0; i < count; i++)
        any |= kill(children[i], SIGKILL) == 0;
    free(children);
    for (size_t i = 0; i < keeper_count; i++)
        any |= keepers[i] && kill(keepers[i], SIGKILL) == 0;
    return any;
}

void ranks_disarm_lifelines(void)
{
    for (int i = 0; i < started; i++)
        fcntl(groups[i].lifeline, F_SETFL, 0);
}
