/* Making Cartesian topologies, and converting between their ranks and coordinates. */
#include "base/memory.h"
#include "comm/create.h"
#include "comm/topology.h"
#include "object/error.h"

static int count_nodes(const struct comm *comm, int dimensions, const int *sizes, int *nodes)
{
    if (dimensions < 0)
        return fail(MPI_ERR_DIMS, "ndims is %d, but must be at least 0", dimensions);
    for (int i = 0; i < dimensions; i++) {
        if (sizes[i] < 1)
            return fail(MPI_ERR_DIMS, "dims[%d] is %d, but must be at least 1", i, sizes[i]);
        if (sizes[i] > comm->size / *nodes)
            return fail(MPI_ERR_ARG, "with dims[%d] = %d the grid has %lld places, but the communicator has %d ranks",
                        i, sizes[i], (long long)*nodes * sizes[i], comm->size);
        *nodes *= sizes[i];
    }
    return MPI_SUCCESS;
}

/* The place in a dimension that a coordinate names, or -1. */
static int wrap(const struct topology *topology, int dimension, int64_t coordinate)
{
    int size = topology->grid.sizes[dimension];
    if (topology->grid.periodic[dimension])
        return (int)((coordinate % size + size) % size);
    return coordinate >= 0 && coordinate < size ? (int)coordinate : -1;
}

/* `stride` is the difference between neighbouring ranks in this dimension. */
static int shifted(const struct topology *topology, int rank, int dimension, int stride, int64_t distance)
{
    int from = rank / stride % topology->grid.sizes[dimension], to = wrap(topology, dimension, from + distance);
    return to < 0 ? MPI_PROC_NULL : rank + (to - from) * stride;
}

/* Gives the communicator those of the dimensions that `remains` marks, or all if it is null. */
static void attach_grid(struct comm *comm, int dimensions, const int *sizes, const int *periodic, const int *remains)
{
    struct topology *topology = topology_create(MPI_CART, 4 * (size_t)dimensions);
    topology->grid.sizes = topology_array(topology, NULL, dimensions);
    topology->grid.periodic = topology_array(topology, NULL, dimensions);
    int kept = 0;
    for (int i = 0; i < dimensions; i++)
        if (!remains || remains[i]) {
            topology->grid.sizes[kept] = sizes[i];
            topology->grid.periodic[kept++] = periodic[i] != 0;
        }
    topology->grid.dimensions = kept;

    int *ranks = topology_array(topology, NULL, 2 * kept), *next = ranks;
    for (int i = 0, stride = comm->size; i < kept; i++) {
        stride /= topology->grid.sizes[i];
        *next++ = shifted(topology, comm->rank, i, stride, -1);
        *next++ = shifted(topology, comm->rank, i, stride, 1);
    }
    topology->neighbors = (struct neighbors){2 * kept, 2 * kept, ranks, ranks, .cartesian = true};
    comm->neighbors = &topology->neighbors;
}

int cart_create(struct comm *parent, int dimensions, const int *sizes, const int *periodic, struct comm **created)
{
    int nodes = 1, error = count_nodes(parent, dimensions, sizes, &nodes);
    if (!error)
        error = comm_create_for_topology(parent, 0, NULL, nodes, created);
    if (!error && *created)
        attach_grid(*created, dimensions, sizes, periodic, NULL);
    return error;
}

