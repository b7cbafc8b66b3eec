/* The part of a topology that the neighbourhood collectives need. comm/topology.h has the rest. */
#pragma once

#include "base/compiler.h"

struct neighbors {
    int source_count, destination_count;
    int *sources, *destinations; /* ranks, or MPI_PROC_NULL */
    bool cartesian;              /* block i, sent toward one side of a dimension, arrives as block i ^ 1 */
};
