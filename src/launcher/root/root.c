/* The root of a job: starts the tree of agents, reports to the user, and enforces the verdict on the job's end. */
#include "launcher/root/root.h"

#include "base/diagnostic.h"
#include "base/memory.h"
#include "base/reason.h"
#include "base/settings.h"
#include "job/finding_wire.h"
#include "job/verdict.h"
#include "launcher/agent/leftovers.h"
#include "launcher/agent/mpir.h"
#include "launcher/agent/ranks.h"
#include "launcher/monitor/deadlock.h"
#include "launcher/monitor/details.h"
#include "launcher/monitor/findings.h"
#include "launcher/monitor/liveness.h"
#include "launcher/monitor/page.h"
#include "launcher/monitor/ps_server.h"
#include "launcher/monitor/report.h"
#include "launcher/root/automatic.h"
#include "launcher/root/checkpoint_server.h"
#include "launcher/root/console.h"
#include "launcher/root/exchange.h"
#include "launcher/root/input.h"
#include "launcher/root/log.h"
#include "launcher/root/output.h"
#include "launcher/root/restart.h"
#include "launcher/root/saved_job.h"
#include "launcher/root/spawned.h"
#include "launcher/root/survival.h"
#include "launcher/trace/timeline.h"
#include "launcher/tree/branches.h"
#include "launcher/wire/loop.h"
#include "launcher/wire/slot_route.h"
#include "names/name_store.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

/* Once a rank has died of an interrupt, the time that the others have to finish their handlers. */
enum { INTERRUPT_GRACE_MS = 2000 };
/* With --get-stack-traces, agents also need time to read debug information. */
enum { STACKS_GRACE_MS = 7000 };

static struct launch launch;
static const struct plan_supervision *supervision;
static struct verdict verdict = {.is_of_mpiexec = true};
static struct verdict_rank *ranks;
static struct name_store names;
static struct list published = LIST_EMPTY(published); /* one for all ranks: each checks which names are its own */
static struct {
    bool has_ended, is_lost, has_detached; /* the last: processes that would outlive the job */
    int stops_owed;
} * hosts;
static int ready_hosts, ended_hosts, ended_ranks, stops_awaited;
static struct event *grace, *deadline;
static bool started, holding, killing, suspending, wants_stacks;
static bool must_end_now; /* without waiting for a silent host or for output that nobody reads */

static void send_to_agents(enum control_kind kind, int value)
{
    branches_send((struct control_message){kind, .value = value, .host = EVERY_HOST});
}

static bool is_over(void)
{
    return started ? ended_hosts == launch.host_count : verdict.fatal;
}

/* Such a host counts as running again, until its agent has confirmed. */
static void spare_detached(void)
{
    for (int host = 0; host < launch.host_count; host++)
        if (hosts[host].has_detached) {
            hosts[host].has_ended = hosts[host].has_detached = false;
            ended_hosts--;
            branches_send((struct control_message){CONTROL_DETACH, .host = host});
        }
}

static void finish_if_done(void)
{
    if (is_over()) {
        output_flush();
        if (verdict.message || findings_exist() || settings.report)
            output_end_line();
    }
    if (is_over() && console_is_drained() && !verdict.status)
        spare_detached();
    if (must_end_now || (is_over() && console_is_drained() && !(started && save_is_busy())))
        event_base_loopbreak(loop);
}

static void allow_grace(void)
{
    if (evtimer_pending(grace, NULL))
        return;
    console_has_advanced();
    loop_set_timer(grace, INTERRUPT_GRACE_MS);
}

static void time_out(void)
{
    int signal = verdict.interrupt;
    verdict_fail(&verdict, 128 + signal,
                 format_text("the job was killed after signal %d (%s) to mpiexec", signal, strsignal(signal)));
    must_end_now = true;
    finish_if_done();
}

/* Once the ranks are gone, a reader that is slow but still reads gets all that they have printed. */
static void on_grace_over(int descriptor UNUSED, short what UNUSED, void *argument UNUSED)
{
    if ((killing || is_over()) && !console_is_drained() && console_has_advanced())
        allow_grace();
    else
        time_out();
}

