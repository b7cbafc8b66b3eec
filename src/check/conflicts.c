/* Which accesses to a window conflict, by the rules of MPI's "Semantics and Correctness". */
#include "base/call_site.h"
#include "base/memory.h"
#include "check/accesses.h"
#include "datatype/op.h"
#include "job/job.h"

#include <inttypes.h>
#include <stdio.h>

/* Each access is compared with at most so many that start below it, which keeps the search linear. */
enum { NEIGHBOURS = 32, MOST_REPORTS = 256 };

const char access_functions[][sizeof *access_functions] = {
    "MPI_Put",  "MPI_Get",  "MPI_Accumulate",  "MPI_Get_accumulate", "MPI_Fetch_and_op", "MPI_Compare_and_swap",
    "MPI_Rput", "MPI_Rget", "MPI_Raccumulate", "MPI_Rget_accumulate"};

void access_log_add(struct access_log *log, const struct access_record *access)
{
    if (log->count == log->room)
        log->items = reallocate(log->items, log->room = 2 * log->room + 4, sizeof *access);
    log->items[log->count++] = *access;
}

struct finding_call access_call(const struct win *win, const struct access_record *access)
{
    if (access->kind == ACCESS_BUFFER)
        return (struct finding_call){.name = call_site_named((site_id)access->site).call, .site = access->site};
    return (struct finding_call){access_functions[access->name], access->site, true, window_peer(win, access->origin)};
}

static bool were_both_under_way(const struct win *win, const struct access_record *one,
                                const struct access_record *other)
{
    return one->first_time < other->last_time && other->first_time < one->last_time &&
           job_first_host_of(window_peer(win, one->origin)) == job_first_host_of(window_peer(win, other->origin));
}

/* By what the program may have ordered two accesses. Outside MPI there are files, pipes and polled memory. */
enum ordering { UNORDERED, OUTSIDE_MPI, BY_MPI };

static enum ordering passive_order(const struct win *win, const struct access_record *early,
                                   const struct access_record *late)
{
    unsigned either = early->flags | late->flags;
    bool is_unsure = either & ACCESS_IS_UNSURE, has_heard = late->flags & ACCESS_HAS_HEARD;
    if (either & ACCESS_IS_EXCLUSIVE)
        return BY_MPI;
    /* Whoever has seen a flag may use it, although its setter has yet to flush. Its owner can see it by a load. */
    bool may_show = early->flags & ACCESS_WRITES && (is_unsure || early->first_phase <= late->first_phase);
    bool is_owner = late->origin == win->comm->rank;
    if (may_show && (early->unit || is_owner) && (is_unsure || has_heard))
        return BY_MPI;
    enum ordering least = may_show && is_owner ? OUTSIDE_MPI : UNORDERED;
    if (were_both_under_way(win, early, late) || (!is_unsure && early->last_phase > late->first_phase))
        return least;
    return is_unsure || early->last_phase < late->first_phase || early->flags & ACCESS_HAS_TOLD || has_heard
               ? BY_MPI
               : OUTSIDE_MPI;
}

/* How the program may have made sure that `early` is over before `late` begins. */
static enum ordering order_of(const struct win *win, const struct access_record *early,
                              const struct access_record *late)
{
    unsigned either = early->flags | late->flags;
    bool may_precede;
    if (early->kind == ACCESS_BUFFER)
        may_precede = late->kind == ACCESS_BUFFER || early->origin == late->origin || either & ACCESS_IS_UNSURE ||
                      late->flags & ACCESS_HAS_HEARD || early->first_phase < late->first_phase;
    else if (early->origin == late->origin)
        may_precede = early->last_tick < late->first_tick;
    else if (!(either & ACCESS_IS_PASSIVE))
        may_precede = early->flags & ACCESS_HAS_TOLD;
    else
        return passive_order(win, early, late);
    return may_precede ? BY_MPI : UNORDERED;
}

/* Programs mix MPI_REPLACE and swaps with other ops, as in locks, and every MPI lets them unless they promise not to.
 */
static bool is_arithmetic(const struct access_record *access)
{
    return access->op < OP_REPLACE;
}

