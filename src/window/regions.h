/* The memory that is attached to a dynamic window, and where a window's bytes lie. */
#pragma once

#include "gpu/gpu.h"
#include "window/window.h"

int window_attach(struct win *win, void *base, int64_t size);
int window_detach(struct win *win, const void *base);
void regions_free(struct win *win);

bool regions_hold(const struct win *win, int64_t start, int64_t end);

/* Whether these bytes are all in the window. They count from its base, or from address 0 if it is dynamic. */
static inline bool window_holds(const struct win *win, int64_t start, int64_t end)
{
    return win->flavor == MPI_WIN_FLAVOR_DYNAMIC ? regions_hold(win, start, end) : start >= 0 && end <= win->size;
}

/* The same, but false in a window that has any device memory. */
static inline bool window_holds_on_host(const struct win *win, int64_t start, int64_t end)
{
    return win->flavor == MPI_WIN_FLAVOR_DYNAMIC ? !win->device_regions && regions_hold(win, start, end)
                                                 : start >= 0 && end <= win->host_size;
}

static inline bool window_has_device_memory(const struct win *win)
{
    return gpu_is_possible() && (win->bytes_type->place || win->device_regions);
}

/* Bytes of a window that lie in one place. */
struct region {
    uintptr_t start, end;
    uint64_t repeats;            /* an empty one may be attached several times */
    struct datatype *bytes_type; /* MPI_BYTE or its twin; retained */
};

/* Around a byte that the window holds. A window that is not dynamic is one region. */
struct region window_region_at(const struct win *win, int64_t at);

/* MPI_BYTE or its twin for bytes that the window holds, or null if they lie in several places. */
struct datatype *window_type_of(const struct win *win, int64_t at, int64_t bytes);
