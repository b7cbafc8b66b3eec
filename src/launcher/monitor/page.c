/* Writes page.html with the job's figures in it, as JSON. The script there draws them, and says what the fields mean.
 */
#include "launcher/monitor/page.h"

#include "base/diagnostic.h"
#include "base/reason.h"
#include "launcher/monitor/details.h"
#include "launcher/monitor/json.h"
#include "launcher/monitor/report.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <time.h>

enum { SITES_SHOWN = 40, LATE_RANKS_SHOWN = 3, WORDS_SHOWN = 64 };

__asm__(".pushsection .rodata\npage_template: .incbin \"" PAGE_TEMPLATE "\"\n.byte 0\n.popsection");
extern HIDDEN const char page_template[];
static const char data_mark[] = "@DATA@";

static FILE *page;
static const char *page_path;

#define PUT(...) (void)fprintf(page, __VA_ARGS__)

void page_open(const char *path, int size)
{
    page_path = path;
    page = fopen(path, "we");
    if (!page)
        die("cannot write the report '%s': %s", path, reason_of(errno));
    details_open(size);
}

static void put_field(const char *name, const char *text)
{
    PUT("\"%s\":", name);
    json_put_text(page, text ? text : "");
    PUT(",");
}

static void put_job(const struct launch *launch, const char *ending)
{
    PUT("\"written\":%lld,", (long long)time(NULL));
    put_field("ending", ending);
    PUT("\"programs\":[");
    for (int i = 0; i < launch->program_count && i < WORDS_SHOWN; i++) {
        char **command = launch->programs[i].command;
        PUT("%s[", i ? "," : "");
        for (int word = 0; command[word] && word <= WORDS_SHOWN; word++) {
            PUT("%s", word ? "," : "");
            json_put_text(page, word < WORDS_SHOWN ? command[word] : "...");
        }
        PUT("]");
    }
    PUT("],\"hosts\":[");
    for (int host = 0; host < launch->host_count; host++) {
        PUT("%s", host ? "," : "");
        json_put_text(page, launch_host_name(launch, host));
    }
    PUT("],\n");
}

static void put_ranks(const struct launch *launch, const struct job_details *all)
{
    PUT("\"ranks\":[");
    for (int rank = 0; rank < all->size; rank++) {
        struct rank_profile profile = report_profile_of(rank);
        PUT("%s[%d,%" PRId64 ",%" PRId64, rank ? "," : "", map_host_of(&launch->map, rank), profile.time / 1000,
            profile.time_in_mpi / 1000);
        for (int class = 0; class < CLASSES; class ++)
            PUT(",%.0f", all->class_times[rank][class] / 1000);
        PUT("]");
    }
    PUT("],\n");
}

static void put_flow(const char *comma, const struct flow *flow)
{
    PUT("%s[%d,%d,%.0f,%.0f", comma, flow->from, flow->to, flow->bytes, flow->messages);
}

static void put_traffic(const struct job_details *all)
{
    const char *comma = "";
    PUT("\"block\":%d,\"flows\":[", all->is_dense ? all->block : 1);
    for (size_t i = 0; i < all->pair_count; i++, comma = ",") {
        put_flow(comma, &all->pairs[i]);
        PUT("]");
    }
    for (int i = 0; all->is_dense && i < GRID * GRID; i++) {
        const struct flow_block *block = &all->grid[i / GRID][i % GRID];
        if (!block->messages)
            continue;
        put_flow(comma, &block->heaviest);
        PUT(",%.0f,%.0f]", block->bytes, block->messages);
        comma = ",";
    }
    PUT("],\n\"sizes\":[");
    comma = "";
    for (int series = 0; series < SIZE_SERIES; series++)
        for (int bits = 0; bits < SIZE_BUCKETS; bits++) {
            const struct size_bucket *bucket = &all->sizes[series][bits];
            if (!bucket->count)
                continue;
            PUT("%s[%d,%d,%.0f,%.0f]", comma, series, bits, bucket->count, bucket->bytes);
            comma = ",";
        }
    PUT("],\n");
}

/* Pairs of a rank and its time, the largest first. */
static void put_largest(const char *name, const double *times, int size, int count)
{
    PUT("\"%s\":[", name);
    for (int last = -1; count--;) {
        int best = -1;
        for (int rank = 0; rank < size; rank++) {
            bool is_left = last < 0 || times[rank] < times[last] || (times[rank] == times[last] && rank > last);
            if (is_left && times[rank] > (best < 0 ? 0 : times[best]))
                best = rank;
        }
        if (best < 0)
            break;
        PUT("%s[%d,%.0f]", last < 0 ? "" : ",", best, times[best]);
        last = best;
    }
    PUT("],");
}

static void put_site(const struct site_total *site, int size)
{
    double late = 0;
    int callers = 0, late_ranks = 0;
    for (int rank = 0; rank < size; rank++) {
        late += site->late[rank];
        late_ranks += site->late[rank] > 0;
        callers += site->time_of[rank] > 0;
    }
    put_field("call", site->first.call);
    put_field("line", site->line);
    put_field("function", site->function);
    put_field("file", site->first.file);
    put_field("comm", site->first.comm);
    put_largest("most", site->time_of, size, 1);
    put_largest("late", site->late, size, LATE_RANKS_SHOWN);
    PUT("\"offset\":\"0x%" PRIx64 "\",\"class\":%d,\"count\":%.0f,\"time\":%.0f,\"longest\":%" PRId64
        ",\"callers\":%d,\"lateTime\":%.0f,\"lateRanks\":%d,\"sampled\":%d",
        site->first.offset, site->first.class, site->count, site->time, site->first.longest, callers, late, late_ranks,
        site->is_sampled);
}

bool page_write(const struct launch *launch, const char *ending)
{
    const struct job_details *all = details_finish();
    const char *mark = strstr(page_template, data_mark);
    PUT("%.*s{", (int)(mark - page_template), page_template);
    put_job(launch, ending);
    put_ranks(launch, all);
    put_traffic(all);
    PUT("\"sites\":[");
    for (int i = 0; i < all->site_count && i < SITES_SHOWN && all->sites[i]->count; i++) {
        PUT("%s{", i ? ",\n" : "");
        put_site(all->sites[i], all->size);
        PUT("}");
    }
    PUT("]}%s", mark + strlen(data_mark));
    bool is_written = !ferror(page);
    is_written &= fclose(page) == 0;
    if (!is_written)
        report("cannot write the report '%s': %s", page_path, reason_of(errno));
    return is_written;
}
