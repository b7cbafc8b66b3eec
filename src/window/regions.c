/* The regions of a dynamic window, in a search tree. */
#include "window/regions.h"

#include "base/diagnostic.h"
#include "base/memory.h"
#include "datatype/device.h"
#include "object/error.h"

#include <inttypes.h>
#include <search.h>

/* Regions that overlap are equal. An empty one lies between those that end and start at its address. */
static int compare(const void *one, const void *other)
{
    const struct region *left = one, *right = other;
    return (left->start >= right->end) - (left->end <= right->start);
}

static struct region *find(const struct win *win, uintptr_t start, uintptr_t end)
{
    struct region **found = tfind(&(struct region){.start = start, .end = end}, &win->regions, compare);
    return found ? *found : NULL;
}

static int check_dynamic(const struct win *win)
{
    if (win->flavor == MPI_WIN_FLAVOR_DYNAMIC)
        return MPI_SUCCESS;
    return fail(MPI_ERR_RMA_FLAVOR, "the window was not made by MPI_Win_create_dynamic");
}

int window_attach(struct win *win, void *base, int64_t size)
{
    struct region region = {.start = (uintptr_t)base};
    int error = check_dynamic(win);
    if (error)
        return error;
    if (__builtin_add_overflow(region.start, size, &region.end))
        return fail(MPI_ERR_RMA_ATTACH, "the %" PRId64 " bytes at %p reach past the last address", size, base);
    struct region *met = find(win, region.start, region.end);
    if (met && (size || met->start != met->end))
        return fail(MPI_ERR_RMA_ATTACH, "the %" PRId64 " bytes at %p overlap memory that is attached already", size,
                    base);
    if (met) {
        met->repeats++;
        return MPI_SUCCESS;
    }
    region.bytes_type = datatype_at(datatype_byte, base, size);
    if ((error = device_take_failure()))
        return error;
    object_retain(&region.bytes_type->object);
    win->device_regions += region.bytes_type->place != NULL;
    or_die(tsearch(duplicate(&region, 1, sizeof region), &win->regions, compare) ? 0 : -1, "attach memory");
    return MPI_SUCCESS;
}

static void free_region(void *region)
{
    object_release(&((struct region *)region)->bytes_type->object);
    free(region);
}

void regions_free(struct win *win)
{
    tdestroy(win->regions, free_region);
}

int window_detach(struct win *win, const void *base)
{
    uintptr_t start = (uintptr_t)base;
    int error = check_dynamic(win);
    if (error)
        return error;
    struct region *region = find(win, start, start);
    if (!region)
        region = find(win, start, start + 1);
    if (!region || region->start != start)
        return fail(MPI_ERR_BASE, "no memory is attached at %p", base);
    if (region->repeats--)
        return MPI_SUCCESS;
    tdelete(region, &win->regions, compare);
    win->device_regions -= region->bytes_type->place != NULL;
    free_region(region);
    return MPI_SUCCESS;
}

bool regions_hold(const struct win *win, int64_t start, int64_t end)
{
    uintptr_t reached = (uintptr_t)start, goal;
    if (__builtin_add_overflow(reached, (uint64_t)end - (uint64_t)start, &goal))
        return false;
    for (const struct region *region; reached < goal && (region = find(win, reached, reached + 1));)
        reached = region->end;
    return reached >= goal;
}

struct region window_region_at(const struct win *win, int64_t at)
{
    if (win->flavor == MPI_WIN_FLAVOR_DYNAMIC)
        return *find(win, (uintptr_t)at, (uintptr_t)at + 1);
    return (struct region){0, (uintptr_t)win->size, 0, win->bytes_type};
}

struct datatype *window_type_of(const struct win *win, int64_t at, int64_t bytes)
{
    if (!win->device_regions)
        return win->bytes_type;
    struct region first = window_region_at(win, at), last = first;
    while (last.end - (uintptr_t)at < (uint64_t)bytes && last.bytes_type == first.bytes_type)
        last = window_region_at(win, (int64_t)last.end);
    return last.bytes_type == first.bytes_type ? first.bytes_type : NULL;
}
