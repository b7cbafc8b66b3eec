#!/bin/bash
# Programs that were compiled with Open MPI's mpi_f08 run on Tutti, which has every symbol of that module.
# shellcheck source=lib.bash
source "$(dirname "$0")/lib.bash"
if [[ $ABIS != *openmpi* ]] || ! command -v mpifort.openmpi; then skip "this needs libopenmpi-dev, and its ABI in Tutti"; fi

for source in f08 translated buffers interfaces; do
    passes mpifort.openmpi -cpp -DMPI_3 "$here/$source.f90"
done
# Without PIE, a program has its own copy of each variable.
passes mpifort.openmpi -fno-pie -no-pie "$here/openmpi_module.f90"
passes mpifort.openmpi -fPIC "$here/openmpi_module.f90"

# Each symbol with the size of a variable, which a copy relocation relies on. Those left out are internal.
symbols() {
    nm -DS --defined-only "$1" |
        awk '$NF !~ /^(_init|_fini|p?ompi_buffer_detach_f08)$/ { print $NF, $3 ~ /[TW]/ ? "" : $2 }' | sort
}
symbols "$(ldd program | awk '/libmpi_usempif08/ { print $3 }')" >theirs
symbols "$tree/lib/tutti/openmpi/libmpi_usempif08.so.40" >ours
grep -q '^mpi_send_f08_ ' theirs || fail "Open MPI's library was not read"
comm -23 theirs ours >out
[[ ! -s out ]] || fail "Tutti lacks these"