static void enforce_verdict(void)
{
    save_on_verdict();
    bool have_ranks_ended = ended_ranks == launch.map.size;
    if (verdict.fatal && (!verdict.interrupt || have_ranks_ended) && started && !killing) {
        if (!verdict.interrupt)
            mpir_announce_abort(verdict.message);
        log_line(LOG_STEP, "ending the remaining ranks");
        send_to_agents(CONTROL_KILL, wants_stacks);
        killing = true;
        if (liveness_has_reported_agent()) /* It will not confirm the end. */
            allow_grace();
    }
    if (verdict.interrupt && (verdict.fatal || have_ranks_ended || is_over()))
        allow_grace();
    finish_if_done();
}

static void on_stopped(int host, int answers)
{
    hosts[host].stops_owed -= answers;
    stops_awaited -= answers;
    if (answers && !stops_awaited && suspending)
        loop_stop_process();
}

static void start_ranks(void)
{
    started = true;
    log_line(LOG_STEP, "starting %d ranks", launch.map.size);
    spawned_on_start();
    survival_on_start();
    holding = MPIR_being_debugged;
    send_to_agents(CONTROL_START, holding);
    input_start(&launch);
    automatic_on_start();
}

static void end_host(int host)
{
    ended_hosts += !hosts[host].has_ended;
    hosts[host].has_ended = true;
}

static void on_leftover(const struct control_message *message, const char *name)
{
    char *line = verdict.fatal ? NULL : leftovers_explain(message, name);
    if (line)
        log_line(LOG_ALWAYS, "%s", line);
    free(line);
}

static void outlast_host(const struct control_message *message)
{
    if (message->length && !hosts[message->host].has_ended)
        log_line(LOG_ALWAYS, "%.*s", (int)message->length, message->bytes);
    struct local_ranks lost = map_local_ranks(&launch.map, message->host);
    for (int i = 0; i < lost.count; i++) {
        ended_ranks += !ranks[lost.ranks[i]].has_exited;
        verdict_on_lost(&verdict, &ranks[lost.ranks[i]]);
    }
    free(lost.ranks);
    hosts[message->host].is_lost = true;
    on_stopped(message->host, hosts[message->host].stops_owed);
}

static void on_host_message(const struct control_message *message, const char *name)
{
    int length = (int)message->length;
    switch (message->kind) {
    case CONTROL_LOG:
        log_line(message->value, "%.*s", length, message->bytes);
        break;
    case CONTROL_UNREACHED:
        log_line(LOG_STEP, "trying %s from here, since another host reports: %.*s", name, length, message->bytes);
        break;
    case CONTROL_READY:
        log_line(LOG_STEP, "%s is ready", name);
        if (++ready_hosts % launch.host_count == 0 && !started && !verdict.fatal && !restart_advance())
            start_ranks();
        break;
    case CONTROL_PROCESSES:
        if (!mpir_on_message(&launch, message))
            break;
        if (supervision->process_file)
            output_report(supervision->process_file, mpir_describe_processes());
        if (holding)
            send_to_agents(CONTROL_RELEASE, 0);
        break;
    case CONTROL_STOPPED:
        on_stopped(message->host, 1);
        break;
    case CONTROL_CLOCK_WANTED:
        timeline_tell_clock(message->host);
        break;
    case CONTROL_LEFTOVER:
        on_leftover(message, name);
        break;
    case CONTROL_LOST:
        if (started && verdict.on_death && !verdict.fatal && !verdict.interrupt)
            outlast_host(message);
        else if (!is_over())
            verdict_on_host_message(&verdict, name, message);
        hosts[message->host].has_detached = false;
        end_host(message->host);
        break;
    case CONTROL_DONE:
        log_line(LOG_STEP, "the ranks on %s have ended", name);
        hosts[message->host].has_detached = message->value;
        end_host(message->host);
        break;
    default:
        verdict_on_host_message(&verdict, name, message);
    }
}

