/* The parts of the argument checks that are off the fast path. */
#include "bindings/checks.h"

int bad_rank(int error_class, const char *name, int rank, int size)
{
    return fail(error_class, "%s is %d, but the communicator has ranks 0 to %d", name, rank, size - 1);
}

int check_peer(const char *name, int rank, const struct comm *comm)
{
    return check_below(comm->peer_count, MPI_ERR_RANK, name, rank);
}

int bad_buffer(const char *name, const void *buffer, int64_t count)
{
    if (buffer == MPI_IN_PLACE)
        return fail(MPI_ERR_BUFFER, "%s is MPI_IN_PLACE, which is not allowed here", name);
    return fail(MPI_ERR_BUFFER, "%s is a null pointer, but is to hold %" PRId64 " elements", name, count);
}

int bad_length(const char *name, int64_t count, const struct datatype *type)
{
    return fail(MPI_ERR_COUNT, "%s is to hold %" PRId64 " elements of %" PRId64 " bytes, which is 2^63 bytes or more",
                name, count, type->size);
}

/* Calls that return an error handler or a group may return a predefined one, which the program then has to free. */
int check_freeable(const char *name, const struct object *object)
{
    if (!object->predefined || object->kind == OBJECT_ERRHANDLER || object->kind == OBJECT_GROUP)
        return MPI_SUCCESS;
    return fail(object_error_class(object->kind), "%s is a predefined %s, which cannot be freed", name,
                object_kind_name(object->kind));
}
