#!/bin/bash
# The module mpi_f08: array sections, large counts, callbacks and special addresses.
# shellcheck source=lib.bash
source "$(dirname "$0")/lib.bash"

passes mpifort -O2 "$here/sections.f90"
passes mpifort -O2 "$here/parts.f90"
passes mpifort -O2 "$here/buffers.f90"
passes mpifort -O2 "$here/write_back.f90"
passes mpifort -O2 -cpp "$here/polymorphic.f90"
passes mpifort -cpp "$here/f08.f90"
passes mpifort -cpp "$here/translated.f90"
