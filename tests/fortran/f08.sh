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

exits 0 mpifort -g "$here/leaks.f90" -o leaks
exits 71 mpiexec --check=strict -n 2 ./leaks
grep -q 'fails for 2 mistakes' err || fail "the mistakes are not two"
while read -r line; do
    grep -qx "  ranks 0-1: MPI_.* at leaks.f90:$line" err || fail "line $line is not named"
done < <(grep -n '! @$' "$here/leaks.f90" | cut -d: -f1)