int cart_sub(struct comm *comm, const int *remains, struct comm **created)
{
    const struct topology *topology = topology_of(comm, MPI_CART);
    if (!topology)
        return MPI_ERR_TOPOLOGY;
    int dimensions = topology->grid.dimensions, *sizes = topology->grid.sizes;
    if (dimensions > 0 && !remains)
        return fail(MPI_ERR_ARG, "remain_dims is a null pointer");

    int corner = comm->rank, count = 1;
    for (int i = dimensions - 1, stride = 1; i >= 0; stride *= sizes[i--])
        if (remains[i]) {
            corner -= comm->rank / stride % sizes[i] * stride;
            count *= sizes[i];
        }
    int *ranks = allocate((size_t)count, sizeof *ranks);
    ranks[0] = corner;
    for (int i = dimensions - 1, stride = 1, known = 1; i >= 0; stride *= sizes[i--])
        for (int slice = known; remains[i] && known < slice * sizes[i]; known++)
            ranks[known] = ranks[known - slice] + stride;

    int error = comm_create_for_topology(comm, corner, ranks, count, created);
    if (!error)
        attach_grid(*created, dimensions, sizes, topology->grid.periodic, remains);
    return error;
}

int cart_map(const struct comm *comm, int dimensions, const int *sizes, int *rank)
{
    int nodes = 1, error = count_nodes(comm, dimensions, sizes, &nodes);
    if (!error)
        *rank = comm->rank < nodes ? comm->rank : MPI_UNDEFINED;
    return error;
}

int cart_dimensions(const struct comm *comm, int *dimensions)
{
    const struct topology *topology = topology_of(comm, MPI_CART);
    if (!topology)
        return MPI_ERR_TOPOLOGY;
    *dimensions = topology->grid.dimensions;
    return MPI_SUCCESS;
}

int cart_coordinates(const struct comm *comm, int rank, int room, int *coordinates)
{
    const struct topology *topology = topology_of(comm, MPI_CART);
    if (!topology)
        return MPI_ERR_TOPOLOGY;
    if (room < topology->grid.dimensions)
        return fail(MPI_ERR_ARG, "maxdims is %d, but the grid has %d dimensions", room, topology->grid.dimensions);
    for (int i = topology->grid.dimensions - 1; i >= 0; i--) {
        coordinates[i] = rank % topology->grid.sizes[i];
        rank /= topology->grid.sizes[i];
    }
    return MPI_SUCCESS;
}

int cart_get(const struct comm *comm, int room, int *sizes, int *periodic, int *coordinates)
{
    int error = cart_coordinates(comm, comm->rank, room, coordinates);
    if (error)
        return error;
    const struct topology *topology = topology_of(comm, MPI_CART);
    topology_copy(sizes, room, topology->grid.sizes, topology->grid.dimensions);
    topology_copy(periodic, room, topology->grid.periodic, topology->grid.dimensions);
    return MPI_SUCCESS;
}

int cart_rank(const struct comm *comm, const int *coordinates, int *rank)
{
    const struct topology *topology = topology_of(comm, MPI_CART);
    if (!topology)
        return MPI_ERR_TOPOLOGY;
    if (topology->grid.dimensions > 0 && !coordinates)
        return fail(MPI_ERR_ARG, "coords is a null pointer");
    int found = 0;
    for (int i = 0; i < topology->grid.dimensions; i++) {
        int place = wrap(topology, i, coordinates[i]), size = topology->grid.sizes[i];
        if (place < 0)
            return fail(MPI_ERR_ARG, "coords[%d] is %d, but that dimension is not periodic and runs from 0 to %d", i,
                        coordinates[i], size - 1);
        found = found * size + place;
    }
    *rank = found;
    return MPI_SUCCESS;
}

int cart_shift(const struct comm *comm, int direction, int distance, int *source, int *destination)
{
    const struct topology *topology = topology_of(comm, MPI_CART);
    if (!topology)
        return MPI_ERR_TOPOLOGY;
    if (direction < 0 || direction >= topology->grid.dimensions)
        return fail(MPI_ERR_DIMS, "direction is %d, but the grid has %d dimensions, counted from 0", direction,
                    topology->grid.dimensions);
    int stride = comm->size;
    for (int i = 0; i <= direction; i++)
        stride /= topology->grid.sizes[i];
    *source = shifted(topology, comm->rank, direction, stride, -(int64_t)distance);
    *destination = shifted(topology, comm->rank, direction, stride, distance);
    return MPI_SUCCESS;
}
