#!/bin/bash
# Programs that hold libmpi.a run as the others do, and may use any name that MPI does not reserve.
# marks: portable
# shellcheck source=tests/launcher/lib.bash
source "$(dirname "$0")/../launcher/lib.bash"
is_sanitized && skip "a sanitizer cannot be linked statically"
mpicc=${TOOL_PREFIX}mpicc

"${TOOL_PREFIX}nm" --extern-only --defined-only --format=just-symbols "$tree/lib/libmpi.a" | sort >defined
"${TOOL_PREFIX}nm" --dynamic --defined-only --format=just-symbols "$tree/lib/libmpi_abi.so.1" | sort | diff - defined ||
    fail "the static library does not define the same names as the shared one"

for name in profiling spawn; do
    exits 0 "$mpicc" -static -s -D_GNU_SOURCE "$SOURCE/tests/mpi/$name.c" -o $name
    readelf --segments $name | grep -q INTERP && fail "$name needs a loader"
    exits 0 mpiexec -n 3 ./$name
done

cat >early.c <<'END'
#include <mpi.h>
#include <stdio.h>
int job, settings, lock;
void die(void) {}
void crypto_hash_sha256(void) {}
__attribute__((constructor(101))) static void first(void) { MPI_Init(NULL, NULL); }
__attribute__((destructor(101))) static void last(void) { MPI_Finalize(); }
int main(int count, char **words) {
    int sum = 1;
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    if (count > 1)
        MPI_Recv(&sum, 1, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    printf("%d\n", sum);
}
END
exits 0 "$mpicc" -static -g -funwind-tables early.c -o early
exits 0 ./early
prints 1
exits 0 mpiexec -n 2 ./early
prints 2 2

[[ $TOOL_PREFIX ]] && exit 0 # qemu-user has a thread of its own, which might be the one to end the wait
mpiexec -n 2 ./early stuck >out 2>err && fail "the deadlock was not reported"
err_matches -F deadlock early.c:12
