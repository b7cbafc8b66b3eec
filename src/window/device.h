/* GPU memory in one-sided operations. Short and scattered ones, and all accumulates, go through host memory. */
#pragma once

#include "gpu/gpu.h"
#include "window/operation.h"

static inline bool window_reads_device(const struct operation *operation)
{
    return gpu_is_possible() && operation->action.op != OP_NO_OP && operation->origin_type->place;
}

static inline bool window_writes_device(const struct operation *operation)
{
    return gpu_is_possible() && operation->action.fetches && operation->result_type->place;
}

/* Host memory for a device buffer's packed bytes, which the caller frees. */
int window_make_room(int64_t bytes, void **room);

/* Replaces the origin by its packed bytes in such memory. */
int window_stage_origin(struct operation *operation);

/* Copies between packed bytes and a piece's runs, which the window holds in any places. Returns when they are there. */
int window_move_runs(const struct win *win, const char *list, uint32_t count, char *packed, bool into_window);
