/* The memory of an allocated window. A mapped one starts with a guard for each target, which holds its locks. */
#pragma once

#include "window/lock_queue.h"
#include "window/window.h"

#include <stdalign.h>

/* The target's struct lock_queue follows it in memory. */
struct guard {
    /* Held for the length of one accumulate. One lock for all of them lets long ones use the vector kernels. */
    alignas(CACHE_LINE) atomic_bool accumulating;
    atomic_int departures; /* in the first guard: how many members have freed the window */
    alignas(CACHE_LINE) _Atomic uint32_t lock;
};

static inline struct guard *guard_of(const struct win *win, int rank)
{
    return displace(win->mapping, rank * win->guard_bytes);
}

static inline struct lock_queue *queue_of(struct guard *guard)
{
    return (struct lock_queue *)(guard + 1);
}

/* Collective: maps the window if all members can. Otherwise each gets private memory, unless it is a shared one. */
int window_provide_memory(struct win *win);

/* Collective: maps a window over the program's memory, if all of that is in heaps that the members share. */
int window_map_heaps(struct win *win);

/* After a restart that has parted the members: keeps only this one's own memory, and frees that of those elsewhere. */
void window_leave_mapping(struct win *win);

void window_release_memory(struct win *win);