static void on_active(const struct control_message *message)
{
    log_line(LOG_DETAIL, "rank %d has %s MPI", message->rank, message->value ? "started" : "finalized");
    bool needs_all;
    char *mismatch = exchange_on_active(message, &needs_all);
    if (mismatch)
        verdict_fail(&verdict, 1, mismatch);
    if (message->length) /* An MPI of its own cannot be told of a death. */
        verdict.on_death = NULL;
    needs_all |= verdict.on_death && message->value > verdict.furthest_round;
    verdict_on_message(&verdict, &ranks[message->rank], message);
    for (int rank = 0; needs_all && rank < launch.map.size; rank++)
        verdict_on_message(&verdict, &ranks[rank], &(struct control_message){CONTROL_NEEDED, .value = message->value});
}

static void on_rank_message(struct control_message message)
{
    message.host = map_host_of(&launch.map, message.rank);
    if (message.kind == CONTROL_OUTPUT) {
        output_write(&message);
    } else if (message.kind == CONTROL_NAME) {
        branches_send(name_store_answer(&names, &published, &message));
    } else if (message.kind == CONTROL_CALL_PROFILE || message.kind == CONTROL_RANK_PROFILE) {
        report_on_message(&launch, &message);
    } else if (message.kind == CONTROL_TRACE) {
        timeline_on_records(&message);
    } else if (message.kind == CONTROL_DETAILS) {
        details_add(message.rank, message.bytes, message.length);
    } else if (message.kind == CONTROL_FINDING) {
        findings_on_message(&message);
    } else if (message.kind == CONTROL_FENCE) {
        exchange_on_fence(&launch, &message);
    } else if (message.kind == CONTROL_SLOTS) {
        if (message.value == SLOTS_WANTED)
            timeline_on_spawn();
        spawned_on_slots(&message);
    } else if (message.kind == CONTROL_USAGE) {
        ps_server_forward(&message);
    } else if (message.kind == CONTROL_ACTIVE) {
        on_active(&message);
    } else if (message.kind != CONTROL_SPAWN_FAILED || !supervision->ignores_spawned) {
        if (message.kind == CONTROL_EXITED || message.kind == CONTROL_SIGNALED) {
            log_line(supervision->shows_statuses ? LOG_ALWAYS : LOG_DETAIL, "rank %d has ended with %s %d",
                     message.rank, message.kind == CONTROL_EXITED ? "status" : "signal", message.value);
            ended_ranks++;
            spawned_free_slot(message.host);
        }
        verdict_on_message(&verdict, &ranks[message.rank], &message);
    }
}

static void on_message(const struct control_message *message)
{
    if (message->rank < 0 || message->rank >= launch.map.size || message->host < 0 ||
        message->host >= launch.host_count)
        return;
    const struct verdict before = verdict;
    if (message->kind >= CONTROL_LOG)
        on_host_message(message, launch_host_name(&launch, message->host));
    else
        on_rank_message(*message);
    automatic_on_message(message, &before);
    input_on_message(message);
    survival_on_message(message);
    liveness_on_message(message);
    save_on_message(message);
    deadlock_on_message(message, verdict.fatal || verdict.interrupt);
    enforce_verdict();
}

static void on_output_failure(int descriptor, int error)
{
    if (descriptor > STDERR_FILENO)
        verdict_fail(&verdict, error == EPIPE ? 128 + SIGPIPE : 1,
                     format_text("cannot write to an output pipe of the job: %s", reason_of(error)));
    else if (error == EPIPE) /* silently, like any other command before `| head` */
        verdict_fail(&verdict, 128 + SIGPIPE, NULL);
    else
        verdict_fail(&verdict, 1,
                     format_text("cannot write the job's standard %s: %s",
                                 descriptor == STDOUT_FILENO ? "output" : "error", reason_of(error)));
    enforce_verdict();
}

static void on_enforcement_due(int descriptor UNUSED, short what UNUSED, void *argument UNUSED)
{
    enforce_verdict();
}

