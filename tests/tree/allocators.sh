#!/bin/bash
# What runs from a shell runs under mpiexec: libraries with much static TLS, allocators and sanitizers, linked or
# preloaded, in programs for every ABI. No process has an auditor, which old versions of glibc make pay at each call.
# shellcheck disable=SC2016 source=tests/launcher/lib.bash
source "$(dirname "$0")/../launcher/lib.bash"

cat >program.c <<'END'
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
int main(void)
{
    char version[MPI_MAX_LIBRARY_VERSION_STRING];
    int length, size;
    MPI_Init(NULL, NULL);
    MPI_Get_library_version(version, &length);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    printf("%s %d\n", strstr(version, "Tutti") && !getenv("LD_AUDIT") ? "Tutti" : "wrong", size);
    return MPI_Finalize();
}
END
cc -shared -fPIC -xc - -o libcache.so <<'END' || fail "cannot build libcache.so"
__thread char cache[300000] __attribute__((tls_model("initial-exec"), aligned(256)));
char *own_cache(void) { return cache; }
END
printf '#!/bin/sh\n"$@"\n' >script && chmod +x script

runs() {
    exits 0 mpiexec -n 2 "$@"
    prints 'Tutti 2' 'Tutti 2'
}

libraries=("$PWD/libcache.so")
for name in libjemalloc.so.2 libtcmalloc_minimal.so.4 libmimalloc.so.2; do
    path=$(cc -print-file-name=$name)
    [[ ! -f $path ]] || libraries+=("$path")
done
sanitizers=()
for name in address leak thread; do # not every kernel and processor has each
    cc -fsanitize=$name -xc - -o empty <<<'int main(void) {}' 2>/dev/null && ./empty && sanitizers+=("-fsanitize=$name")
done

try() {
    local build=("$@" program.c -o program '-Wl,--no-as-needed') extra
    "${build[@]}" || fail "cannot build with $1"
    for extra in "${libraries[@]}"; do
        runs env LD_PRELOAD="$extra" ./program
        LD_PRELOAD=$extra runs ./script ./program
    done
    for extra in "${libraries[@]}" "${sanitizers[@]}"; do
        "${build[@]}" "$extra" || fail "cannot build with $1 $extra"
        runs ./program
        runs ./script env ASAN_OPTIONS=detect_leaks=1 ./program
    done
}

try mpicc
# ThreadSanitizer reports no race between the program's thread and the library's own.
if [[ ${sanitizers[*]} == *thread* ]]; then
    exits 0 mpicc -fsanitize=thread "$SOURCE/examples/heat.c" -o heat
    exits 0 mpiexec -n 3 --set transports=tcp --set interfaces=lo ./heat 20 30
fi
# These get a DT_RPATH to their own MPI, as in conda.
for family in mpich openmpi; do
    if [[ $ABIS == *$family* ]] && type "mpicc.$family" >/dev/null; then
        try "mpicc.$family" -fno-lto "-Wl,--disable-new-dtags,-rpath,$(dirname "$(cc -print-file-name=libc.so)")"
    fi
done
