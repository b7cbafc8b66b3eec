/* Follows each rank through a checkpoint, and answers for the whole host once none is pending. */
#include "launcher/agent/checkpoint.h"

#include "base/memory.h"
#include "base/process.h"
#include "base/reason.h"
#include "job/link.h"
#include "launcher/agent/checkpoint_parts.h"
#include "launcher/agent/dump_watch.h"
#include "launcher/agent/imaging.h"
#include "launcher/agent/leftovers.h"
#include "launcher/agent/links.h"
#include "launcher/agent/ranks.h"
#include "launcher/agent/spawned_jobs.h"
#include "launcher/agent/streams.h"
#include "launcher/agent/usage.h"
#include "launcher/wire/loop.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { TICK_MS = 250 };
/* Those that ranks.c counts, the socket and the pipe, and those of a part that is being written. */
enum { DESCRIPTORS_PER_RANK = 10, SPARE_DESCRIPTORS = 48 };

#define HAS_DIED "has died, and a job can be saved only while all its ranks run"

static struct saved_rank {
    enum { IDLE, DRAINING, PARKING, PARKED, REJOINING } state;
    bool has_voted, is_called_off;
    bool has_ended, cannot_listen;
    struct event *readable; /* its socket for checkpoints, or NULL */
} * ranks;
static int *pipes; /* the writing ends, or -1 */

static struct channel *root;
static const struct launch *launch;
static const struct local_ranks *locals;
static const char *agent_name;
static void (*kill_ranks)(void);
static struct event *tick;
static bool is_frozen;
static int held_round;
static sigset_t deferred;

/* The step that the root awaits an answer to. */
static struct {
    bool is_open;
    enum save_step step;
    int limit_ms, waited_ms;
    int vote, round;
    char *text;
} order;

static int index_of(const struct saved_rank *rank)
{
    return (int)(rank - ranks);
}

/* With -1 for the host as a whole. The caller frees it. */
static char *describe(int local_rank, const char *phrase)
{
    const char *host = launch->hosts->login.name;
    return local_rank < 0 ? format_text("on %s: %s", host, phrase)
                          : format_text("rank %d on %s %s", locals->ranks[local_rank], host, phrase);
}

static void add_vote(int local_rank, int vote, const char *phrase)
{
    if (!order.is_open || vote <= order.vote)
        return;
    order.vote = vote;
    free(order.text);
    order.text = phrase && *phrase ? describe(local_rank, phrase) : NULL;
}

static bool is_pending(const struct saved_rank *rank)
{
    if (order.step == SAVE_HOLD)
        return rank->state == DRAINING && !rank->has_voted && !rank->is_called_off;
    if (order.step == SAVE_ADVANCE || order.step == SAVE_RELEASE)
        return rank->state != IDLE && rank->state != PARKED && !rank->has_voted;
    return parts_is_busy(index_of(rank));
}

static const char *reason_for_silence(int local_rank)
{
    if (links_is_traced(local_rank))
        return "is under a debugger; detach that";
    if (usage_of(links_pid(local_rank)).is_stopped)
        return "is stopped by a signal; `tutti ps` shows its pid, for kill -CONT";
    return NULL;
}

static void send_news(bool is_final, const char *text)
{
    struct save_news news = {is_final, .vote = order.vote, .round = order.round, dump_watch_bytes(), text ? text : ""};
    for (const struct saved_rank *rank = ranks; rank < ranks + locals->count; rank++) {
        news.pending += is_pending(rank);
        news.stage = (int)max64(news.stage, rank->has_voted ? STAGE_VOTED : rank->state == PARKED ? STAGE_PARKED : 0);
    }
    channel_send_object(root, (struct control_message){CONTROL_SAVE_NEWS, .host = launch->first_host}, pass_save_news,
                        &news);
}

static void answer(void)
{
    send_news(true, order.text);
    free(order.text);
    order.text = NULL;
    order.is_open = false;
    event_del(tick);
    dump_watch_stop();
}

static int first_pending(void)
{
    for (int i = 0; i < locals->count; i++)
        if (is_pending(&ranks[i]))
            return i;
    return -1;
}

static void answer_if_done(void)
{
    if (order.is_open && first_pending() < 0)
        answer();
}

