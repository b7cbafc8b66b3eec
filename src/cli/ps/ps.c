/* tutti ps: its arguments, its tables and its JSON. */
#include "cli/ps/ps.h"

#include "base/diagnostic.h"
#include "base/help.h"
#include "base/memory.h"
#include "base/reason.h"
#include "base/source_line.h"
#include "base/text.h"
#include "cli/ps/ps_ranks.h"
#include "launcher/monitor/json.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static struct rank_listing listing;

/* In quotes, or `null`. Bytes that are not UTF-8 become U+FFFD. */
static void print_json_text(const char *text)
{
    if (!text) {
        fputs("null", stdout);
        return;
    }
    putchar('"');
    for (const unsigned char *next = (const unsigned char *)text; *next;) {
        int length = utf8_length(next);
        if (!length || *next < ' ')
            printf("\\u%04x", length ? *next : 0xfffdU);
        else
            printf("%s%.*s", *next == '"' || *next == '\\' ? "\\" : "", length, (const char *)next);
        next += length ? length : 1;
    }
    putchar('"');
}

/* Control characters, and bytes that are not UTF-8, become question marks. */
static void print_plain_text(const char *text)
{
    for (const unsigned char *next = (const unsigned char *)text; *next;) {
        int length = utf8_length(next);
        if (!length || *next < ' ' || *next == 0x7f || (*next == 0xc2 && next[1] < 0xa0))
            putchar('?');
        else
            printf("%.*s", length, (const char *)next);
        next += length ? length : 1;
    }
}

struct cell {
    char text[32];
};

static struct cell duration(int64_t milliseconds)
{
    struct cell cell;
    int seconds = (int)(milliseconds / 1000);
    if (seconds < 60)
        snprintf(cell.text, sizeof cell.text, "%.1fs", (double)milliseconds / 1000);
    else if (seconds < 3600)
        snprintf(cell.text, sizeof cell.text, "%dm%02ds", seconds / 60, seconds % 60);
    else
        snprintf(cell.text, sizeof cell.text, "%dh%02dm", seconds / 3600, seconds / 60 % 60);
    return cell;
}

static const char *state_of_job(const struct listed_job *listed)
{
    if (listed->processes->ps_record.role == ROLE_AGENT)
        return "remote";
    for (int i = 0; i < listed->process_count; i++)
        if (listed->processes[i].ps_record.role == listed->processes->ps_record.role &&
            !listed->processes[i].usage.is_stopped)
            return "running";
    return "suspended";
}

static void print_jobs(const struct listed_job *jobs, int count)
{
    int width = (int)strlen("JOB");
    for (int i = 0; i < count; i++)
        width = (int)max64(width, (int64_t)strlen(jobs[i].name));
    printf("%-*s  RANKS  HOSTS      AGE  STATE      LAUNCHER  COMMAND\n", width, "JOB");
    for (const struct listed_job *listed = jobs; count--; listed++) {
        const struct ps_record *ps_record = &listed->processes->ps_record;
        const char *launcher = ps_record->role == ROLE_RANK ? "none" : ps_record->is_spawned ? "spawn" : "mpiexec";
        printf("%-*s  %5d  %5d  %7s  %-9s  %-8s  ", width, listed->name, ps_record->size, ps_record->host_count,
               duration(listed->processes->usage.age_ms).text, state_of_job(listed), launcher);
        print_plain_text(listed->command);
        putchar('\n');
    }
}

static void print_member(const char *name, const char *text)
{
    printf(", \"%s\": ", name);
    print_json_text(text);
}

/* Leaves the object open. */
static void print_job_as_json(const struct listed_job *listed)
{
    const struct ps_record *ps_record = &listed->processes->ps_record;
    fputs("{\"job\": ", stdout);
    print_json_text(listed->name);
    printf(", \"size\": %d, \"hosts\": %d, \"age_seconds\": %.2f, \"spawned\": %s", ps_record->size,
           ps_record->host_count, (double)listed->processes->usage.age_ms / 1000,
           ps_record->is_spawned ? "true" : "false");
    print_member("state", state_of_job(listed));
    print_member("command", listed->command);
    if (ps_record->role == ROLE_RANK) {
        print_member("mpiexec", NULL);
        return;
    }
    printf(", \"mpiexec\": {\"pid\": %d",
           ps_record->role == ROLE_ROOT ? listed->processes->usage.pid : ps_record->root_pid);
    print_member("host", ps_record->root_host);
    putchar('}');
}

static void print_jobs_as_json(const struct listed_job *jobs, int count)
{
    putchar('[');
    for (int i = 0; i < count; i++) {
        fputs(i ? ",\n " : "", stdout);
        print_job_as_json(&jobs[i]);
        putchar('}');
    }
    puts("]");
}

static const struct wait_report *wait_of(int rank)
{
    return wait_table_wait_of(&listing.waits, rank, listing.taken_at);
}

static const char *state_of_rank(int rank)
{
    if (listing.waits.ranks[rank].has_ended)
        return "ended";
    if (!listing.ranks[rank].has_answered)
        return "unknown";
    if (!listing.ranks[rank].usage.pid)
        return "absent";
    if (listing.ranks[rank].usage.is_stopped)
        return "stopped";
    return !wait_of(rank) ? "computing" : wait_of(rank)->state == WAIT_POLLING ? "polling" : "waiting";
}

