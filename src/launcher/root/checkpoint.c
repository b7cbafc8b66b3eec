/* Carries out checkpoint_policy.h: gives the orders, sums the answers, works on the folder, and shows progress. */
#include "launcher/root/checkpoint.h"

#include "base/list.h"
#include "base/memory.h"
#include "checkpoint/checkpoint.h"
#include "launcher/monitor/deadlock.h"
#include "launcher/root/checkpoint_policy.h"
#include "launcher/root/checkpoint_tally.h"
#include "launcher/root/input.h"
#include "launcher/root/log.h"
#include "launcher/root/saved_job.h"
#include "launcher/tree/branches.h"
#include "launcher/wire/loop.h"
#include "launcher/wire/remote.h"
#include "launcher/wire/task.h"

#include <limits.h>
#include <string.h>

/* Time is counted in ticks, so a suspension of the root counts as one at most. */
enum { TICK_MS = 1000, PROGRESS_TICKS = 2, LONG_PROGRESS_TICKS = 10 };
/* Pauses between attempts grow up to this, so that a job which is not ready is hardly held up. */
enum { PAUSE_MS_MAX = 250 };
/* The ranks that have voted wait so long for one that is in a long call, and twice as long each time that it is. */
enum { FIRST_HOLD_MS = 1000, HOLD_MS_MAX = 64000 };
/* Ranks that are being imaged cannot handle a Ctrl-C, and CRIU cannot be stopped safely. After this they are killed. */
enum { INTERRUPT_TICKS = 3 };
/* A dump may stand still so many times as long as a request waits for ranks, since a file server may be restarting. */
enum { DUMP_PATIENCE = 10 };

struct queued_request {
    struct list link;
    struct save_request request;
    int ticks;
};

uint64_t save_lineage;

static const struct launch *launch;
static struct verdict *verdict;
static void (*on_change)(void);
static struct list queue = LIST_EMPTY(queue);
static struct save_tally tally;
static struct event *tick;
static char *casualty; /* the first rank or host that has ended */
static int started_hosts;
static bool has_stopped_job;

/* The request at the head of the queue. */
static struct {
    struct queued_request *queued;
    struct save_policy policy;
    bool is_restart;
    bool is_stuck; /* its owner has been told so, and has gone */
    int hold_ms, ticks, step_ticks, interrupted_ticks;
    struct checkpoint store;
    struct blob job, parked;
} save;

static void order(enum save_step step, int number)
{
    const char *generation = save.policy.is_begun ? save.store.generation : "";
    branches_send(
        (struct control_message){CONTROL_SAVE_ORDER, number, step, generation, strlen(generation), EVERY_HOST});
}

static void call_off_if_due(void)
{
    if (save.policy.must_call_off)
        order(SAVE_CALL_OFF, 0);
    save.policy.must_call_off = false;
}

static char *work_on_folder(void *argument UNUSED)
{
    const struct save_request *request = &save.queued->request;
    if (save.policy.step == SAVE_BEGIN)
        return checkpoint_begin_generation(&save.store, request->folder, save_lineage, request->replaces);
    if (save.policy.step == SAVE_CLOSE) {
        checkpoint_close(&save.store);
        return NULL;
    }
    char *failure = checkpoint_put(save.store.generation, SAVED_JOB_RECORD, save.job);
    failure = failure ? failure : checkpoint_put(save.store.generation, PARKED_RECORD, save.parked);
    return failure ? failure : checkpoint_commit(&save.store);
}

static void advance(void);

static void stop_job(void)
{
    has_stopped_job = !verdict->fatal;
    order(SAVE_KILL, 0);
    const char *folder = save.queued->request.folder;
    char *word = quote_for_shell(folder);
    verdict_fail(verdict, STATUS_STOPPED,
                 format_text("the job was saved and stopped; to continue it, run: tutti restart %s", word));
    free(word);
}

static void on_folder_done(void *argument UNUSED, char *failure)
{
    if (failure)
        tally_add_vote(&tally, VOTE_BROKEN, failure);
    else if (save.policy.step == SAVE_COMMIT && save.policy.stops)
        stop_job();
    free(failure);
    advance();
    on_change();
}

static void on_step_due(int descriptor UNUSED, short what UNUSED, void *argument UNUSED)
{
    advance();
    on_change();
}

static void take_next_request(void);

