/* Confirms and announces deadlocks and stalls. A rank reports that it is awake before it acts on anything. So when the
 * job looks deadlocked, the root sweeps: it has every agent forward all that its ranks have sent. If that changes
 * nothing, the job was deadlocked. */
#include "launcher/monitor/deadlock.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/settings.h"
#include "base/source_line.h"
#include "job/link.h"
#include "launcher/monitor/liveness.h"
#include "launcher/monitor/wait_graph.h"
#include "launcher/tree/branches.h"
#include "launcher/wire/loop.h"

#include <inttypes.h>

enum { STALL_CHECK_MS = 1000 };

struct wait_table job_waits;

static const struct launch *launch;
static void (*on_diagnosis)(char *message, bool is_fatal);
static struct event *stall_check;
static enum sweep_state { SWEPT, OWES_SWEEP, HOST_LOST } * sweeps; /* of each host */
static int sweeps_awaited;
static uint64_t changes_at_sweep;
static int64_t resumed_at;
static bool has_reported_deadlock, has_reported_stall, has_reported_straggler;
static bool is_paused;
static bool is_traced; /* at the latest sweep. A debugger may yet make a call, or change what a rank waits for. */

static const char *host_of(int rank)
{
    return launch_host_name(launch, map_host_of(&launch->map, rank));
}

char *deadlock_draw_graph(void)
{
    int64_t now = clock_nanoseconds();
    for (int rank = 0; rank < job_waits.size; rank++)
        if (wait_table_wait_of(&job_waits, rank, now))
            return wait_graph_draw(&job_waits, &(struct wait_graph_sources){host_of, source_line_find}, now);
    return duplicate_text("; no rank was waiting in MPI");
}

static void explain(const char *heading, const char *advice, bool is_fatal)
{
    char *graph = deadlock_draw_graph();
    const char *mode = settings.check ? "Checking mode has made standard sends and collectives synchronous. A program "
                                        "that runs without it relies on buffering, which MPI does not promise\n"
                                      : "";
    on_diagnosis(format_text("%s%s\n%s%s", heading, graph, mode, advice), is_fatal);
    free(graph);
}

static void sweep_if_suspect(void)
{
    if (sweeps_awaited || is_paused || has_reported_deadlock || !wait_table_is_deadlock(&job_waits))
        return;
    if (is_traced && job_waits.changes == changes_at_sweep)
        return;
    is_traced = false;
    for (int host = 0; host < launch->host_count; host++)
        if (sweeps[host] == SWEPT) {
            sweeps[host] = OWES_SWEEP;
            sweeps_awaited++;
        }
    changes_at_sweep = job_waits.changes;
    branches_send((struct control_message){CONTROL_SWEEP, .host = EVERY_HOST});
}

static void on_swept(int host, bool has_traced_rank)
{
    if (sweeps[host] != OWES_SWEEP)
        return;
    sweeps[host] = SWEPT;
    is_traced |= has_traced_rank;
    if (--sweeps_awaited > 0 || is_traced || job_waits.changes != changes_at_sweep)
        return;
    has_reported_deadlock = has_reported_stall = true;
    bool ends = settings.deadlock == DEADLOCK_END;
    explain("deadlock: every rank waits, and no message is on its way",
            ends ? "The job was ended. To keep it for a debugger, run it with --set deadlock=report"
                 : "The job is kept, and will never go on",
            ends);
}

static void report_straggler(int rank, int64_t seconds)
{
    has_reported_straggler = true;
    char *graph = deadlock_draw_graph();
    on_diagnosis(format_text("rank %d on %s has been computing for %" PRId64 " s, while every other rank has waited%s\n"
                             "The job goes on. If that rank should have finished, `tutti ps` shows its pid, for gdb -p",
                             rank, host_of(rank), seconds, graph),
                 false);
    free(graph);
}

static void check_for_stall(int descriptor UNUSED, short what UNUSED, void *argument UNUSED)
{
    int straggler;
    int64_t now = clock_nanoseconds(), stalled_ms = wait_table_stalled_ms(&job_waits, now, &straggler);
    if (has_reported_stall || !stalled_ms || (straggler != NOBODY && has_reported_straggler))
        return;
    stalled_ms = min64(stalled_ms, (now - resumed_at) / MILLISECOND);
    if (is_paused || stalled_ms < settings.stall_time * 1000 || (straggler != NOBODY && liveness_is_in_doubt())) {
        loop_set_timer(stall_check, STALL_CHECK_MS);
        return;
    }
    if (straggler != NOBODY) {
        report_straggler(straggler, stalled_ms / 1000);
        return;
    }
    has_reported_stall = true;
    char *heading =
        format_text("stall: for %" PRId64 " s every rank has waited, and no message has moved", stalled_ms / 1000);
    explain(heading, "The job goes on, since another thread, another job or a later call may yet end the wait", false);
    free(heading);
}

static void on_wait_report(const struct control_message *message)
{
    struct wait_report wait_report = {0};
    if (!deserialize(pass_wait_report, &wait_report, message->bytes, message->length))
        return;
    wait_table_record(&job_waits, message->rank, &wait_report, clock_nanoseconds());
    job_waits.ranks[message->rank].round = message->value;
}

static void on_host_lost(int host)
{
    struct local_ranks lost = map_local_ranks(&launch->map, host);
    for (int i = 0; i < lost.count; i++)
        wait_table_record_end(&job_waits, lost.ranks[i]);
    free(lost.ranks);
    on_swept(host, false);
    sweeps[host] = HOST_LOST;
}

void deadlock_on_message(const struct control_message *message, bool is_ending)
{
    if (message->kind == CONTROL_WAIT_REPORT)
        on_wait_report(message);
    else if (message->kind == CONTROL_ACTIVE && is_paused) /* It has rejoined, and counts from zero. */
        wait_table_record(&job_waits, message->rank, &(struct wait_report){.state = WAIT_COMPUTING},
                          clock_nanoseconds());
    else if (message->kind == CONTROL_EXITED || message->kind == CONTROL_SIGNALED)
        wait_table_record_end(&job_waits, message->rank);
    else if (message->kind == CONTROL_SWEPT && !is_ending)
        on_swept(message->host, message->value);
    else if (message->kind == CONTROL_LOST && !is_ending)
        on_host_lost(message->host);
    else
        return;
    has_reported_stall |= is_ending; /* Ranks that clean up are no stragglers. */
    if (is_ending)
        return;
    sweep_if_suspect();
    if (settings.stall_time && !evtimer_pending(stall_check, NULL))
        loop_set_timer(stall_check, STALL_CHECK_MS);
}

void deadlock_resume(void)
{
    resumed_at = clock_nanoseconds();
}

void deadlock_pause(bool pauses)
{
    if (pauses == is_paused)
        return;
    is_paused = pauses;
    job_waits.changes++; /* A sweep that is under way proves nothing. */
    deadlock_resume();
    sweep_if_suspect();
}

void deadlock_open(const struct launch *job_launch, void (*listener)(char *message, bool is_fatal))
{
    launch = job_launch;
    on_diagnosis = listener;
    sweeps = allocate_zeroed((size_t)launch->host_count, sizeof *sweeps);
    wait_table_init(&job_waits, launch->map.size);
    stall_check = evtimer_new(loop, check_for_stall, NULL);
}
