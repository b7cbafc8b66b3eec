/* The agent adopts what its ranks leave behind, and judges each child together with its descendants:
 * - a detached one has left its rank's process group or outlasts a hang-up, and does not write to the job's output;
 * - a lingering one is the same, but still has that output. It is waited for while it works, and then lives on;
 * - a filter reads a pipe, as `tee` does, so it will end with its input, and is waited for;
 * - any other is in the background. It is waited for while it works, and killed once it is idle. */
#include "launcher/agent/leftovers.h"

#include "base/children.h"
#include "base/memory.h"
#include "launcher/agent/links.h"
#include "launcher/agent/ranks.h"
#include "launcher/agent/spawned_jobs.h"
#include "launcher/agent/streams.h"
#include "launcher/agent/usage.h"
#include "launcher/wire/loop.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* A process is idle if a quarter of 3 s of samples do not find it running, which outlasts a pause for the disk or the
 * network. After 10 s the user is told what the job waits for. */
enum {
    SAMPLE_MS = 50,
    PERIOD_SAMPLES = 3000 / SAMPLE_MS,
    BUSY_SAMPLES = PERIOD_SAMPLES / 4, /* per period; a monitor that wakes now and then has fewer */
    NOTICE_SAMPLES = 10000 / SAMPLE_MS,
};

enum leftover_role { DETACHED, LINGERING, FILTER, BACKGROUND };

struct pipes {
    ino_t *inodes;
    size_t count;
};

struct leftover {
    pid_t pid; /* 0 ends a list */
    enum leftover_role role;
};

static struct channel *root;
static int own_host;
static void (*report_change)(void);
static struct pipes inputs, outputs; /* of the ranks */
static struct event *next_sample;
static int period_samples, busy_samples, samples_until_notice = NOTICE_SAMPLES;
static bool are_idle;

static void add_pipe(struct pipes *pipes, ino_t inode)
{
    pipes->inodes = reallocate(pipes->inodes, pipes->count + 1, sizeof inode);
    pipes->inodes[pipes->count++] = inode;
}

static bool has_pipe(const struct pipes *pipes, ino_t inode)
{
    for (size_t i = 0; i < pipes->count; i++)
        if (pipes->inodes[i] == inode)
            return true;
    return false;
}

void leftovers_know_streams(const int streams[3])
{
    struct stat file;
    for (int stream = 0; stream < 3; stream++)
        if (fstat(streams[stream], &file) == 0 && S_ISFIFO(file.st_mode))
            add_pipe(stream == STDIN_FILENO ? &inputs : &outputs, file.st_ino);
}

/* Its inode, or 0 if the descriptor is no pipe. */
static ino_t pipe_of(pid_t pid, int descriptor)
{
    char path[48];
    struct stat file;
    (void)snprintf(path, sizeof path, "/proc/%d/fd/%d", pid, descriptor);
    return stat(path, &file) == 0 && S_ISFIFO(file.st_mode) ? file.st_ino : 0;
}

static bool writes_to(pid_t pid, const struct pipes *pipes)
{
    return has_pipe(pipes, pipe_of(pid, STDOUT_FILENO)) || has_pipe(pipes, pipe_of(pid, STDERR_FILENO));
}

static bool reads_pipe(pid_t pid)
{
    ino_t input = pipe_of(pid, STDIN_FILENO);
    return input && !has_pipe(&inputs, input);
}

static enum leftover_role role_of(pid_t pid)
{
    enum leftover_role attached = reads_pipe(pid) ? FILTER : BACKGROUND;
    bool has_output = writes_to(pid, &outputs);
    enum leftover_role apart = !has_output ? DETACHED : attached == FILTER ? FILTER : LINGERING;
    if (!ranks_lead_group(getpgid(pid)))
        return apart;
    /* Under `nohup mpiexec` every process ignores a hang-up, so that counts only together with redirected streams. */
    if ((attached == FILTER || has_output) && usage_outlasts_hangup(getpid()))
        return attached;
    return usage_outlasts_hangup(pid) ? apart : attached;
}

