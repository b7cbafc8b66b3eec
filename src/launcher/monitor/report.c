/* Sums up the ranks' profiles for mpiexec --report. The text's length does not depend on the number of ranks. */
#include "launcher/monitor/report.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/source_line.h"
#include "job/link.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum { CALLS_SHOWN = 8, CALLS_LIMIT = 2048 /* MPI has fewer functions */ };

struct call_total {
    struct call_profile all;
    int longest_rank;
};

static struct rank_profile *ranks; /* the time of one that has not reported is 0 */
static int reporters;
static struct call_total *calls;
static size_t call_count;

/* The times of a long job with many ranks add up to more than 63 bits hold. */
static int64_t add(int64_t sum, int64_t part)
{
    return sum + min64(max64(part, 0), INT64_MAX - sum);
}

static void add_call(int rank, struct call_profile call)
{
    size_t index = 0;
    while (index < call_count && strcmp(calls[index].all.name, call.name) != 0)
        index++;
    if (index == CALLS_LIMIT)
        return;
    if (index == call_count) {
        calls = reallocate(calls, ++call_count, sizeof *calls);
        calls[index] = (struct call_total){call, rank};
        calls[index].all.count = calls[index].all.time = 0;
    }
    struct call_total *total = &calls[index];
    int64_t count = add(total->all.count, call.count), time = add(total->all.time, call.time);
    if (call.longest > total->all.longest)
        *total = (struct call_total){call, rank};
    total->all.count = count;
    total->all.time = time;
}

static void add_profile(struct rank_profile *sum, const struct rank_profile *part)
{
    sum->time = add(sum->time, part->time);
    sum->time_in_mpi = add(sum->time_in_mpi, part->time_in_mpi);
    for (int route = 0; route < BYTE_ROUTES; route++)
        sum->bytes[route] += part->bytes[route];
}

void report_on_message(const struct launch *launch, const struct control_message *message)
{
    struct call_profile call = {0};
    struct rank_profile part = {0};
    if (!ranks)
        ranks = allocate_zeroed((size_t)launch->map.size, sizeof *ranks);
    if (message->kind == CONTROL_CALL_PROFILE &&
        deserialize(pass_call_profile, &call, message->bytes, message->length)) {
        add_call(message->rank, call);
    } else if (message->kind == CONTROL_RANK_PROFILE &&
               deserialize(pass_rank_profile, &part, message->bytes, message->length)) {
        reporters += !ranks[message->rank].time && part.time > 0;
        add_profile(&ranks[message->rank], &part);
    }
}

struct rank_profile report_profile_of(int rank)
{
    return ranks ? ranks[rank] : (struct rank_profile){0};
}

struct amount {
    char text[24];
};

/* Three digits, in the largest unit that leaves a whole part. */
static struct amount scaled(double value, double step, const char *const *units)
{
    for (; value >= 999.5 && units[1]; units++)
        value /= step;
    struct amount amount;
    int decimals = value == 0 || value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2;
    (void)snprintf(amount.text, sizeof amount.text, "%.*f %s", decimals, value, *units);
    return amount;
}

static struct amount duration(int64_t nanoseconds)
{
    return scaled((double)nanoseconds / MICROSECOND, 1000, (const char *const[]){"us", "ms", "s", NULL});
}

static struct amount volume(uint64_t bytes)
{
    struct amount amount;
    if (bytes >= 1000)
        return scaled((double)bytes / 1024, 1024, (const char *const[]){"KiB", "MiB", "GiB", "TiB", "PiB", NULL});
    (void)snprintf(amount.text, sizeof amount.text, "%" PRIu64 " B", bytes);
    return amount;
}

static double percent(int64_t part, int64_t whole)
{
    return whole > 0 ? 100.0 * (double)part / (double)whole : 0;
}

static int64_t in_mpi(const struct rank_profile *profile)
{
    return profile->time_in_mpi;
}

static int64_t computing(const struct rank_profile *profile)
{
    return max64(profile->time - profile->time_in_mpi, 0);
}

