/* A long put or get of one run at its target. Its bytes are a message, so they take the transport's best way. */
#pragma once

#include "window/operation.h"
#include "window/wire.h"

/* Below this, pieces are as quick, and need no reply. Bench row: "created put 1 MiB". */
enum { BULK_BYTES = 65536 };

/* A get from a dynamic window may reach outside it, which only pieces can. */
static inline bool bulk_suits(const struct win *win, const struct operation *operation)
{
    return operation->bytes >= BULK_BYTES && !operation->is_atomic &&
           !(operation->action.fetches && win->flavor == MPI_WIN_FLAVOR_DYNAMIC) &&
           datatype_runs_at(operation->target_type, 0, operation->bytes).length == operation->bytes;
}

/* Counts among the target's `transfers` until it is complete at both ends. `request` may be null. */
void bulk_start(struct win *win, const struct operation *operation, struct request *request);

/* The target's side. A transfer of no bytes ends one that has been refused. */
void bulk_serve(struct win *win, int rank, enum verb verb, struct bulk bulk);

/* False if there is no transfer. */
bool bulk_end(struct target *target);