/* Each place is looked up once, however many ranks wait there. */
static const char *place_of(const struct wait_report *wait_report)
{
    static struct call_place {
        const struct wait_report *wait_report;
        char *line;
    } * places;
    static size_t count;
    for (size_t i = 0; i < count; i++)
        if (places[i].wait_report->site_offset == wait_report->site_offset &&
            strcmp(places[i].wait_report->site, wait_report->site) == 0)
            return places[i].line;
    places = reallocate(places, count + 1, sizeof *places);
    places[count] = (struct call_place){wait_report, source_line_find(wait_report->site, wait_report->site_offset)};
    return places[count++].line;
}

/* The caller frees it. */
static char *subject_of(const struct wait_report *wait_report)
{
    return wait_report->peer == NOBODY ? duplicate_text(wait_report->subject)
                                       : format_text("%s rank %d", wait_report->subject, wait_report->peer);
}

static void print_wait(int rank, const struct wait_report *wait_report)
{
    const char *place = place_of(wait_report);
    char *subject = subject_of(wait_report);
    char *text = format_text(" %s in %s%s%s%s%s%s%s",
                             duration(wait_table_waited_ms(&listing.waits, rank, listing.taken_at)).text,
                             wait_report->call, place ? " at " : "", place ? place : "", *subject ? " " : "", subject,
                             *wait_report->near_miss ? "; it " : "", wait_report->near_miss);
    print_plain_text(text);
    free(text);
    free(subject);
}

static void print_ranks(void)
{
    int width = (int)strlen("HOST");
    for (int rank = 0; rank < listing.waits.size; rank++)
        if (listing.ranks[rank].host)
            width = (int)max64(width, (int64_t)strlen(listing.ranks[rank].host));
    printf(" RANK  %-*s      PID      CPU   MEMORY  STATE\n", width, "HOST");
    for (int rank = 0; rank < listing.waits.size; rank++) {
        const struct usage *usage = &listing.ranks[rank].usage;
        if (!listing.ranks[rank].host)
            continue;
        printf("%5d  %-*s  ", rank, width, listing.ranks[rank].host);
        if (usage->pid)
            printf("%7d  %7s  %6.1fM", usage->pid, duration(usage->cpu_ms).text,
                   (double)usage->resident_bytes / (1 << 20));
        else
            printf("%7s  %7s  %7s", "-", "-", "-");
        const char *state = state_of_rank(rank);
        printf("  %s", state);
        if (wait_of(rank)) {
            bool is_current = strcmp(state, "waiting") == 0 || strcmp(state, "polling") == 0;
            fputs(is_current ? "" : ", last seen waiting", stdout);
            print_wait(rank, wait_of(rank));
        }
        putchar('\n');
    }
}

static void print_wait_as_json(int rank, const struct wait_report *wait_report)
{
    char *subject = subject_of(wait_report);
    printf(", \"wait\": {\"seconds\": %.2f",
           (double)wait_table_waited_ms(&listing.waits, rank, listing.taken_at) / 1000);
    print_member("call", wait_report->call);
    print_member("place", place_of(wait_report));
    print_member("subject", *subject ? subject : NULL);
    print_member("near_miss", *wait_report->near_miss ? wait_report->near_miss : NULL);
    if (wait_report->peer == NOBODY)
        print_member("peer", NULL);
    else
        printf(", \"peer\": %d", wait_report->peer);
    putchar('}');
    free(subject);
}

static void print_ranks_as_json(const struct listed_job *listed)
{
    print_job_as_json(listed);
    fputs(", \"ranks\": [", stdout);
    for (int rank = 0, shown = 0; rank < listing.waits.size; rank++) {
        const struct usage *usage = &listing.ranks[rank].usage;
        if (!listing.ranks[rank].host)
            continue;
        printf("%s\n {\"rank\": %d", shown++ ? "," : "", rank);
        print_member("host", listing.ranks[rank].host);
        if (usage->pid)
            printf(", \"pid\": %d, \"cpu_seconds\": %.2f, \"memory_bytes\": %" PRId64, usage->pid,
                   (double)usage->cpu_ms / 1000, usage->resident_bytes);
        else
            fputs(", \"pid\": null, \"cpu_seconds\": null, \"memory_bytes\": null", stdout);
        print_member("state", state_of_rank(rank));
        if (wait_of(rank))
            print_wait_as_json(rank, wait_of(rank));
        else
            print_member("wait", NULL);
        putchar('}');
    }
    puts("]}");
}

int ps_run(char **arguments)
{
    const char *name = NULL;
    bool wants_json = false;
    for (; *arguments; arguments++) {
        if (asks_for_help(*arguments)) {
            puts(
                "Usage: tutti ps [--json] [JOB]\n\nLists your jobs on this host, or shows what each rank of JOB does.");
            return 0;
        }
        if (strcmp(*arguments, "--json") == 0)
            wants_json = true;
        else if (**arguments == '-' || name)
            die("`tutti ps` takes --json and one job, but not '%s'", *arguments);
        else
            name = *arguments;
    }

    int count;
    const struct listed_job *jobs = ps_find_jobs(&count);
    bool is_complete = true;
    if (name) {
        const struct listed_job *listed = ps_job_named(jobs, count, name);
        if (!listed)
            die("you have no job '%s' on this host; `tutti ps` lists your jobs, and only its owner can ask about one",
                name);
        is_complete = ps_query_ranks(listed, &listing);
        if (wants_json)
            print_ranks_as_json(listed);
        else
            print_ranks();
    } else {
        (wants_json ? print_jobs_as_json : print_jobs)(jobs, count);
    }
    if (fflush(stdout) != 0)
        die("cannot write the list: %s", reason_of(errno));
    return is_complete ? 0 : 1;
}
