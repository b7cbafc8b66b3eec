/* Graph topologies that every rank knows whole. */
#include "comm/create.h"
#include "comm/topology.h"
#include "object/error.h"

static int edges_before(const int *ends, int node)
{
    return node ? ends[node - 1] : 0;
}

static int check_graph(const struct comm *comm, int nodes, const int *ends, const int *edges)
{
    if (nodes > comm->size)
        return fail(MPI_ERR_ARG, "nnodes is %d, but the communicator has %d ranks", nodes, comm->size);
    for (int i = 0; i < nodes; i++)
        if (ends[i] < edges_before(ends, i))
            return fail(MPI_ERR_ARG, "index[%d] is %d, but counts all edges so far and must be at least %d", i, ends[i],
                        edges_before(ends, i));
    return topology_check_ranks("edges", edges, edges_before(ends, nodes), nodes);
}

int graph_create(struct comm *parent, int nodes, const int *ends, const int *edges, struct comm **created)
{
    int error = check_graph(parent, nodes, ends, edges);
    if (!error)
        error = comm_create_for_topology(parent, 0, NULL, nodes, created);
    if (error || !*created)
        return error;
    struct topology *topology = topology_create(MPI_GRAPH, (size_t)nodes + (size_t)ends[nodes - 1]);
    topology->graph.ends = topology_array(topology, ends, nodes);
    topology->graph.edges = topology_array(topology, edges, ends[nodes - 1]);
    int first = edges_before(ends, parent->rank), count = ends[parent->rank] - first;
    int *ranks = topology->graph.edges + first;
    topology->neighbors = (struct neighbors){count, count, ranks, ranks, .cartesian = false};
    (*created)->neighbors = &topology->neighbors;
    return MPI_SUCCESS;
}

int graph_map(const struct comm *comm, int nodes, const int *ends, const int *edges, int *rank)
{
    int error = check_graph(comm, nodes, ends, edges);
    if (!error)
        *rank = comm->rank < nodes ? comm->rank : MPI_UNDEFINED;
    return error;
}

int graph_sizes(const struct comm *comm, int *nodes, int *edges)
{
    const struct topology *topology = topology_of(comm, MPI_GRAPH);
    if (!topology)
        return MPI_ERR_TOPOLOGY;
    *nodes = comm->size;
    *edges = edges_before(topology->graph.ends, comm->size);
    return MPI_SUCCESS;
}

int graph_get(const struct comm *comm, int end_room, int edge_room, int *ends, int *edges)
{
    const struct topology *topology = topology_of(comm, MPI_GRAPH);
    if (!topology)
        return MPI_ERR_TOPOLOGY;
    topology_copy(ends, end_room, topology->graph.ends, comm->size);
    topology_copy(edges, edge_room, topology->graph.edges, edges_before(topology->graph.ends, comm->size));
    return MPI_SUCCESS;
}

int graph_neighbor_count(const struct comm *comm, int rank, int *count)
{
    const struct topology *topology = topology_of(comm, MPI_GRAPH);
    if (!topology)
        return MPI_ERR_TOPOLOGY;
    *count = topology->graph.ends[rank] - edges_before(topology->graph.ends, rank);
    return MPI_SUCCESS;
}

int graph_neighbors(const struct comm *comm, int rank, int room, int *neighbors)
{
    const struct topology *topology = topology_of(comm, MPI_GRAPH);
    if (!topology)
        return MPI_ERR_TOPOLOGY;
    int first = edges_before(topology->graph.ends, rank);
    topology_copy(neighbors, room, topology->graph.edges + first, topology->graph.ends[rank] - first);
    return MPI_SUCCESS;
}
