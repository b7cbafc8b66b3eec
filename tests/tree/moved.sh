#!/bin/bash
# An installed tree that was moved compiles and runs the example, with nothing from the build tree.
set -eu -o pipefail

cmake --install "$BUILD" --prefix "$PWD/first" >/dev/null
mv first 'second place'
bin="$PWD/second place/bin"
PATH=${PATH#*:}

"$bin/mpicc" -O2 "$SOURCE/examples/heat.c" -o heat
ldd heat | grep -F 'second place/lib/libmpi_abi.so.1'
./heat 20 30 | grep 'matches the serial answer'
"$bin/mpiexec" -n 4 ./heat | grep 'matches the serial answer'
"$bin/mpirun" -n 6 ./heat 37 50 | grep 'matches the serial answer'

echo 'int main() { return MPI_Init(nullptr, nullptr) || MPI_Finalize(); }' >empty.cpp
"$bin/mpicxx" -Wall -Wextra -pedantic -Werror -include mpi.h empty.cpp -o empty
"$bin/mpiexec" -n 2 ./empty
"$bin/tutti" doctor -n 2 ./heat | grep 'works for 2 ranks'

# A command that an upgrade has replaced still finds its tree.
exec 3<"$bin/tutti"
cp "$bin/tutti" upgrade
mv upgrade "$bin/tutti"
/proc/self/fd/3 doctor -n 2 ./heat | grep 'works for 2 ranks'

"$bin/tutti" info >report
if grep -F "$BUILD" report; then exit 1; fi
