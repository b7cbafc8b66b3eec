/* Moves a twin's stream between GPU memory and the host, in few of the driver's copies.
 *
 * Long runs, and long rows of runs at equal distances, take one copy each. The other blocks are collected and put in
 * order of address, where neighbours merge and patterns show. Each block of a repeating pattern takes one 2-D copy for
 * all its repeats. The rest is read along with the gaps between its blocks. But gaps are never written, since a kernel
 * may be using them: what has no pattern is written block by block. */
#include "datatype/device.h"

#include "base/memory.h"

/* These follow from a copy's fixed cost, which is that of some tens of KiB. They have not been tuned on a GPU. */
enum {
    LONG_BYTES = 32 << 10, /* a run that is worth a copy of its own, and a gap that is not worth reading */
    MANY_ROWS = 1024,      /* go straight to a 2-D copy, however short they are */
    FEW_REPEATS = 16,      /* a pattern with fewer is read with its gaps */
    LONGEST_PATTERN = 256,
    MOST_BLOCKS = 1 << 16,
    ROOM_BYTES = GPU_PIECE_BYTES
};

/* Bytes at `at` from the buffer's base, and at `host` from the start of the packed bytes or of a room. */
struct device_block {
    int64_t at, length, host;
};

struct mover {
    struct gpu_place *place;
    const void *base;
    bool has_addresses;
    char *packed;
    bool unpack;
    struct gpu_batch *batch;
    struct device_block *blocks; /* those collected */
    int64_t count, bytes;
};

/* Host memory for up to ROOM_BYTES: pinned, if the pool has some left. */
struct room {
    char *bytes;
    bool is_piece;
};

static struct room take_room(struct gpu_place *place, int64_t bytes)
{
    char *piece = gpu_take_piece(place);
    return (struct room){piece ? piece : allocate(bytes, 1), piece != NULL};
}

static void return_room(struct room room)
{
    if (room.is_piece)
        gpu_return_piece(room.bytes);
    else
        free(room.bytes);
}

/* Where a copy that starts at `at` must end, since none may span two allocations. */
static int64_t limit_from(const struct mover *mover, int64_t at)
{
    if (!mover->has_addresses)
        return INT64_MAX;
    const void *address = displace(mover->base, at);
    uintptr_t end = gpu_allocation_end(address);
    return end ? at + (int64_t)(end - (uintptr_t)address) : mover->base ? INT64_MAX : at;
}

static int start_copy(const struct mover *mover, struct runs runs, char *host, int64_t host_pitch)
{
    struct gpu_span device = {mover->place, displace(mover->base, runs.at), runs.stride};
    struct gpu_span other = {NULL, host, host_pitch};
    return gpu_start_rows(mover->batch, mover->unpack ? device : other, mover->unpack ? other : device, runs.length,
                          runs.count);
}

/* Several runs lie in one allocation. A single one may not, as a type joins the blocks of allocations that touch. */
static int start_runs(const struct mover *mover, struct runs runs, char *host, int64_t host_pitch)
{
    while (runs.count == 1) {
        int64_t limit = limit_from(mover, runs.at);
        if (limit == runs.at || limit >= runs.at + runs.length)
            break;
        int64_t part = limit - runs.at;
        int error = start_copy(mover, (struct runs){runs.at, part, 1, 0}, host, 0);
        if (error)
            return error;
        runs = (struct runs){limit, runs.length - part, 1, 0};
        host += part;
    }
    return start_copy(mover, runs, host, host_pitch);
}

static inline int64_t end_of(struct device_block block)
{
    return block.at + block.length;
}

static int compare_blocks(const void *one, const void *other)
{
    int64_t a = ((const struct device_block *)one)->at, b = ((const struct device_block *)other)->at;
    return (a > b) - (a < b);
}

/* Sorts the blocks, and joins those that touch into islands, which follow each other in a room. */
static int64_t form_islands(struct mover *mover, struct device_block *islands)
{
    qsort(mover->blocks, mover->count, sizeof *mover->blocks, compare_blocks);
    int64_t count = 0, limit = INT64_MIN;
    for (const struct device_block *block = mover->blocks; block < mover->blocks + mover->count; block++) {
        struct device_block *last = count ? &islands[count - 1] : NULL;
        if (last && block->at <= end_of(*last) && block->at < limit) {
            last->length = max64(last->length, end_of(*block) - last->at);
            continue;
        }
        islands[count++] = (struct device_block){block->at, block->length, last ? last->host + last->length : 0};
        if (block->at >= limit)
            limit = limit_from(mover, block->at);
    }
    return count;
}

