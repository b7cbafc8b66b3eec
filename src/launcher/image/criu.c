/* Finds CRIU, runs it, and says why it has failed. */
#include "launcher/image/criu.h"

#include "base/process.h"
#include "base/reason.h"
#include "base/settings.h"
#include "base/shared_file.h"
#include "base/text.h"
#include "launcher/program/program.h"

#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <sys/xattr.h>
#include <unistd.h>

enum { CAPABILITY_TO_RESTORE = 40 }; /* CAP_CHECKPOINT_RESTORE, which headers before Linux 5.9 lack */
enum { STATUS_UNSTARTED = 125 };     /* of a child whose log is a message of its own */

#define PRIVILEGE_ADVICE                                                                                             \
    "CRIU lacks a privilege; run the job as root, start it with mpiexec --checkpoint, which uses a user namespace, " \
    "or see 'tutti doctor'"
#define SOCKET_ADVICE "the program has a socket to another process or host, which cannot be saved; close it first"
#define DEVICE_ADVICE "the program has a device or a special file open or mapped, which cannot be saved; close it first"
#define PID_ADVICE "an old pid is taken, or is above kernel.pid_max; restart on another host, or see 'tutti doctor'"
#define VERSION_ADVICE "this CRIU is too old; install 4.1 or later, and name it in the setting criu"

/* The first row whose words are in one of CRIU's errors applies. */
static const struct {
    const char *words, *advice;
} causes[] = {
    {"No space left on device", "the disk is full; make room, or choose another folder"},
    {"Disk quota exceeded", "the disk quota is used up; make room, or choose another folder"},
    {"File too large", "an image is larger than ulimit -f or the file system allows"},
    {"kerndat_vdso", VERSION_ADVICE},
    {"value for --network-lock", VERSION_ADVICE},
    {"unrecognized option", VERSION_ADVICE},
    {"CAP_CHECKPOINT_RESTORE", PRIVILEGE_ADVICE},
    {"Unable to drop capability",
     "this host limits capabilities, so CRIU also needs cap_setpcap; root can add it with setcap"},
    {"Unable to interrupt task",
     "CRIU may not trace the rank; detach any debugger, and under Yama give CRIU cap_sys_ptrace"},
    {"Can't setgroups", "the user's groups are not those of the job; restart it with the same groups"},
    {"Can't fork for", PID_ADVICE},
    {"Unable to create a thread", PID_ADVICE},
    {"Network is unreachable", "CRIU needs the loopback device; run: ip link set lo up"},
    {"(criu/sk-", SOCKET_ADVICE},
    {"(criu/sockets.c", SOCKET_ADVICE},
    {"of that type", DEVICE_ADVICE},
    {"non-regular mapping", DEVICE_ADVICE},
    {"(criu/tty.c", DEVICE_ADVICE},
    {"ghost file", "the program has a deleted file open that is too large to save; close it first"},
    {"Can't open file", "a file that the program had open is missing or unreadable here; put it back"},
    {"has bad size", "a file that the program had open has changed; put the old one back"},
    {"Operation not permitted", PRIVILEGE_ADVICE},
};

static char *find(const char *name)
{
    static const char *const folders[] = {"/usr/local/sbin", "/usr/sbin", "/sbin"};
    char *found = program_find(name);
    for (size_t i = 0; i < COUNT_OF(folders) && !found && !strchr(name, '/'); i++) {
        char *path = format_text("%s/%s", folders[i], name);
        found = program_find(path);
        free(path);
    }
    char *absolute = found ? realpath(found, NULL) : NULL;
    free(found);
    return absolute;
}

static bool is_turned_off(void)
{
    return text_is_among(settings.criu, "none");
}

bool criu_is_named(void)
{
    return *settings.criu && !is_turned_off();
}

const char *criu_path(void)
{
    static bool is_known;
    static char *path;
    if (!is_known && !is_turned_off())
        path = find(*settings.criu ? settings.criu : "criu");
    is_known = true;
    return path;
}

