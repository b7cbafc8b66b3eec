/* Copies between the host and an origin's buffer, or a window's memory, on a device. */
#include "window/device.h"

#include "base/memory.h"
#include "datatype/device.h"
#include "object/error.h"
#include "window/regions.h"
#include "window/wire.h"

#include <inttypes.h>

int window_make_room(int64_t bytes, void **room)
{
    if ((*room = malloc(memory_size(bytes))))
        return MPI_SUCCESS;
    return fail(MPI_ERR_NO_MEM, "cannot allocate %" PRId64 " bytes of host memory to stage a GPU buffer", bytes);
}

int window_stage_origin(struct operation *operation)
{
    void *packed;
    int error = window_make_room(operation->bytes, &packed);
    if (error ||
        (error = device_pack(operation->origin_type, operation->origin, 0, packed, (size_t)operation->bytes))) {
        free(packed);
        return error;
    }
    operation->origin = packed;
    operation->origin_type = datatype_byte;
    return MPI_SUCCESS;
}

/* Runs in one place, which go to the device together so that they take few copies. */
struct run_group {
    const struct win *win;
    bool into_window;
    int error;
    struct gpu_place *place;
    char *packed;
    int64_t bytes;
    size_t count;
    struct runs list[PIECE_RUNS];
};

static void move_group(struct run_group *group)
{
    if (group->count && !group->error)
        group->error = device_move_runs(group->place, group->win->base, group->list, group->count, group->packed,
                                        group->into_window);
    group->packed += group->bytes;
    group->bytes = 0;
    group->count = 0;
}

static void add_runs(struct run_group *group, struct gpu_place *place, struct runs runs)
{
    if (place != group->place || group->count == PIECE_RUNS)
        move_group(group);
    group->place = place;
    if (place) {
        group->list[group->count++] = runs;
        group->bytes += runs.length * runs.count;
    } else {
        group->packed = move_host_runs(group->win, runs, group->packed, group->into_window);
    }
}

/* The rows of a dynamic window's runs may lie in different regions, and one row in several. */
static void add_by_region(struct run_group *group, struct runs runs)
{
    int64_t spread = (runs.count - 1) * runs.stride, lowest = runs.at + min64(spread, 0);
    struct region region = window_region_at(group->win, lowest);
    if (region.end - (uintptr_t)lowest >= (uint64_t)(max64(spread, -spread) + runs.length)) {
        add_runs(group, region.bytes_type->place, runs);
        return;
    }
    for (int64_t row = 0; row < runs.count; row++)
        for (int64_t at = runs.at + row * runs.stride, end = at + runs.length, length; at < end; at += length) {
            region = window_region_at(group->win, at);
            length = min64(end - at, (int64_t)(region.end - (uintptr_t)at));
            add_runs(group, region.bytes_type->place, (struct runs){at, length, 1, 0});
        }
}

int window_move_runs(const struct win *win, const char *list, uint32_t count, char *packed, bool into_window)
{
    struct run_group group = {win, into_window, .packed = packed};
    for (uint32_t i = 0; i < count; i++)
        add_by_region(&group, runs_of(list, i));
    move_group(&group);
    return group.error;
}