/* The verdict may write output itself, so it waits for the next turn of the loop. */
static void on_file_failure(char *why)
{
    verdict_fail(&verdict, 1, why);
    loop_call_after(0, on_enforcement_due, NULL);
}

static void on_deadlock_message(char *message, bool is_fatal)
{
    if (is_fatal) {
        verdict_fail(&verdict, EDEADLK, message);
        return;
    }
    log_line(LOG_ALWAYS, "%s", message);
    free(message);
}

/* A job that has failed does not wait for a silent agent to confirm its end. */
static void on_liveness_problem(char *message, bool is_of_agent)
{
    if (is_of_agent && verdict.fatal) {
        must_end_now = true;
        finish_if_done();
    } else {
        log_line(LOG_ALWAYS, "%s. The job goes on", message);
    }
    free(message);
}

static void on_timeout(void *seconds)
{
    wants_stacks = supervision->shows_stacks && !verdict.fatal;
    if (wants_stacks)
        loop_set_timer(grace, STACKS_GRACE_MS);
    liveness_probe();
    char *graph = deadlock_draw_graph();
    verdict_fail(&verdict, ETIMEDOUT,
                 format_text("the job was ended by its timeout of %d s%s", *(int *)seconds, graph));
    free(graph);
    allow_grace();
    enforce_verdict();
}

static void on_parents_failed(void)
{
    verdict_fail(&verdict, 1, NULL);
    allow_grace();
    enforce_verdict();
}

static void suspend(void)
{
    if (!started || verdict.fatal || is_over()) {
        loop_stop_process();
        return;
    }
    suspending = true;
    for (int host = 0; host < launch.host_count; host++) {
        hosts[host].stops_owed += !hosts[host].is_lost;
        stops_awaited += !hosts[host].is_lost;
    }
    send_to_agents(CONTROL_SIGNAL, SIGSTOP);
}

static void on_signal(int signal)
{
    if (automatic_takes_signal(signal))
        return;
    if (signal == SIGTSTP) {
        suspend();
        return;
    }
    if (signal == SIGCONT)
        deadlock_resume();
    if (supervision->drops_user_signals && (signal == SIGUSR1 || signal == SIGUSR2))
        return;
    bool interrupts = signal_interrupts(signal);
    bool insists = signal == SIGINT && verdict.interrupt;
    suspending &= signal != SIGCONT;
    if (interrupts && !insists)
        verdict.interrupt = signal;
    if (insists || (interrupts && !started)) {
        time_out();
        return;
    }
    log_line(LOG_STEP, "passing on signal %d (%s)", signal, strsignal(signal));
    send_to_agents(CONTROL_SIGNAL, signal);
    enforce_verdict();
}

/* Blocks the signals that the root passes on, which it returns in `passed`, and those that must only fail a call. */
static void block_signals(sigset_t *passed)
{
    *passed = SIGNAL_SET(SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGTSTP, SIGCONT);
    sigorset(passed, passed, &supervision->more_signals);
    if (supervision->checkpoint_signal)
        sigaddset(passed, supervision->checkpoint_signal);
    loop_block_signals(passed);

    /* A shell's `&` ignores these two, and the ranks would inherit that. What nohup does is meant, and stays. */
    (void)signal(SIGINT, SIG_DFL);
    (void)signal(SIGQUIT, SIG_DFL);
    struct sigaction hangup;
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler == SIG_IGN &&
        supervision->checkpoint_signal != SIGHUP)
        sigdelset(passed, SIGHUP);
}

static void print_finding(const char *text)
{
    log_line(LOG_ALWAYS, "%s%s", launch.parent_port ? "in a spawned job: " : "", text);
}

static void print_last_finding(const char *text)
{
    if (!must_end_now || console_error_has_room())
        report("%s%s", launch.parent_port ? "in a spawned job: " : "", text);
}

static void conclude_findings(void)
{
    int mistakes = findings_close(print_last_finding, &verdict.message);
    if (!mistakes || verdict.status)
        return;
    verdict.status = FINDINGS_STATUS;
    append_text(&verdict.message, "%sthe job fails for %d mistake%s, since it has the setting check=strict",
                verdict.message ? "\n" : "", mistakes, mistakes > 1 ? "s" : "");
}