/* The caller frees the list. */
static struct leftover *classify_children(void)
{
    size_t count;
    pid_t *children = ranks_list_children(&count);
    struct leftover *all = allocate_zeroed(count + 1, sizeof *all);
    struct pipes filtered = {0};
    for (size_t i = 0; i < count; i++) {
        all[i] = (struct leftover){children[i], role_of(children[i])};
        ino_t input = all[i].role == FILTER ? pipe_of(children[i], STDIN_FILENO) : 0;
        if (input)
            add_pipe(&filtered, input);
    }
    for (size_t i = 0; i < count; i++)
        if (all[i].role != FILTER && writes_to(children[i], &filtered)) /* it would keep that filter from ending */
            all[i].role = BACKGROUND;
    free(filtered.inodes);
    free(children);
    return all;
}

static bool is_awaited(const struct leftover *one)
{
    return one->role != DETACHED && !(one->role == LINGERING && are_idle);
}

static void note_if_busy(pid_t thread, void *argument)
{
    bool *busy = argument;
    *busy = *busy || usage_is_busy(thread);
}

/* Whether any thread of it or of its descendants is. */
static bool is_busy(pid_t pid)
{
    size_t count;
    bool busy = false;
    pid_t *children = children_of(pid, &count, note_if_busy, &busy);
    while (!busy && count)
        busy = is_busy(children[--count]);
    free(children);
    return busy;
}

static void report_leftover(enum leftover_event event, pid_t pid)
{
    char *text = pid ? usage_describe(pid) : duplicate_text("a process");
    channel_send(root, (struct control_message){CONTROL_LEFTOVER, .value = (int)event, .bytes = text,
                                                .length = strlen(text), .host = own_host});
    free(text);
}

bool leftovers_include_program(int local_rank)
{
    pid_t pid = links_pid(local_rank);
    while (pid > 0 && pid != ranks_pid(local_rank) && pid != getpid())
        pid = process_status(pid, "PPid:");
    return pid == getpid();
}

void leftovers_report_unsaved(void)
{
    size_t count;
    pid_t *children = ranks_list_children(&count);
    for (size_t i = 0; i < count; i++)
        if (!links_is_rank(children[i]) && usage_state(children[i]) != 'Z')
            report_leftover(LEFTOVER_UNSAVED, children[i]);
    free(children);
}

static void find_idle(const struct leftover *all)
{
    are_idle = true;
    if (!all->pid)
        report_leftover(LEFTOVER_KILLED, 0);
    for (const struct leftover *one = all; one->pid; one++)
        if (one->role == BACKGROUND || one->role == LINGERING)
            report_leftover(one->role == BACKGROUND ? LEFTOVER_KILLED : LEFTOVER_SPARED, one->pid);
}

/* Time is counted in samples, so a suspension of the agent counts as one at most. */
static void on_sample(int descriptor UNUSED, short what UNUSED, void *argument UNUSED)
{
    struct leftover *all = classify_children();
    pid_t awaited = 0, in_background = 0;
    bool waits_for_reader = streams_are_held_up(), busy = waits_for_reader;
    for (const struct leftover *one = all; one->pid; one++) {
        awaited = is_awaited(one) ? one->pid : awaited;
        in_background = is_awaited(one) && one->role != FILTER ? one->pid : in_background;
    }
    for (const struct leftover *one = all; one->pid && in_background && !busy; one++)
        busy = is_awaited(one) && is_busy(one->pid);
    busy_samples += busy;
    if (++period_samples == PERIOD_SAMPLES) {
        if (busy_samples < BUSY_SAMPLES && (in_background || (!all->pid && !streams_are_closed())))
            find_idle(all);
        period_samples = busy_samples = 0;
    }
    if (awaited && samples_until_notice && (in_background || !waits_for_reader) && --samples_until_notice == 0)
        report_leftover(LEFTOVER_AWAITED, in_background ? in_background : awaited);
    free(all);
    report_change();
}

