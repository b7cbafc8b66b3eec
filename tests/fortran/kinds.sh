#!/bin/bash
# Under flags that change the sizes of types, a program gets the right answer or a message.
# shellcheck source=lib.bash
source "$(dirname "$0")/lib.bash"

# builds NUMBER DATATYPE COMPILER ARGUMENT...
builds() { exits 0 "$3" "$here/kinds.F90" "-DNUMBER=$1" "-DDATATYPE=$2" "${@:4}" -o program; }

is_right() {
    builds "$@"
    exits 0 mpiexec -n 2 ./program
    prints right right
}

is_stopped() {
    builds "$@"
    exits 1 mpiexec -n 2 ./program
    err_matches -E "MPI_All(reduce|gather): $2 is for numbers of . bytes.*-fdefault-real-8"
}

bare=("-I$tree/include" "-L$tree/lib" "-Wl,-rpath,$tree/lib" -lmpifort_abi -lmpi_abi)
read -ra packaged < <(PKG_CONFIG_PATH=$tree/lib/pkgconfig pkg-config --cflags --libs mpi-fort)

for form in -UMODULE -DMODULE=mpi -DMODULE=mpi_f08; do
    is_stopped real MPI_REAL mpifort $form -fdefault-real-8 -fdefault-double-8
    is_stopped 'real(4)' MPI_REAL4 gfortran $form -freal-4-real-8 "${packaged[@]}" "${bare[2]}"
    is_right real MPI_DOUBLE_PRECISION mpifort $form -fdefault-real-8 -fdefault-double-8
    [[ ! -s err ]] || fail "there was a message"
done
# The module mpi cannot see that this buffer fits, so the message must name a way out that suits it.
is_stopped 'real(4)' MPI_REAL mpifort -DMODULE=mpi -fdefault-real-8
err_matches MPI_REAL4
is_right 'real(4)' MPI_REAL4 mpifort -DMODULE=mpi -fdefault-real-8
is_right real MPI_REAL8 mpifort -DMODULE=mpi -fdefault-real-8
is_right real MPI_REAL mpifort -DMODULE=mpi -fdefault-real-8 -fno-default-real-8
is_right 'real(4)' MPI_REAL mpifort -DMODULE=mpi_f08 -fdefault-real-8
is_right 'real(4)' MPI_REAL mpifort -DMODULE=mpi_f08 -fdefault-real-8 -DDERIVED
is_stopped real MPI_REAL mpifort -DMODULE=mpi_f08 -fdefault-real-8 -DDERIVED
is_stopped real MPI_REAL gfortran -fdefault-real-8 "${bare[@]}"
is_stopped real MPI_REAL gfortran -DMODULE=mpi_f08 -fdefault-real-8 "${bare[@]}"

# Only mpi_f08 can tell the right use of MPI_DOUBLE_PRECISION from the wrong one.
is_stopped 'double precision' MPI_DOUBLE_PRECISION mpifort -DMODULE=mpi_f08 -fdefault-real-8
builds real MPI_DOUBLE_PRECISION mpifort -fdefault-real-8
says 'warning: .*add -fdefault-double-8'
is_right real MPI_DOUBLE_PRECISION gfortran -fdefault-real-8 "${bare[@]}"
says 'warning: .*add -fdefault-double-8'
builds real MPI_REAL mpifort -DMODULE=mpi -fdefault-real-8 -fdefault-double-8 -flto -c
says 'warning: MPI_REAL .*-flto'

is_stopped integer MPI_INTEGER mpifort -DMODULE=mpi -fdefault-integer-8
is_right integer MPI_INTEGER8 mpifort -DMODULE=mpi -fdefault-integer-8
for flag in -fdefault-integer-8 -finteger-4-integer-8 -freal-8-real-4 -freal-8-real-16; do
    exits 1 gfortran -fsyntax-only $flag "${bare[0]}" "$here/include.f"
    err_matches -E 'needs_._byte_(default_integer|real_8)'
done

for family in mpich openmpi; do
    if [[ $ABIS != *$family* ]] || ! command -v "mpifort.$family"; then continue; fi
    is_stopped integer MPI_INTEGER "mpifort.$family" -fdefault-integer-8
    is_stopped real MPI_REAL "mpifort.$family" -DMODULE=mpi -fdefault-real-8 -g
    is_right real MPI_REAL8 "mpifort.$family" -DMODULE=mpi -fdefault-real-8 -g
done
