/* Random nested datatypes agree with their type maps, spelt out as plain lists: in bounds, in packing and unpacking
 * from any byte, in their runs, in counts of elements, and in what they overlap. */
#include "check/ranges.h"
#include "mpi/check.h"

#include <setjmp.h>

#include <cmocka.h>

enum { MOST_ENTRIES = 400, MOST_BLOCKS = 6, DIMENSIONS = 3, LB_MARKER = -1, UB_MARKER = -2, PADDING_END = -3 };

struct entry {
    int64_t at;
    int size; /* also its alignment; or a marker */
};

struct map {
    MPI_Datatype type;
    struct entry *entries;
    int count;
};

struct bounds {
    int64_t size, lb, extent, true_lb, true_ub;
};

static int between(int least, int most)
{
    return least + random_below(most - least + 1);
}

static void add(struct map *map, int64_t at, int size)
{
    if ((map->count & (map->count - 1)) == 0) {
        struct entry *entries = realloc(map->entries, (2 * map->count + 1) * sizeof *entries);
        CHECK(entries, "no memory");
        map->entries = entries;
    }
    map->entries[map->count++] = (struct entry){at, size};
}

static struct bounds bounds_of(const struct map *map)
{
    int64_t size = 0, alignment = 1, low = INT64_MAX, high = INT64_MIN, lb = INT64_MAX, ub = INT64_MIN;
    int64_t padded = INT64_MIN;
    for (int i = 0; i < map->count; i++) {
        struct entry entry = map->entries[i];
        if (entry.size == LB_MARKER) {
            lb = min64(lb, entry.at);
        } else if (entry.size == UB_MARKER) {
            ub = max64(ub, entry.at);
        } else if (entry.size == PADDING_END) {
            padded = max64(padded, entry.at);
        } else {
            size += entry.size;
            alignment = max64(alignment, entry.size);
            low = min64(low, entry.at);
            high = max64(high, entry.at + entry.size);
        }
    }
    if (!size)
        low = high = 0;
    if (lb == INT64_MAX)
        return (struct bounds){size, low, round_up(max64(high, padded) - low, alignment), low, high};
    return (struct bounds){size, lb, ub - lb, low, high};
}

static void place(struct map *map, const struct map *part, int64_t at, int count)
{
    struct bounds bounds = bounds_of(part);
    for (int copy = 0; copy < count; copy++)
        for (int i = 0; i < part->count; i++)
            add(map, at + copy * bounds.extent + part->entries[i].at, part->entries[i].size);
    if (count && bounds.lb + bounds.extent > bounds.true_ub)
        add(map, at + bounds.lb + count * bounds.extent, PADDING_END);
}

static void mark(struct map *map, int64_t lb, int64_t extent)
{
    int kept = 0;
    for (int i = 0; i < map->count; i++)
        if (map->entries[i].size > 0)
            map->entries[kept++] = map->entries[i];
    map->count = kept;
    add(map, lb, LB_MARKER);
    add(map, lb + extent, UB_MARKER);
}

static void discard(struct map *map)
{
    MPI_Type_free(&map->type);
    free(map->entries);
}

static struct map random_map(int depth);

static void make_vector(struct map *map, const struct map *part)
{
    int count = between(0, part->count < 4 && !random_below(3) ? 200 : 5), length = between(!!random_below(9), 4);
    int64_t extent = bounds_of(part).extent, stride = between(-6, 8);
    if (random_below(2)) {
        MPI_Type_vector(count, length, (int)stride, part->type, &map->type);
        stride *= extent;
    } else {
        stride = stride * extent + between(-1, 1) * between(0, 200);
        MPI_Type_create_hvector_c(count, length, stride, part->type, &map->type);
    }
    for (int i = 0; i < count; i++)
        place(map, part, i * stride, length);
}

static void make_indexed(struct map *map, const struct map *part)
{
    int count = between(0, MOST_BLOCKS), lengths[MOST_BLOCKS], places[MOST_BLOCKS], length = between(1, 3);
    bool in_bytes = random_below(2), one_length = random_below(2), regular = !random_below(3);
    MPI_Aint bytes[MOST_BLOCKS];
    for (int i = 0, next = between(-3, 3), gap = between(0, 1); i < count; next += lengths[i++] + gap) {
        lengths[i] = one_length ? length : between(0, 3);
        places[i] = regular ? next : between(-12, 12);
        bytes[i] = places[i] * bounds_of(part).extent + (in_bytes && !regular ? between(0, 3) : 0);
        place(map, part, bytes[i], lengths[i]);
    }
    if (in_bytes && one_length)
        MPI_Type_create_hindexed_block(count, length, bytes, part->type, &map->type);
    else if (in_bytes)
        MPI_Type_create_hindexed(count, lengths, bytes, part->type, &map->type);
    else if (one_length)
        MPI_Type_create_indexed_block(count, length, places, part->type, &map->type);
    else
        MPI_Type_indexed(count, lengths, places, part->type, &map->type);
}