static void report_verdict(void)
{
    if (verdict.message && (must_end_now || (verdict.status == ETIMEDOUT && started))) {
        char *problem = liveness_describe();
        if (problem)
            append_text(&verdict.message, "\nAt its end, %s", problem);
        free(problem);
    }
    if (settings.report && started && !must_end_now) {
        char *profile = report_draw(&launch);
        report("%s%s", launch.parent_port ? "in a spawned job: " : "", profile);
        free(profile);
    }
    if (supervision->page_file && !page_write(&launch, verdict.message) && !verdict.status)
        verdict.status = EXIT_FAILURE;
    bool told = verdict.status && spawned_fail(verdict.status, verdict.message);
    if (verdict.message && !told && (!must_end_now || console_error_has_room()))
        report("%s%s", launch.parent_port ? "in a spawned job: " : "", verdict.message);
    if (!timeline_close(&launch, verdict.status) && !verdict.status)
        verdict.status = EXIT_FAILURE;
    if (verdict.interrupt == SIGINT && verdict.status == 128 + SIGINT) {
        /* A shell leaves its loop only if the command itself died of the signal. */
        sigset_t interrupt = SIGNAL_SET(SIGINT);
        sigprocmask(SIG_UNBLOCK, &interrupt, NULL);
        (void)raise(SIGINT);
    }
}

int root_run(const struct plan *plan)
{
    log_open(plan->verbosity);
    supervision = &plan->supervision;
    verdict.outlasts_failures = supervision->outlasts_failures;
    if (supervision->page_file)
        page_open(supervision->page_file, plan->size);
    output_open(plan, on_file_failure);
    timeline_open(plan);
    sigset_t passed;
    block_signals(&passed);
    int own_host = plan_own_host(plan);
    if (own_host >= 0)
        branches_fork_agent();
    if (plan->host_count > 1)
        ranks_reserve_descriptors(0); /* if no host can reach another, each needs a branch here */

    launch = launch_of_plan(plan);
    hosts = allocate_zeroed((size_t)plan->host_count, sizeof *hosts);
    ranks = allocate_zeroed((size_t)plan->size, sizeof *ranks);
    for (int rank = 0; rank < plan->size; rank++)
        ranks[rank] = (struct verdict_rank){rank, .host = launch_host_name(&launch, map_host_of(&launch.map, rank))};
    loop_open(EV_FEATURE_FDS); /* the standard streams may be files, which epoll refuses */
    deadlock_open(&launch, on_deadlock_message);
    liveness_open(&launch, on_liveness_problem);
    findings_open(&launch, print_finding);
    saved_job_open(plan, &launch);
    save_open(&launch, &verdict, enforce_verdict);
    automatic_open(supervision, &launch, &verdict, enforce_verdict);
    if (plan->restored)
        save_expect_rejoin();
    grace = evtimer_new(loop, on_grace_over, NULL);
    deadline = loop_count_down(plan->timeout, on_timeout, (void *)&plan->timeout);
    loop_watch_signals(&passed, on_signal);
    spawned_open(plan, &launch.map, on_parents_failed);
    if (settings.fault_tolerance)
        survival_open(&launch, &verdict, ranks, log_line, enforce_verdict);
    console_open(on_output_failure, finish_if_done);
    if (supervision->pid_file)
        output_report(supervision->pid_file, format_text("%d\n", getpid()));
    branches_open(&launch, own_host, NULL, on_message);
    if (plan->host_count == 1 && own_host == 0 && !verdict.fatal && !plan->restored)
        start_ranks(); /* it has no other host to wait for */
    checkpoint_server_open();
    ps_server_open(&launch);
    event_base_dispatch(loop);
    event_del(deadline);
    branches_close();
    save_close();
    survival_close();
    conclude_findings();
    report_verdict();
    automatic_close();
    return verdict.status;
}
