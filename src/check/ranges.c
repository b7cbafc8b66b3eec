/* Byte ranges. A set is a treap ordered by first byte, in which each node knows how far its subtree reaches. */
#include "check/ranges.h"

#include "base/memory.h"

enum {
    MOST_RANGES = 1 << 18, /* of a buffer: 16 MB */
    STEPS_PER_RANGE = 512, /* of a search; they suffice for that many buffers that interleave with the one sought */
    STEPS_PER_RUN = 8
};

/* No address or offset is this large, and sums of a few such numbers do not overflow. */
static const int64_t FAR = INT64_C(1) << 60;

static int64_t runs_end(const struct runs *runs)
{
    return runs->at + (runs->count - 1) * runs->stride + runs->length;
}

static bool is_near(int64_t at)
{
    return at > -FAR && at < FAR;
}

void ranges_add_runs(struct ranges *ranges, struct runs runs)
{
    int64_t span;
    if (runs.length <= 0 || runs.count <= 0 || ranges->count == MOST_RANGES || !is_near(runs.at) ||
        !is_near(runs.length) || __builtin_mul_overflow(runs.count - 1, runs.stride, &span) || !is_near(span))
        return;
    if (span < 0)
        runs = (struct runs){runs.at + span, runs.length, runs.count, -runs.stride};
    if (runs.count == 1 || runs.stride == runs.length)
        runs = (struct runs){runs.at, runs.count * runs.length, 1, 0};
    struct runs *last = ranges->count ? &ranges->items[ranges->count - 1].runs : NULL;
    if (last && last->count == 1 && runs.count == 1 && runs_end(last) == runs.at) {
        last->length += runs.length;
        return;
    }
    if (!last || !(ranges->count & (ranges->count - 1)))
        ranges->items = reallocate(ranges->items, max64(1, 2L * ranges->count), sizeof *ranges->items);
    ranges->items[ranges->count++].runs = runs;
}

void ranges_add(struct ranges *ranges, const struct datatype *type, int64_t at, int64_t count)
{
    int64_t span;
    if (count <= 0 || !is_near(at) || !is_near(type->true_lb) || !is_near(type->true_extent) ||
        __builtin_mul_overflow(count - 1, type->extent, &span) || !is_near(span))
        return;
    /* Each part of one element is repeated over the array, so that an array of structs has a range for each field. */
    for (int64_t offset = 0; offset < type->size && ranges->count < MOST_RANGES;) {
        struct runs part = datatype_runs_at(type, offset, type->size - offset);
        offset += part.length * part.count;
        part.at += at;
        bool across = count > part.count;
        for (int64_t i = 0; i < min64(min64(count, part.count), MOST_RANGES); i++)
            ranges_add_runs(ranges,
                            across ? (struct runs){part.at + i * part.stride, part.length, count, type->extent}
                                   : (struct runs){part.at + i * type->extent, part.length, part.count, part.stride});
    }
}

void ranges_free(struct ranges *ranges)
{
    free(ranges->items);
    *ranges = (struct ranges){0};
}

/* The first of the runs that ends after `at`, or their count. */
static int64_t first_run_after(const struct runs *runs, int64_t at)
{
    int64_t past = at - runs->at - runs->length;
    return past < 0 ? 0 : runs->stride ? min64(past / runs->stride + 1, runs->count) : runs->count;
}

struct range_search {
    const struct runs *sought;
    int64_t steps;
    bool (*counts)(void *owner, void *argument);
    void *argument;
};

/* It leaps from run to run on each side in turn. With equal strides the first few leaps decide. */
static bool runs_meet(const struct runs *a, const struct runs *b, int64_t *steps)
{
    int64_t at = b->at;
    for (int leaps = 0; (leaps < 4 || a->stride != b->stride) && --*steps > 0; leaps++) {
        int64_t i = first_run_after(a, at);
        if (i == a->count)
            return false;
        int64_t begin = a->at + i * a->stride;
        if (leaps && begin < at + b->length)
            return true;
        const struct runs *other = a;
        a = b;
        b = other;
        at = begin;
    }
    return false;
}

static void *search(const struct range *node, struct range_search *state)
{
    for (; node && node->reach > state->sought->at && --state->steps > 0; node = node->children[1]) {
        void *owner = search(node->children[0], state);
        if (owner || node->runs.at >= runs_end(state->sought))
            return owner;
        if (runs_meet(&node->runs, state->sought, &state->steps) &&
            (!state->counts || state->counts(node->owner, state->argument)))
            return node->owner;
    }
    return NULL;
}

