/* A long put or get of one run at its target. Its bytes are a message, so they take the transport's best way. */
#pragma once

#include "window/operation.h"
#include "window/wire.h"

/* Below this, pieces are as quick, and need no reply. Bench row: "created put 1 MiB". */
enum { BULK_BYTES = 65536 };

static inline bool bulk_suits(const struct operation *operation)
{
    return operation->bytes >= BULK_BYTES && !operation->is_atomic &&
           datatype_runs_at(operation->target_type, 0, operation->bytes).length == operation->bytes;
}

/* Counts among the target's `transfers` until it is complete at both ends. `request` may be null. */
void bulk_start(struct win *win, const struct operation *operation, struct request *request);

/* The target's side. A transfer of no bytes ends one that has been refused. `type` is MPI_BYTE or its twin. */
void bulk_serve(struct win *win, int rank, enum verb verb, struct bulk bulk, struct datatype *type);

/* Answers a get with a copy of its bytes, which it frees. */
void bulk_serve_copy(struct win *win, int rank, char *copy, int64_t bytes) COLD;

/* False if there is no transfer. */
bool bulk_end(struct target *target);
