/* The agent of one host: starts its ranks, and serves them until they have ended. The root decides all else. */
#include "launcher/agent/agent.h"
#include "job/verdict.h"

#include "base/diagnostic.h"
#include "base/memory.h"
#include "base/reason.h"
#include "launcher/agent/backtrace.h"
#include "launcher/agent/checkpoint.h"
#include "launcher/agent/finding_lines.h"
#include "launcher/agent/gpus.h"
#include "launcher/agent/imaging.h"
#include "launcher/agent/leftovers.h"
#include "launcher/agent/links.h"
#include "launcher/agent/mpir.h"
#include "launcher/agent/news.h"
#include "launcher/agent/pmi_port.h"
#include "launcher/agent/ranks.h"
#include "launcher/agent/restore.h"
#include "launcher/agent/root_clock.h"
#include "launcher/agent/rounds.h"
#include "launcher/agent/spawned_jobs.h"
#include "launcher/agent/streams.h"
#include "launcher/agent/trace_rings.h"
#include "launcher/agent/usage.h"
#include "launcher/pmi/pmix_server.h"
#include "launcher/program/program.h"
#include "launcher/wire/direct.h"
#include "launcher/wire/loop.h"
#include "launcher/wire/remote.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/wait.h>
#include <unistd.h>

/* When the job fails, the time from SIGTERM to SIGKILL. It is less than the root waits after a timeout. */
enum { TERMINATION_GRACE_MS = 1500 };
/* Then the time that a filter such as `tee` has to pass on the ranks' last lines. Waiting for the reader
 * of mpiexec does not count, unless more output has come than a row of pipes holds. */
enum { FILTER_GRACE_MS = 1000, FILTER_GRACE_BYTES = 4 << 20 };
/* The time that a spawned job has to say why it ended, since that may be the cause, before it is told to end. */
enum { SPAWNED_GRACE_MS = 300 };
/* The time that ranks have to send their stacks, which SIGTERM would cut short. */
enum { STACKS_GRACE_MS = 1000 };

static struct channel root;
static struct launch launch;
static struct local_ranks locals;
static struct setup *setups; /* for each program; filled in for those that run here */
static struct binder *binder;
static struct event *grace;
static enum {
    SERVING,     /* the ranks, and then what they have left behind */
    TERMINATING, /* the job has failed, and all but the filters have been told to end */
    DRAINING,    /* only filters, and the roots of spawned jobs, may still run */
    KILLING,
    DETACHED, /* the job has ended well, and what is left lives on */
} phase;
static int64_t sent_at_failure;
static bool has_started, orphaned, interrupted, shows_stacks, done;

static void send_to_root(enum control_kind kind, int value, const char *text)
{
    channel_send(&root, (struct control_message){kind, .value = value, .bytes = text, .length = strlen(text),
                                                 .host = launch.first_host});
}

/* Frees `text`. */
static void log_line(int level, char *text)
{
    send_to_root(CONTROL_LOG, level, text);
    free(text);
}

static void report_end(int local_rank, int status)
{
    pmi_port_drain(local_rank);
    links_retire(local_rank, status == 0);
    if (status && phase == SERVING)
        backtrace_choose(locals.ranks[local_rank]);
    bool exited = WIFEXITED(status);
    channel_send(&root,
                 (struct control_message){exited ? CONTROL_EXITED : CONTROL_SIGNALED, .rank = locals.ranks[local_rank],
                                          .value = exited ? WEXITSTATUS(status) : WTERMSIG(status)});
}

static void start_draining(void)
{
    phase = DRAINING;
    sent_at_failure = streams_sent();
    ranks_kill_leaders();
    loop_set_timer(grace, FILTER_GRACE_MS);
}

static bool must_wait(bool has_children)
{
    if ((phase != KILLING && imaging_is_busy()) || (phase == SERVING && launch.restored && !has_started))
        return true;
    if (phase == TERMINATING) {
        if (ranks_running() || spawned_jobs_are_running() || (has_children && !leftovers_are_filters()))
            return true;
        start_draining();
    }
    if (phase == KILLING)
        return has_children && ranks_kill();
    if (ranks_running() || spawned_jobs_are_running())
        return true;
    if (!has_children)
        return false;
    if (phase == DRAINING)
        return leftovers_drain();
    return !done && leftovers_are_awaited();
}

