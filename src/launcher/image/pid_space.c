/* Makes pid namespaces, and is their process 1. */
#include "launcher/image/pid_space.h"

#include "base/memory.h"
#include "base/process.h"
#include "launcher/wire/loop.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static bool write_file(const char *path, char *text)
{
    int file = open(path, O_WRONLY | O_CLOEXEC);
    bool is_written = file >= 0 && write(file, text, strlen(text)) > 0;
    int error = errno;
    close(file);
    free(text);
    errno = error;
    return is_written;
}

bool pid_space_enter_user_namespace(void)
{
    unsigned user = geteuid(), group = getegid();
    for (int naps = 0; naps < 1000 && process_status(0, "Threads:") > 1; naps++)
        usleep(1000); /* a thread still counts for a moment after it has been joined */
    return unshare(CLONE_NEWUSER) == 0 && write_file("/proc/self/setgroups", duplicate_text("deny")) &&
           write_file("/proc/self/uid_map", format_text("%u %u 1", user, user)) &&
           write_file("/proc/self/gid_map", format_text("%u %u 1", group, group));
}

/* Inside a user namespace, the others are already hidden behind the overflow id. */
bool pid_space_would_hide_groups(void)
{
    enum { OVERFLOW_GROUP = 65534 };
    int count = getgroups(0, NULL);
    gid_t *groups = allocate((size_t)count + 1, sizeof *groups);
    for (count = getgroups(count, groups); count > 0; count--)
        if (groups[count - 1] != getegid() && groups[count - 1] != OVERFLOW_GROUP)
            break;
    free(groups);
    return count > 0;
}

/* As fork, with flags. The order of the other arguments differs between architectures, but they are all zero. */
static pid_t fork_with(long flags)
{
    return (pid_t)syscall(SYS_clone, flags | SIGCHLD, 0L, 0L, 0L, 0L);
}

static int compare_pids(const void *left, const void *right)
{
    return *(const pid_t *)left - *(const pid_t *)right;
}

/* The pid after which the most are free. */
static pid_t find_widest_gap(const pid_t *sorted, size_t count)
{
    char text[16] = "";
    int file = open("/proc/sys/kernel/pid_max", O_RDONLY | O_CLOEXEC);
    pid_t limit = read(file, text, sizeof text - 1) > 0 ? (pid_t)strtol(text, NULL, 10) : 0, best = 1, width = 0;
    close(file);
    for (size_t i = 0; i <= count; i++) {
        pid_t start = i ? sorted[i - 1] : 1, end = i < count && sorted[i] < limit ? sorted[i] : limit;
        if (end - start > width) {
            width = end - start;
            best = start;
        }
    }
    return best + width / 16; /* clear of the last CRIU, whose pid lives on as the ranks' session */
}

static _Noreturn void keep(int orders)
{
    sigset_t children;
    sigemptyset(&children);
    sigaddset(&children, SIGCHLD);
    struct pollfd watched[] = {{orders, POLLIN, 0}, {signalfd(-1, &children, 0), POLLIN, 0}};
    for (int order = -1;;) {
        pid_t orphan;
        while ((orphan = waitpid(-1, NULL, WNOHANG)) > 0)
            continue;
        if (orphan < 0 && order >= 0)
            _exit(0);
        poll(watched, COUNT_OF(watched), -1);
        struct signalfd_siginfo signal;
        if (watched[1].revents && read(watched[1].fd, &signal, sizeof signal) < 0)
            _exit(1);
        if (watched[0].revents && read(orders, &order, sizeof order) <= 0)
            _exit(0);
        if (order == PID_SPACE_OUTLIVE)
            watched[0].fd = -1;
    }
}