static void finish(void)
{
    struct queued_request *queued = save.queued;
    char *failure = save.policy.failure;
    list_remove(&queued->link);
    free(save.policy.obstacle);
    free(save.job.bytes);
    free(save.parked.bytes);
    memset(&save, 0, sizeof save);
    deadlock_pause(false);
    take_next_request();
    queued->request.done(queued->request.owner, failure);
    free(failure);
    free((char *)queued->request.folder);
    free(queued);
}

static void ask_hosts(enum save_step step, int number)
{
    tally_reset(&tally, true);
    order(step, number);
    if (!tally.awaited)
        loop_call_after(0, on_step_due, NULL);
}

static void check(void)
{
    tally_reset(&tally, false);
#ifdef WITHOUT_CHECKPOINTS
    tally_add_vote(&tally, VOTE_NO, "this is a minimal build of Tutti, which has no checkpoints; use a full one");
#endif
    if (launch->parent_port)
        tally_add_vote(&tally, VOTE_NO, "it was spawned by another job, and only a job that stands alone can be saved");
    else if (verdict->fatal || verdict->interrupt)
        tally_add_vote(&tally, VOTE_NO,
                       has_stopped_job ? "another checkpoint has stopped the job" : "the job is ending");
    else if (casualty)
        tally_add_vote(&tally, VOTE_NO, casualty);
    else if (started_hosts < launch->host_count)
        tally_add_vote(&tally, VOTE_LATER, "the job's hosts are still being started");
    if (tally.sum.vote)
        loop_call_after(0, on_step_due, NULL);
    else
        ask_hosts(SAVE_CHECK, save.policy.has_folder);
}

static void pause_or_give_up(void)
{
    int seconds = save.queued->request.wait_seconds;
    if (save.ticks * (int64_t)TICK_MS >= seconds * (int64_t)1000) {
        char *why =
            format_text("after %d s, %s. Try again later, or wait longer with `tutti checkpoint --wait SECONDS`",
                        seconds, save.policy.obstacle);
        save_policy_fail(&save.policy, why);
        free(why);
    }
    loop_call_after((int)min64(2 * (int64_t)save.policy.attempts, PAUSE_MS_MAX), on_step_due, NULL);
}

/* The step is done. */
static void advance(void)
{
    int outcome = (int)min64(tally.sum.vote, VOTE_NO); /* Ranks take VOTE_BROKEN for a call to let go. */
    if (save.policy.step == SAVE_HOLD && tally.sum.pending)
        save.hold_ms = (int)min64(2 * (int64_t)save.hold_ms, HOLD_MS_MAX);
    enum save_step step = save_policy_next(&save.policy, &tally.sum);
    tally_reset(&tally, false);
    save.step_ticks = 0;
    call_off_if_due();
    deadlock_pause(step == SAVE_HOLD || step == SAVE_ADVANCE || step == SAVE_RELEASE || save.policy.is_parked);
    if (step == SAVE_IMAGE)
        save.job = saved_job_encode(save.queued->request.folder);
    if (step == SAVE_RELEASE && save.job.bytes)
        input_resume();

    if (step == SAVE_OVER)
        finish();
    else if (step == SAVE_CHECK)
        check();
    else if (step == SAVE_PAUSE)
        pause_or_give_up();
    else if (step >= SAVE_BEGIN)
        task_run(work_on_folder, on_folder_done, NULL);
    else if (step == SAVE_IMAGE)
        ask_hosts(step, (int)min64(DUMP_PATIENCE * (int64_t)save.queued->request.wait_seconds, INT_MAX));
    else
        ask_hosts(step, step == SAVE_HOLD ? save.hold_ms : outcome);
}

static const char *const activities[] = {
    [SAVE_PREPARE] = "making the ranks' folders",
    [SAVE_HOLD] = "pausing the ranks",
    [SAVE_ADVANCE] = "draining the ranks' messages",
    [SAVE_IMAGE] = "writing the ranks' images",
    [SAVE_NOTE] = "recording the ranks' files",
    [SAVE_RELEASE] = "reconnecting the ranks",
    [SAVE_SEAL] = "summing the images and putting them on disk",
    [SAVE_CHECK] = "asking the hosts",
    [SAVE_BEGIN] = "preparing the folder",
    [SAVE_COMMIT] = "committing the checkpoint",
    [SAVE_CLOSE] = "tidying the folder",
};

static char *describe_progress(void)
{
    enum save_step step = save.policy.step;
    if (step == SAVE_PAUSE)
        return format_text("waiting: %s", save.policy.obstacle);
    bool is_rejoining = step == SAVE_ADVANCE && save.policy.has_parked;
    bool is_restoring = step == SAVE_RELEASE && save.is_restart;
    char *line = duplicate_text(is_restoring ? "restoring the ranks" : activities[is_rejoining ? SAVE_RELEASE : step]);
    tally_describe(&tally, is_restoring, &line);
    return line;
}