/* Takes the next step toward the end, if it is time for one. */
static void advance(void)
{
    bool has_children = ranks_reap(report_end, imaging_child_ended);
    if (phase != DETACHED && must_wait(has_children))
        return;
    pmix_server_stop();
    if (orphaned) {
        channel_flush(&root); /* a parent of another version is to see the greeting */
        _exit(0);
    }
    if (!streams_are_closed()) {
        streams_finish();
    } else if (!done) {
        done = true;
        finding_lines_flush(&root);
        if (shows_stacks)
            backtrace_log_all(launch.hosts->login.name, log_line);
        else
            backtrace_send(&root);
        send_to_root(CONTROL_DONE, has_children, "");
    }
}

static void kill_all(void)
{
    if (phase != DETACHED)
        phase = KILLING;
    advance();
}

static void end_spawned_jobs(int descriptor UNUSED, short what UNUSED, void *argument UNUSED)
{
    spawned_jobs_end();
}

static void terminate(int descriptor UNUSED, short what UNUSED, void *argument UNUSED)
{
    if (phase != TERMINATING)
        return;
    leftovers_terminate();
    loop_set_timer(grace, TERMINATION_GRACE_MS);
}

static void end_job(bool with_stacks)
{
    if (phase != SERVING)
        return;
    phase = TERMINATING;
    imaging_kill_held();
    shows_stacks = with_stacks;
    for (int i = 0; with_stacks && i < locals.count; i++)
        if (links_pid(i) > 0)
            backtrace_provoke(links_pid(i));
    if (with_stacks)
        loop_call_after(STACKS_GRACE_MS, terminate, NULL);
    else
        terminate(-1, 0, NULL);
    loop_call_after(SPAWNED_GRACE_MS, end_spawned_jobs, NULL);
    advance();
}

static void detach(void)
{
    if (done && phase == SERVING) {
        phase = DETACHED;
        ranks_disarm_lifelines();
        imaging_detach();
    }
    send_to_root(CONTROL_DONE, false, "");
}

static _Noreturn void give_up(int status, const char *why)
{
    send_to_root(CONTROL_FAILED, status, why);
    channel_flush(&root);
    while (ranks_kill() && wait(NULL) > 0)
        while (waitpid(-1, NULL, WNOHANG) > 0)
            continue;
    _exit(status);
}

static void on_fatal_error(const char *why)
{
    give_up(1, why);
}

static const struct cpu_mask *choose_share(int local_rank, struct cpu_mask *share)
{
    char **cpus = launch.hosts->cpus;
    return binder_choose(binder, local_rank, cpus ? cpus[local_rank] : "", share) ? share : NULL;
}

static void run_program(int local_rank, const int streams[3], const struct cpu_mask *share)
{
    int rank = locals.ranks[local_rank], program = launch_program_of(&launch, rank);
    struct setup setup = setup_wrap(gpus_apply(setups[program], local_rank), launch.programs[program].wrappers, rank);
    int error = ranks_start(&setup, streams, share);
    if (error)
        give_up(STATUS_NOT_EXECUTABLE,
                format_text("cannot run '%s': %s%s", setup.path, reason_of_start(error), program_advice(error)));
}

static void start_rank(int local_rank)
{
    int rank = locals.ranks[local_rank], streams[3];
    const char *host = launch.hosts->login.name;
    struct cpu_mask room;
    const struct cpu_mask *share = choose_share(local_rank, &room);
    if (launch.binding.report) {
        char *cpus = binder_describe(binder, share);
        gpus_describe(&cpus, local_rank);
        log_line(LOG_ALWAYS, format_text("rank %d on %s: %s", rank, host, cpus));
        free(cpus);
    }
    streams_connect(rank, streams);
    leftovers_know_streams(streams);
    if (launch.restored)
        restore_rank(local_rank, streams, share);
    else
        run_program(local_rank, streams, share);
    for (int stream = 0; stream < 3; stream++)
        close(streams[stream]);
    if (launch.verbosity >= LOG_DETAIL && !launch.restored)
        log_line(LOG_DETAIL, format_text("rank %d on %s is process %d", rank, host, ranks_pid(local_rank)));
}

static void start_ranks(void)
{
    for (int i = 0; i < locals.count; i++)
        start_rank(i);
    binder_close(binder);
    binder = NULL;
}

static void set_up_programs(char **variables)
{
    setups = allocate_zeroed((size_t)launch.program_count, sizeof *setups);
    for (int i = 0; i < locals.count; i++) {
        int program = launch_program_of(&launch, locals.ranks[i]);
        if (!setups[program].path)
            setups[program] = setup_make(&launch, &launch.programs[program], variables);
        const char *name = setups[program].command[0];
        if (!setups[program].path)
            give_up(STATUS_NOT_FOUND,
                    format_text("cannot find the program '%s'%s%s", name,
                                strchr(name, '/') ? "" : " in PATH or in the working directory",
                                launch.hosts->login.local ? "" : "; copy it there, or use a shared folder"));
    }
}

