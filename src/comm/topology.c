/* Allocating, sharing and querying the topology of a communicator. */
#include "comm/topology.h"

#include "base/memory.h"
#include "object/error.h"

#include <inttypes.h>
#include <string.h>

struct topology *topology_create(int kind, size_t numbers)
{
    struct topology *topology = allocate(sizeof *topology / sizeof(int) + numbers, sizeof(int));
    *topology = (struct topology){.kind = kind, .references = 1, .unclaimed = topology->storage};
    return topology;
}

int *topology_array(struct topology *topology, const int *values, int count)
{
    int *array = topology->unclaimed;
    topology->unclaimed += count;
    if (values)
        topology_copy(array, count, values, count);
    return array;
}

void topology_share(const struct comm *from, struct comm *to)
{
    to->neighbors = from->neighbors;
    if (to->neighbors)
        ((struct topology *)to->neighbors)->references++;
}

void topology_release(struct comm *comm)
{
    struct topology *topology = (struct topology *)comm->neighbors;
    if (topology && --topology->references == 0)
        free(topology);
}

static const char *kind_name(int kind)
{
    if (kind == MPI_UNDEFINED)
        return "no";
    if (kind == MPI_CART)
        return "a Cartesian";
    return kind == MPI_GRAPH ? "a graph" : "a distributed graph";
}

const struct topology *topology_of(const struct comm *comm, int kind)
{
    int actual;
    topology_test(comm, &actual);
    if (actual == kind)
        return (const struct topology *)comm->neighbors;
    fail(MPI_ERR_TOPOLOGY, "comm has %s topology, but this call needs %s topology", kind_name(actual), kind_name(kind));
    return NULL;
}

void topology_test(const struct comm *comm, int *kind)
{
    *kind = comm->neighbors ? ((const struct topology *)comm->neighbors)->kind : MPI_UNDEFINED;
}

void topology_copy(int *array, int room, const int *values, int count)
{
    if (room > 0 && count > 0)
        memcpy(array, values, (size_t)min64(room, count) * sizeof *array);
}

int topology_check_ranks(const char *name, const int *ranks, int64_t count, int size)
{
    if (count > 0 && !ranks)
        return fail(MPI_ERR_ARG, "%s is a null pointer", name);
    for (int64_t i = 0; i < count; i++)
        if (ranks[i] < 0 || ranks[i] >= size)
            return fail(MPI_ERR_RANK, "%s[%" PRId64 "] is %d, but the graph has ranks 0 to %d", name, i, ranks[i],
                        size - 1);
    return MPI_SUCCESS;
}
