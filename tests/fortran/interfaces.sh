#!/bin/bash
# The modules take the standard's keywords, and keep the optimiser from dropping accesses to buffers.
# shellcheck source=lib.bash
source "$(dirname "$0")/lib.bash"

passes mpifort -O2 -cpp "$here/interfaces.f90"