const char *criu_absence(void)
{
    static char *text;
    if (is_turned_off())
        return "has the setting criu=none, which turns checkpoints off";
    if (!text && *settings.criu)
        text = format_text("has no program '%s', which the setting criu names", settings.criu);
    return text ? text
                : "has no CRIU in PATH; install version 4.1 or later before the job starts, or name it in the setting "
                  "criu";
}

static bool can_restore(uint32_t low, uint32_t high)
{
    return (low & CAP_TO_MASK(CAP_SYS_ADMIN)) || (high & CAP_TO_MASK(CAPABILITY_TO_RESTORE));
}

bool criu_has_privilege(void)
{
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct own[2] = {0};
    struct vfs_ns_cap_data file = {0};
    syscall(SYS_capget, &header, own);
    getxattr(criu_path(), "security.capability", &file, sizeof file);
    return geteuid() == 0 || can_restore(own[0].effective, own[1].effective) ||
           can_restore(le32toh(file.data[0].permitted), le32toh(file.data[1].permitted));
}

/* An ordinary user's capabilities outlast exec only as ambient ones. With CAP_SETUID, CRIU would try to be root. */
static void pass_on_capabilities(void)
{
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct own[2] = {0};
    syscall(SYS_capget, &header, own);
    for (size_t i = 0; i < COUNT_OF(own); i++)
        own[i].inheritable = own[i].permitted;
    syscall(SYS_capset, &header, own);
    static const unsigned long needed[] = {CAPABILITY_TO_RESTORE, CAP_SYS_ADMIN, CAP_SYS_PTRACE, CAP_SETPCAP};
    for (size_t i = 0; i < COUNT_OF(needed); i++)
        prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, needed[i], 0UL, 0UL);
}

bool criu_is_real_root(void)
{
    char map[64] = "";
    int file = open("/proc/self/uid_map", O_RDONLY | O_CLOEXEC);
    bool is_mapped = read(file, map, sizeof map - 1) > 0 && !strstr(map, " 4294967295");
    close(file);
    return geteuid() == 0 && !is_mapped;
}

void criu_inherit(struct words *command, int descriptor, const char *name)
{
    fcntl(descriptor, F_SETFD, 0);
    words_add(command, format_text("--inherit-fd=fd[%d]:%s", descriptor, name));
}

/* The job's variables could name a configuration file, or preload a library. */
static char **choose_environment(void)
{
    struct words kept = words_copy((char *[]){"LC_ALL=C", NULL});
    for (char **variable = environ; *variable; variable++)
        if (text_after(*variable, "PATH=") || text_after(*variable, "XDG_RUNTIME_DIR=") ||
            text_after(*variable, "LD_LIBRARY_PATH="))
            words_add(&kept, *variable);
    return kept.items;
}

/* A session of its own keeps signals to groups away, and gives restored processes one inside their namespace. */
static _Noreturn void become_criu(const struct criu_run *self, criu_preparation *prepare, const void *argument)
{
    setsid();
    dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
    dup2(self->log, STDOUT_FILENO);
    dup2(self->log, STDERR_FILENO);
    if (self->share)
        sched_setaffinity(0, sizeof *self->share, self->share->sets);
    if (geteuid() != 0)
        pass_on_capabilities();
    umask(077);
    /* A scheduler may signal all of a job's processes, and there are moments when CRIU's end would be the rank's. */
    static const int ignored[] = {SIGHUP, SIGINT, SIGTERM, SIGUSR1, SIGUSR2, SIGXFSZ};
    for (size_t i = 0; i < COUNT_OF(ignored); i++)
        (void)signal(ignored[i], SIG_IGN);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);

    /* A restart has cgroups of its own, and no connection that a firewall would have to guard. */
    struct words command =
        words_copy((char *[]){(char *)criu_path(), "--no-default-config", "--manage-cgroups=ignore",
                              "--network-lock=skip", criu_is_real_root() ? NULL : "--unprivileged", NULL});
    char *failure = prepare(&command, argument);
    if (!failure)
        execve(*command.items, command.items, choose_environment());
    dprintf(STDERR_FILENO, "%s", failure ? failure : format_text("cannot run '%s': %m", *command.items));
    _exit(STATUS_UNSTARTED);
}

