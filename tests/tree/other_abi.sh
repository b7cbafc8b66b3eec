#!/bin/bash
# TUTTI_ABI makes the wrappers, CMake and pkg-config build for a library of MPICH or Open MPI. Without it, the mix is
# stopped with a message, however it comes about.
# shellcheck disable=SC2046 source=tests/launcher/lib.bash
source "$(dirname "$0")/../launcher/lib.bash"
[[ $ABIS == *mpich* && $ABIS == *openmpi* ]] || skip "this needs all three ABIs"
is_sanitized && skip "a plain program cannot load a sanitized library"
type mpicxx.mpich mpicxx.openmpi >/dev/null || skip "this needs libmpich-dev and libopenmpi-dev"

TUTTI_ABI=intel refuses 1 "TUTTI_ABI is 'intel', but must be standard, mpich or openmpi" mpicc -show
TUTTI_ABI=mpich refuses 1 'leave out -static' mpicc -static -show
TUTTI_ABI=OpenMPI exits 0 mpicc --showme:incdirs
prints "$tree/lib/tutti/openmpi/include"
TUTTI_ABI='' exits 0 mpicc --showme:incdirs
prints "$tree/include"

# The symbol of `typed` holds the names of MPI's types.
cat >total.h <<'END'
#include <mpi.h>
#ifdef __cplusplus
void typed(MPI_Comm, MPI_Datatype, MPI_Errhandler, MPI_File, MPI_Group, MPI_Info, MPI_Message, MPI_Op, MPI_Request,
           MPI_Win, MPI_Status *, MPI_Aint, MPI_Offset, MPI_Count);
extern "C"
#endif
int total(int);
END
{
    sed '/^extern/,$d; s/Count);/Count) {}/; /^#ifdef/d' total.h
    echo 'extern "C" int total(int n) { MPI_Allreduce(MPI_IN_PLACE, &n, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD); return n; }'
} >total.cc
cat >main.c <<'END'
#include "total.h"
#include <dlfcn.h>
#include <stdio.h>
int main(void)
{
    char version[MPI_MAX_LIBRARY_VERSION_STRING];
    int length;
    MPI_Init(NULL, NULL);
    MPI_Get_library_version(version, &length);
#ifdef __cplusplus
    typed(0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0);
#endif
#ifdef PLUGIN
    int (*total)(int) = (int (*)(int))dlsym(dlopen("./libtotal.so", RTLD_NOW), "total");
#endif
    printf("%.5s %d\n", version, total(7));
    return MPI_Finalize();
}
END
cp main.c main.cc
library=(-L. -ltotal "-Wl,-rpath,$PWD")

runs() {
    exits 0 mpiexec -n 2 "$1"
    prints 'Tutti 14' 'Tutti 14'
    [[ ! -s err ]] || fail "there was a message"
    exits 0 "$1"
    prints 'Tutti 7'
    ldd "$1" | grep -E 'libmpi|libopen-' | grep -vF "$tree/" && fail "$1 loads a part of another MPI"
}

is_stopped() { refuses 1 "libtotal.so is for .*TUTTI_ABI=$abi " "$@"; }

for abi in mpich openmpi; do
    exits 0 "mpicxx.$abi" -fno-lto -shared -fPIC -DOMPI_SKIP_MPICXX -DMPICH_SKIP_MPICXX total.cc -o libtotal.so
    TUTTI_ABI=$abi exits 0 mpicxx main.cc -o main "${library[@]}"
    TUTTI_ABI=$abi runs ./main
    TUTTI_ABI=$abi exits 0 mpicc -DPLUGIN main.c -o main -ldl
    runs ./main
    exits 0 cc main.c -o main "${library[@]}" \
        $(PKG_CONFIG_PATH=$(TUTTI_ABI=$abi mpicc --showme:pkgconfig) pkg-config --cflags --libs mpi)
    runs ./main
    printf 'Name: total\nDescription:\nVersion: 1\nRequires: %s\n' "${abi/open/o}" >total.pc
    PKG_CONFIG_PATH=$(TUTTI_ABI=$abi mpicc --showme:pkgconfig):. exits 0 pkg-config --cflags --libs total
    grep -q -e -ltutti_stubs out || fail "a library that requires its own MPI has not been given Tutti"

    exits 0 mpicc main.c -o mixed "${library[@]}"
    is_stopped ./mixed
    is_stopped mpiexec -n 3 ./mixed
    is_stopped mpiexec -n 3 sh -c 'exec ./mixed'
    exits 1 tutti doctor -n 1 ./mixed
    tr -s ' \n' ' ' <out | grep -q "libtotal.so is for .*TUTTI_ABI=$abi " || fail "the doctor has not found the mix"
    exits 0 mpicc -DPLUGIN main.c -o mixed -ldl
    is_stopped ./mixed
    is_stopped mpiexec -n 3 ./mixed
    is_stopped mpiexec -n 3 --set redirect=always ./mixed
done