/* Copies between the packed bytes and the islands in their room. */
static void rearrange(const struct mover *mover, const struct device_block *island, char *room)
{
    for (const struct device_block *block = mover->blocks; block < mover->blocks + mover->count; block++) {
        while (block->at < island->at || end_of(*block) > end_of(*island))
            island++;
        char *sorted = room + island->host + (block->at - island->at), *packed = mover->packed + block->host;
        memcpy(mover->unpack ? sorted : packed, mover->unpack ? packed : sorted, block->length);
    }
}

struct repetition {
    int64_t length, repeats;
};

/* The one at the start of these islands that repeats most often. */
static struct repetition find_pattern(const struct device_block *islands, int64_t count)
{
    struct repetition best = {1, 1};
    for (int64_t length = 1; length <= LONGEST_PATTERN && count / length > best.repeats; length++) {
        int64_t pitch = islands[length].at - islands[0].at, end = length;
        while (end < count && islands[end].length == islands[end - length].length &&
               islands[end].at - islands[end - length].at == pitch)
            end++;
        if (end / length > best.repeats)
            best = (struct repetition){length, end / length};
    }
    return best;
}

/* How many of these islands one copy reads with their gaps. */
static int64_t count_near(const struct device_block *islands, int64_t count)
{
    int64_t near = 1;
    while (near < count && islands[near].at - end_of(islands[near - 1]) < LONG_BYTES &&
           end_of(islands[near]) - islands[0].at <= ROOM_BYTES)
        near++;
    return near;
}

static int read_with_gaps(const struct mover *mover, const struct device_block *islands, int64_t count, char *room)
{
    int64_t span = end_of(islands[count - 1]) - islands[0].at;
    struct room window = take_room(mover->place, span);
    int error = start_runs(mover, (struct runs){islands[0].at, span, 1, 0}, window.bytes, 0);
    if (!error)
        error = gpu_wait(mover->batch);
    for (int64_t i = 0; !error && i < count; i++)
        memcpy(room + islands[i].host, window.bytes + (islands[i].at - islands[0].at), islands[i].length);
    return_room(window);
    return error;
}

/* They all lie in one allocation. */
static int move_islands(const struct mover *mover, const struct device_block *islands, int64_t count, char *room)
{
    int error = MPI_SUCCESS;
    for (int64_t moved; !error && count; islands += moved, count -= moved) {
        struct repetition pattern = find_pattern(islands, count);
        moved = mover->unpack || pattern.repeats >= FEW_REPEATS ? 0 : count_near(islands, count);
        if (moved > pattern.repeats) {
            error = read_with_gaps(mover, islands, moved, room);
            continue;
        }
        const struct device_block *next = pattern.repeats > 1 ? islands + pattern.length : islands;
        for (int64_t i = 0; !error && i < pattern.length; i++) {
            struct runs runs = {islands[i].at, islands[i].length, pattern.repeats, next->at - islands->at};
            error = start_runs(mover, runs, room + islands[i].host, next->host - islands->host);
        }
        moved = pattern.length * pattern.repeats;
    }
    return error;
}

static int move_collected(struct mover *mover)
{
    struct device_block *islands = allocate(mover->count, sizeof *islands);
    int64_t count = form_islands(mover, islands);
    struct room room = take_room(mover->place, mover->bytes);
    if (mover->unpack)
        rearrange(mover, islands, room.bytes);
    int error = MPI_SUCCESS;
    for (int64_t first = 0, end; !error && first < count; first = end) {
        int64_t limit = limit_from(mover, islands[first].at);
        for (end = first + 1; end < count && end_of(islands[end]) <= limit;)
            end++;
        error = move_islands(mover, islands + first, end - first, room.bytes);
    }
    if (!error)
        error = gpu_wait(mover->batch);
    if (!error && !mover->unpack)
        rearrange(mover, islands, room.bytes);
    return_room(room);
    free(islands);
    mover->count = mover->bytes = 0;
    return error;
}

static int collect(struct mover *mover, struct device_block block)
{
    int error = mover->count == MOST_BLOCKS || mover->bytes + block.length > ROOM_BYTES ? move_collected(mover) : 0;
    if ((mover->count & (mover->count - 1)) == 0)
        mover->blocks = reallocate(mover->blocks, 2 * mover->count + 1, sizeof block);
    mover->blocks[mover->count++] = block;
    mover->bytes += block.length;
    return error;
}

/* `done` bytes of `all` come before these. */
static int move_runs(struct mover *mover, struct runs runs, int64_t done, int64_t all)
{
    int64_t bytes = runs.count * runs.length, end = runs.at + (runs.count - 1) * runs.stride + runs.length;
    bool is_much = bytes >= LONG_BYTES || runs.count >= MANY_ROWS || bytes == all;
    if (is_much && (runs.count == 1 || (runs.stride >= runs.length && end <= limit_from(mover, runs.at))))
        return start_runs(mover, runs, mover->packed + done, runs.length);
    int error = MPI_SUCCESS;
    for (int64_t i = 0; !error && i < runs.count; i++) {
        struct device_block block = {runs.at + i * runs.stride, runs.length, done + i * runs.length};
        error = block.length < LONG_BYTES
                    ? collect(mover, block)
                    : start_runs(mover, (struct runs){block.at, block.length, 1, 0}, mover->packed + block.host, 0);
    }
    return error;
}