/* The log is in memory, so that it can tell of a full disk. */
char *criu_start(struct criu_run *self, criu_preparation *prepare, const void *argument)
{
    self->log = shared_file_create("criu-log");
    pid_t pid = self->log < 0 ? -1 : self->space && self->space->keeper ? pid_space_fork(self->space) : fork();
    if (pid == 0)
        become_criu(self, prepare, argument);
    if (pid > 0) {
        self->pid = pid;
        return NULL;
    }
    char *failure = format_text("cannot start CRIU: %s", reason_of_start(errno));
    close(self->log);
    return failure;
}

/* From "   12: Error (criu/files.c:34): What". */
static const char *error_text(const char *line)
{
    const char *error = strstr(line, "Error ("), *end = error ? strstr(error, "): ") : NULL;
    return end ? end + strlen("): ") : line;
}

/* CRIU calls some things errors that it has only tried out. */
static bool is_harmless(const char *line)
{
    return strstr(line, "Warn  (") || strstr(line, "net: Unexpected error") || strstr(line, "RLIMIT_NOFILE for self") ||
           strstr(line, "stats-restore");
}

char *criu_explain(char *log, int wait_status)
{
    if (WIFSIGNALED(wait_status))
        return format_text("CRIU was killed by signal %d (%s)", WTERMSIG(wait_status),
                           strsignal(WTERMSIG(wait_status)));
    if (WEXITSTATUS(wait_status) == STATUS_UNSTARTED)
        return duplicate_text(log);
    const char *chosen = "it has not said why";
    size_t best = COUNT_OF(causes);
    bool has_error = false, has_line = false;
    for (char *rest, *line = strtok_r(log, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
        if (is_harmless(line))
            continue;
        bool is_error = strstr(line, "Error (");
        size_t row = 0;
        while (row < best && !strstr(line, causes[row].words))
            row++;
        if (row < best || (best == COUNT_OF(causes) && !has_error && (is_error || !has_line)))
            chosen = error_text(line);
        best = row;
        has_error |= is_error;
        has_line = true;
    }
    if (best == COUNT_OF(causes))
        return format_text("CRIU has failed: %.200s", chosen);
    return format_text("%s (CRIU: %.200s)", causes[best].advice, chosen);
}

const char *criu_temporary_folder(void)
{
    const char *folder = getenv("TMPDIR");
    return folder && *folder == '/' ? folder : "/tmp";
}

/* Outside the checkpoint, since what has failed is removed from there. */
static char *keep_log(const char *log, size_t length)
{
    char *path = format_text("%s/tutti-criu-XXXXXX.log", criu_temporary_folder());
    int file = mkostemps(path, strlen(".log"), O_CLOEXEC);
    bool is_kept = file >= 0 && write(file, log, length) == (ssize_t)length;
    if (file >= 0 && (close(file) != 0 || !is_kept))
        unlink(path);
    if (is_kept)
        return path;
    free(path);
    return NULL;
}

static char *read_log(const struct criu_run *self)
{
    struct stat file;
    size_t length = fstat(self->log, &file) == 0 ? (size_t)file.st_size : 0;
    char *log = allocate(length + 1, 1);
    log[max64(pread(self->log, log, length, 0), 0)] = '\0';
    return log;
}

void criu_end_if_stuck(struct criu_run *self)
{
    char *log = read_log(self);
    if (strstr(log, "BUG at criu/pie/restorer.c"))
        self->was_stuck = kill(self->pid, SIGKILL) == 0;
    free(log);
}

char *criu_finish(struct criu_run *self, int wait_status)
{
    char *failure = NULL;
    if (wait_status) {
        char *log = read_log(self);
        char *path = *log && WEXITSTATUS(wait_status) != STATUS_UNSTARTED ? keep_log(log, strlen(log)) : NULL;
        failure = criu_explain(log, self->was_stuck ? W_EXITCODE(1, 0) : wait_status);
        if (path)
            append_text(&failure, "; its log is %s on that host", path);
        free(path);
        free(log);
    }
    close(self->log);
    self->pid = 0;
    return failure;
}
