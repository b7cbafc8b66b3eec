/* The memory that is attached to a dynamic window. */
#pragma once

#include "window/window.h"

int window_attach(struct win *win, void *base, int64_t size);
int window_detach(struct win *win, const void *base);

bool regions_hold(const struct win *win, int64_t start, int64_t end);

/* Whether these bytes are all in the window. They count from its base, or from address 0 if it is dynamic. */
static inline bool window_holds(const struct win *win, int64_t start, int64_t end)
{
    return win->flavor == MPI_WIN_FLAVOR_DYNAMIC ? regions_hold(win, start, end) : start >= 0 && end <= win->size;
}