/* For the keeper's time_for_children. Offsets count from the first namespace, and start as those of this one. */
static bool advance_clocks(int64_t seconds)
{
    enum { NEW_TIME_NAMESPACE = 0x80 }; /* CLONE_NEWTIME, which older headers lack */
    char old[128] = "", *offsets = NULL, *rest;
    int file = unshare(NEW_TIME_NAMESPACE) == 0 ? open("/proc/self/timens_offsets", O_RDONLY | O_CLOEXEC) : -1;
    if (read(file, old, sizeof old - 1) <= 0)
        return false;
    for (char *line = strtok_r(old, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
        int length = (int)strcspn(line, " ");
        append_text(&offsets, "%.*s %lld 0\n", length, line, strtoll(line + length, NULL, 10) + seconds);
    }
    return offsets && write_file("/proc/self/timens_offsets", offsets);
}

/* Mounts that are made outside later, as by an automounter, still show inside. */
static _Noreturn void become_keeper(int orders, int lifeline, const struct pid_space_needs *needs)
{
    process_block_signals();
    prctl(PR_SET_NAME, "tutti-keeper");
    bool is_ready =
        mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) == 0 &&
        mount("proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL) == 0 &&
        write_file("/proc/sys/kernel/ns_last_pid", format_text("%d", find_widest_gap(needs->pids, needs->count))) &&
        (!needs->clock_lead || advance_clocks(needs->clock_lead));
    int error = is_ready ? 0 : errno;
    dup2(orders, STDIN_FILENO);
    dup2(lifeline, STDOUT_FILENO);
    dup2(lifeline, STDERR_FILENO);
    loop_close_inherited();
    if (write(STDIN_FILENO, &error, sizeof error) < 0 || error)
        _exit(1);
    keep(STDIN_FILENO);
}

static bool start_keeper(struct pid_space *self, const struct pid_space_needs *needs)
{
    int orders[2] = {-1, -1}, lifeline[2] = {-1, -1};
    qsort(needs->pids, needs->count, sizeof *needs->pids, compare_pids);
    pid_t keeper = -1;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, orders) == 0 && pipe2(lifeline, O_CLOEXEC) == 0)
        keeper = fork_with(CLONE_NEWPID | CLONE_NEWNS);
    if (keeper == 0)
        become_keeper(orders[1], lifeline[1], needs);
    int error = keeper < 0 ? errno : ESRCH;
    close(orders[1]);
    close(lifeline[1]);
    *self = (struct pid_space){keeper, orders[0], lifeline[0], needs->clock_lead};
    if (keeper > 0 && read(self->orders, &error, sizeof error) > 0 && !error)
        return true;
    pid_space_close(self);
    if (keeper > 0)
        waitpid(keeper, NULL, 0);
    errno = error;
    return false;
}

bool pid_space_open(struct pid_space *self, const struct pid_space_needs *needs)
{
    if (start_keeper(self, needs))
        return true;
    return errno == EPERM && geteuid() != 0 && needs->may_enter_user_namespace && pid_space_enter_user_namespace() &&
           start_keeper(self, needs);
}

static bool join(pid_t keeper, const char *kind)
{
    char path[48];
    (void)snprintf(path, sizeof path, "/proc/%d/ns/%s", keeper, kind);
    int space = open(path, O_RDONLY | O_CLOEXEC);
    return space >= 0 && setns(space, 0) == 0 && close(space) == 0;
}

/* This process could not come back out, so a child goes in, and gives it a second child there. */
pid_t pid_space_fork(const struct pid_space *self)
{
    int ends[2], result = -ESRCH;
    if (pipe2(ends, O_CLOEXEC) != 0)
        return -1;
    pid_t helper = fork();
    if (helper == 0) {
        bool is_inside = (!self->clock_lead || join(self->keeper, "time_for_children")) && join(self->keeper, "pid") &&
                         join(self->keeper, "mnt");
        result = is_inside ? fork_with(CLONE_PARENT) : -1;
        if (result == 0) {
            close(ends[1]);
            return 0;
        }
        result = result < 0 ? -errno : result;
        _exit(write(ends[1], &result, sizeof result) < 0);
    }
    close(ends[1]);
    if (helper < 0 || read(ends[0], &result, sizeof result) < 0)
        result = -errno;
    close(ends[0]);
    if (helper > 0)
        waitpid(helper, NULL, 0);
    errno = result < 0 ? -result : 0;
    return result < 0 ? -1 : result;
}

void pid_space_order(const struct pid_space *self, enum pid_space_order order)
{
    send(self->orders, &(int){order}, sizeof(int), MSG_NOSIGNAL | MSG_DONTWAIT);
}

void pid_space_close(struct pid_space *self)
{
    close(self->orders);
    close(self->lifeline);
    *self = (struct pid_space){0, -1, -1, 0};
}
