#!/bin/bash
# A profiler of C's names sees each Fortran call once, and nothing else; with Open MPI's ABI, as on Open MPI, it sees none.
# shellcheck source=lib.bash
source "$(dirname "$0")/lib.bash"

# Each wrapper prints its name, and passes on more words than any function takes.
cat >wrap.h <<'END'
#include <dlfcn.h>
#include <stdio.h>
#define WORDS(t) t a, t b, t c, t d, t e, t f, t g, t h, t i, t j, t k, t l, t m, t n
#define WRAP(name, next) long name(WORDS(long)) { puts(#name); return ((long (*)(WORDS(long)))next)(WORDS()); }
#define PLAIN(name, next) long next(WORDS(long)); WRAP(name, next)
#define CHAINED(name) WRAP(name, dlsym(RTLD_NEXT, #name))
END
nm -D --defined-only "$tree/lib/libmpi_abi.so.1" |
    sed -nE '/ PMPI_(Wtime|Wtick|Abi_|T_)/d; s/.* T P(MPI_.*)/PLAIN(\1, P\1)/p' >in_c.c
printf '%s\n' 'PLAIN(mpi_barrier_, pmpi_barrier_)' 'CHAINED(mpi_comm_dup_)' 'CHAINED(pmpi_comm_dup_)' >in_fortran.c
exits 0 cc -D_GNU_SOURCE -include wrap.h -fPIC -c in_c.c in_fortran.c
exits 0 cc -shared in_c.o -o c.so
exits 0 cc -shared in_c.o in_fortran.o -ldl -o both.so

sed -nE 's/^ *call (MPI_\w+).*/\1/p' "$here/profiled.F90" >c_names
sed -E 's/^MPI_(Barrier|Comm_dup)$/\L&_/' c_names >both_names
grep '_$' both_names >fortran_names

# sees FILE [PROFILER]
sees() {
    # shellcheck disable=SC2016
    exits 0 mpiexec -n 1 sh -c 'LD_PRELOAD="$LD_PRELOAD $0" exec ./program' "${2:-}"
    diff "$1" out || fail "the profiler has not seen $1 of $compiler $form"
}

for family in standard mpich openmpi; do
    compiler=mpifort.$family
    [[ $family == standard ]] && compiler=mpifort
    if [[ $ABIS != *$family* ]] || ! command -v $compiler; then continue; fi
    for form in -UMODULE -DMODULE=mpi '-DMODULE=mpi_f08 -DF08'; do
        # shellcheck disable=SC2086
        exits 0 $compiler $form -c "$here/profiled.F90"
        exits 0 $compiler profiled.o -o program
        case $family$form in
        openmpi*F08) sees /dev/null ./both.so ;;
        openmpi*) sees fortran_names ./both.so ;;
        *F08) sees c_names ./both.so ;;
        *) sees both_names ./both.so && sees c_names ./c.so ;;
        esac
    done
done

compiler=mpifort
exits 0 mpifort -DMODULE=mpi_f08 -DF08 "$here/profiled.F90" -Wl,--no-as-needed ./c.so -o program
sees c_names
exits 0 mpifort "$here/profiled.F90" in_c.o in_fortran.o -o program
sees both_names