static void make_struct(struct map *map, const struct map *part, int depth)
{
    int count = between(1, MOST_BLOCKS), lengths[MOST_BLOCKS], chosen = random_below(count);
    struct map fields[MOST_BLOCKS];
    MPI_Datatype types[MOST_BLOCKS];
    MPI_Aint places[MOST_BLOCKS], next = between(-9, 9);
    for (int i = 0; i < count; i++) {
        fields[i] = random_map(random_below(depth));
        const struct map *field = i == chosen ? part : &fields[i];
        types[i] = field->type;
        lengths[i] = between(0, 2);
        places[i] = random_below(4) ? next : next + between(-40, 40);
        next = places[i] + lengths[i] * bounds_of(field).extent;
        place(map, field, places[i], lengths[i]);
    }
    MPI_Type_create_struct(count, lengths, places, types, &map->type);
    for (int i = 0; i < count; i++)
        discard(&fields[i]);
}

static void make_array(struct map *map, const struct map *part, bool distributed)
{
    int dimensions = between(1, DIMENSIONS), total = 1, processes = 1, rank = 0;
    int sizes[DIMENSIONS], lengths[DIMENSIONS], starts[DIMENSIONS];
    int grid[DIMENSIONS], mine[DIMENSIONS], how[DIMENSIONS], arguments[DIMENSIONS], blocks[DIMENSIONS];
    bool fortran = random_below(2);
    for (int d = 0; d < dimensions; d++) {
        total *= sizes[d] = between(1, 7);
        lengths[d] = between(1, sizes[d]);
        starts[d] = between(0, sizes[d] - lengths[d]);
        how[d] = (int[]){MPI_DISTRIBUTE_NONE, MPI_DISTRIBUTE_BLOCK, MPI_DISTRIBUTE_CYCLIC}[random_below(3)];
        processes *= grid[d] = how[d] == MPI_DISTRIBUTE_NONE ? 1 : between(1, 3);
        rank = rank * grid[d] + (mine[d] = random_below(grid[d]));
        int extra = between(0, 2);
        blocks[d] = extra + (how[d] == MPI_DISTRIBUTE_CYCLIC ? 1 : (sizes[d] + grid[d] - 1) / grid[d]);
        arguments[d] = extra ? blocks[d] : MPI_DISTRIBUTE_DFLT_DARG;
    }
    int64_t extent = bounds_of(part).extent;
    for (int i = 0; i < total; i++) {
        bool inside = true;
        for (int k = 0, rest = i; k < dimensions; k++) {
            int d = fortran ? k : dimensions - 1 - k, x = rest % sizes[d];
            inside &= distributed ? x / blocks[d] % grid[d] == mine[d] : x >= starts[d] && x < starts[d] + lengths[d];
            rest /= sizes[d];
        }
        place(map, part, i * extent, inside);
    }
    mark(map, 0, total * extent);
    int order = fortran ? MPI_ORDER_FORTRAN : MPI_ORDER_C;
    if (distributed)
        MPI_Type_create_darray(processes, rank, dimensions, sizes, how, arguments, grid, order, part->type, &map->type);
    else
        MPI_Type_create_subarray(dimensions, sizes, lengths, starts, order, part->type, &map->type);
}

static struct map random_map(int depth)
{
    struct map map = {0};
    if (depth == 0) {
        int kind = random_below(4);
        add(&map, 0, 1 << kind);
        MPI_Type_dup((MPI_Datatype[]){MPI_CHAR, MPI_SHORT, MPI_INT, MPI_DOUBLE}[kind], &map.type);
        return map;
    }
    struct map part = random_map(depth - 1);
    struct bounds bounds = bounds_of(&part);
    if (part.count > MOST_ENTRIES || llabs(bounds.extent) + bounds.true_ub - bounds.true_lb > 4000)
        return part;
    int maker = random_below(10), count = between(0, 20);
    if (maker == 0) {
        MPI_Type_contiguous(count, part.type, &map.type);
        place(&map, &part, 0, count);
    } else if (maker == 1) {
        int lb = between(-9, 9), extent = random_below(4) ? between(-20, 40) : 0;
        MPI_Type_create_resized(part.type, lb, extent, &map.type);
        place(&map, &part, 0, 1);
        mark(&map, lb, extent);
    } else if (maker <= 3) {
        make_vector(&map, &part);
    } else if (maker <= 5) {
        make_indexed(&map, &part);
    } else if (maker <= 7) {
        make_struct(&map, &part, depth);
    } else {
        make_array(&map, &part, maker == 9);
    }
    discard(&part);
    return map;
}