bool leftovers_are_awaited(void)
{
    struct leftover *all = classify_children();
    /* Where the kernel lists no children, open pipes are the only sign of them. */
    bool any = !all->pid && !streams_are_closed() && !are_idle;
    for (const struct leftover *one = all; one->pid; one++)
        if (one->role == BACKGROUND && are_idle)
            any |= kill(one->pid, SIGKILL) == 0;
        else
            any |= is_awaited(one);
    free(all);
    if (!any)
        event_del(next_sample);
    else if (!evtimer_pending(next_sample, NULL))
        loop_set_timer(next_sample, SAMPLE_MS);
    return any;
}

/* Neither a rank nor its MPI program is one, whatever it reads. */
static bool is_filter(pid_t pid)
{
    return reads_pipe(pid) && !links_is_rank(pid);
}

/* A script comes before its command, or it would go on to the next. Frees `pids`. */
static void terminate_all(pid_t *pids, size_t count)
{
    for (size_t i = 0, child_count; i < count; i++) {
        if (pids[i] <= 0 || spawned_jobs_have_root(pids[i]))
            continue;
        pid_t *children = children_of(pids[i], &child_count, NULL, NULL);
        if (!is_filter(pids[i]))
            kill(pids[i], SIGTERM);
        kill(pids[i], SIGCONT);
        terminate_all(children, child_count);
    }
    free(pids);
}

void leftovers_terminate(void)
{
    size_t count;
    pid_t *children = ranks_list_children(&count);
    terminate_all(children, count);
    if (count == 0) { /* The kernel may list none. */
        ranks_signal(SIGTERM);
        ranks_signal(SIGCONT);
    }
}

bool leftovers_are_filters(void)
{
    size_t count;
    pid_t *children = ranks_list_children(&count);
    while (count && is_filter(children[count - 1]))
        count--;
    free(children);
    return count == 0;
}

bool leftovers_drain(void)
{
    struct leftover *all = classify_children();
    bool any = false;
    for (const struct leftover *one = all; one->pid; one++)
        any |= (one->role == FILTER && !links_is_rank(one->pid)) || kill(one->pid, SIGKILL) == 0;
    free(all);
    return any;
}

void leftovers_open(struct channel *channel, int host, void (*changed)(void))
{
    root = channel;
    own_host = host;
    report_change = changed;
    next_sample = evtimer_new(loop, on_sample, NULL);
}

char *leftovers_explain(const struct control_message *message, const char *host)
{
    static bool is_reported[LEFTOVER_UNSAVED + 1];
    size_t event = (size_t)message->value;
    if (event >= COUNT_OF(is_reported) || is_reported[event])
        return NULL;
    is_reported[event] = true;
    int length = (int)message->length;
    if (event == LEFTOVER_UNSAVED)
        return format_text("checkpoints leave out %.*s on %s, and any other whose parent has ended, so a restart will "
                           "lack it. To have "
                           "it saved, keep its parent running",
                           length, message->bytes, host);
    if (event == LEFTOVER_SPARED)
        return format_text(
            "the job no longer waits for %.*s on %s, which a rank has detached. It still has the job's output or "
            "error, and a write there after the job will raise SIGPIPE; redirect both when you start it",
            length, message->bytes, host);
    if (event == LEFTOVER_KILLED)
        return format_text(
            "killed %.*s on %s, which a rank had left idle in the background. To let it finish, have the rank wait "
            "for it; to keep it, start it with setsid or nohup and redirect its output and error",
            length, message->bytes, host);
    return format_text(
        "the ranks on %s have ended, and the job waits for %.*s, which they have left working or reading a pipe. "
        "If it is to outlive the job, start it with setsid and redirect its output and error",
        host, length, message->bytes);
}
