/* Distributed graph topologies, of which a rank knows only its own edges. */
#include "base/memory.h"
#include "comm/create.h"
#include "comm/topology.h"
#include "message/core/loss.h"
#include "message/p2p/revoke.h"
#include "message/p2p/send.h"
#include "object/error.h"

#include <inttypes.h>

/* One end of an edge, being routed to the rank that owns it. */
struct edge_end {
    int32_t owner, neighbor, weight, outgoing;
};

struct edge_ends {
    struct edge_end *items;
    int64_t count;
};

static bool is_weight_array(const int *weights)
{
    return weights && weights != MPI_UNWEIGHTED && weights != MPI_WEIGHTS_EMPTY;
}

static int check_weights(const char *name, const int *weights, int64_t count)
{
    if (weights == MPI_UNWEIGHTED || count == 0)
        return MPI_SUCCESS;
    if (!is_weight_array(weights))
        return fail(MPI_ERR_ARG, "%s is %s, but there are %" PRId64 " edges; pass their weights or MPI_UNWEIGHTED",
                    name, weights ? "MPI_WEIGHTS_EMPTY" : "a null pointer", count);
    for (int64_t i = 0; i < count; i++)
        if (weights[i] < 0)
            return fail(MPI_ERR_ARG, "%s[%" PRId64 "] is %d, but must be at least 0", name, i, weights[i]);
    return MPI_SUCCESS;
}

/* Gives the communicator a topology whose arrays are yet to be filled. */
static struct topology *attach_edges(struct comm *comm, int sources, int destinations, bool weighted)
{
    struct topology *topology = topology_create(MPI_DIST_GRAPH, ((size_t)sources + destinations) * (1 + weighted));
    topology->neighbors.source_count = sources;
    topology->neighbors.destination_count = destinations;
    topology->neighbors.sources = topology_array(topology, NULL, sources);
    topology->neighbors.destinations = topology_array(topology, NULL, destinations);
    topology->weights.sources = weighted ? topology_array(topology, NULL, sources) : NULL;
    topology->weights.destinations = weighted ? topology_array(topology, NULL, destinations) : NULL;
    comm->neighbors = &topology->neighbors;
    return topology;
}

/* Programs list MPI_PROC_NULL at the border of their domain, and keep a block of their buffers for it. */
static int check_adjacent(const char *name, const int *ranks, const char *weights_name, const int *weights, int count,
                          int size)
{
    for (int i = 0; i < count; i++)
        if (ranks[i] != MPI_PROC_NULL && (ranks[i] < 0 || ranks[i] >= size))
            return fail(MPI_ERR_RANK, "%s[%d] is %d, but the graph has ranks 0 to %d", name, i, ranks[i], size - 1);
    return check_weights(weights_name, weights, count);
}

int dist_graph_create_adjacent(struct comm *parent, int source_count, const int *sources, const int *source_weights,
                               int destination_count, const int *destinations, const int *destination_weights,
                               struct comm **created)
{
    bool no_source_weights = source_weights == MPI_UNWEIGHTED;
    bool no_destination_weights = destination_weights == MPI_UNWEIGHTED;
    if (no_source_weights != no_destination_weights && source_count > 0 && destination_count > 0)
        return fail(MPI_ERR_ARG,
                    "only one of sourceweights and destweights is MPI_UNWEIGHTED; it must be both or none");
    /* The weights argument of an empty list is ignored if the other list has edges. */
    bool weighted = source_count > 0 ? !no_source_weights : !no_destination_weights;
    int error = check_adjacent("sources", sources, "sourceweights", source_weights, source_count, parent->size);
    if (!error)
        error = check_adjacent("destinations", destinations, "destweights", destination_weights, destination_count,
                               parent->size);
    if (!error)
        error = comm_create_for_topology(parent, 0, NULL, parent->size, created);
    if (error)
        return error;
    struct topology *topology = attach_edges(*created, source_count, destination_count, weighted);
    topology_copy(topology->neighbors.sources, source_count, sources, source_count);
    topology_copy(topology->neighbors.destinations, destination_count, destinations, destination_count);
    if (weighted) {
        topology_copy(topology->weights.sources, source_count, source_weights, source_count);
        topology_copy(topology->weights.destinations, destination_count, destination_weights, destination_count);
    }
    return MPI_SUCCESS;
}

static bool is_settled(void *subject)
{
    const struct request *request = subject;
    return request->phase != REQUEST_ACTIVE || !comm_is_whole(request->comm);
}

/* The program does not have `comm` yet, so on each pair of ranks these messages come before any of its own. */
static int exchange(struct comm *comm, int64_t distance, const void *out, int64_t out_bytes, void *in, int64_t in_bytes)
{
    int to = (int)((comm->rank + distance) % comm->size),
        from = (int)((comm->rank - distance + comm->size) % comm->size);
    struct request *request;
    sendrecv_nonblocking(out, out_bytes, datatype_byte, to, 0, in, in_bytes, datatype_byte, from, 0, comm, &request);
    progress_wait_for(&(struct condition){.holds = is_settled, .awaited = request_is_over.awaited}, request);
    if (!comm_is_whole(comm)) /* Living ranks may have left. */
        comm_revoke_locally(comm);
    int error = request_finish(request, NULL);
    return comm_is_whole(comm) ? error : loss_refuse(comm->owner);
}