static bool has_cpus_for_each_rank(void)
{
    int count = 0;
    while (launch.hosts->cpus && launch.hosts->cpus[count])
        count++;
    return !launch.hosts->cpus || count == locals.count;
}

static void on_signal(int signal)
{
    if (signal == SIGCHLD)
        advance();
    else
        send_to_root(CONTROL_WARNED, 0, "");
}

/* Finds out all that can be known before a rank starts. */
static void prepare(const struct control_message *message)
{
    if (launch_decode(duplicate(message->bytes, message->length, 1), message->length, &launch))
        locals = map_local_ranks(&launch.map, launch.first_host);
    job_check_intact(locals.count && has_cpus_for_each_rank());
    remote_outlast_cancellation(&launch);
    direct_call(&root, &launch);
    if (launch.checkpoint_signal) /* A scheduler may send it to every process, the ranks and CRIU among them. */
        loop_watch_and_ignore(launch.checkpoint_signal, on_signal);
    ranks_reserve_descriptors(locals.count);
    streams_open(&root, &launch, advance);
    leftovers_open(&root, launch.first_host, advance);
    pmi_port_prepare(&root, &launch, &locals);
    spawned_jobs_open(&root, &launch, advance);
    const char *link_name = links_open(&root, &launch, &locals);
    checkpoint_serve(&root, &launch, &locals, link_name, kill_all);
    set_up_programs(ranks_prepare(&launch, &locals, link_name));
    imaging_open(locals.count, launch.checkpoints && !launch.restored);

    struct cpu_mask allowed = cpus_allowed();
    rounds_set_oversubscribed(cpus_are_oversubscribed(&allowed, locals.count));
    const struct plan_host *host = &launch.hosts->login;
    binder = binder_open(host->binding_count ? host->bindings : &launch.binding, host->binding_count, locals.count);
    for (int i = 0; launch.hosts->cpus && i < locals.count; i++)
        choose_share(i, &allowed);
    gpus_assign(&launch, &locals, setups, choose_share);
    if (!launch.hosts->login.local)
        launch_list_for_ps(&launch, ROLE_AGENT, "");
    if (launch.checkpoints && !launch.restored && !launch.first_host && imaging_obstacle())
        log_line(LOG_ALWAYS, format_text("the job cannot be saved: %s %s", host->name, imaging_obstacle()));
    if (launch.restored)
        restore_open(&root, &launch, &locals);
    else
        send_to_root(CONTROL_READY, 0, "");
}

static void report_usage(void)
{
    for (int i = 0; i < locals.count; i++) {
        struct usage usage = usage_of(links_pid(i));
        channel_send_object(&root, (struct control_message){CONTROL_USAGE, .rank = locals.ranks[i]}, pass_usage,
                            &usage);
    }
}

static void answer_liveness_probe(void)
{
    struct control_message answer = {CONTROL_PRESENT, .host = launch.first_host};
    for (int i = 0; i < locals.count; i++)
        if (usage_of(links_pid(i)).is_stopped && !links_is_traced(i) && !links_state(i).is_away && answer.value++ == 0)
            answer.rank = locals.ranks[i];
    channel_send(&root, answer);
}

static void start_job(bool holds_ranks)
{
    has_started = true;
    if (launch.restored)
        restore_release();
    else
        start_ranks();
    links_hold(holds_ranks);
    mpir_send_processes(&root, &launch, &locals, setups);
}

static void pass_on_signal(int signal)
{
    interrupted |= signal_interrupts(signal);
    if (!checkpoint_defers_signal(signal))
        ranks_signal(signal);
    spawned_jobs_signal(signal);
    if (signal == SIGSTOP)
        send_to_root(CONTROL_STOPPED, 0, "");
}

static bool is_out_of_turn(int kind)
{
    return (kind == CONTROL_LAUNCH) != !setups ||
           (kind == CONTROL_START && (has_started || !binder != !!launch.restored)) ||
           (kind == CONTROL_RESTORE && !(launch.restored && binder));
}