static void drop(struct queued_request *queued, const char *why)
{
    list_remove(&queued->link);
    queued->request.done(queued->request.owner, why);
    free((char *)queued->request.folder);
    free(queued);
}

static void tell_nobody(void *owner UNUSED, const char *text UNUSED)
{
}

/* A host or a rank that is silent before the ranks have parked keeps the step open, but no owner waiting. */
static void give_up_if_stuck(struct queued_request *queued)
{
    struct save_request request = queued->request;
    int ticks = (int)min64(save.step_ticks, queued->ticks);
    if (save.policy.has_parked || !tally.awaited ||
        (ticks - 1) * (int64_t)TICK_MS < request.wait_seconds * (int64_t)1000 ||
        (queued == save.queued && save.is_stuck))
        return;
    char *line = describe_progress(), *why = format_text("after %d s, it is still %s", request.wait_seconds, line);
    if (queued == save.queued) {
        save.is_stuck = true;
        queued->request.progress = queued->request.done = tell_nobody;
        queued->request.owner = NULL;
        save_policy_fail(&save.policy, why);
        if (save.policy.step == SAVE_HOLD)
            order(SAVE_CALL_OFF, 0);
        request.done(request.owner, why);
    } else {
        drop(queued, why);
    }
    free(why);
    free(line);
}

static void on_tick(int descriptor UNUSED, short what UNUSED, void *argument UNUSED)
{
    save.ticks++;
    save.step_ticks++;
    if (verdict->interrupt == SIGINT && save.policy.is_parked && ++save.interrupted_ticks == INTERRUPT_TICKS) {
        order(SAVE_KILL, 0);
        verdict_fail(verdict, 128 + SIGINT,
                     format_text("the job was killed after signal %d (%s) to mpiexec, since its ranks were being saved "
                                 "and could not take it",
                                 SIGINT, strsignal(SIGINT)));
        on_change();
    }
    LIST_FOR_EACH(link, &queue) {
        struct queued_request *queued = CONTAINER_OF(link, struct queued_request, link);
        int ticks = ++queued->ticks;
        if (!queued->request.progress ||
            (ticks - 1) % (ticks < LONG_PROGRESS_TICKS ? PROGRESS_TICKS : LONG_PROGRESS_TICKS))
            continue;
        char *line = queued == save.queued ? describe_progress()
                                           : format_text("waiting for %s to finish",
                                                         save.is_restart ? "the restart" : "another checkpoint");
        append_text(&line, " (%d s)", ticks * TICK_MS / 1000);
        queued->request.progress(queued->request.owner, line);
        free(line);
    }
    LIST_FOR_EACH(link, &queue)
        give_up_if_stuck(CONTAINER_OF(link, struct queued_request, link));
}

static void take_head(void)
{
    save.queued = CONTAINER_OF(queue.next, struct queued_request, link);
    save.policy.has_folder = save.queued->request.folder;
    save.policy.stops = save.queued->request.stops && save.policy.has_folder;
    save.hold_ms = FIRST_HOLD_MS;
}

static void take_next_request(void)
{
    if (list_is_empty(&queue)) {
        event_del(tick);
        return;
    }
    if (!save_lineage)
        save_lineage = job_id_draw().low;
    take_head();
    check();
}

static void enqueue(struct save_request request)
{
    request.folder = request.folder ? duplicate_text(request.folder) : NULL;
    request.wait_seconds = request.wait_seconds ? request.wait_seconds : SAVE_WAIT_SECONDS;
    struct queued_request *queued = allocate(1, sizeof *queued);
    *queued = (struct queued_request){.request = request};
    if (list_is_empty(&queue))
        loop_set_timer(tick, TICK_MS);
    list_append(&queue, &queued->link);
}

void save_begin(struct save_request request)
{
    enqueue(request);
    if (!save.queued)
        take_next_request();
}

void save_cancel(const void *owner)
{
    const char *why = "it was cancelled";
    LIST_FOR_EACH(link, &queue) {
        struct queued_request *queued = CONTAINER_OF(link, struct queued_request, link);
        if (queued->request.owner == owner && queued == save.queued) {
            save_policy_fail(&save.policy, why);
            if (save.policy.step == SAVE_IMAGE)
                order(SAVE_CALL_OFF, 0);
        } else if (queued->request.owner == owner) {
            drop(queued, why);
        }
    }
}

