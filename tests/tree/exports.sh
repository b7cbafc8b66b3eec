#!/bin/bash
# Each library exports exactly what its mpi.h declares, the hooks, and what binaries of its family expect besides.
# Its functions include all of the standard's, and the library calls none of them itself, so wrappers see only users.
set -eu -o pipefail

extensions() {
    local family=()
    [ "$1" = mpich ] && family=(-DABI_IS_MPICH)
    cc -E -P "${family[@]}" -x c "$SOURCE/src/bindings/extensions.def" |
        sed -nE 's/^[A-Z_]+\((\w+, )?(\w+)(, \w+)?\)$/MPIX_\2\nPMPIX_\2/p'
}

undeclared() {
    case $1 in
    mpich)
        extensions mpich
        printf '%s\n' MPIR_fortran_{true,false} \
            MPIR_F08_MPI_{BOTTOM,IN_PLACE,STATUS_IGNORE_OBJ,STATUSES_IGNORE_OBJ}
        ;;
    openmpi)
        extensions openmpi
        printf '%s\n' _ZN3MPI{4CommC2Ev,8Datatype4FreeEv,3Win4FreeEv} ompi_op_set_cxx_callback \
            ompi_mpi_{cxx_op_intercept,2cplex,2dblcplex,c_complex,ldblcplex} \
            tutti_placeholders ompi_mpi_unavailable mpi_fortran_{bottom,in_place,unweighted,weights_empty}_ \
            mpi_fortran_{{errcodes,status,statuses}_ignore,{argv,argvs}_null}_
        ;;
    esac
}

check() {
    local generated=$BUILD/generated/$1
    {
        sed -nE -e '/^typedef/d' -e 's/^[A-Za-z_][A-Za-z_ ]* \*?([OP]?MPI[A-Z]?_\w+|tutti_\w+)\(.*/\1/p' \
            -e 's/^extern .*[ *](\w+);$/\1/p' "$generated/mpi.h" "$generated/hooks.h"
        undeclared "$1"
    } | sort -u >expected
    grep -qx MPI_Send expected
    diff <(sed -n 's/^MPI\(X\?_.*[a-z].*\)/\1/p' expected) <(sed -n 's/^PMPI//p' expected)
    nm --dynamic --defined-only --format=just-symbols "$BUILD/lib/$2" | sort | diff expected -
    readelf --relocs --wide "$BUILD/lib/$2" >relocations
    if grep -E ' MPIX?_[A-Z][A-Z_]*[a-z]' relocations; then exit 1; fi
}

for abi in $ABIS; do
    case $abi in
    standard) check standard libmpi_abi.so.1 ;;
    mpich) check mpich tutti/mpich/libmpi.so.12 ;;
    openmpi) check openmpi tutti/openmpi/libmpi.so.40 ;;
    *) echo "No library is known for the ABI $abi" && exit 1 ;;
    esac
done

# MPI 5.0's ABI has 664 functions. It lacks the removed ones, and the conversions to and from Fortran.
sed -nE 's/^(\w+) [-=]>.*/MPI_\1/p' "$(dirname "$0")/../../api/chapters/removed.api" >removed
count=$(nm --dynamic --defined-only --format=just-symbols "$BUILD/lib/libmpi_abi.so.1" | grep '^MPI_.*[a-z]' |
    grep -vxFf removed | grep -cvE '_(c|f|f08)2(c|f|f08)$')
[ "$count" = 664 ] || { echo "The library has $count of the standard's 664 functions." && exit 1; }
