#!/bin/bash
# A darray's block size of 19 means 19 with Tutti's mpif.h and modules, and the default without them.
# shellcheck source=lib.bash
source "$(dirname "$0")/lib.bash"

printf 'call darray\nend\n' >main.f90
darray=("$here/darray.F90" -O2 -DHANDLE=integer)

passes mpifort main.f90 "${darray[@]}" -DPLAIN_ABI
passes mpifort main.f90 "${darray[@]}" -DMODULE=mpi
passes mpifort main.f90 "${darray[@]}" -DMODULE=mpi_f08 -UHANDLE '-DHANDLE=type(MPI_Datatype)'
passes mpifort main.f90 "${darray[@]}" -flto -Wl,--gc-sections

# A library has its own meaning, whatever the program was built with.
echo '{ global: darray_; local: *; };' >exports
library=(-shared -fPIC "-Wl,--version-script=exports" -o libdarray.so)
exits 0 mpifort "${darray[@]}" "$here/check.f90" "${library[@]}"
passes mpifort main.f90 ./libdarray.so
exits 0 mpifort "${darray[@]}" "$here/check.f90" "${library[@]}" -DPLAIN_ABI
printf 'include "mpif.h"\ncall darray\nend\n' >with_header.f90
passes mpifort with_header.f90 ./libdarray.so

# A profiler still sees the calls of the modules.
cat >profiler.c <<'END'
#include <stdlib.h>
#define PARAMETERS int *a, int *b, int *c, int *d, int *e, int *f, int *g, int *h, int *i, int *j, int *k
static int calls;
void pmpi_type_create_darray_(PARAMETERS);
void mpi_type_create_darray_(PARAMETERS) { calls++; pmpi_type_create_darray_(a, b, c, d, e, f, g, h, i, j, k); }
__attribute__((destructor)) static void end(void) { if (!calls) abort(); }
END
exits 0 mpicc -c profiler.c
passes mpifort main.f90 "${darray[@]}" -DMODULE=mpi profiler.o
