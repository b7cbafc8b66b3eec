/* Draws who waits for whom. Ranks in the same state are folded into one line. */
#include "launcher/monitor/wait_graph.h"

#include "base/memory.h"

#include <string.h>

enum { STATES_SHOWN = 12, RANGES_SHOWN = 6, NEAR_MISSES_SHOWN = 3, CYCLE_SHOWN = 8 };

struct canvas {
    char **text;
    const struct wait_table *table;
    const struct wait_graph_sources *sources;
    int64_t now;
    bool is_coarse; /* there are too many states, so those in one call count as one */
    int *leaders;   /* for each rank, the first in its state, or NOBODY if that is not shown */
};

static const struct wait_report *wait_of(const struct canvas *canvas, int rank)
{
    return wait_table_wait_of(canvas->table, rank, canvas->now);
}

static bool are_alike(const struct canvas *canvas, int one, int other)
{
    const struct wait_report *a = wait_of(canvas, one), *b = wait_of(canvas, other);
    if (!a || !b)
        return !a && !b && canvas->table->ranks[one].has_ended == canvas->table->ranks[other].has_ended;
    return a->state == b->state && a->site_offset == b->site_offset && strcmp(a->call, b->call) == 0 &&
           (canvas->is_coarse || strcmp(a->subject, b->subject) == 0);
}

/* Returns how many there are. */
static int draw_ranks(const struct canvas *canvas, int leader)
{
    int size = canvas->table->size, count = 0, ranges = 0, shown = 0;
    bool is_one_host = true;
    for (int rank = leader; rank < size; rank++) {
        count += canvas->leaders[rank] == leader;
        is_one_host &=
            canvas->leaders[rank] != leader || canvas->sources->host_of(rank) == canvas->sources->host_of(leader);
    }
    append_text(canvas->text, "\n  rank%s ", count > 1 ? "s" : "");
    for (int first = leader, last; first < size && ranges < RANGES_SHOWN; first = last + 1) {
        for (last = first; canvas->leaders[first] == leader && last + 1 < size && canvas->leaders[last + 1] == leader;)
            last++;
        if (canvas->leaders[first] != leader)
            continue;
        append_text(canvas->text, "%s%d", ranges++ ? ", " : "", first);
        if (last > first)
            append_text(canvas->text, "-%d", last);
        shown += last - first + 1;
    }
    if (shown < count)
        append_text(canvas->text, " and %d more", count - shown);
    append_text(canvas->text, " on %s%s", canvas->sources->host_of(leader), is_one_host ? "" : " and other hosts");
    return count;
}

static void draw_peers(const struct canvas *canvas, int leader)
{
    int size = canvas->table->size, peer = wait_of(canvas, leader)->peer;
    bool is_same = true, is_shifted = true;
    if (peer == NOBODY)
        return;
    for (int rank = leader; rank < size; rank++) {
        int own = canvas->leaders[rank] == leader ? wait_of(canvas, rank)->peer : NOBODY;
        is_same &= own == NOBODY || own == peer;
        is_shifted &= own == NOBODY || (own - rank + size) % size == (peer - leader + size) % size;
    }
    int shift = (peer - leader + size) % size;
    if (is_same || canvas->is_coarse)
        append_text(canvas->text, " rank %d", peer);
    else if (is_shifted && size > 2)
        append_text(canvas->text, " the rank %d %s each", shift > size / 2 ? size - shift : shift,
                    shift > size / 2 ? "below" : "above");
    else
        append_text(canvas->text, " another rank (rank %d for rank %d)", peer, leader);
}

static void draw_state(const struct canvas *canvas, int leader)
{
    bool are_many = draw_ranks(canvas, leader) > 1;
    const struct wait_report *wait_report = wait_of(canvas, leader);
    if (!wait_report) {
        append_text(canvas->text, canvas->table->ranks[leader].has_ended ? " ha%s ended" : " ha%s not been waiting",
                    are_many ? "ve" : "s");
        return;
    }
    append_text(canvas->text, " %s%s in %s", wait_report->state == WAIT_POLLING ? "poll" : "wait", are_many ? "" : "s",
                wait_report->call);
    char *place = canvas->sources->locate(wait_report->site, wait_report->site_offset);
    if (place)
        append_text(canvas->text, " at %s", place);
    free(place);
    if (*wait_report->subject && canvas->is_coarse && are_many)
        append_text(canvas->text, "; rank %d, for one,", leader);
    if (*wait_report->subject)
        append_text(canvas->text, " %s", wait_report->subject);
    draw_peers(canvas, leader);
}