static void show_restart(void *owner UNUSED, const char *line)
{
    log_line(LOG_ALWAYS, "%s", line);
}

static void on_restarted(void *owner UNUSED, const char *failure)
{
    if (!failure)
        log_line(LOG_STEP, "all ranks have rejoined");
}

void save_expect_rejoin(void)
{
    enqueue((struct save_request){.progress = show_restart, .done = on_restarted});
    take_head();
    save.is_restart = save.policy.has_parked = true;
    save.policy.step = SAVE_RELEASE;
    started_hosts = launch->host_count;
    deadlock_pause(true);
    tally_reset(&tally, true);
}

static void keep_parked(const struct control_message *message)
{
    int32_t head[] = {message->rank, (int32_t)message->length};
    save.parked.bytes = reallocate(save.parked.bytes, save.parked.length + sizeof head + message->length, 1);
    memcpy(mempcpy(save.parked.bytes + save.parked.length, head, sizeof head), message->bytes, message->length);
    save.parked.length += sizeof head + message->length;
}

static void on_rank_end(const struct control_message *message)
{
    char *why = format_text("rank %d on %s ", message->rank,
                            launch_host_name(launch, map_host_of(&launch->map, message->rank)));
    if (message->kind == CONTROL_SIGNALED)
        append_text(&why, "was killed by signal %d (%s)", message->value, strsignal(message->value));
    else
        append_text(&why, "has ended");
    append_text(&why, ", and a job can be saved only while all its ranks run");
    if (save.queued && (message->kind != CONTROL_VANISHED || save.policy.is_held || save.policy.is_parked)) {
        save_policy_on_death(&save.policy, why);
        call_off_if_due();
    }
    if (!casualty && message->kind != CONTROL_VANISHED)
        casualty = why;
    else
        free(why);
}

static void on_host_lost(int host)
{
    char *why =
        format_text("%s was lost, and a job can be saved only while all its ranks run", launch_host_name(launch, host));
    if (save.queued && !save.policy.is_sealed) {
        save_policy_on_death(&save.policy, why);
        save_policy_fail(&save.policy, why);
        call_off_if_due();
    }
    if (casualty)
        free(why);
    else
        casualty = why;
}

void save_on_message(const struct control_message *message)
{
    enum control_kind kind = message->kind;
    if (kind == CONTROL_PARKED && save.queued && message->length)
        keep_parked(message);
    else if (kind == CONTROL_PROCESSES)
        started_hosts++;
    else if (kind == CONTROL_LOST)
        on_host_lost(message->host);
    else if ((kind == CONTROL_EXITED || kind == CONTROL_SIGNALED || kind == CONTROL_VANISHED) &&
             (save.queued || !casualty))
        on_rank_end(message);
    if ((kind == CONTROL_SAVE_NEWS || kind == CONTROL_LOST) && tally_on_message(&tally, message))
        advance();
}

/* A scheduler's SIGTERM waits for ranks that are being imaged, since that checkpoint may be the job's last chance. */
void save_on_verdict(void)
{
    if (!save.queued || (!verdict->fatal && !verdict->interrupt))
        return;
    if (save.is_restart && verdict->fatal && tally.awaited) { /* Agents that have restored nothing never answer. */
        tally_reset(&tally, false);
        save_policy_fail(&save.policy, "the job is ending");
        finish();
        return;
    }
    save.policy.is_job_ending = verdict->fatal;
    if (verdict->fatal)
        save_policy_on_death(&save.policy, "the job is ending");
    if (verdict->interrupt == SIGINT || !save.policy.has_parked)
        save_policy_fail(&save.policy, "the job is ending");
    call_off_if_due();
}

bool save_is_busy(void)
{
    return save.queued;
}

/* A task may still use the request at the head. */
void save_close(void)
{
    LIST_FOR_EACH(link, &queue) {
        const struct queued_request *queued = CONTAINER_OF(link, struct queued_request, link);
        bool is_committed = queued == save.queued && save.policy.is_committed;
        queued->request.done(queued->request.owner, is_committed ? NULL : "the job has ended");
    }
}

void save_open(const struct launch *job_launch, struct verdict *job_verdict, void (*changed)(void))
{
    launch = job_launch;
    verdict = job_verdict;
    on_change = changed;
    tally_init(&tally, launch);
    tick = event_new(loop, -1, EV_PERSIST, on_tick, NULL);
}
