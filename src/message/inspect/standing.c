/* When a rank speaks of its wait, to whom, and whether it vouches that only its job can end the wait. */
#include "message/inspect/standing.h"

#include "base/activity.h"
#include "base/clock.h"
#include "base/diagnostic.h"
#include "base/process.h"
#include "base/settings.h"
#include "job/link.h"
#include "job/peers.h"
#include "job/plate.h"
#include "message/core/request.h"
#include "message/inspect/wait_text.h"
#include "transport/shm/shm.h"

#include <inttypes.h>
#include <stdio.h>

/* In a tight loop, the clock would take as long as the test (HPCC's RandomAccess). */
enum { POLLS_SKIPPED = 15 };

struct standing_facts standing_facts;
unsigned standing_polls_to_skip;

static bool may_have_other_callers;
static struct plate *plate; /* null if there is an agent to tell */

void standing_start(void)
{
    if (!job_has_agent())
        plate = plate_put_up(&(struct plate){.bearer = BEARER_RANK,
                                             .size = job.size,
                                             .host_count = job.host_count,
                                             .rank = job.rank,
                                             .tag = plate_tag_of(job.id)});
}

void standing_stop(void)
{
    plate_take_down();
    plate = NULL;
}

static void tell(const struct standing *standing)
{
    job_tell_standing(standing);
    if (plate) {
        plate->told_at = clock_nanoseconds();
        plate->standing = *standing;
    }
}

/* Only these two levels promise that the other threads make no call meanwhile. A program that has asked for
 * MPI_THREAD_SINGLE and has threads nonetheless has promised nothing that it keeps. */
void standing_note_thread_level(int level)
{
    may_have_other_callers |= level != MPI_THREAD_FUNNELED && level != MPI_THREAD_SERIALIZED;
}

static struct standing describe(enum posture posture, struct condition condition, int64_t waited_ms)
{
    struct standing standing = {.posture = posture, .waited_ms = waited_ms, .has_open_port = standing_facts.open_ports};
    wait_text_write(&standing, condition, standing_facts.collective ? standing_facts.collective() : NULL);
    return standing;
}

static bool has_other_callers(int waiters)
{
    return may_have_other_callers && process_status(0, "Threads:") != waiters + transports_thread_count();
}

static void note_generalized(struct request *request, void *found)
{
    *(bool *)found |= request_is_generalized(request);
}

/* With no launcher to gather the picture, each rank gives its own part of it, once. */
static void report_alone(const struct standing *standing)
{
    static bool has_reported;
    char peer[24] = "";
    if (has_reported || standing->has_open_port)
        return;
    has_reported = true;
    if (standing->peer != NOBODY)
        snprintf(peer, sizeof peer, " rank %d", standing->peer);
    report("rank %d on %s has waited %" PRId64 " s in %s %s%s, and goes on waiting%s%s", job.rank, job.host,
           standing->waited_ms / 1000, standing->call, standing->subject, peer, *standing->near_miss ? "; it " : "",
           standing->near_miss);
}

static int64_t stall_ms(void)
{
    return settings.stall_time * 1000;
}

static int64_t tell_nobody(struct condition condition, int64_t waited_ms)
{
    struct standing standing = describe(POSTURE_ASLEEP, condition, waited_ms);
    tell(&standing);
    if (waited_ms < stall_ms())
        return max64(stall_ms(), STANDING_DELAY_MS + 1);
    if (settings.stall_time)
        report_alone(&standing);
    return STANDING_NEVER;
}

int64_t standing_tell_asleep(struct condition condition, int waiters, uint64_t received, int64_t waited_ms)
{
    if (!job_has_agent())
        return tell_nobody(condition, waited_ms);
    struct standing standing = describe(POSTURE_ASLEEP, condition, waited_ms);
    bool has_generalized = false;
    bool is_flushed = list_is_empty(&busy_peers) && transports_are_flushed() && !transports_have_loss_to_report();
    requests_visit_active(note_generalized, &has_generalized);
    standing.is_certain = is_flushed && !standing_facts.awaits_launcher && !progress_has_deadline() &&
                          !standing.has_open_port && !strangers_exist() && !has_generalized &&
                          !has_other_callers(waiters);
    standing.signals_sent = activity.signals_sent;
    standing.signals_received = received;
    tell(&standing);
    /* The service thread may send the rest without waking this one. */
    return is_flushed ? STANDING_NEVER : 2 * waited_ms;
}

void standing_tell_awake(void)
{
    tell(&(struct standing){.signals_sent = activity.signals_sent, .signals_received = transports_signals_received()});
}

void standing_look_at_poll(struct condition condition)
{
    static int64_t since, latest, told;
    static uint64_t movement;
    int64_t now = clock_coarse_nanoseconds();
    standing_polls_to_skip = now == latest ? POLLS_SKIPPED : 0;
    uint64_t moved = shm_host.position + activity.shm_bytes_sent + activity.tcp_bytes_sent +
                     activity.socket_bytes_read + activity.fabric_bytes_sent + activity.fabric_frames_read +
                     request_completions;
    if (moved != movement || now - latest > POLLING_REPEAT_SECONDS * SECOND)
        since = told = now;
    movement = moved;
    latest = now;
    if (now - told < POLLING_REPEAT_SECONDS * SECOND)
        return;
    told = now;
    struct standing standing = describe(POSTURE_POLLING, condition, (now - since) / MILLISECOND);
    tell(&standing);
    if (!job_has_agent() && settings.stall_time && standing.waited_ms >= stall_ms())
        report_alone(&standing);
}