static void check_bounds(const struct map *map)
{
    struct bounds expected = bounds_of(map);
    MPI_Count size, lb, extent;
    MPI_Type_size_c(map->type, &size);
    CHECK_EQUAL(size, expected.size);
    MPI_Type_get_extent_c(map->type, &lb, &extent);
    CHECK_EQUAL(lb, expected.lb);
    CHECK_EQUAL(extent, expected.extent);
    MPI_Type_get_true_extent_c(map->type, &lb, &extent);
    CHECK_EQUAL(lb, expected.true_lb);
    CHECK_EQUAL(lb + extent, expected.true_ub);
}

static void check_elements(const struct map *array, MPI_Datatype type)
{
    MPI_Status status = {0};
    MPI_Count elements = 0, bytes = 0, got;
    for (int i = 0; i < array->count; i++) {
        int size = array->entries[i].size;
        if (size < 0)
            continue;
        elements++;
        bytes += size;
        if (random_below(1 + array->count / 20))
            continue;
        MPI_Status_set_elements_c(&status, type, elements);
        CHECK_EQUAL(status_bytes(&status), bytes);
        MPI_Get_elements_c(&status, type, &got);
        CHECK_EQUAL(got, elements);
        status_set_bytes(&status, bytes - 1, false);
        MPI_Get_elements_c(&status, type, &got);
        CHECK_EQUAL(got, size == 1 ? elements - 1 : MPI_UNDEFINED);
    }
}

static uint8_t *random_bytes(int64_t count)
{
    uint8_t *bytes = test_allocate(count);
    for (int64_t i = 0; i < count; i++)
        bytes[i] = (uint8_t)random_next(&random_state);
    return bytes;
}

/* `places` are those of the `bytes` from `offset` on, counted from `low`. */
static void check_runs(const struct datatype *type, int64_t offset, int64_t bytes, const int64_t *places, int64_t low)
{
    /* Each search starts at the top, which in a very deep type is too slow to do for all runs. */
    for (int64_t done = 0, searches = 0; done < bytes && searches < 100; searches++) {
        struct runs runs = datatype_runs_at(type, offset + done, bytes - done);
        CHECK(runs.length > 0 && runs.count > 0 && runs.length * runs.count <= bytes - done, "at %d", (int)done);
        for (int64_t i = 0; i < runs.length * runs.count; i++)
            CHECK_EQUAL(runs.at + i / runs.length * runs.stride + i % runs.length, low + places[done++]);
    }
}

/* Unpacking what was packed stores the same byte in one place each time, so overlapping maps have one answer too. */
static void check_moves(const struct map *array, const struct datatype *type)
{
    struct bounds bounds = bounds_of(array);
    int64_t span = bounds.true_ub - bounds.true_lb, filled = 0;
    int64_t *places = test_allocate(bounds.size * sizeof *places);
    for (int i = 0; i < array->count; i++)
        for (int k = 0; k < array->entries[i].size; k++)
            places[filled++] = array->entries[i].at + k - bounds.true_lb;
    uint8_t *source = random_bytes(span), *target = random_bytes(span), *expected = test_allocate(span);
    memcpy(expected, target, span);
    for (int round = 0; round < 6 && bounds.size; round++) {
        int offset = round >= 4 ? 0 : random_below((int)bounds.size), most = (int)bounds.size - offset;
        int bytes = round == 5 ? most : between(0, round < 2 ? (int)min64(most, 40) : most);
        check_runs(type, offset, bytes, places + offset, bounds.true_lb);
        uint8_t *packed = test_allocate(bytes);
        datatype_pack(type, displace(source, -bounds.true_lb), offset, packed, bytes);
        for (int i = 0; i < bytes; i++) {
            CHECK_EQUAL(packed[i], source[places[offset + i]]);
            expected[places[offset + i]] = packed[i];
        }
        if (round == 4)
            datatype_copy(displace(target, -bounds.true_lb), type, displace(source, -bounds.true_lb), type, bytes);
        else
            datatype_unpack(type, displace(target, -bounds.true_lb), offset, packed, bytes);
        CHECK(memcmp(target, expected, span) == 0, "%d bytes from %d", bytes, offset);
        free(packed);
    }
    free(places);
    free(source);
    free(target);
    free(expected);
}

