/* When a rank reports its wait, to whom, and whether it is certain that only its own job can end the wait. */
#include "message/inspect/inspect.h"

#include "base/activity.h"
#include "base/clock.h"
#include "base/diagnostic.h"
#include "base/process.h"
#include "base/settings.h"
#include "job/link.h"
#include "job/peers.h"
#include "job/ps_record.h"
#include "transport/survivor_counts.h"

#include <inttypes.h>
#include <stdio.h>

/* In a tight loop, the clock would take as long as the test (HPCC's RandomAccess). */
enum { POLLS_SKIPPED = 15 };

struct wait_report_facts wait_report_facts;

static struct {
    bool may_have_other_callers, has_reported;
    /* Of the present run of failed tests: its start, its last test, its last report, and what had moved by then. */
    int64_t polling_since, polled_at, reported_at;
    uint64_t movement;
} reporter;

static void send_report(const struct wait_report *wait_report)
{
    job_send_wait_report(wait_report);
    ps_record_set_wait(wait_report);
}

/* Only these two levels promise that the other threads make no call meanwhile. A program that has asked for
 * MPI_THREAD_SINGLE and has threads nonetheless has promised nothing that it keeps. */
void wait_report_note_thread_level(int level)
{
    reporter.may_have_other_callers |= level != MPI_THREAD_FUNNELED && level != MPI_THREAD_SERIALIZED;
}

static bool has_other_callers(int waiters)
{
    return reporter.may_have_other_callers &&
           process_status(0, "Threads:") != waiters + transports_thread_count() + process_workers.threads;
}

static void note_generalized(struct request *request, void *found)
{
    *(bool *)found |= request_is_generalized(request);
}

/* With no launcher to gather the reports, each rank prints its own, once. */
static void report_alone(const struct wait_report *wait_report)
{
    char peer[24] = "";
    if (reporter.has_reported || wait_report->has_open_port)
        return;
    reporter.has_reported = true;
    if (wait_report->peer != NOBODY)
        snprintf(peer, sizeof peer, " rank %d", wait_report->peer);
    report("rank %d on %s has waited %" PRId64 " s in %s %s%s, and goes on waiting%s%s", job.rank, job.host,
           wait_report->waited_ms / 1000, wait_report->call, wait_report->subject, peer,
           *wait_report->near_miss ? "; it " : "", wait_report->near_miss);
}

static int64_t stall_ms(void)
{
    return settings.stall_time * 1000;
}

static int64_t on_asleep_without_agent(const struct wait_report *wait_report)
{
    send_report(wait_report);
    if (wait_report->waited_ms < stall_ms())
        return max64(stall_ms(), LONG_WAIT_MS + 1);
    if (settings.stall_time)
        report_alone(wait_report);
    return NEVER_AGAIN;
}

static int64_t on_asleep(const struct condition *condition, void *subject, int waiters, uint64_t received,
                         int64_t waited_ms)
{
    struct wait_report wait_report = wait_describe(WAIT_ASLEEP, condition, subject, waited_ms);
    if (!job_has_agent())
        return on_asleep_without_agent(&wait_report);
    bool has_generalized = false;
    wait_report.signals_sent = activity.signals_sent;
    wait_report.signals_received = received;
    bool is_flushed = survivor_counts_fill(&wait_report) && list_is_empty(&main_channel.busy_peers) &&
                      transports_are_flushed() && !transports_have_loss_to_report() && !process_workers.tasks;
    requests_visit_active(note_generalized, &has_generalized);
    wait_report.is_certain = is_flushed && !wait_report_facts.awaits_launcher &&
                             main_channel.next_deadline == INT64_MAX && !wait_report.has_open_port &&
                             !external_peers_exist() && !has_generalized && !has_other_callers(waiters);
    send_report(&wait_report);
    /* The service thread may send the rest, or a worker finish its tasks, without waking this one. */
    return is_flushed ? NEVER_AGAIN : 2 * waited_ms;
}

void wait_report_awake(void)
{
    send_report(&(struct wait_report){.signals_sent = activity.signals_sent,
                                      .signals_received = transports_signals_received()});
    survivor_counts_note_awake();
}

static unsigned on_test_failed(const struct condition *condition, void *subject)
{
    int64_t now = clock_coarse_nanoseconds();
    unsigned to_skip = now == reporter.polled_at ? POLLS_SKIPPED : 0;
    uint64_t moved = shared_memory_read_position() + activity.shm_bytes_sent + activity.tcp_bytes_sent +
                     activity.socket_bytes_read + activity.fabric_bytes_sent + activity.fabric_frames_read +
                     main_channel.completions;
    if (moved != reporter.movement || now - reporter.polled_at > POLLING_REPEAT_SECONDS * SECOND)
        reporter.polling_since = reporter.reported_at = now;
    reporter.movement = moved;
    reporter.polled_at = now;
    if (now - reporter.reported_at < POLLING_REPEAT_SECONDS * SECOND)
        return to_skip;
    reporter.reported_at = now;
    struct wait_report wait_report =
        wait_describe(WAIT_POLLING, condition, subject, (now - reporter.polling_since) / MILLISECOND);
    send_report(&wait_report);
    if (!job_has_agent() && settings.stall_time && wait_report.waited_ms >= stall_ms())
        report_alone(&wait_report);
    return to_skip;
}

void wait_report_start(void)
{
    static const struct wait_observer observer = {on_asleep, wait_report_awake, on_test_failed};
    messaging.observer = &observer;
    if (!job_has_agent())
        ps_record_publish(&(struct ps_record){.role = ROLE_RANK,
                                              .size = job.size,
                                              .host_count = job.host_count,
                                              .rank = job.rank,
                                              .tag = ps_record_tag_of(job.id)});
}
