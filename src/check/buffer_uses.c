/* A buffer that is only read is summed when its operation starts, and again when the program completes it.
 *
 * One that is written is watched instead: it is summed whenever the last thread leaves the library, and again when the
 * next one enters, since only the program can have written in between. Once its request is complete, the sum must hold
 * to the end, as a send's does. */
#include "check/buffer_uses.h"

#include "base/memory.h"
#include "base/process.h"
#include "transport/core/link.h"

#include <errno.h>
#include <linux/futex.h>
#include <search.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    SMALLEST_PAGE = 4096,
    /* A receive buffer may be far larger than its message, and be pending through any number of calls. So only its two
     * ends are summed, and only so often. */
    WATCHED_END_BYTES = 32 << 10,
    MOST_WATCHES = 32,
    MOST_WATCHED_BYTES = 256 << 10,
    /* One-sided operations otherwise take no memory while they are pending, so an epoch may have any number. */
    MOST_PENDING = 1 << 17
};

struct completer {
    struct completer_name name;
    struct list members;
};

struct membership {
    struct list link;
    struct completer *completer;
    struct pending_use *pending;
};

struct pending_use {
    struct buffer_use use;
    struct membership memberships[MOST_COMPLETERS];
    struct list watch;
    int64_t bytes;
    int watches_left;
    bool has_sum;
    uint64_t sum;
    const char *misuse; /* what a watch has seen */
};

static struct {
    struct range_set sets[2]; /* by `writes` */
    void *completers;         /* for tsearch */
    struct list watched;
    int inside, pending_count;
    uint64_t outside_writes;
    uintptr_t readable_page; /* the last one tried, or 1 */
} uses = {.watched = LIST_EMPTY(uses.watched)};

/* The kernel reads a futex, and fails where a load would crash. This call wakes and moves nobody. */
static bool is_readable(int64_t at, int64_t length)
{
    uintptr_t first = (uintptr_t)at / SMALLEST_PAGE, last = (uintptr_t)(at + length - 1) / SMALLEST_PAGE;
    for (uintptr_t number = first; number <= last; number++) {
        uintptr_t page = number * SMALLEST_PAGE;
        if (page != uses.readable_page && syscall(SYS_futex, page, FUTEX_CMP_REQUEUE_PRIVATE, 0, 0L, page, 0) < 0 &&
            errno != EAGAIN)
            return false;
        uses.readable_page = page;
    }
    return first <= last;
}

static uint64_t stirred(uint64_t sum, uint64_t word)
{
    return ((sum << 29 | sum >> 35) ^ word) * 0x9e3779b97f4a7c15U;
}

static UNSYNCHRONIZED bool add_run(uint64_t *sum, int64_t at, int64_t length)
{
    if (length <= 0)
        return true;
    if (!is_readable(at, length))
        return false;
    const unsigned char *next = displace(NULL, at);
    uint64_t value = *sum, word;
    for (; length >= (int64_t)sizeof word; length -= sizeof word, next += sizeof word) {
        __builtin_memcpy(&word, next, sizeof word);
        value = stirred(value, word);
    }
    while (length--)
        value = stirred(value, *next++);
    *sum = value;
    return true;
}

/* Adds the bytes from `from` to `to`, counted through all the ranges. */
static bool add_part(uint64_t *sum, const struct ranges *ranges, int64_t from, int64_t to)
{
    for (int i = 0; i < ranges->count && to > max64(from, 0); i++) {
        const struct runs *runs = &ranges->items[i].runs;
        for (int64_t run = max64(from, 0) / runs->length; run < runs->count && run * runs->length < to; run++) {
            int64_t first = max64(from - run * runs->length, 0), end = min64(to - run * runs->length, runs->length);
            if (!add_run(sum, runs->at + run * runs->stride + first, end - first))
                return false;
        }
        from -= runs->count * runs->length;
        to -= runs->count * runs->length;
    }
    return true;
}

static bool find_sum(const struct pending_use *pending, uint64_t *sum)
{
    int64_t head = pending->use.writes ? WATCHED_END_BYTES : pending->bytes;
    *sum = 0;
    return add_part(sum, &pending->use.ranges, 0, head) &&
           add_part(sum, &pending->use.ranges, max64(head, pending->bytes - head), pending->bytes);
}

static void compare_sum(struct pending_use *pending)
{
    uint64_t sum;
    if (!pending->has_sum || pending->misuse)
        return;
    if (!find_sum(pending, &sum))
        pending->misuse = "unmapped";
    else if (sum != pending->sum)
        pending->misuse = "changed";
}

/* For a buffer that another operation may write. */
static void stop_summing(struct pending_use *pending)
{
    list_leave(&pending->watch);
    pending->has_sum = false;
}

void buffer_uses_enter_library(void)
{
    if (uses.inside++)
        return;
    uses.readable_page = 1;
    LIST_FOR_EACH(link, &uses.watched) {
        struct pending_use *pending = CONTAINER_OF(link, struct pending_use, watch);
        compare_sum(pending);
        pending->has_sum = false;
    }
}