static void on_message(struct channel *channel UNUSED, const struct control_message *message)
{
    if (is_out_of_turn(message->kind))
        die("the root has sent a message of kind %d out of turn", message->kind);
    switch (message->kind) {
    case CONTROL_LAUNCH:
        prepare(message);
        break;
    case CONTROL_START:
        start_job(message->value);
        break;
    case CONTROL_RESTORE:
        if (message->value == RESTORE_FILES)
            restore_files();
        else
            start_ranks();
        break;
    case CONTROL_RELEASE:
        links_hold(false);
        break;
    case CONTROL_CARD_WANTED:
        links_want_card(message, channel_deliver, &root);
        break;
    case CONTROL_CARD:
        card_table_put(&known_cards, message);
        break;
    case CONTROL_FENCE:
        pmi_port_fenced(message);
        break;
    case CONTROL_NAME_ANSWER:
        links_answer_name(message);
        break;
    case CONTROL_SLOTS_OFFERED:
        spawned_jobs_offer_slots(*message);
        break;
    case CONTROL_SWEEP:
        links_drain();
        send_to_root(CONTROL_SWEPT, links_have_traced_rank(), "");
        break;
    case CONTROL_CENSUS:
        report_usage();
        break;
    case CONTROL_LIVENESS_PROBE:
        answer_liveness_probe();
        break;
    case CONTROL_INPUT:
        streams_feed(message);
        break;
    case CONTROL_OUTPUT_TAKEN:
        streams_add_credit(message->value);
        break;
    case CONTROL_TRACE_TAKEN:
        trace_rings_add_credit(message->value);
        break;
    case CONTROL_CLOCK:
        root_clock_on_answer(message);
        break;
    case CONTROL_SIGNAL:
        pass_on_signal(message->value);
        break;
    case CONTROL_KILL:
        end_job(message->value);
        break;
    case CONTROL_KILL_RANK:
        ranks_end_one(local_ranks_find(&locals, message->rank), TERMINATION_GRACE_MS);
        break;
    case CONTROL_DEATH:
    case CONTROL_CONDEMNED:
        news_publish(message);
        break;
    case CONTROL_SAVE_ORDER:
        checkpoint_on_order(message);
        break;
    case CONTROL_DETACH:
        detach();
        break;
    default:
        die("the root has sent a message of kind %d, which is not for an agent", message->kind);
    }
}

/* Only on the host of the first job's root does the end of the channel prove that nobody is left to tell others. */
static bool may_be_taken_for_dead(void)
{
    return launch.is_fault_tolerant && (!launch.hosts->login.local || launch.parent_port);
}

/* After an interrupt, the root leaves once the ranks have had their time, or the user insists. */
static void on_root_lost(struct channel *channel UNUSED, const char *why UNUSED)
{
    orphaned = true;
    if (interrupted || done || phase > TERMINATING || may_be_taken_for_dead())
        kill_all();
    else
        end_job(false);
}

static void on_grace_over(int descriptor UNUSED, short what UNUSED, void *argument UNUSED)
{
    if (phase == TERMINATING) {
        start_draining();
        advance();
        return;
    }
    static bool was_held_up;
    bool only_filters_run = !ranks_running() && !spawned_jobs_are_running();
    bool may_go_on = (was_held_up || streams_are_held_up()) && streams_sent() - sent_at_failure < FILTER_GRACE_BYTES;
    was_held_up = streams_are_held_up();
    if (only_filters_run && may_go_on && !orphaned)
        loop_set_timer(grace, FILTER_GRACE_MS);
    else
        kill_all();
}

/* Signals from the terminal reach only the root. A rank that opens the terminal gets an error; with one, it would be
 * stopped in silence. A new session would do both, but also escape `nice` where sessions are scheduled as groups. */
static void leave_terminal(void)
{
    if (getsid(0) == 0) /* It is led from outside this pid namespace, which CRIU refuses. */
        setsid();
    setpgid(0, 0);
    int terminal = open("/dev/tty", O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (terminal >= 0) {
        ioctl(terminal, TIOCNOTTY);
        close(terminal);
    }
}

void agent_run(int input, int output, bool remote)
{
    loop_resume_when_orphaned();
    leave_terminal();
    sigset_t children = SIGNAL_SET(SIGCHLD);

    loop_open(EV_FEATURE_O1);
    root = (struct channel){.receive = on_message, .lose = on_root_lost};
    channel_open(&root, input, output);
    if (remote)
        uplink_watch(&root);
    die_through(on_fatal_error);
    loop_watch_signals(&children, on_signal);
    grace = evtimer_new(loop, on_grace_over, NULL);
    event_base_dispatch(loop);
    die("the event loop has failed: %s", reason_of(errno));
}
