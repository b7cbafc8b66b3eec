/* The root's side of a Slurm step: runs srun, and learns where its tasks listen. */
#include "launcher/tree/step.h"

#include "base/clock.h"
#include "base/lines.h"
#include "base/memory.h"
#include "base/text.h"
#include "launcher/wire/loop.h"
#include "launcher/wire/remote.h"

#include <event2/buffer.h>
#include <string.h>
#include <unistd.h>

/* Once a task has failed, the time that the others have to answer, so that the right host is named. */
enum { ANSWER_GRACE_MS = 1000 };
/* Slurm records the step as cancelled if srun is killed. */
enum { SRUN_EXIT_GRACE_MS = 3000 };

static const struct launch *launch;
static void (*pass_up)(const struct control_message *message);
static void (*on_ready)(void);
static struct subprocess srun;
static struct event *readable;
static struct hosts hosts; /* those of the launch, in its order, but for `skipped` */
static int skipped, awaited;

static struct launch_host *host_of_task(int task)
{
    return &launch->hosts[task + (skipped >= 0 && task >= skipped)];
}

const char *step_errors(void)
{
    static char copy[STDERR_TAIL_BYTES];
    return text_trim(memcpy(copy, srun.stderr_tail, sizeof copy));
}

/* Of the hosts whose tasks have not answered: the one that the errors name first, or else the first. */
static int find_culprit(const char *errors)
{
    char *copy = duplicate_text(errors), *rest = copy;
    int culprit = -1;
    for (const char *word; culprit < 0 && (word = lines_next_word(&rest, " :,\n"));)
        for (int task = 0; task < hosts.count; task++)
            if (!host_of_task(task)->task && strcmp(word, hosts.items[task]->name) == 0)
                culprit = task;
    free(copy);
    for (int task = 0; culprit < 0; task++)
        if (!host_of_task(task)->task)
            culprit = task;
    return (int)(host_of_task(culprit) - launch->hosts);
}

static void fail(int status, const char *errors)
{
    if (awaited == 0)
        return;
    awaited = 0;
    int host = find_culprit(errors);
    char *why = remote_diagnosis(launch, host, status, errors);
    pass_up(&(struct control_message){CONTROL_LOST, .bytes = why, .length = strlen(why), .host = host});
    free(why);
}

static void on_deadline(void *argument UNUSED)
{
    char *errors = format_text("no agent has answered within the launch_timeout of %d s%s%s", launch->time_left,
                               *step_errors() ? ": " : "", step_errors());
    fail(EXIT_FAILURE, errors);
    free(errors);
}

static void on_task_failed(int descriptor UNUSED, short what UNUSED, void *argument UNUSED)
{
    fail(EXIT_FAILURE, step_errors());
}

/* srun goes on after a line such as "srun: error: h2: task 1: Exited with exit code 2". */
static void on_errors(void)
{
    if (awaited && strstr(srun.stderr_tail, ": task"))
        loop_call_after(ANSWER_GRACE_MS, on_task_failed, NULL);
}

static void take_line(char *line)
{
    pass_up(&(struct control_message){CONTROL_LOG, 0, LOG_STEP, line, strlen(line), 0});
    char *rest = awaited ? strstr(line, TASK_MARK) : NULL;
    const char *name = rest && lines_next_word(&rest, " ") ? lines_next_word(&rest, " ") : NULL;
    const struct host *host = name ? hosts_find(&hosts, name) : NULL;
    if (!host || host_of_task(host->index)->task)
        return;
    host_of_task(host->index)->task = duplicate_text(rest);
    if (--awaited == 0)
        on_ready();
}

static void on_output(int descriptor, short what UNUSED, void *buffer)
{
    if (evbuffer_read(buffer, descriptor, -1) <= 0) {
        event_del(readable);
        if (awaited) {
            int status = subprocess_end(&srun, subprocess_deadline());
            srun.pid = 0;
            fail(status, step_errors());
        }
    }
    for (char *line; (line = evbuffer_readln(buffer, NULL, EVBUFFER_EOL_CRLF)); free(line))
        take_line(line);
}

void step_send_keys(const struct subprocess *process)
{
    (void)!write(process->output, &step_keys, sizeof step_keys); /* if it has ended, the end of its output tells */
}

void step_start(const struct launch *request, int own_host, void (*listener)(const struct control_message *message),
                void (*ready)(void))
{
    launch = request;
    skipped = own_host;
    pass_up = listener;
    on_ready = ready;
    awaited = launch->host_count - (own_host >= 0);
    for (int task = 0; task < awaited; task++)
        hosts_intern(&hosts, &(struct host){.name = (char *)host_of_task(task)->login.name});
    key_pair_draw(&step_keys);

    /* srun has a child that ends the step once srun has died. */
    srun = (struct subprocess){.on_errors = on_errors, .spares_children = true};
    if (subprocess_start(&srun, launch->time_left, on_deadline, NULL) == 0)
        srun_execute(launch, &hosts);
    (void)!write(srun.output, step_keys.public_key, sizeof step_keys.public_key);
    readable = loop_watch(srun.input, EV_READ, on_output, evbuffer_new());
}

void step_close(void)
{
    if (!srun.pid)
        return;
    close(srun.output); /* which ends the tasks that nobody has called */
    subprocess_await(&srun, clock_nanoseconds() + (int64_t)SRUN_EXIT_GRACE_MS * MILLISECOND);
}