static void open_order(enum save_step step)
{
    order.is_open = true;
    order.step = step;
    order.vote = order.round = order.waited_ms = 0;
    loop_set_timer(tick, TICK_MS);
}

static void close_pipe(int local_rank)
{
    if (pipes[local_rank] >= 0)
        close(pipes[local_rank]);
    pipes[local_rank] = -1;
}

static void let_go(struct saved_rank *rank)
{
    rank->state = IDLE;
    rank->has_voted = rank->is_called_off = false;
    close_pipe(index_of(rank));
}

static void on_gone(struct saved_rank *rank)
{
    if (rank->state != IDLE)
        add_vote(index_of(rank), order.step == SAVE_HOLD ? VOTE_LATER : VOTE_BROKEN, HAS_DIED);
    bool has_parked = rank->state >= PARKING;
    let_go(rank);
    links_give_up_on(index_of(rank), has_parked);
}

static void close_socket(struct saved_rank *rank)
{
    if (!rank->readable)
        return;
    int socket = event_get_fd(rank->readable);
    event_free(rank->readable);
    rank->readable = NULL;
    close(socket);
}

static void on_rank_message(struct saved_rank *rank, struct control_message message)
{
    if (message.kind == CONTROL_RESUMED) {
        let_go(rank);
    } else if (message.kind == CONTROL_VOTE && rank->state != IDLE && !rank->is_called_off) {
        rank->has_voted = true;
        add_vote(index_of(rank), (int)min64(message.value, VOTE_NO), message.bytes);
    } else if (message.kind == CONTROL_PARKED && rank->state != IDLE) {
        rank->state = PARKING;
        message.rank = locals->ranks[index_of(rank)];
        message.host = launch->first_host;
        channel_send(root, message);
    }
}

static void read_socket(struct saved_rank *rank)
{
    /* A socket that was closed with a message unread reports that first, and then still gives what it had sent. */
    for (int errors = 0; rank->readable;) {
        struct control_buffer buffer;
        if (link_receive(event_get_fd(rank->readable), &buffer, NULL))
            on_rank_message(rank, buffer.message);
        else if (errno == EAGAIN)
            return;
        else if (++errors == 2)
            close_socket(rank);
    }
    if (rank->state == PARKING) {
        rank->state = PARKED;
        rank->is_called_off = false;
        links_await_rejoin(index_of(rank));
    } else if (rank->state != PARKED) {
        on_gone(rank);
    }
}

static void on_readable(int descriptor UNUSED, short what UNUSED, void *rank)
{
    read_socket(rank);
    answer_if_done();
}

void checkpoint_take_socket(int local_rank, int socket)
{
    struct saved_rank *rank = &ranks[local_rank];
    if (rank->readable)
        on_readable(-1, 0, rank);
    close_socket(rank);
    rank->cannot_listen = socket < 0;
    if (socket < 0)
        return;
    fcntl(socket, F_SETFL, O_NONBLOCK);
    rank->readable = loop_watch(socket, EV_READ, on_readable, rank);
}

static int descriptors_needed(void)
{
    return locals->count * DESCRIPTORS_PER_RANK + SPARE_DESCRIPTORS;
}

/* A job that has just enough descriptors to run is not to fail for those of a checkpoint. */
static bool has_descriptors(void)
{
    return process_limit(RLIMIT_NOFILE).rlim_cur >= (rlim_t)descriptors_needed();
}

bool checkpoint_is_possible(void)
{
    return (launch->checkpoints || launch->restored || imaging_is_wanted()) && has_descriptors();
}

bool checkpoint_is_leaving(int local_rank)
{
    struct saved_rank *rank = &ranks[local_rank];
    if (rank->readable && rank->state == DRAINING)
        on_readable(-1, 0, rank);
    return rank->state != IDLE && rank->state != REJOINING;
}

void checkpoint_on_end(int local_rank)
{
    ranks[local_rank].has_ended = true;
    close_socket(&ranks[local_rank]);
    on_gone(&ranks[local_rank]);
    answer_if_done();
}

void checkpoint_look_after(int local_rank)
{
    struct saved_rank *rank = &ranks[local_rank];
    if (rank->state >= PARKED && !rank->readable && kill(links_pid(local_rank), 0) != 0 && errno == ESRCH)
        on_gone(rank);
}

