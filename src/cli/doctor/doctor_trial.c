/* Runs trials. Each is a child process that does what mpiexec does, so its failures are those that a job would meet. */
#include "cli/doctor/doctor_trial.h"

#include "base/clock.h"
#include "base/diagnostic.h"
#include "base/memory.h"
#include "base/settings.h"
#include "base/text.h"
#include "base/tree.h"
#include "launcher/program/program.h"
#include "launcher/root/root.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    AT_ONCE = 32,
    WORK_SECONDS = 30, /* a connection that a firewall drops is given up after about 17 s */
    GRACE_SECONDS = 3,
    LOOK_MILLISECONDS = 100,
};

struct trial_process {
    struct trial *trial; /* NULL in an unused entry */
    pid_t pid;
    int pipe, answers;
    size_t length, scanned;
    int64_t deadline;
    bool is_ending, is_late;
};

static int seconds_allowed(const struct plan *plan)
{
    return plan->timeout ? plan->timeout : (int)min64(settings.launch_timeout + WORK_SECONDS, INT32_MAX);
}

static char **command_on(const struct plan *users, const struct plan_host *host, const struct trial *trial)
{
    struct words command = {0};
    words_add(&command,
              users->prefix && !host->local ? format_text("%s/" PROBE_PATH, users->prefix) : tree_path(PROBE_PATH));
    for (int i = 0; i < trial->arguments.count; i++)
        words_add(&command, trial->arguments.items[i]);
    return command.items;
}

static const struct plan *plan_of(const struct plan *users, const struct trial *trial)
{
    static struct plan plan;
    int count = trial->host_count, ranks = trial->ranks_per_host;
    plan = (struct plan){
        .size = count * ranks,
        .universe_size = count * ranks,
        .hosts = allocate((size_t)count, sizeof *plan.hosts),
        .programs = allocate((size_t)count, sizeof *plan.programs),
        .runs = allocate((size_t)count, sizeof *plan.runs),
        .host_count = count,
        .program_count = count,
        .run_count = count,
        .binding = {.cpu_set = "", .bind_to = trial->is_bound && settings.bind ? LEVEL_UNSET : LEVEL_NONE},
        .output = {.tag = "", .files = {"", ""}, .input_rank = PLAN_INPUT_NONE},
        .prefix = users->prefix,
        .spawn_context = users->spawn_context};
    for (int i = 0; i < count; i++) {
        plan.hosts[i] = users->hosts[trial->hosts[i]];
        plan.hosts[i].rank_count = ranks;
        /* A missing directory is a finding of its own, and must not stand in the way of the others. */
        plan.programs[i] =
            (struct plan_program){command_on(users, &plan.hosts[i], trial), "/", ranks, users->programs->inherited,
                                  .assignments = users->programs->assignments};
        plan.runs[i] = (struct plan_run){i * ranks, ranks, i, i, ""};
    }
    return &plan;
}

static struct trial_process start(const struct plan *plan, struct trial *trial, const struct trial_process *others)
{
    int ends[2];
    or_die(pipe2(ends, O_CLOEXEC), "make a pipe");
    (void)fflush(stdout);
    pid_t pid = or_die(fork(), "start a process");
    if (pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        for (int i = 0; i < AT_ONCE; i++)
            if (others[i].trial)
                close(others[i].pipe);
        dup2(ends[1], STDOUT_FILENO);
        dup2(ends[1], STDERR_FILENO);
        close(ends[0]);
        close(ends[1]);
        _exit(root_run(plan_of(plan, trial)));
    }
    close(ends[1]);
    trial->output = allocate_zeroed(1, 1);
    return (struct trial_process){trial, pid, ends[0],
                                  .deadline = clock_nanoseconds() + seconds_allowed(plan) * SECOND};
}

/* False at the end of its output. */
static bool read_output(struct trial_process *child)
{
    enum { PIECE = 1 << 16 };
    char *output = child->trial->output = reallocate(child->trial->output, child->length + PIECE + 1, 1);
    ssize_t length = read(child->pipe, output + child->length, PIECE);
    child->length += length > 0 ? (size_t)length : 0;
    output[child->length] = '\0';
    for (char *end; (end = strchr(output + child->scanned, '\n')); child->scanned = (size_t)(end + 1 - output))
        child->answers += text_after(output + child->scanned, PROBE_MARK) != NULL;
    return length > 0;
}

