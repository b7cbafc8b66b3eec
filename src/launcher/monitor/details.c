/* Gathers the ranks' details. Memory grows with the ranks, and not with their pairs. */
#include "launcher/monitor/details.h"

#include "base/memory.h"
#include "base/source_line.h"

#include <search.h>
#include <string.h>

enum {
    SITES_LIMIT = 4096,
    MEETINGS_LIMIT = 4096,   /* of a rank, which may run several programs */
    NEIGHBORS_LIMIT = 256,   /* likewise */
    CANDIDATES_LIMIT = 1024, /* arrivals that are searched for a neighbour */
    SITES_LOOKED_UP = 256,
};

struct attendance {
    uint64_t key;
    int64_t began_at, ended_at;
    struct site_total *site;
    float weight;
    int rank, members, flags;
};

static struct job_details all;
static void *sites_by_place;
static struct attendance *attendances;
static size_t attendance_count;
static struct reporter {
    struct site_total **sites; /* by the rank's own numbers */
    int *neighbors;
    int site_room, neighbor_count, meeting_count;
} * reporters;

#define ORDER(left, right) (((left) > (right)) - ((left) < (right)))

/* Makes room for the element at `count`. */
static void *grown(void *array, size_t count, size_t size)
{
    return count & (count - 1) ? array : reallocate(array, 2 * count + 1, size);
}

void details_open(int size)
{
    all.size = size;
    for (all.block = 1; (int64_t)all.block * GRID < size;)
        all.block *= 2;
    all.class_times = allocate_zeroed((size_t)size, sizeof *all.class_times);
    reporters = allocate_zeroed((size_t)size, sizeof *reporters);
}

static int compare_places(const void *left, const void *right)
{
    const struct site_detail *one = left, *other = right;
    int order = ORDER(one->offset, other->offset);
    order = order ? order : strcmp(one->call, other->call);
    return order ? order : strcmp(one->file, other->file);
}

static struct site_total *site_at(const struct site_detail *detail)
{
    struct site_total **found = tfind(detail, &sites_by_place, compare_places);
    if (found || all.site_count == SITES_LIMIT)
        return found ? *found : NULL;
    struct site_total *site = allocate(1, sizeof *site);
    *site = (struct site_total){*detail, .time_of = allocate_zeroed((size_t)all.size, sizeof(double)),
                                .late = allocate_zeroed((size_t)all.size, sizeof(double))};
    if (!tsearch(site, &sites_by_place, compare_places))
        die_of_memory("another call site");
    all.sites = grown(all.sites, (size_t)all.site_count, sizeof(void *));
    return all.sites[all.site_count++] = site;
}

static void add_site(int rank, const struct site_detail *detail)
{
    struct reporter *reporter = &reporters[rank];
    for (; reporter->site_room <= detail->site; reporter->site_room++) {
        reporter->sites = grown(reporter->sites, (size_t)reporter->site_room, sizeof(void *));
        reporter->sites[reporter->site_room] = NULL;
    }
    double time = (double)max64(detail->time, 0);
    all.class_times[rank][detail->class] += time;
    struct site_total *site = reporter->sites[detail->site] = site_at(detail);
    if (!site)
        return;
    site->count += (double)detail->count;
    site->time += time;
    site->time_of[rank] += time;
    if (detail->longest > site->first.longest)
        site->first = *detail;
}

static struct site_total *site_of(int rank, int number)
{
    return number < reporters[rank].site_room ? reporters[rank].sites[number] : NULL;
}

static int compare_flows(const void *left, const void *right)
{
    const struct flow *one = left, *other = right;
    return one->from != other->from ? ORDER(one->from, other->from) : ORDER(one->to, other->to);
}

static void note_heaviest(const struct flow *flow)
{
    struct flow *heaviest = &all.grid[flow->from / all.block][flow->to / all.block].heaviest;
    if (flow->bytes > heaviest->bytes || !heaviest->messages)
        *heaviest = *flow;
}

/* A pair may be reported several times: by both of its ranks, and by each program that they run. */
static void merge_pairs(void)
{
    size_t kept = 0;
    if (all.pair_count)
        qsort(all.pairs, all.pair_count, sizeof *all.pairs, compare_flows);
    for (const struct flow *flow = all.pairs; flow && flow < all.pairs + all.pair_count; flow++) {
        if (kept && !compare_flows(flow, &all.pairs[kept - 1])) {
            all.pairs[kept - 1].bytes += flow->bytes;
            all.pairs[kept - 1].messages += flow->messages;
        } else {
            all.pairs[kept++] = *flow;
        }
        note_heaviest(&all.pairs[kept - 1]);
    }
    all.is_dense |= kept > EXACT_PAIRS_LIMIT;
    all.pair_count = all.is_dense ? 0 : kept;
}

