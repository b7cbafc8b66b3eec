#!/bin/bash
# C++ programs that MPICH's and Open MPI's own wrappers have built run on Tutti, with the companion sonames, the C++
# symbols, the extensions and the data that they expect.
set -eu -o pipefail

if ! type mpicxx.mpich mpicxx.openmpi g++ >/dev/null || [[ $ABIS != *mpich* || $ABIS != *openmpi* ]]; then
    echo "This needs all three ABIs, and the packages g++, libmpich-dev and libopenmpi-dev."
    exit 77
fi

cat >program.cc <<'END'
#include <dlfcn.h>
#include <mpi.h>
#include <cassert>
#include <cstring>
#ifdef OPEN_MPI
#include <mpi-ext.h>
extern "C" int mpi_fortran_in_place_;
#else
extern "C" int MPIR_F08_MPI_IN_PLACE;
#endif

static void use_family(int size)
{
#ifdef OPEN_MPI
    int one = 1, sum = 0;
    MPI_Request request;
    MPIX_Allreduce_init(&one, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD, MPI_INFO_NULL, &request);
    MPI_Start(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Request_free(&request);
    assert(sum == size && mpi_fortran_in_place_ == 0);
#ifdef MPIPP_H
    assert(MPI_Comm(MPI::Intercomm()) == MPI_COMM_NULL);
    MPI::Datatype pair = MPI::Datatype(MPI_INT).Create_contiguous(2);
    pair.Free();
    assert(MPI_Datatype(pair) == MPI_DATATYPE_NULL);
#endif
#else
    int is_supported = 1;
    MPI_Group failed;
    MPI_Comm shrunk;
    assert(MPIX_GPU_query_support(MPIX_GPU_SUPPORT_HIP, &is_supported) == MPI_SUCCESS && !is_supported);
    assert(MPIX_Grequest_class_allocate(0, NULL, NULL) == MPI_ERR_UNSUPPORTED_OPERATION);
    assert(size == 2 && MPIR_F08_MPI_IN_PLACE == 0);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    assert(MPIX_Comm_failure_get_acked(MPI_COMM_WORLD, &failed) == MPI_SUCCESS && failed == MPI_GROUP_EMPTY);
    assert(MPIX_Comm_shrink(MPI_COMM_WORLD, &shrunk) == MPI_SUCCESS && MPIX_Comm_revoke(shrunk) == MPI_SUCCESS);
    assert(MPI_Barrier(shrunk) == MPIX_ERR_REVOKED);
#endif
}

int main()
{
    char version[MPI_MAX_LIBRARY_VERSION_STRING];
    int length, size;
    MPI_Init(NULL, NULL);
    MPI_Get_library_version(version, &length);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    assert(strstr(version, "Tutti") && size == 2);
    assert(!MPIX_Query_cuda_support() || dlopen("libcuda.so.1", RTLD_LAZY));
    use_family(size);
    MPI_Finalize();
}
END

for family in mpich openmpi; do
    "mpicxx.$family" -fno-lto -Wl,--no-as-needed,-z,now program.cc -o program
    LD_DEBUG=files LD_DEBUG_OUTPUT=loads mpiexec -n 2 ./program 2>"$family.errors" || { cat "$family.errors" && exit 1; }
done
grep -q 'MPIX_Grequest_class_allocate is an extension' mpich.errors
grep -h 'calling init: .*/libmpi' loads.* >loaded
if grep -vF "$BUILD/" loaded; then exit 1; fi

# The C++ bindings themselves are refused, whether the program imports a function of theirs or only an object.
for use in 'MPI::Init()' 'return MPI_Comm(MPI::COMM_WORLD) == MPI_COMM_NULL'; do
    printf '#include <mpi.h>\nint main() { %s; }\n' "$use" >removed.cc
    mpicxx.mpich -O2 -fno-lto -Wl,--no-as-needed removed.cc -o removed
    if mpiexec ./removed 2>refusal; then exit 1; fi
    grep 'needs _ZN3MPI.*, which Tutti lacks' refusal
done