static void on_tick(int descriptor UNUSED, short what UNUSED, void *argument UNUSED)
{
    for (int i = 0; i < locals->count; i++)
        checkpoint_look_after(i);
    int first = first_pending();
    if (first < 0) {
        answer();
        return;
    }
    const char *phrase = parts_is_busy(first) ? NULL : reason_for_silence(first);
    phrase = phrase || parts_is_busy(first) ? phrase : "has not answered yet";
    order.waited_ms += TICK_MS;
    if (order.step == SAVE_HOLD && order.waited_ms >= order.limit_ms) {
        add_vote(first, VOTE_LATER, phrase);
        answer();
        return;
    }
    char *text = phrase ? describe(first, phrase) : NULL;
    send_news(false, text);
    free(text);
}

static void check_rank(int local_rank)
{
    const struct saved_rank *rank = &ranks[local_rank];
    struct link_state link = links_state(local_rank);
    const char *silence = rank->has_ended ? NULL : reason_for_silence(local_rank);
    if (rank->has_ended)
        add_vote(local_rank, VOTE_NO, "has ended, and a job can be saved only while all its ranks run");
    else if (link.has_own_mpi)
        add_vote(local_rank, VOTE_NO, "runs on an MPI of its own, which Tutti cannot drain; run it on Tutti's library");
    else if (rank->cannot_listen)
        add_vote(local_rank, VOTE_NO, "had no room for a thread or a socket in MPI_Init; raise ulimit -u, -n or -v");
    else if (link.has_finalized && !link.is_under_script)
        add_vote(local_rank, VOTE_NO, "has called MPI_Finalize, so the job is ending");
    else if (silence)
        add_vote(local_rank, VOTE_LATER, silence);
    else if (rank->state != IDLE)
        add_vote(local_rank, VOTE_LATER, "has not answered yet; it may be in a long call of MPI's");
    else if (!rank->readable)
        add_vote(local_rank, VOTE_LATER,
                 link.has_finalized ? "has called MPI_Finalize, and its script has started no further MPI program"
                 : link.round       ? "is still in MPI_Init"
                                    : "has not reached MPI_Init");
    else if (order.round && order.round != link.round)
        add_vote(local_rank, VOTE_LATER, "is not in the same MPI program of its script as the other ranks");
    else
        order.round = link.round;
}

static void check(bool needs_imager)
{
    if ((needs_imager || !checkpoint_is_possible()) && imaging_obstacle())
        add_vote(-1, VOTE_NO, imaging_obstacle());
    if (!has_descriptors()) {
        char *why = format_text("a checkpoint needs %d descriptors; raise ulimit -Hn", descriptors_needed());
        add_vote(-1, VOTE_NO, why);
        free(why);
    }
    if (spawned_jobs_are_running())
        add_vote(-1, VOTE_NO, "a job that MPI_Comm_spawn has started still runs; try again when it has ended");
    for (int i = 0; i < locals->count; i++)
        check_rank(i);
}

static int open_pipe(int local_rank)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return -1;
    pipes[local_rank] = ends[1];
    return ends[0];
}

static void hold(void)
{
    held_round = order.round;
    for (int i = 0; i < locals->count && order.vote == VOTE_YES; i++) {
        int end = open_pipe(i);
        if (end >= 0 &&
            link_send(event_get_fd(ranks[i].readable), (struct control_message){.kind = CONTROL_HOLD}, end)) {
            ranks[i].state = DRAINING;
        } else {
            char *why = format_text("cannot be asked: %s", reason_of(errno));
            add_vote(i, end < 0 ? VOTE_NO : VOTE_LATER, why);
            free(why);
            close_pipe(i);
        }
        if (end >= 0)
            close(end);
    }
}

static void send_outcome(struct saved_rank *rank, int outcome)
{
    rank->has_voted = false;
    if (rank->readable)
        link_send(event_get_fd(rank->readable), (struct control_message){CONTROL_OUTCOME, .value = outcome}, -1);
}

static void call_off(void)
{
    dump_watch_hurry();
    for (struct saved_rank *rank = ranks; rank < ranks + locals->count; rank++)
        if (rank->state == DRAINING && !rank->is_called_off) {
            rank->is_called_off = true;
            send_outcome(rank, VOTE_BROKEN);
        }
}