/* Forwards the ends whose remaining distance has the bit `distance`, and receives those of the rank that far behind. */
static int forward(struct comm *comm, struct edge_ends *ends, int64_t distance)
{
    struct edge_end *leaving = allocate((size_t)ends->count, sizeof *leaving);
    int64_t staying = 0, left = 0, arriving = 0, size = sizeof *leaving;
    for (int64_t i = 0; i < ends->count; i++)
        if (((int64_t)ends->items[i].owner - comm->rank + comm->size) % comm->size & distance)
            leaving[left++] = ends->items[i];
        else
            ends->items[staying++] = ends->items[i];
    int error = exchange(comm, distance, &left, sizeof left, &arriving, sizeof arriving);
    if (!error) {
        ends->count = staying + arriving;
        ends->items = reallocate(ends->items, (size_t)ends->count, sizeof *leaving);
        error = exchange(comm, distance, leaving, left * size, ends->items + staying, arriving * size);
    }
    free(leaving);
    return error;
}

static void attach_ends(struct comm *comm, const struct edge_ends *ends, bool weighted)
{
    int counts[2] = {0, 0};
    for (int64_t i = 0; i < ends->count; i++)
        counts[ends->items[i].outgoing]++;
    struct topology *topology = attach_edges(comm, counts[0], counts[1], weighted);
    int *ranks[] = {topology->neighbors.sources, topology->neighbors.destinations};
    int *weights[] = {topology->weights.sources, topology->weights.destinations};
    for (int64_t i = 0; i < ends->count; i++) {
        *ranks[ends->items[i].outgoing]++ = ends->items[i].neighbor;
        if (weighted)
            *weights[ends->items[i].outgoing]++ = ends->items[i].weight;
    }
}

/* Edges reach their ranks in log2(size) rounds, so a rank holds nothing per rank and talks to few of them. */
int dist_graph_create(struct comm *parent, int count, const int *sources, const int *degrees, const int *destinations,
                      const int *weights, struct comm **created)
{
    int64_t edges = 0;
    for (int i = 0; i < count; i++)
        edges += degrees[i];
    if (topology_check_ranks("sources", sources, count, parent->size))
        return MPI_ERR_RANK;
    int error = topology_check_ranks("destinations", destinations, edges, parent->size);
    if (!error)
        error = check_weights("weights", weights, edges);
    if (!error)
        error = comm_create_for_topology(parent, 0, NULL, parent->size, created);
    if (error)
        return error;

    struct edge_ends ends = {allocate((size_t)edges, 2 * sizeof *ends.items), 0};
    for (int64_t i = 0, edge = 0; i < count; i++)
        for (int64_t last = edge + degrees[i]; edge < last; edge++) {
            int weight = is_weight_array(weights) ? weights[edge] : 0;
            ends.items[ends.count++] = (struct edge_end){sources[i], destinations[edge], weight, true};
            ends.items[ends.count++] = (struct edge_end){destinations[edge], sources[i], weight, false};
        }
    comm_depend_on(*created, parent);
    for (int64_t distance = 1; !error && distance < parent->size; distance *= 2)
        error = forward(*created, &ends, distance);
    (*created)->owner = NULL;
    if (error)
        object_release(&(*created)->object);
    else
        attach_ends(*created, &ends, weights != MPI_UNWEIGHTED);
    free(ends.items);
    return error;
}

int dist_graph_neighbor_count(const struct comm *comm, int *sources, int *destinations, int *weighted)
{
    const struct topology *topology = topology_of(comm, MPI_DIST_GRAPH);
    if (!topology)
        return MPI_ERR_TOPOLOGY;
    *sources = topology->neighbors.source_count;
    *destinations = topology->neighbors.destination_count;
    *weighted = topology->weights.sources != NULL;
    return MPI_SUCCESS;
}

int dist_graph_neighbors(const struct comm *comm, int source_room, int *sources, int *source_weights,
                         int destination_room, int *destinations, int *destination_weights)
{
    const struct topology *topology = topology_of(comm, MPI_DIST_GRAPH);
    if (!topology)
        return MPI_ERR_TOPOLOGY;
    const struct neighbors *neighbors = &topology->neighbors;
    topology_copy(sources, source_room, neighbors->sources, neighbors->source_count);
    topology_copy(destinations, destination_room, neighbors->destinations, neighbors->destination_count);
    if (topology->weights.sources && is_weight_array(source_weights))
        topology_copy(source_weights, source_room, topology->weights.sources, neighbors->source_count);
    if (topology->weights.destinations && is_weight_array(destination_weights))
        topology_copy(destination_weights, destination_room, topology->weights.destinations,
                      neighbors->destination_count);
    return MPI_SUCCESS;
}
