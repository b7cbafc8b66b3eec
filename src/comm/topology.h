/* The three kinds of process topology. A topology never changes, so duplicates of a communicator share it. */
#pragma once

#include "object/comm.h"

struct topology {
    struct neighbors neighbors;
    int kind; /* MPI_CART, MPI_GRAPH or MPI_DIST_GRAPH */
    int64_t references;
    union {
        struct {
            int dimensions, *sizes, *periodic;
        } grid;
        struct {
            int *ends, *edges; /* the edges of a rank end where those of the next begin */
        } graph;
        struct {
            int *sources, *destinations; /* both null in an unweighted graph */
        } weights;
    };
    int *unclaimed; /* the rest of `storage` */
    int storage[];
};

/* With room for `numbers` in all of its arrays, which topology_array() hands out. */
struct topology *topology_create(int kind, size_t numbers);

/* The next array, with a copy of `values` unless that is null. */
int *topology_array(struct topology *topology, const int *values, int count);

/* Both do nothing for a communicator without a topology. */
void topology_share(const struct comm *from, struct comm *to);
void topology_release(struct comm *comm);

/* The communicator's topology; or null, after fail(MPI_ERR_TOPOLOGY), if it has none of this kind. */
const struct topology *topology_of(const struct comm *comm, int kind);

void topology_test(const struct comm *comm, int *kind);

/* Fills an array of `room` elements with as many of the values as fit. */
void topology_copy(int *array, int room, const int *values, int count);

/* Checks that each of `count` ranks is below `size`. */
int topology_check_ranks(const char *name, const int *ranks, int64_t count, int size);

/* Cartesian topologies. Ranks keep their numbers, in row-major order. */
int cart_create(struct comm *parent, int dimensions, const int *sizes, const int *periodic, struct comm **created);
int cart_sub(struct comm *comm, const int *remains, struct comm **created);
int cart_map(const struct comm *comm, int dimensions, const int *sizes, int *rank);

int cart_dimensions(const struct comm *comm, int *dimensions);
int cart_get(const struct comm *comm, int room, int *sizes, int *periodic, int *coordinates);
int cart_rank(const struct comm *comm, const int *coordinates, int *rank);
int cart_coordinates(const struct comm *comm, int rank, int room, int *coordinates);
int cart_shift(const struct comm *comm, int direction, int distance, int *source, int *destination);

/* Fills the zeros in `sizes` with the factors that have the least difference between the largest and the smallest. */
int dims_create(int nodes, int dimensions, int *sizes);

/* Graph topologies: those that every rank knows whole, and distributed ones. Ranks keep their numbers. */
int graph_create(struct comm *parent, int nodes, const int *ends, const int *edges, struct comm **created);
int graph_map(const struct comm *comm, int nodes, const int *ends, const int *edges, int *rank);
int graph_sizes(const struct comm *comm, int *nodes, int *edges);
int graph_get(const struct comm *comm, int end_room, int edge_room, int *ends, int *edges);
int graph_neighbor_count(const struct comm *comm, int rank, int *count);
int graph_neighbors(const struct comm *comm, int rank, int room, int *neighbors);

int dist_graph_create(struct comm *parent, int count, const int *sources, const int *degrees, const int *destinations,
                      const int *weights, struct comm **created);
int dist_graph_create_adjacent(struct comm *parent, int source_count, const int *sources, const int *source_weights,
                               int destination_count, const int *destinations, const int *destination_weights,
                               struct comm **created);
int dist_graph_neighbor_count(const struct comm *comm, int *sources, int *destinations, int *weighted);
int dist_graph_neighbors(const struct comm *comm, int source_room, int *sources, int *source_weights,
                         int destination_room, int *destinations, int *destination_weights);