# PETSc's headers say which MPI they want, in older or newer words, and include mpi.h, maybe for the second time.
answers_petsc() {
    printf '%s\n' '#include <mpi.h>' "#if $2" '#error too early' '#endif' >petsc.c
    printf '#define PETSC_%s\n' "${@:3}" >>petsc.c
    printf '%s\n' '#include <mpi.h>' "#if !($2)" '#error no answer' '#endif' >>petsc.c
    TUTTI_ABI=$1 exits 0 mpicc -fsyntax-only petsc.c
}
version='OMPI_MAJOR_VERSION == 4 && OMPI_MINOR_VERSION == 1 && OMPI_RELEASE_VERSION == 6'
answers_petsc openmpi "$version" HAVE_OMPI_{'MAJOR_VERSION 4','MINOR_VERSION 1','RELEASE_VERSION 6'}
answers_petsc openmpi "$version" HAVE_OPENMPI PKG_OPENMPI_VERSION_{'MAJOR 4','MINOR 1','SUBMINOR 6'}
answers_petsc mpich 'MPICH_NUMVERSION == 40002300' 'HAVE_MPICH_NUMVERSION 40002300'
answers_petsc mpich 'MPICH_NUMVERSION / 1000 == 40302' HAVE_MPICH PKG_MPICH_VERSION_{'MAJOR 4','MINOR 3','SUBMINOR 2'}

# Python opens each library by itself.
exits 0 mpicc -shared -fPIC -xc++ total.cc -o libown.so
refuses 1 "libown.so is for the standard ABI.*TUTTI_ABI=openmpi " mpiexec -n 2 python3 -c \
    'from ctypes import CDLL; CDLL("./libtotal.so").MPI_Init(None, None); CDLL("./libown.so")'
# With no launcher, the second brings in the real Open MPI.
for steps in 'other(); own.MPI_Init(None, None)' 'own.MPI_Init(None, None); other(); own.MPI_Finalize()'; do
    is_stopped python3 -c "from ctypes import CDLL; own = CDLL('./libown.so'); other = lambda: CDLL('./libtotal.so'); $steps"
done

# Libraries that ask for each soname of the family, which no MPI on this host need have. One has a run path to another.
mkdir other
echo 'void MPI_Init(void) { __builtin_trap(); }' >other.c
cat >CMakeLists.txt <<'END'
cmake_minimum_required(VERSION 3.20)
project(user C)
find_package(MPI REQUIRED)
add_executable(main main.c)
target_link_libraries(main ${CMAKE_SOURCE_DIR}/libtotal.so MPI::MPI_C)
END
for soname in libmpi.so.12 libmpich.so.12 libmpi.so.0; do
    exits 0 cc -shared -fPIC other.c -o other/$soname -Wl,-soname,$soname
    exits 0 cc -shared -fPIC -I"$tree/lib/tutti/mpich/include" -xc++ total.cc -xnone -o libtotal.so \
        -Wl,--no-as-needed other/$soname "-Wl,--disable-new-dtags,-rpath,$PWD/other"
    TUTTI_ABI=mpich exits 0 mpicc main.c -o main "${library[@]}" "-Wl,-rpath,$PWD/other"
    runs ./main
    rm other/$soname
    TUTTI_ABI=mpich exits 0 mpicc main.c -o main "${library[@]}" -Wl,--fatal-warnings
    runs ./main
done
exits 0 cmake --install "$BUILD" --prefix "$PWD/new place"
tree="$PWD/new place"
export PATH=$tree/bin:$PATH
TUTTI_ABI=mpich exits 0 cmake -S . -B built -G Ninja
exits 0 cmake --build built
runs built/main

# Debian's FFTW is for Open MPI. The transform of all ones has their number as its first element.
[[ -e /usr/include/fftw3-mpi.h && -e /usr/include/fftw3.h ]] || skip "the rest needs libfftw3-dev and libfftw3-mpi-dev"
cat >fft.c <<'END'
#include <fftw3-mpi.h>
int main(void)
{
    ptrdiff_t rows, first;
    MPI_Init(NULL, NULL);
    fftw_mpi_init();
    fftw_complex *data = fftw_alloc_complex(fftw_mpi_local_size_2d(12, 10, MPI_COMM_WORLD, &rows, &first));
    fftw_plan plan = fftw_mpi_plan_dft_2d(12, 10, data, data, MPI_COMM_WORLD, FFTW_FORWARD, FFTW_ESTIMATE);
    for (int i = 0; i < rows * 10; i++)
        data[i][0] = 1, data[i][1] = 0;
    fftw_execute(plan);
    printf("%.0f\n", data[0][0] * data[0][0]);
    return MPI_Finalize();
}
END
TUTTI_ABI=openmpi exits 0 mpicc fft.c -o fft -lfftw3_mpi -lfftw3
exits 0 mpiexec -n 3 ./fft
prints 14400 0 0
exits 0 mpicc fft.c -o fft -lfftw3_mpi -lfftw3
refuses 1 'libfftw3_mpi.so.* is for Open MPI.*TUTTI_ABI=openmpi' mpiexec -n 3 ./fft