static int finish(struct mover *mover, int error)
{
    if (!error && mover->count)
        error = move_collected(mover);
    free(mover->blocks);
    return error;
}

static int move(const struct datatype *twin, const void *base, int64_t offset, const void *packed, int64_t bytes,
                bool unpack, struct gpu_batch *batch)
{
    struct mover mover = {twin->place, base, twin->has_addresses, (char *)packed, unpack, .batch = batch};
    int error = MPI_SUCCESS;
    for (int64_t done = 0; !error && done < bytes;) {
        struct runs runs = datatype_runs_at(twin, offset + done, bytes - done);
        error = move_runs(&mover, runs, done, bytes);
        done += runs.count * runs.length;
    }
    return finish(&mover, error);
}

int device_move_runs(struct gpu_place *place, void *base, const struct runs *list, size_t count, void *packed,
                     bool unpack)
{
    struct gpu_batch batch = {0};
    struct mover mover = {place, base, true, packed, unpack, .batch = &batch};
    int error = MPI_SUCCESS;
    for (int64_t i = 0, done = 0; !error && i < (int64_t)count; done += list[i].count * list[i].length, i++)
        error = move_runs(&mover, list[i], done, count == 1 ? list->count * list->length : INT64_MAX);
    error = finish(&mover, error);
    return error ? error : gpu_wait(&batch);
}

int device_pack_start(const struct datatype *twin, const void *base, int64_t offset, void *packed, size_t bytes,
                      struct gpu_batch *batch)
{
    return move(twin, base, offset, packed, (int64_t)bytes, false, batch);
}

int device_unpack_start(const struct datatype *twin, void *base, int64_t offset, const void *packed, size_t bytes,
                        struct gpu_batch *batch)
{
    return move(twin, base, offset, packed, (int64_t)bytes, true, batch);
}

int device_pack(const struct datatype *twin, const void *base, int64_t offset, void *packed, size_t bytes)
{
    struct gpu_batch batch = {0};
    int error = device_pack_start(twin, base, offset, packed, bytes, &batch);
    return error ? error : gpu_wait(&batch);
}

int device_unpack(const struct datatype *twin, void *base, int64_t offset, const void *packed, size_t bytes)
{
    struct gpu_batch batch = {0};
    int error = device_unpack_start(twin, base, offset, packed, bytes, &batch);
    return error ? error : gpu_wait(&batch);
}

bool device_is_one_run(const struct datatype *type, const void *base, int64_t bytes)
{
    if (!type->dense || !type->place || !type->has_addresses)
        return type->dense;
    const void *first = displace(base, type->true_lb);
    uintptr_t end = gpu_allocation_end(first);
    return !end || (uint64_t)bytes <= end - (uintptr_t)first;
}

int device_copy(void *to, const struct datatype *to_type, const void *from, const struct datatype *from_type,
                int64_t bytes)
{
    if (!bytes)
        return MPI_SUCCESS;
    char *to_start = displace(to, to_type->true_lb), *from_start = displace(from, from_type->true_lb);
    if (device_is_one_run(to_type, to, bytes) && device_is_one_run(from_type, from, bytes))
        return gpu_copy(to_type->place, to_start, from_type->place, from_start, bytes);
    if (to_type->direct && from_type->place)
        return device_pack(from_type, from, 0, to_start, bytes);
    if (from_type->direct && to_type->place)
        return device_unpack(to_type, to, 0, from_start, bytes);
    if (!to_type->place && !from_type->place) {
        datatype_copy(to, to_type, from, from_type, bytes);
        return MPI_SUCCESS;
    }
    struct room room = take_room(to_type->place ? to_type->place : from_type->place, min64(bytes, ROOM_BYTES));
    int error = MPI_SUCCESS;
    for (int64_t done = 0; !error && done < bytes; done += ROOM_BYTES) {
        size_t piece = min64(ROOM_BYTES, bytes - done);
        if (from_type->place)
            error = device_pack(from_type, from, done, room.bytes, piece);
        else
            layout_pack(from_type, from, done, room.bytes, piece);
        if (!error && to_type->place)
            error = device_unpack(to_type, to, done, room.bytes, piece);
        else if (!error)
            layout_unpack(to_type, to, done, room.bytes, piece);
    }
    return_room(room);
    return error;
}
