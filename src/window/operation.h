/* MPI's one-sided operations. `request` is null for the forms that have none. */
#pragma once

#include "window/action.h"
#include "window/window.h"

/* An operation whose arguments have been checked. */
struct operation {
    struct action action;
    bool is_atomic;
    int rank;
    int64_t displacement, bytes;
    int64_t unit; /* the size of the elements that must be treated whole */
    const void *origin;
    void *result;
    struct datatype *origin_type, *result_type, *target_type;
};

int window_put(const void *origin, int64_t origin_count, struct datatype *origin_type, int rank, int64_t displacement,
               int64_t target_count, struct datatype *target_type, struct win *win, struct request **request);
int window_get(void *origin, int64_t origin_count, struct datatype *origin_type, int rank, int64_t displacement,
               int64_t target_count, struct datatype *target_type, struct win *win, struct request **request);

/* `result_type` is null for a plain accumulate, and `origin_type` for MPI_NO_OP. */
int window_accumulate(const void *origin, int64_t origin_count, struct datatype *origin_type, void *result,
                      int64_t result_count, struct datatype *result_type, int rank, int64_t displacement,
                      int64_t target_count, struct datatype *target_type, struct op *op, struct win *win,
                      struct request **request);

int window_fetch_and_op(const void *origin, void *result, struct datatype *type, int rank, int64_t displacement,
                        struct op *op, struct win *win);
int window_compare_and_swap(const void *origin, const void *compare, void *result, struct datatype *type, int rank,
                            int64_t displacement, struct win *win);