static void add_flow(struct flow flow)
{
    struct flow_block *block = &all.grid[flow.from / all.block][flow.to / all.block];
    block->bytes += flow.bytes;
    block->messages += flow.messages;
    all.pairs = all.pairs ? all.pairs : allocate(2 * (size_t)EXACT_PAIRS_LIMIT + 1, sizeof flow);
    all.pairs[all.pair_count++] = flow;
    if (all.pair_count > 2 * (size_t)EXACT_PAIRS_LIMIT)
        merge_pairs();
}

static void add_tally(int rank, const struct tally *tally)
{
    double count = (double)max64(tally->count, 0), amount = (double)max64(tally->amount, 0);
    struct reporter *reporter = &reporters[rank];
    if (tally->kind == TALLY_SIZE && tally->subject < SIZE_SERIES && tally->index < SIZE_BUCKETS) {
        all.sizes[tally->subject][tally->index].count += count;
        all.sizes[tally->subject][tally->index].bytes += amount;
    }
    if (tally->index >= all.size)
        return;
    if (tally->kind == TALLY_SENT) {
        add_flow((struct flow){rank, tally->index, amount, count});
    } else if (tally->kind == TALLY_FETCHED) {
        add_flow((struct flow){tally->index, rank, amount, count});
    } else if (tally->kind == TALLY_LATE && site_of(rank, tally->subject)) {
        site_of(rank, tally->subject)->late[tally->index] += amount;
    } else if (tally->kind == TALLY_NEIGHBOR && reporter->neighbor_count < NEIGHBORS_LIMIT) {
        reporter->neighbors = grown(reporter->neighbors, (size_t)reporter->neighbor_count, sizeof(int));
        reporter->neighbors[reporter->neighbor_count++] = tally->index;
    }
}

static void add_meeting(int rank, const struct meeting *meeting)
{
    bool is_sane =
        meeting->began_at >= 0 && meeting->began_at <= meeting->ended_at && meeting->ended_at < INT64_MAX / 4;
    if (!is_sane || reporters[rank].meeting_count == MEETINGS_LIMIT)
        return;
    reporters[rank].meeting_count++;
    attendances = grown(attendances, attendance_count, sizeof *attendances);
    attendances[attendance_count++] = (struct attendance){meeting->key,
                                                          meeting->began_at,
                                                          meeting->ended_at,
                                                          site_of(rank, meeting->site),
                                                          (float)max64(meeting->weight, 0) / MEETING_UNIT,
                                                          rank,
                                                          meeting->members,
                                                          meeting->flags};
}

void details_add(int rank, const char *bytes, size_t length)
{
    struct details part = {0};
    if (reporters && deserialize(pass_details, &part, bytes, length)) {
        for (int i = 0; i < part.site_count; i++)
            add_site(rank, &part.sites[i]);
        for (int i = 0; i < part.tally_count; i++)
            add_tally(rank, &part.tallies[i]);
        for (int i = 0; i < part.meeting_count; i++)
            add_meeting(rank, &part.meetings[i]);
    }
    free(part.sites);
    free(part.tallies);
    free(part.meetings);
}

/* By operation; within one, the arrivals come first, in the order of their times. */
static int compare_attendances(const void *left, const void *right)
{
    const struct attendance *one = left, *other = right;
    int order = ORDER(one->key, other->key);
    order = order ? order : ORDER(other->flags & MEETING_ARRIVES, one->flags & MEETING_ARRIVES);
    return order ? order : ORDER(one->began_at, other->began_at);
}

static bool is_neighbor(int rank, int other)
{
    for (int i = 0; i < reporters[rank].neighbor_count; i++)
        if (reporters[rank].neighbors[i] == other)
            return true;
    return false;
}

/* The last to arrive while `wait` lasted, or null. Clocks of different hosts may be slightly apart. */
static const struct attendance *last_arrival(const struct attendance *wait, const struct attendance *arrivals,
                                             size_t count)
{
    int64_t limit = wait->ended_at + min64((wait->ended_at - wait->began_at) / 8, 1000000);
    size_t end = 0;
    for (size_t high = count; end < high;) {
        size_t middle = (end + high) / 2;
        if (arrivals[middle].began_at <= limit)
            end = middle + 1;
        else
            high = middle;
    }
    for (int tries = 0; end-- && tries < CANDIDATES_LIMIT && arrivals[end].began_at > wait->began_at; tries++)
        if (arrivals[end].rank != wait->rank &&
            (!(wait->flags & MEETING_OF_NEIGHBORS) || is_neighbor(wait->rank, arrivals[end].rank)))
            return &arrivals[end];
    return NULL;
}

