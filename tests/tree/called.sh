#!/bin/bash
# Each function of the table is called by at least one test.
set -eu -o pipefail

nm --dynamic --defined-only --format=just-symbols "$BUILD/lib/libmpi_abi.so.1" | grep '^MPI_.*[a-z]' | sort >exported
find "$BUILD"/tests/{mpi/standard,programs} -maxdepth 1 -type f \
    -exec nm --dynamic --undefined-only --format=just-symbols {} + | sort -u >called
if comm -23 exported called | grep .; then
    echo "No test calls these functions." && exit 1
fi
