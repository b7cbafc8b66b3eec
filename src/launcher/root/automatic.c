/* The policy of --checkpoint-interval, --checkpoint-signal and --restarts. */
#include "launcher/root/automatic.h"

#include "base/memory.h"
#include "checkpoint/checkpoint.h"
#include "launcher/root/checkpoint.h"
#include "launcher/root/log.h"
#include "launcher/root/restart.h"
#include "launcher/wire/loop.h"

#include <string.h>

/* The ranks of a host that is cut off may write to files for so long after it has been given up: that takes at least
 * 15 s of silence (wire/remote.c), and they end within 25 s (wire/uplink.c). */
enum { CUT_OFF_SECONDS = 10 };

static const struct plan_supervision *wishes;
static const struct launch *launch;
static struct verdict *verdict;
static void (*on_change)(void);
static struct event *timer;
static bool has_started, has_saved;
static bool has_finalized; /* some rank, since the last periodic checkpoint */
static bool is_stopping;   /* a checkpoint that is to end the job is under way, or has done so */
static int waiting_signal; /* one that ends the job if that checkpoint fails */
static bool has_lost;      /* the job has failed because a rank or a host has gone */
static char *lost_hosts;

static bool is_ending(void)
{
    return verdict->fatal || verdict->interrupt;
}

static void end_job(int status, char *message)
{
    verdict_fail(verdict, status, message);
    on_change();
}

static void show_progress(void *owner UNUSED, const char *line)
{
    log_line(is_stopping ? LOG_ALWAYS : LOG_STEP, "%s", line);
}

/* The interval counts from the end of the last checkpoint, so the job advances however long those take. */
static void set_timer(void)
{
    if (wishes->checkpoint_interval)
        evtimer_add(timer, &(struct timeval){.tv_sec = wishes->checkpoint_interval});
}

static void on_periodic_done(void *owner UNUSED, const char *failure)
{
    has_saved |= !failure;
    if (!failure)
        restart_claim_folder(wishes->checkpoints, 0);
    bool is_excused = has_finalized; /* once: the job is probably just finishing */
    has_finalized = false;
    if (failure && !is_ending() && !is_excused)
        log_line(LOG_ALWAYS, "a checkpoint has failed, and the job goes on: %s", failure);
    else if (!failure)
        log_line(LOG_STEP, "saved the job in '%s'", wishes->checkpoints);
    set_timer();
}

static void on_due(int descriptor UNUSED, short what UNUSED, void *argument UNUSED)
{
    if (is_stopping || save_is_busy())
        set_timer();
    else if (!is_ending())
        save_begin((struct save_request){wishes->checkpoints, .progress = show_progress, .done = on_periodic_done});
}

static void on_last_done(void *owner UNUSED, const char *failure)
{
    has_saved |= !failure;
    is_stopping = !failure;
    if (failure && waiting_signal)
        end_job(128 + waiting_signal, format_text("the job was ended by signal %d (%s), and could not be saved: %s",
                                                  waiting_signal, strsignal(waiting_signal), failure));
    else if (failure && !is_ending())
        log_line(LOG_ALWAYS, "the checkpoint has failed, and the job goes on: %s", failure);
}

/* A scheduler warns each host, so the warning may come many times. */
static void on_warning(void)
{
    int signal = wishes->checkpoint_signal;
    if (signal_interrupts(signal))
        waiting_signal = signal;
    if (is_stopping || is_ending())
        return;
    is_stopping = true;
    if (!has_started) {
        end_job(STATUS_STOPPED,
                format_text("signal %d (%s) has come before the ranks ran, so there is nothing new to save", signal,
                            strsignal(signal)));
        return;
    }
    log_line(LOG_ALWAYS, "signal %d (%s): saving the job in '%s'", signal, strsignal(signal), wishes->checkpoints);
    save_begin(
        (struct save_request){wishes->checkpoints, .stops = true, .progress = show_progress, .done = on_last_done});
}

void automatic_open(const struct plan_supervision *supervision, const struct launch *job_launch,
                    struct verdict *job_verdict, void (*changed)(void))
{
    wishes = supervision;
    launch = job_launch;
    verdict = job_verdict;
    on_change = changed;
    timer = evtimer_new(loop, on_due, NULL);
}

void automatic_on_start(void)
{
    has_started = true;
    set_timer();
    char *problem = wishes->checkpoints ? checkpoint_check_folder(wishes->checkpoints) : NULL;
    if (problem) /* The first checkpoint may be days away, and the last chance. */
        log_line(LOG_ALWAYS, "the job cannot be saved: %s", problem);
    free(problem);
}

/* Someone at the terminal can still insist. */
bool automatic_takes_signal(int signal)
{
    if (signal == SIGINT && is_stopping)
        return false;
    if (signal == wishes->checkpoint_signal)
        on_warning();
    else if (signal == SIGTERM && is_stopping)
        waiting_signal = signal;
    else
        return false;
    return true;
}

/* A shell gives a status above 128 for a command that was killed. */
static bool is_loss(const struct control_message *message)
{
    return message->kind == CONTROL_LOST || message->kind == CONTROL_SIGNALED || message->kind == CONTROL_VANISHED ||
           (message->kind == CONTROL_EXITED && message->value > 128 && message->value < 128 + NSIG);
}

void automatic_on_message(const struct control_message *message, const struct verdict *before)
{
    if (message->kind == CONTROL_WARNED && wishes->checkpoint_signal)
        on_warning();
    if (message->kind == CONTROL_ACTIVE)
        has_finalized = !message->value;
    bool is_host = message->kind == CONTROL_LOST;
    has_lost |= verdict->fatal && is_loss(message) && (!before->fatal || (is_host && before->may_hide_cause));
    /* The hosts behind a relay are lost with it, and may be well. */
    if (has_lost && is_host && message->length && !launch_host(launch, message->host)->login.local)
        append_text(&lost_hosts, "%s%s", lost_hosts ? "," : "", launch_host_name(launch, message->host));
}

static void restart_if_allowed(void)
{
    const char *folder = restart_folder() && !has_saved ? restart_folder() : wishes->checkpoints;
    if (restart_count() >= wishes->restarts) {
        report("not restarting the job again: --restarts allows %d", wishes->restarts);
    } else if (!checkpoint_exists(folder)) {
        report("cannot restart the job: it has no checkpoint yet");
    } else {
        report("restarting the job from its checkpoint in '%s' (%d of at most %d)%s%s", folder, restart_count() + 1,
               wishes->restarts, lost_hosts ? ", without " : "", lost_hosts ? lost_hosts : "");
        sigset_t interrupts = SIGNAL_SET(SIGINT, SIGTERM, SIGQUIT);
        if (sigtimedwait(&interrupts, NULL, &(struct timespec){.tv_sec = lost_hosts ? CUT_OFF_SECONDS : 0}) < 0)
            restart_again(folder, lost_hosts);
    }
}

void automatic_close(void)
{
    if (has_lost && wishes->restarts && !verdict->interrupt && !is_stopping)
        restart_if_allowed();
    if (verdict->status || verdict->interrupt || !wishes->checkpoints || !checkpoint_exists(wishes->checkpoints))
        return;
    char *problem = checkpoint_remove(wishes->checkpoints, save_lineage);
    if (problem)
        report("the job has finished, but its checkpoint is left, and the same command would resume it: %s", problem);
    free(problem);
}