void *range_set_find(const struct range_set *set, const struct ranges *ranges,
                     bool (*counts)(void *owner, void *argument), void *argument)
{
    void *owner = NULL;
    for (int i = 0; i < ranges->count && set->root && !owner; i++) {
        const struct runs *runs = &ranges->items[i].runs;
        int64_t steps = STEPS_PER_RANGE + STEPS_PER_RUN * min64(runs->count, INT32_MAX);
        owner = search(set->root, &(struct range_search){runs, steps, counts, argument});
    }
    return owner;
}

static struct range *with_reach(struct range *node)
{
    node->reach = runs_end(&node->runs);
    for (int side = 0; side < 2; side++)
        if (node->children[side])
            node->reach = max64(node->reach, node->children[side]->reach);
    return node;
}

static bool outranks(const struct range *a, const struct range *b)
{
    return mix64((uintptr_t)a) > mix64((uintptr_t)b);
}

static int side_of(const struct range *node, const struct range *parent)
{
    return node->runs.at != parent->runs.at ? node->runs.at > parent->runs.at : (uintptr_t)node > (uintptr_t)parent;
}

static struct range *with_node(struct range *root, struct range *node)
{
    if (!root) {
        node->children[0] = node->children[1] = NULL;
        return with_reach(node);
    }
    int side = side_of(node, root);
    struct range *child = root->children[side] = with_node(root->children[side], node);
    if (!outranks(child, root))
        return with_reach(root);
    root->children[side] = child->children[!side];
    child->children[!side] = with_reach(root);
    return with_reach(child);
}

static struct range *joined(struct range *low, struct range *high)
{
    if (!low || !high)
        return low ? low : high;
    if (outranks(low, high)) {
        low->children[1] = joined(low->children[1], high);
        return with_reach(low);
    }
    high->children[0] = joined(low, high->children[0]);
    return with_reach(high);
}

static struct range *without_node(struct range *root, const struct range *node)
{
    if (root == node)
        return joined(root->children[0], root->children[1]);
    int side = side_of(node, root);
    root->children[side] = without_node(root->children[side], node);
    return with_reach(root);
}

void range_set_insert(struct range_set *set, struct ranges *ranges, void *owner)
{
    for (int i = 0; i < ranges->count; i++) {
        ranges->items[i].owner = owner;
        set->root = with_node(set->root, &ranges->items[i]);
    }
}

void range_set_remove(struct range_set *set, struct ranges *ranges)
{
    for (int i = 0; i < ranges->count; i++)
        set->root = without_node(set->root, &ranges->items[i]);
}

/* One run from the first byte to the last. */
static struct runs hull_of(const struct ranges *ranges)
{
    int64_t at = FAR, end = -FAR;
    for (int i = 0; i < ranges->count; i++) {
        at = min64(at, ranges->items[i].runs.at);
        end = max64(end, runs_end(&ranges->items[i].runs));
    }
    return (struct runs){at, end - at, 1, 0};
}

bool ranges_overlap(struct ranges *a, const struct ranges *b)
{
    struct runs hulls[] = {hull_of(a), hull_of(b)};
    if (hulls[0].at >= runs_end(&hulls[1]) || hulls[1].at >= runs_end(&hulls[0]))
        return false;
    struct range_set set = {0};
    range_set_insert(&set, a, a);
    return range_set_find(&set, b, NULL, NULL);
}

static bool ascends(const struct ranges *ranges)
{
    for (int i = 1; i < ranges->count; i++)
        if (ranges->items[i].runs.at < runs_end(&ranges->items[i - 1].runs))
            return false;
    return true;
}

static int compare_starts(const void *left, const void *right)
{
    const struct range *a = left, *b = right;
    return (a->runs.at > b->runs.at) - (a->runs.at < b->runs.at);
}

void ranges_sort(struct ranges *ranges)
{
    if (!ascends(ranges))
        qsort(ranges->items, ranges->count, sizeof *ranges->items, compare_starts);
}

bool ranges_overlap_themselves(struct ranges *ranges)
{
    struct range_set earlier = {0};
    bool needs_set = !ascends(ranges);
    for (int i = 0; i < ranges->count; i++) {
        struct ranges one = {&ranges->items[i], 1};
        const struct runs *runs = &one.items->runs;
        if ((runs->count > 1 && runs->stride < runs->length) || range_set_find(&earlier, &one, NULL, NULL))
            return true;
        if (needs_set)
            range_set_insert(&earlier, &one, ranges);
    }
    return false;
}
