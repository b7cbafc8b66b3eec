/* Probes the agents at intervals. Time is counted in probes, so a suspension of the root counts as one at most. */
#include "launcher/monitor/liveness.h"

#include "base/memory.h"
#include "base/settings.h"
#include "launcher/tree/branches.h"
#include "launcher/wire/loop.h"

#include <limits.h>

/* A problem is reported once it has spanned a whole interval, so at its second probe. */
enum { INTERVALS = 2, SHORTEST_INTERVAL_MS = 1000 };

struct host_liveness {
    bool owes_answer, is_lost;
    int stopped_count, first_stopped; /* of its ranks, by its latest answer */
    int silent_intervals, stopped_intervals;
};

static const struct launch *launch;
static void (*on_diagnosis)(char *message, bool is_of_agent);
static struct host_liveness *hosts;

static char *describe_silence(int host)
{
    int others = -1;
    for (int i = 0; i < launch->host_count; i++)
        others += hosts[i].owes_answer;
    char *text = format_text("the agent on %s does not answer", launch_host_name(launch, host));
    if (others)
        append_text(&text, ", nor do those on %d more", others);
    append_text(&text, "; check that the host is up, and that neither mpiexec there nor the remote command is stopped");
    return text;
}

static char *describe_stop(int host)
{
    int others = -1;
    for (int i = 0; i < launch->host_count; i++)
        others += hosts[i].stopped_count;
    char *text =
        format_text("rank %d on %s is stopped by a signal", hosts[host].first_stopped, launch_host_name(launch, host));
    if (others)
        append_text(&text, ", as are %d more", others);
    append_text(&text, "; `tutti ps` shows its pid, for kill -CONT");
    return text;
}

char *liveness_describe(void)
{
    for (int host = 0; host < launch->host_count; host++) {
        if (hosts[host].owes_answer)
            return describe_silence(host);
        if (hosts[host].stopped_count)
            return describe_stop(host);
    }
    return NULL;
}

bool liveness_is_in_doubt(void)
{
    char *problem = liveness_describe();
    bool has_problem = problem;
    free(problem);
    return has_problem;
}

bool liveness_has_reported_agent(void)
{
    for (int host = 0; host < launch->host_count; host++)
        if (hosts[host].silent_intervals >= INTERVALS)
            return true;
    return false;
}

void liveness_probe(void)
{
    for (int host = 0; host < launch->host_count; host++)
        hosts[host].owes_answer = !hosts[host].is_lost;
    branches_send((struct control_message){CONTROL_LIVENESS_PROBE, .host = EVERY_HOST});
}

/* The first silent host is the one to name, since those after it may be reached through it. */
static void on_interval(int descriptor UNUSED, short what UNUSED, void *argument UNUSED)
{
    int silent = -1, stopped = -1;
    for (int host = launch->host_count - 1; host >= 0; host--) {
        if (hosts[host].owes_answer && ++hosts[host].silent_intervals == INTERVALS)
            silent = host;
        if (hosts[host].stopped_count && ++hosts[host].stopped_intervals == INTERVALS)
            stopped = host;
    }
    if (silent >= 0)
        on_diagnosis(describe_silence(silent), true);
    if (stopped >= 0)
        on_diagnosis(describe_stop(stopped), false);
    liveness_probe();
}

void liveness_on_message(const struct control_message *message)
{
    struct host_liveness *host = &hosts[message->host];
    if (message->kind == CONTROL_LOST)
        *host = (struct host_liveness){.is_lost = true};
    else if (message->kind == CONTROL_PRESENT)
        *host = (struct host_liveness){.stopped_count = (int)min64(max64(message->value, 0), launch->map.size),
                                       .first_stopped = message->rank,
                                       .stopped_intervals = message->value ? host->stopped_intervals : 0};
}

void liveness_open(const struct launch *job_launch, void (*listener)(char *message, bool is_of_agent))
{
    launch = job_launch;
    on_diagnosis = listener;
    hosts = allocate_zeroed((size_t)launch->host_count, sizeof *hosts);
    int64_t interval_ms = max64(settings.stall_time * 1000 / INTERVALS, SHORTEST_INTERVAL_MS);
    if (settings.stall_time)
        loop_set_timer(event_new(loop, -1, EV_PERSIST, on_interval, NULL), (int)min64(interval_ms, INT_MAX));
}