static void random_types_match_their_maps(void **state)
{
    (void)state;
    random_state = number_from_environment("SEED");
    for (int trial = 0; trial < scaled(5000); trial++) {
        struct map map = random_map(between(1, 5)), array = {0};
        check_bounds(&map);
        MPI_Type_commit(&map.type);
        bool small = map.count < 30 && llabs(bounds_of(&map).extent) < 500;
        place(&array, &map, 0, between(1, small && random_below(2) ? 300 : 3));
        check_moves(&array, datatype_named(map.type));
        check_elements(&array, map.type);
        free(array.entries);
        discard(&map);
    }
}

enum { PLACED_BYTES = 2048 };

struct placed_map {
    struct ranges ranges;
    uint8_t occurs[PLACED_BYTES];
    bool repeats;
};

static void place_at_random(struct placed_map *placed)
{
    for (bool fits = false; !fits;) {
        struct map map = random_map(between(1, 3)), array = {0};
        int count = between(1, map.count < 30 ? 12 : 2), at = between(PLACED_BYTES / 4, PLACED_BYTES / 2);
        place(&array, &map, at, count);
        struct bounds bounds = bounds_of(&array);
        fits = bounds.true_lb >= 0 && bounds.true_ub <= PLACED_BYTES;
        for (int i = 0; fits && i < array.count; i++)
            for (int k = 0; k < array.entries[i].size; k++) {
                placed->repeats |= placed->occurs[array.entries[i].at + k];
                placed->occurs[array.entries[i].at + k] = 1;
            }
        if (fits)
            ranges_add(&placed->ranges, datatype_named(map.type), at, count);
        free(array.entries);
        discard(&map);
    }
}

static bool share_a_byte(const struct placed_map *a, const struct placed_map *b)
{
    for (int i = 0; i < PLACED_BYTES; i++)
        if (a->occurs[i] && b->occurs[i])
            return true;
    return false;
}

static bool is_same(void *owner, void *wanted)
{
    return owner == wanted;
}

static void ranges_overlap_as_their_bytes_do(void **state)
{
    (void)state;
    static struct placed_map placed[6];
    struct range_set set = {0};
    random_state = number_from_environment("SEED");
    for (int trial = 0; trial < scaled(3000); trial++) {
        struct placed_map *next = &placed[random_below(LENGTH(placed))];
        range_set_remove(&set, &next->ranges);
        ranges_free(&next->ranges);
        *next = (struct placed_map){0};
        place_at_random(next);
        if (trial % 2)
            ranges_sort(&next->ranges);
        CHECK_EQUAL(ranges_overlap_themselves(&next->ranges), next->repeats);
        for (struct placed_map *other = placed; other < placed + LENGTH(placed); other++) {
            bool overlaps = other != next && share_a_byte(next, other);
            CHECK_EQUAL(range_set_find(&set, &next->ranges, is_same, other) == other, overlaps);
            CHECK_EQUAL(other != next && ranges_overlap(&next->ranges, &other->ranges), overlaps);
        }
        range_set_insert(&set, &next->ranges, next);
    }
}

static void every_block_length_and_stride(void **state)
{
    (void)state;
    struct map byte = {0};
    add(&byte, 0, 1);
    for (int length = 1; length <= 68; length++) {
        for (int gap = 0; gap <= 128; gap += gap < 28 ? 4 : 100) {
            struct map map = {0};
            int count = between(64, 99);
            MPI_Type_vector(count, length, length + gap, MPI_BYTE, &map.type);
            for (int i = 0; i < count; i++)
                place(&map, &byte, i * (length + gap), length);
            check_moves(&map, datatype_named(map.type));
            discard(&map);
        }
    }
    free(byte.entries);
}

/* Each level adds one byte, two past the last. Neither packing nor freeing may recurse once per level. */
static void deep_nesting_needs_no_deep_stack(void **state)
{
    (void)state;
    struct map map = {0};
    MPI_Type_dup(MPI_CHAR, &map.type);
    add(&map, 0, 1);
    for (MPI_Aint at = 2; at < 400000; at += 2) {
        MPI_Datatype inner = map.type;
        MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, at}, (MPI_Datatype[]){inner, MPI_CHAR}, &map.type);
        MPI_Type_free(&inner);
        add(&map, at, 1);
    }
    check_moves(&map, datatype_named(map.type));
    discard(&map);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_types_match_their_maps),
        cmocka_unit_test(ranges_overlap_as_their_bytes_do),
        cmocka_unit_test(every_block_length_and_stride),
        cmocka_unit_test(deep_nesting_needs_no_deep_stack),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