/* A rank is blamed only for time in which the other was waiting and it had not come. */
static void blame_within(const struct attendance *records, size_t count)
{
    size_t arrivals = 0;
    const struct attendance *source = NULL;
    for (; arrivals < count && records[arrivals].flags & MEETING_ARRIVES; arrivals++)
        source = records[arrivals].flags & MEETING_IS_SOURCE ? &records[arrivals] : source;
    for (const struct attendance *wait = records; wait < records + count; wait++) {
        if (!(wait->flags & MEETING_WAITS) || !wait->site)
            continue;
        int64_t time = wait->ended_at - wait->began_at;
        /* In a broadcast, others may happen to come just after the root without holding anybody up. */
        bool awaits_source = source && source->rank != wait->rank && source->began_at > wait->began_at + time / 2 &&
                             source->began_at <= wait->ended_at;
        const struct attendance *late = awaits_source ? source : last_arrival(wait, records, arrivals);
        int64_t delay = late ? min64(late->began_at - wait->began_at, time) : 0;
        /* If some have not kept their records, one of them may have come later. */
        if (late && (arrivals >= (size_t)wait->members || delay > time - time / 8))
            wait->site->late[late->rank] += (double)delay * wait->weight;
        wait->site->is_sampled |= wait->weight > 1;
    }
}

static void blame_for_collectives(void)
{
    if (attendance_count)
        qsort(attendances, attendance_count, sizeof *attendances, compare_attendances);
    for (size_t first = 0, end = 0; first < attendance_count; first = end) {
        while (end < attendance_count && attendances[end].key == attendances[first].key)
            end++;
        blame_within(attendances + first, end - first);
    }
}

static int compare_times(const void *left, const void *right)
{
    return ORDER((*(struct site_total *const *)right)->time, (*(struct site_total *const *)left)->time);
}

/* The first answer is the innermost of inlined functions. */
static void take_line(void *sites, int index, const char *function, const char *line)
{
    struct site_total *site = ((struct site_total **)sites)[index];
    if (site->function || site->line)
        return;
    site->function = function ? duplicate_text(function) : NULL;
    site->line = line ? duplicate_text(line) : NULL;
}

/* One run of addr2line for each file. */
static void find_lines(int count)
{
    bool is_done[SITES_LOOKED_UP] = {false};
    for (int first = 0; first < count; first++) {
        struct site_total *sites[SITES_LOOKED_UP];
        uint64_t offsets[SITES_LOOKED_UP];
        int found = 0;
        for (int i = first; i < count; i++)
            if (!is_done[i] && strcmp(all.sites[i]->first.file, all.sites[first]->first.file) == 0) {
                is_done[i] = true;
                sites[found] = all.sites[i];
                offsets[found++] = all.sites[i]->first.offset;
            }
        if (found)
            source_lines_find(all.sites[first]->first.file, offsets, found, take_line, sites);
    }
}

static bool is_same_line(const struct site_total *one, const struct site_total *other)
{
    return one->line && other->line && one->function && other->function && strcmp(one->line, other->line) == 0 &&
           strcmp(one->function, other->function) == 0 && strcmp(one->first.call, other->first.call) == 0;
}

/* Compilers make several calls of one line, by inlining and unrolling. */
static void merge_site(struct site_total *site, struct site_total *copy)
{
    site->count += copy->count;
    site->time += copy->time;
    site->is_sampled |= copy->is_sampled;
    site->first.longest = max64(site->first.longest, copy->first.longest);
    for (int rank = 0; rank < all.size; rank++) {
        site->time_of[rank] += copy->time_of[rank];
        site->late[rank] += copy->late[rank];
    }
    copy->count = copy->time = 0;
}

const struct job_details *details_finish(void)
{
    merge_pairs();
    blame_for_collectives();
    if (!all.site_count)
        return &all;
    qsort(all.sites, (size_t)all.site_count, sizeof(void *), compare_times);
    int count = (int)min64(all.site_count, SITES_LOOKED_UP);
    source_lines_renew_time();
    find_lines(count);
    for (int i = 0; i < count; i++)
        for (int j = 0; j < i && all.sites[i]->count; j++)
            if (is_same_line(all.sites[j], all.sites[i]))
                merge_site(all.sites[j], all.sites[i]);
    qsort(all.sites, (size_t)all.site_count, sizeof(void *), compare_times);
    return &all;
}
