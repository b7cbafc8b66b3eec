/* What the three kinds of process topology share. A topology never changes, so duplicates of a communicator share it.
 */
#pragma once

#include "object/comm.h"
#include "object/topology.h"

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