static void draw_states(struct canvas *canvas)
{
    int leaders[STATES_SHOWN], count = 0, others = 0;
    for (int rank = 0; rank < canvas->table->size; rank++) {
        int state = 0;
        while (state < count && !are_alike(canvas, leaders[state], rank))
            state++;
        if (state == count && count < STATES_SHOWN)
            leaders[count++] = rank;
        canvas->leaders[rank] = state < count ? leaders[state] : NOBODY;
        others += state == count;
    }
    if (others && !canvas->is_coarse) {
        canvas->is_coarse = true;
        draw_states(canvas);
        return;
    }
    for (int state = 0; state < count; state++)
        draw_state(canvas, leaders[state]);
    if (others)
        append_text(canvas->text, "\n  %d more ranks are in other states", others);
}

static int awaited_by(const struct canvas *canvas, int rank)
{
    return wait_of(canvas, rank) ? wait_of(canvas, rank)->peer : NOBODY;
}

/* A rank on a cycle, or NOBODY. It uses `leaders` to mark where each walk has been. */
static int find_cycle(const struct canvas *canvas)
{
    int *walks = canvas->leaders, size = canvas->table->size;
    for (int rank = 0; rank < size; rank++)
        walks[rank] = NOBODY;
    for (int start = 0; start < size; start++) {
        int rank = start;
        for (; rank != NOBODY && walks[rank] == NOBODY; rank = awaited_by(canvas, rank))
            walks[rank] = start;
        if (rank != NOBODY && walks[rank] == start)
            return rank;
    }
    return NOBODY;
}

static void draw_cycle(const struct canvas *canvas)
{
    int first = find_cycle(canvas), length = 1;
    if (first == NOBODY)
        return;
    append_text(canvas->text, "\nThe cycle: %d", first);
    for (int rank = awaited_by(canvas, first); rank != first; rank = awaited_by(canvas, rank))
        if (++length <= CYCLE_SHOWN)
            append_text(canvas->text, " -> %d", rank);
    if (length > CYCLE_SHOWN)
        append_text(canvas->text, " -> %d more", length - CYCLE_SHOWN);
    append_text(canvas->text, " -> %d", first);
}

static bool is_finished(const struct canvas *canvas, int rank)
{
    const struct wait_report *wait_report = wait_of(canvas, rank);
    return wait_report ? strcmp(wait_report->call, "MPI_Finalize") == 0 : canvas->table->ranks[rank].has_ended;
}

static bool draw_near_miss(const struct canvas *canvas, int rank, const struct wait_report *wait_report)
{
    if (*wait_report->near_miss)
        append_text(canvas->text, "\nNear miss: rank %d %s", rank, wait_report->near_miss);
    else if (wait_report->peer != NOBODY && is_finished(canvas, wait_report->peer))
        append_text(canvas->text, "\nNear miss: rank %d waits for rank %d, which has already reached MPI_Finalize",
                    rank, wait_report->peer);
    else
        return false;
    return true;
}

static void draw_near_misses(const struct canvas *canvas)
{
    for (int rank = 0, shown = 0; rank < canvas->table->size && shown < NEAR_MISSES_SHOWN; rank++)
        shown += wait_of(canvas, rank) && draw_near_miss(canvas, rank, wait_of(canvas, rank));
}

static void draw_different_collectives(const struct canvas *canvas)
{
    for (int rank = 0, first = NOBODY; rank < canvas->table->size; rank++) {
        const struct wait_report *wait_report = wait_of(canvas, rank);
        if (!wait_report || !wait_report->is_collective)
            continue;
        first = first == NOBODY ? rank : first;
        if (!are_alike(canvas, first, rank)) {
            append_text(canvas->text, "\nNear miss: rank %d and rank %d are in different collective calls", first,
                        rank);
            return;
        }
    }
}

char *wait_graph_draw(const struct wait_table *table, const struct wait_graph_sources *sources, int64_t now)
{
    char *text = NULL;
    struct canvas canvas = {&text, table, sources, now, false, allocate((size_t)table->size, sizeof(int))};

    draw_states(&canvas);
    draw_cycle(&canvas);
    draw_near_misses(&canvas);
    draw_different_collectives(&canvas);
    free(canvas.leaders);
    return text;
}
