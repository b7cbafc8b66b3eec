#!/bin/bash
# The special addresses are recognised in each of several libraries that are loaded with RTLD_LOCAL.
# shellcheck source=lib.bash
source "$(dirname "$0")/lib.bash"

# plugin NAME COMPILER ARGUMENT...
plugin() { exits 0 "${@:2}" -shared -fPIC "$here/plugin.F90" -o "$1.so"; }

loads() {
    exits 0 mpiexec -n 2 ./host "${@/#/./}"
    prints "done" "done"
}

exits 0 mpicc "$here/host.c" -ldl -o host
echo '{ global: run; local: *; };' >exports
plugin include mpifort -DTUTTI -DSPAWNS -Wl,--version-script=exports
plugin module mpifort -DTUTTI -DMODULE=mpi -Wl,--version-script=exports
plugin f08 mpifort -DTUTTI -DMODULE=mpi_f08 -DF08
# Unlike GNU ld, gold gives each library its own common blocks.
linker=$(command -v ld.gold >/dev/null && echo gold || echo bfd)
plugin own mpifort -DTUTTI -DSPAWNS "-fuse-ld=$linker"
for name in module f08 own; do cp $name.so ${name}2.so; done
loads module.so own.so own2.so f08.so include.so module2.so f082.so

for family in mpich openmpi; do
    if [[ $ABIS != *$family* ]] || ! command -v "mpifort.$family"; then continue; fi
    exits 0 "mpicc.$family" "$here/host.c" -ldl -o host
    plugin include "mpifort.$family"
    plugin module "mpifort.$family" -DMODULE=mpi -DSPAWNS
    cp include.so include2.so
    loads include.so module.so include2.so include2.so
    plugin f08 "mpifort.$family" -DMODULE=mpi_f08 -DF08
    cp f08.so f082.so
    loads f08.so f082.so module.so
done
