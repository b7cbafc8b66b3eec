/* The argument checks that generated entry points make. Each gets the parameter's name, for its message. */
#pragma once

#include "base/lock.h"
#include "base/numbers.h"
#include "bindings/places.h"
#include "datatype/op.h"
#include "object/comm.h"
#include "object/error.h"
#include "observe/hook.h"

#include <inttypes.h>
#include <limits.h>

int bad_rank(int error_class, const char *name, int rank, int size) COLD;
int check_peer(const char *name, int rank, const struct comm *comm) COLD;
int bad_buffer(const char *name, const void *buffer, int64_t count) COLD;
int bad_length(const char *name, int64_t count, const struct datatype *type) COLD;
int check_freeable(const char *name, const struct object *object);

static inline int check_pointer(const char *name, bool present)
{
    return likely(present) ? MPI_SUCCESS : fail(MPI_ERR_ARG, "%s is a null pointer", name);
}

static inline int check_at_least(int64_t least, int error_class, const char *name, int64_t value)
{
    if (likely(value >= least))
        return MPI_SUCCESS;
    fail(error_class, "%s is %" PRId64 ", but must be at least %" PRId64, name, value, least);
    return error_class;
}

static inline int check_natural(const char *name, int value)
{
    return check_at_least(0, MPI_ERR_ARG, name, value);
}

static inline int check_positive(const char *name, int value)
{
    return check_at_least(1, MPI_ERR_ARG, name, value);
}

static inline int check_count(const char *name, int64_t count)
{
    return check_at_least(0, MPI_ERR_COUNT, name, count);
}

static inline int check_size(const char *name, int64_t size)
{
    return check_at_least(0, MPI_ERR_SIZE, name, size);
}

static inline int check_tag(const char *name, int tag)
{
    return likely(tag >= 0) ? MPI_SUCCESS : check_at_least(0, MPI_ERR_TAG, name, opaque(tag));
}

static inline int check_receive_tag(const char *name, int tag)
{
    return likely(tag >= 0) || opaque(tag) == MPI_ANY_TAG ? MPI_SUCCESS : check_tag(name, tag);
}

static inline int check_below(int size, int error_class, const char *name, int rank)
{
    if (likely((unsigned)rank < (unsigned)size))
        return MPI_SUCCESS;
    bad_rank(error_class, name, rank, size);
    return error_class;
}

static inline int check_rank(const char *name, int rank, const struct comm *comm)
{
    return check_below(comm->size, MPI_ERR_RANK, name, rank);
}

static inline int check_dest(const char *name, int rank, const struct comm *comm)
{
    if (likely(comm_is_direct_dest(comm, rank)) || opaque(rank) == MPI_PROC_NULL)
        return MPI_SUCCESS;
    return check_peer(name, rank, comm);
}

static inline int check_source(const char *name, int rank, const struct comm *comm)
{
    if (likely(comm_is_direct_dest(comm, rank)) || opaque(rank) == MPI_ANY_SOURCE)
        return MPI_SUCCESS;
    return check_dest(name, rank, comm);
}

static inline int check_root(const char *name, int root, const struct comm *comm)
{
    if (comm_is_inter(comm) && (root == MPI_ROOT || root == MPI_PROC_NULL))
        return MPI_SUCCESS;
    return check_below(comm->peer_count, MPI_ERR_ROOT, name, root);
}

static inline int check_intracomm(const char *name, const struct comm *comm)
{
    return !comm_is_inter(comm) ? MPI_SUCCESS : fail(MPI_ERR_COMM, "%s must not be an inter-communicator", name);
}

static inline int check_intercomm(const char *name, const struct comm *comm)
{
    return comm_is_inter(comm) ? MPI_SUCCESS : fail(MPI_ERR_COMM, "%s must be an inter-communicator", name);
}

static inline int check_committed(const char *name, const struct datatype *type)
{
    if (likely(type->committed))
        return MPI_SUCCESS;
    fail(MPI_ERR_TYPE, "%s is not committed; call MPI_Type_commit first", name);
    return MPI_ERR_TYPE;
}

static inline int check_reduction(const char *name UNUSED, const struct op *op, const struct datatype *type)
{
    return op_check(op, type);
}

/* A null buffer is MPI_BOTTOM, which is right only with a type that holds absolute addresses. */
static inline int check_buffer(const char *name, const void *buffer, int64_t count, const struct datatype *type)
{
    int64_t bytes;
    if (unlikely(type && __builtin_mul_overflow(count, type->size, &bytes))) {
        bad_length(name, count, type);
        return MPI_ERR_COUNT;
    }
    if (likely(buffer && buffer != MPI_IN_PLACE))
        return MPI_SUCCESS;
    if (!buffer && (count == 0 || !type || type->size == 0 || type->true_lb != 0))
        return MPI_SUCCESS;
    bad_buffer(name, buffer, count);
    return MPI_ERR_BUFFER;
}

static inline int check_buffer_or_in_place(const char *name, const void *buffer, int64_t count,
                                           const struct datatype *type)
{
    return buffer == MPI_IN_PLACE ? MPI_SUCCESS : check_buffer(name, buffer, count, type);
}

static inline MPI_Status *status_or_null(const MPI_Status *status)
{
    return status == MPI_STATUS_IGNORE ? NULL : (MPI_Status *)status;
}

static inline MPI_Aint aint_or_undefined(int64_t value)
{
    return (MPI_Aint)value == value ? (MPI_Aint)value : MPI_UNDEFINED;
}

static inline int int_or_undefined(int64_t value)
{
    return value < INT_MIN || value > INT_MAX ? MPI_UNDEFINED : (int)value;
}
