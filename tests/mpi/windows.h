/* Windows of every flavour behind one face. */
#pragma once

#include "../gpu/mirror.h"
#include "check.h"

#include <stdbool.h>
#include <string.h>

enum flavour { CREATED, ALLOCATED, SHARED, DYNAMIC, OVER_ALLOC_MEM, FLAVOURS };

struct window {
    MPI_Win win;
    enum flavour flavour;
    int *memory;
    struct mirror mirror;
    MPI_Aint *starts; /* of each rank's memory in a dynamic window */
};

/* Collective over the world: `count` zeroed ints on each rank. Between hosts, ALLOCATED stands in for SHARED. */
static inline struct window window_open(enum flavour flavour, int count)
{
    struct window window = {.flavour = flavour == SHARED && !is_on_one_host() ? ALLOCATED : flavour};
    MPI_Aint bytes = count * (MPI_Aint)sizeof(int), start;
    if (flavour == CREATED || flavour == DYNAMIC)
        window.memory = test_allocate(bytes);
    if (flavour == OVER_ALLOC_MEM) { /* long enough for other ranks to map it */
        MPI_Alloc_mem(bytes + (1 << 20), MPI_INFO_NULL, &window.memory);
        memset(window.memory += world_rank, 0, bytes);
    }
    window.mirror = flavour == CREATED || flavour == DYNAMIC ? mirror_any(window.memory, bytes)
                                                             : mirror_of(window.memory, bytes, ON_HOST);
    if (flavour == CREATED || flavour == OVER_ALLOC_MEM) {
        MPI_Win_create(window.mirror.address, bytes, sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD, &window.win);
    } else if (flavour == DYNAMIC) {
        MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &window.win);
        MPI_Win_attach(window.win, window.mirror.address, bytes);
        MPI_Get_address(window.mirror.address, &start);
        window.starts = test_allocate(world_size * sizeof start);
        MPI_Allgather(&start, 1, MPI_AINT, window.starts, 1, MPI_AINT, MPI_COMM_WORLD);
    } else {
        (window.flavour == SHARED ? MPI_Win_allocate_shared : MPI_Win_allocate)(
            bytes, sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD, &window.memory, &window.win);
        memset(window.memory, 0, bytes);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    return window;
}

/* The displacement of a rank's int. */
static inline MPI_Aint window_place(const struct window *window, int rank, int index)
{
    return window->starts ? MPI_Aint_add(window->starts[rank], index * (MPI_Aint)sizeof(int)) : index;
}

static inline void window_close(struct window *window)
{
    MPI_Win_free(&window->win);
    CHECK(window->win == MPI_WIN_NULL, "the handle is left");
    mirror_free(window->mirror);
    if (window->flavour == CREATED || window->flavour == DYNAMIC)
        free(window->memory);
    if (window->flavour == OVER_ALLOC_MEM)
        MPI_Free_mem(window->memory - world_rank);
    free(window->starts);
}