static bool report_pair(const struct win *win, const struct access_record *one, const struct access_record *other,
                        bool promises_one_op)
{
    unsigned either = one->flags | other->flags;
    bool are_atomic = one->unit && other->unit,
         is_one_call = one->origin == other->origin && one->first_tick == other->first_tick;
    bool differ = one->operand != other->operand,
         are_askew = are_atomic && one->unit > 1 && other->unit > 1 && (other->start - one->start) % one->unit;
    bool mixes_ops = one->op != other->op && one->origin != other->origin && !(either & ACCESS_COMPARES) &&
                     (promises_one_op || (is_arithmetic(one) && is_arithmetic(other)));
    if (!(either & ACCESS_WRITES) || (are_atomic && !is_one_call && !differ && !are_askew && !mixes_ops))
        return false;
    enum ordering order = (enum ordering)max64(order_of(win, one, other), order_of(win, other, one));
    if (order == BY_MPI)
        return false;
    const char *verb = order == UNORDERED ? "conflict" : "meet";
    const char *why = order == UNORDERED ? "nothing orders them" : "no MPI call orders them, though something else may";
    /* In an order that does not depend on timing, so that a pair of calls is one finding. */
    bool swaps = one->name != other->name ? one->name > other->name : one->site > other->site;
    struct finding finding = {order == UNORDERED ? FINDING_WINDOW : NOTE_WINDOW,
                              {access_call(win, swaps ? other : one), access_call(win, swaps ? one : other)}};
    int64_t first = other->start, last = min64(one->end, other->end) - 1;
    int target = window_peer(win, win->comm->rank);
    char place[128];
    (void)snprintf(place, sizeof place,
                   win->flavor == MPI_WIN_FLAVOR_DYNAMIC ? "addresses %#" PRIx64 " to %#" PRIx64 " of rank %d's window"
                                                         : "bytes %" PRId64 " to %" PRId64 " of rank %d's window",
                   first, last, target);
    if (is_one_call) {
        finding.calls[1].name = NULL;
        finding_report(finding, "the entries of the target's datatype overlap, so one call writes %s twice", place);
    } else if (one->kind == ACCESS_BUFFER || other->kind == ACCESS_BUFFER) {
        finding_report(finding,
                       "a one-sided operation conflicts with a buffer of its target's in the same epoch, at %s", place);
    } else if (!are_atomic) {
        finding_report(finding, "two one-sided operations %s at %s: one writes, and %s", verb, place, why);
    } else if (differ || are_askew) {
        finding_report(finding, "two accumulates %s at %s: %s, and %s", verb, place,
                       differ ? "their basic types differ" : "their elements overlap in part", why);
    } else {
        finding.kind = promises_one_op ? finding.kind : NOTE_WINDOW;
        finding_report(finding, "accumulates with %s and %s meet at %s, which its accumulate_ops of %s rules out",
                       op_name(one->op), op_name(other->op), place, promises_one_op ? "same_op" : "same_op_no_op");
    }
    return true;
}

static int by_start(const void *one, const void *other)
{
    const struct access_record *left = one, *right = other;
    if (left->start != right->start)
        return left->start < right->start ? -1 : 1;
    if (left->first_phase != right->first_phase)
        return left->first_phase < right->first_phase ? -1 : 1;
    return (left->first_time > right->first_time) - (left->first_time < right->first_time);
}

/* How much is lost by forgetting `kept`, given that `next` is kept: nothing much if that is its like. */
static int64_t worth(const struct access_record *kept, const struct access_record *next)
{
    bool is_alike = kept->origin == next->origin && kept->name == next->name && kept->op == next->op &&
                    kept->operand == next->operand && kept->end <= next->end;
    return is_alike ? 0 : kept->end - next->start;
}

void conflicts_report(const struct win *win, struct access_log *log)
{
    if (log->count < 2)
        return;
    const char *ops = info_value(win->hints, "accumulate_ops");
    bool promises_one_op = ops && !strcmp(ops, "same_op");
    qsort(log->items, log->count, sizeof *log->items, by_start);
    const struct access_record *open[NEIGHBOURS], *reported[2] = {0};
    int count = 0, reports = 0;
    for (const struct access_record *next = log->items; next < log->items + log->count; next++) {
        int kept = 0, least = 0;
        for (int i = 0; i < count; i++) {
            const struct access_record *one = open[i];
            if (one->end <= next->start)
                continue;
            bool repeats = *reported && reported[0]->site == one->site && reported[1]->site == next->site &&
                           reported[0]->name == one->name && reported[1]->name == next->name;
            if (!repeats && report_pair(win, one, next, promises_one_op)) {
                reported[0] = one;
                reported[1] = next;
                if (++reports == MOST_REPORTS)
                    return;
            }
            open[kept++] = one;
        }
        count = kept;
        if (count == NEIGHBOURS) {
            for (int i = 1; i < count; i++)
                least = worth(open[i], next) < worth(open[least], next) ? i : least;
            for (count--; least < count; least++)
                open[least] = open[least + 1];
        }
        open[count++] = next;
    }
}
