/* Keeps each rank's latest wait report, and recognizes a deadlock or a stall from them. */
#include "launcher/monitor/wait_table.h"

#include "base/clock.h"
#include "base/memory.h"

void wait_table_init(struct wait_table *table, int size)
{
    *table = (struct wait_table){.ranks = allocate_zeroed((size_t)size, sizeof *table->ranks), .size = size};
}

static bool is_settled(const struct rank_view *view)
{
    return view->has_ended || view->is_between_programs ||
           (view->wait_report && view->wait_report->is_certain && !view->is_condemned);
}

static struct rank_view *forget(struct wait_table *table, int rank)
{
    struct rank_view *view = &table->ranks[rank];
    table->settled -= is_settled(view);
    table->changes++;
    free(view->wait_report);
    view->wait_report = NULL;
    return view;
}

void wait_table_record(struct wait_table *table, int rank, const struct wait_report *wait_report, int64_t now)
{
    struct rank_view *view = forget(table, rank);
    table->balance -= view->signals_sent - view->signals_received;
    view->signals_sent = wait_report->signals_sent;
    view->signals_received = wait_report->signals_received;
    table->balance += view->signals_sent - view->signals_received;
    view->reported_at = now;
    view->is_between_programs = false;
    if (wait_report->state != WAIT_COMPUTING && !view->has_ended) {
        struct wait_report *kept = view->wait_report = duplicate(wait_report, 1, sizeof *wait_report);
        kept->waited_ms = min64(max64(kept->waited_ms, 0), INT64_MAX / MILLISECOND);
        if (kept->peer >= table->size)
            kept->peer = NOBODY;
    }
    table->settled += is_settled(view);
}

void wait_table_record_end(struct wait_table *table, int rank)
{
    forget(table, rank)->has_ended = true;
    table->settled++;
}

void wait_table_record_notice(struct wait_table *table, int rank, int round)
{
    struct rank_view *view = &table->ranks[rank];
    view->told_round = round;
    table->has_notices = true;
    table->changes++;
    if (view->round > round)
        return;
    forget(table, rank)->is_between_programs = true;
    table->settled++;
}

void wait_table_record_sentence(struct wait_table *table, int rank)
{
    struct rank_view *view = &table->ranks[rank];
    table->settled -= is_settled(view);
    view->is_condemned = true;
    table->settled += is_settled(view);
    table->changes++;
}

const struct wait_report *wait_table_wait_of(const struct wait_table *table, int rank, int64_t now)
{
    const struct rank_view *view = &table->ranks[rank];
    bool has_lapsed = view->wait_report && view->wait_report->state == WAIT_POLLING &&
                      now - view->reported_at > 2 * POLLING_REPEAT_SECONDS * SECOND;
    return has_lapsed ? NULL : view->wait_report;
}

int64_t wait_table_waited_ms(const struct wait_table *table, int rank, int64_t now)
{
    const struct wait_report *wait_report = wait_table_wait_of(table, rank, now);
    return wait_report ? wait_report->waited_ms + (now - table->ranks[rank].reported_at) / MILLISECOND : 0;
}

/* The counts of a dead rank are stale, so those who know of every end leave out what has passed to and from it. */
static bool are_survivors_deadlocked(const struct wait_table *table)
{
    const struct rank_view *end = table->ranks + table->size;
    int round = 0, known_ends = -1, ends = 0;
    for (const struct rank_view *view = table->ranks; view < end && known_ends < 0; view++)
        if (view->wait_report) {
            round = view->round;
            known_ends = view->wait_report->known_ends;
        }
    uint64_t balance = 0;
    for (const struct rank_view *view = table->ranks; view < end; view++) {
        if (!view->wait_report && view->told_round >= round)
            ends++;
        else if (view->wait_report && view->round == round && view->wait_report->known_ends == known_ends)
            balance += view->signals_sent - view->signals_received;
        else
            return false;
    }
    return balance == 0 && ends == known_ends;
}

bool wait_table_is_deadlock(const struct wait_table *table)
{
    if (table->settled < table->size)
        return false;
    if (table->has_notices)
        return are_survivors_deadlocked(table);
    if (table->balance != 0)
        return false;
    bool is_anyone_left = false;
    const struct rank_view *first = NULL;
    for (const struct rank_view *view = table->ranks; view < table->ranks + table->size; view++) {
        if (view->has_ended && view->round == 0) /* It has never used MPI. */
            continue;
        /* Each program counts from zero, so what an earlier one has sent is missing from the balance. */
        first = first ? first : view;
        if (view->round != first->round)
            return false;
        is_anyone_left |= !view->has_ended;
    }
    return is_anyone_left;
}

int64_t wait_table_stalled_ms(const struct wait_table *table, int64_t now, int *straggler)
{
    int64_t shortest = INT64_MAX;
    *straggler = NOBODY;
    for (int rank = 0; rank < table->size; rank++) {
        const struct wait_report *wait_report = wait_table_wait_of(table, rank, now);
        if (table->ranks[rank].has_ended || table->ranks[rank].is_between_programs)
            continue;
        if (wait_report ? wait_report->has_open_port : *straggler != NOBODY)
            return 0;
        if (wait_report)
            shortest = min64(shortest, wait_table_waited_ms(table, rank, now));
        else
            *straggler = rank;
    }
    if (shortest == INT64_MAX)
        return 0;
    return *straggler == NOBODY ? shortest
                                : min64(shortest, (now - table->ranks[*straggler].reported_at) / MILLISECOND + 1);
}