/* Returns the rank that has the most. */
static int draw_share(char **text, const char *label, int64_t (*measure)(const struct rank_profile *),
                      const struct rank_profile *sum, int size)
{
    int least = -1, most = -1;
    for (int rank = 0; rank < size; rank++) {
        if (!ranks[rank].time)
            continue;
        if (least < 0 || measure(&ranks[rank]) < measure(&ranks[least]))
            least = rank;
        if (most < 0 || measure(&ranks[rank]) > measure(&ranks[most]))
            most = rank;
    }
    append_text(text, "\n  %-9s %5.1f%% %9s %9s on rank %-5d %9s on rank %d", label, percent(measure(sum), sum->time),
                duration(measure(sum) / reporters).text, duration(measure(&ranks[least])).text, least,
                duration(measure(&ranks[most])).text, most);
    return most;
}

static void draw_balance(char **text, const struct launch *launch, const struct rank_profile *sum)
{
    append_text(text, "\n  %-9s %6s %9s %9s %23s", "time", "share", "mean", "least", "most");
    int busiest = draw_share(text, "computing", computing, sum, launch->map.size);
    draw_share(text, "in MPI", in_mpi, sum, launch->map.size);
    int64_t mean = computing(sum) / reporters, excess = computing(&ranks[busiest]) - mean;
    if (reporters > 1)
        append_text(text, "\n  imbalance: rank %d on %s computes %s (%.0f%%) longer than the mean", busiest,
                    launch_host_name(launch, map_host_of(&launch->map, busiest)), duration(excess).text,
                    percent(excess, mean));
}

static int compare_times(const void *left, const void *right)
{
    int64_t first = ((const struct call_total *)left)->all.time, second = ((const struct call_total *)right)->all.time;
    return (first < second) - (first > second);
}

static void draw_calls(char **text, const struct rank_profile *sum)
{
    if (!call_count)
        return;
    qsort(calls, call_count, sizeof *calls, compare_times);
    int shown = (int)min64((int64_t)call_count, CALLS_SHOWN), width = 0;
    for (int i = 0; i < shown; i++)
        width = (int)max64(width, (int64_t)strlen(calls[i].all.name));
    append_text(text, "\n\n  %-*s %6s %9s %11s %9s", width, "call", "share", "per rank", "calls", "longest");
    for (int i = 0; i < shown; i++) {
        const struct call_profile *call = &calls[i].all;
        char *line = source_line_find(call->site, call->site_offset);
        append_text(text, "\n  %-*s %5.1f%% %9s %11" PRId64 " %9s on rank %d%s%s", width, call->name,
                    percent(call->time, sum->time), duration(call->time / reporters).text, call->count,
                    duration(call->longest).text, calls[i].longest_rank, line ? " at " : "", line ? line : "");
        free(line);
    }
    int64_t count = 0, time = 0;
    for (size_t i = (size_t)shown; i < call_count; i++) {
        count = add(count, calls[i].all.count);
        time = add(time, calls[i].all.time);
    }
    if (count)
        append_text(text, "\n  %-*s %5.1f%% %9s %11" PRId64, width, "others", percent(time, sum->time),
                    duration(time / reporters).text, count);
}

char *report_draw(const struct launch *launch)
{
    int size = launch->map.size;
    if (!reporters)
        return duplicate_text("there is no report, since no rank has finished MPI_Finalize");
    struct rank_profile sum = {0};
    int64_t longest = 0;
    for (int rank = 0; rank < size; rank++) {
        add_profile(&sum, &ranks[rank]);
        longest = max64(longest, ranks[rank].time);
    }

    char *text = NULL;
    append_text(&text, "report: %d rank%s on %d host%s used MPI for %s", size, size == 1 ? "" : "s", launch->host_count,
                launch->host_count == 1 ? "" : "s", duration(longest).text);
    if (reporters < size)
        append_text(&text, "; only the %d that sent a profile are covered", reporters);
    draw_balance(&text, launch, &sum);
    draw_calls(&text, &sum);
    append_text(&text, "\n\n  sent: %s through shared memory, %s by kernel copy, %s over TCP",
                volume(sum.bytes[BYTES_SHM]).text, volume(sum.bytes[BYTES_KERNEL_COPY]).text,
                volume(sum.bytes[BYTES_TCP]).text);
    if (sum.bytes[BYTES_FABRIC])
        append_text(&text, ", %s over the fabric", volume(sum.bytes[BYTES_FABRIC]).text);
    if (sum.bytes[BYTES_GPU_STAGED] || sum.bytes[BYTES_GPU_DIRECT])
        append_text(&text, "\n  GPU memory: %s staged through the host, %s copied from device to device",
                    volume(sum.bytes[BYTES_GPU_STAGED]).text, volume(sum.bytes[BYTES_GPU_DIRECT]).text);
    return text;
}