static void ask_to_end(struct trial_process *child)
{
    kill(child->pid, SIGTERM);
    child->is_ending = true;
    child->deadline = clock_nanoseconds() + GRACE_SECONDS * SECOND;
}

/* Fills in the answers, and returns the other lines. */
static char *sort_output(struct trial *trial, int answers)
{
    char *diagnostics = allocate_zeroed(strlen(trial->output) + 2, 1), *end = diagnostics;
    trial->answers = allocate((size_t)answers + 1, sizeof *trial->answers);
    for (char *rest = trial->output; rest;) {
        char *line = strsep(&rest, "\n"), *fields = (char *)text_after(line, PROBE_MARK);
        const char *grade = strsep(&fields, "\t"), *topic = strsep(&fields, "\t"),
                   *message = text_after(line, "tutti: ");
        if (fields && *grade >= GRADE_OK && *grade <= GRADE_BROKEN)
            trial->answers[trial->answer_count++] = (struct probe_answer){(enum grade)grade[0], topic, fields};
        else if (*text_trim(line))
            end += sprintf(end, "%s%s", end > diagnostics ? "\n" : "", message ? message : line);
    }
    return diagnostics;
}

static void finish(const struct plan *plan, struct trial_process *child)
{
    struct trial *trial = child->trial;
    int status = 0;
    close(child->pipe);
    waitpid(child->pid, &status, 0);
    char *diagnostics = sort_output(trial, child->answers);
    if (child->is_late)
        trial->failure = format_text("no result after %d s; look for a login or a file system that hangs, or allow "
                                     "more time with --timeout",
                                     seconds_allowed(plan));
    else if (child->is_ending || (status == 0 && trial->answer_count))
        trial->failure = NULL;
    else if (WIFEXITED(status) && WEXITSTATUS(status) == STATUS_NOT_FOUND)
        trial->failure = format_text("%s\nInstall all of Tutti " TUTTI_VERSION " there, with its lib/", diagnostics);
    else if (WIFSIGNALED(status))
        trial->failure =
            format_text("%s%sthe launcher was killed by signal %d (%s); check this shell's ulimit -a", diagnostics,
                        *diagnostics ? "\n" : "", WTERMSIG(status), strsignal(WTERMSIG(status)));
    else
        trial->failure =
            duplicate_text(*diagnostics ? diagnostics : "the probe said nothing; install Tutti there again");
    free(diagnostics);
    child->trial = NULL;
}

static void update_trial(const struct plan *plan, struct trial_process *child, bool is_readable)
{
    bool is_over = is_readable && !read_output(child), is_due = clock_nanoseconds() > child->deadline;
    if (!is_over && is_due && child->is_ending) {
        kill(child->pid, SIGKILL);
        is_over = true;
    }
    bool is_complete = child->trial->awaited && child->answers >= child->trial->awaited;
    if (is_over) {
        finish(plan, child);
    } else if (!child->is_ending && (is_complete || is_due)) {
        child->is_late = !is_complete;
        ask_to_end(child);
    }
}

static bool shares_host(const struct trial_process *children, const struct trial *trial)
{
    for (const struct trial_process *child = children; child < children + AT_ONCE; child++)
        for (int i = 0; child->trial && i < child->trial->host_count; i++)
            for (int j = 0; j < trial->host_count; j++)
                if (child->trial->hosts[i] == trial->hosts[j])
                    return true;
    return false;
}

void trials_run(const struct plan *plan, struct trial *trials, int count)
{
    struct trial_process children[AT_ONCE] = {0};
    struct pollfd pipes[AT_ONCE];
    struct trial_process *polled[AT_ONCE];
    for (;;) {
        int running = 0, next = 0;
        for (struct trial_process *child = children; child < children + AT_ONCE; child++) {
            for (; !child->trial && next < count; next++)
                if (!trials[next].output && !shares_host(children, &trials[next]))
                    *child = start(plan, &trials[next], children);
            if (child->trial) {
                polled[running] = child;
                pipes[running++] = (struct pollfd){child->pipe, POLLIN, 0};
            }
        }
        if (!running)
            return;
        poll(pipes, (nfds_t)running, LOOK_MILLISECONDS);
        for (int i = 0; i < running; i++)
            update_trial(plan, polled[i], pipes[i].revents);
    }
}

void trial_free(struct trial *trial)
{
    free(trial->arguments.items);
    free(trial->answers);
    free(trial->failure);
    free(trial->output);
}