void buffer_uses_leave_library(void)
{
    if (!uses.inside || --uses.inside) /* a thread may have entered before the checks started */
        return;
    /* A peer, a network card or a file's worker writes while no thread is in a call. */
    bool others_write = uses.outside_writes != transports.outside_writes;
    uses.outside_writes = transports.outside_writes;
    uses.readable_page = 1;
    LIST_FOR_EACH(link, &uses.watched) {
        struct pending_use *pending = CONTAINER_OF(link, struct pending_use, watch);
        const struct request *request = pending->use.request;
        bool is_final = request && request->phase == REQUEST_COMPLETE && !request->error && !pending->use.is_fetch;
        bool is_lost = others_write || !pending->watches_left--;
        if (is_final || is_lost)
            list_leave(link);
        if (is_final || (!is_lost && !process_workers.tasks))
            pending->has_sum = find_sum(pending, &pending->sum);
    }
}

static int compare_names(const void *left, const void *right)
{
    const struct completer_name *a = left, *b = right;
    return a->handle != b->handle ? (a->handle > b->handle) - (a->handle < b->handle)
                                  : (a->target > b->target) - (a->target < b->target);
}

static bool conflicts_with(void *pending, void *use)
{
    const struct buffer_use *earlier = &((struct pending_use *)pending)->use, *later = use;
    return !earlier->is_fetch || !later->is_fetch ||
           compare_names(&earlier->completers[MOST_COMPLETERS - 1], &later->completers[MOST_COMPLETERS - 1]);
}

static bool report_overlap(const struct buffer_use *use)
{
    struct pending_use *other = range_set_find(&uses.sets[true], &use->ranges, conflicts_with, (void *)use);
    if (!other && use->writes)
        other = range_set_find(&uses.sets[false], &use->ranges, NULL, NULL);
    if (!other)
        return false;
    stop_summing(other);
    finding_report((struct finding){FINDING_BUFFER, {other->use.made, use->made, use->started}},
                   "%s %s bytes that a pending %s %s", use->made.name, use->writes ? "writes" : "reads",
                   other->use.made.name, other->use.writes ? "writes" : "reads");
    return true;
}

void buffer_use_check(const struct buffer_use *use)
{
    report_overlap(use);
}

static void join(struct pending_use *pending, struct membership *membership, struct completer_name name)
{
    struct completer **node = tsearch(&name, &uses.completers, compare_names);
    if (!node)
        die_of_memory("checking another buffer");
    if (&(*node)->name == &name) {
        *node = allocate(1, sizeof **node);
        (*node)->name = name;
        list_init(&(*node)->members);
    }
    *membership = (struct membership){.completer = *node, .pending = pending};
    list_append(&(*node)->members, &membership->link);
}

void buffer_use_begin(const struct buffer_use *use)
{
    bool overlaps = report_overlap(use);
    if (uses.pending_count >= MOST_PENDING && !use->request) {
        struct ranges ranges = use->ranges;
        ranges_free(&ranges);
        return;
    }
    uses.pending_count++;
    struct pending_use *pending = allocate_zeroed(1, sizeof *pending);
    pending->use = *use;
    range_set_insert(&uses.sets[use->writes], &pending->use.ranges, pending);
    for (int i = 0; i < MOST_COMPLETERS; i++)
        if (use->completers[i].handle)
            join(pending, &pending->memberships[i], use->completers[i]);
    list_init(&pending->watch);
    if (overlaps || !use->can_be_summed)
        return;
    for (int i = 0; i < use->ranges.count; i++) {
        const struct runs *runs = &use->ranges.items[i].runs;
        if (__builtin_add_overflow(pending->bytes, runs->count * runs->length, &pending->bytes))
            return;
    }
    if (use->writes) {
        pending->watches_left = (int)min64(MOST_WATCHES, max64(2, MOST_WATCHED_BYTES / pending->bytes));
        list_append(&uses.watched, &pending->watch);
    } else {
        uses.readable_page = 1;
        pending->has_sum = find_sum(pending, &pending->sum);
    }
}

static void end(struct pending_use *pending, struct call *call)
{
    struct buffer_use *use = &pending->use;
    if (pending->misuse) {
        struct finding finding = {FINDING_BUFFER, {use->made, use->started}};
        finding.calls[use->started.name ? 2 : 1] = finding_call_of(call);
        finding_report(finding, "the buffer that %s %s was %s while the operation was pending", use->made.name,
                       use->writes ? "writes" : "reads", pending->misuse);
    }
    for (int i = 0; i < MOST_COMPLETERS; i++) {
        struct completer *completer = pending->memberships[i].completer;
        if (completer)
            list_remove(&pending->memberships[i].link);
        if (completer && list_is_empty(&completer->members)) {
            tdelete(completer, &uses.completers, compare_names);
            free(completer);
        }
    }
    list_remove(&pending->watch);
    range_set_remove(&uses.sets[use->writes], &use->ranges);
    ranges_free(&use->ranges);
    free(pending);
    uses.pending_count--;
}

void buffer_uses_end(struct completer_name name, struct call *call, bool is_completion)
{
    uses.readable_page = 1;
    for (struct completer **node; (node = tfind(&name, &uses.completers, compare_names));) {
        struct pending_use *pending = CONTAINER_OF((*node)->members.next, struct membership, link)->pending;
        if (is_completion)
            compare_sum(pending);
        end(pending, call);
    }
}