static void on_part_done(int local_rank, const char *failure)
{
    if (failure)
        add_vote(local_rank, VOTE_BROKEN, failure);
    answer_if_done();
}

static bool freeze(void)
{
    for (int i = 0; i < locals->count; i++)
        if (ranks[i].state != PARKED)
            add_vote(i, VOTE_BROKEN, HAS_DIED);
        else if (leftovers_include_program(i))
            add_vote(i, VOTE_BROKEN,
                     "runs its MPI program under a parent that has ended; have that parent wait for it");
    if (order.vote == VOTE_YES)
        leftovers_report_unsaved();
    return is_frozen = order.vote == VOTE_YES;
}

bool checkpoint_defers_signal(int signal)
{
    if (!is_frozen)
        return false;
    sigaddset(&deferred, signal);
    if (signal == SIGCONT)
        sigdelset(&deferred, SIGSTOP);
    return true;
}

int checkpoint_make_pipe(int local_rank)
{
    is_frozen = true;
    ranks[local_rank].state = PARKED;
    links_await_rejoin(local_rank);
    return or_die(open_pipe(local_rank), "make a pipe for a rank that is restored");
}

void checkpoint_change_setting(const char *assignment)
{
    for (int i = 0; i < locals->count; i++)
        dprintf(pipes[i], "=%s%c", assignment, 0);
}

void checkpoint_release(void)
{
    open_order(SAVE_RELEASE);
    char *failure = is_frozen ? NULL : parts_take_windows(); /* A dry run tries that too. */
    if (failure)
        add_vote(-1, VOTE_BROKEN, failure);
    free(failure);
    parts_return_windows(false);
    if (is_frozen)
        streams_resume_input();
    for (int i = 0; i < locals->count; i++) {
        imaging_continue(i);
        if (ranks[i].state == IDLE && !ranks[i].has_ended && launch->is_fault_tolerant)
            links_leave_out(i, held_round + 1);
        if (ranks[i].state != PARKED)
            continue;
        char *name = format_text("%s:%d", agent_name, locals->ranks[i]);
        ranks[i].state = REJOINING;
        if (write(pipes[i], name, strlen(name) + 1) < 0)
            on_gone(&ranks[i]);
        close_pipe(i);
        free(name);
    }
    for (int signal = 1; signal < NSIG; signal++)
        if (sigismember(&deferred, signal) > 0)
            ranks_signal(signal);
    sigemptyset(&deferred);
    is_frozen = false;
    answer_if_done();
}

static void take_step(const struct control_message *message)
{
    int number = message->rank;
    if (order.step == SAVE_CHECK) {
        check(number);
    } else if (order.step == SAVE_HOLD) {
        order.limit_ms = number;
        check(false);
        hold();
    } else if (order.step == SAVE_ADVANCE) {
        for (struct saved_rank *rank = ranks; rank < ranks + locals->count; rank++)
            if (rank->has_voted)
                send_outcome(rank, number);
    } else if (order.step == SAVE_RELEASE) {
        checkpoint_release();
    } else if (order.step != SAVE_IMAGE || freeze()) {
        parts_start(message);
    }
}

void checkpoint_on_order(const struct control_message *message)
{
    if (message->value == SAVE_CALL_OFF) {
        call_off();
    } else if (message->value == SAVE_KILL) {
        kill_ranks();
    } else if (!order.is_open) {
        links_drain();
        open_order((enum save_step)message->value);
        take_step(message);
    }
    answer_if_done();
}

void checkpoint_serve(struct channel *channel, const struct launch *request, const struct local_ranks *local_ranks,
                      const char *link_name, void (*kill_all)(void))
{
    root = channel;
    launch = request;
    locals = local_ranks;
    agent_name = link_name;
    kill_ranks = kill_all;
    ranks = allocate_zeroed((size_t)locals->count, sizeof *ranks);
    pipes = allocate((size_t)locals->count, sizeof *pipes);
    memset(pipes, -1, (size_t)locals->count * sizeof *pipes);
    parts_open(launch->first_host, locals, pipes, on_part_done);
    tick = event_new(loop, -1, EV_PERSIST, on_tick, NULL);
}
