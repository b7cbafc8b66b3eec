#!/bin/bash
# The stripped library is under 2 MB, or 1.5 MB in a minimal build, and a lone process adds under 1 MiB of private memory.
# marks: portable
# shellcheck source=tests/launcher/lib.bash
source "$(dirname "$0")/../launcher/lib.bash"
is_sanitized && skip "a sanitizer adds code and memory"

is_under() {
    "${TOOL_PREFIX}strip" "$tree/lib/$2" -o stripped
    bytes=$(stat --format=%s stripped)
    echo "The stripped $2 has $bytes bytes."
    ((bytes < $1)) || fail "that is too large"
}
limit=2000000
[[ $ABIS != *mpich* ]] || is_under $limit tutti/mpich/libmpi.so.12
[[ $ABIS != *openmpi* ]] || is_under $limit tutti/openmpi/libmpi.so.40
[[ ${1-} != minimal ]] || limit=1500000
is_under $limit libmpi_abi.so.1

[[ $TOOL_PREFIX ]] && exit 0 # the memory would be the emulator's
cat >lone.c <<'END'
#include <mpi.h>
#include <stdio.h>
int main(void) {
#ifdef WITH_MPI
    int value = 1;
    MPI_Init(NULL, NULL);
    MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    MPI_Sendrecv_replace(&value, 1, MPI_INT, 0, 0, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
#endif
    FILE *status = fopen("/proc/self/status", "r");
    for (int letter; (letter = getc(status)) != EOF;)
        putchar(letter);
#ifdef WITH_MPI
    MPI_Finalize();
#endif
}
END
exits 0 cc -I"$tree/include" lone.c -o plain
exits 0 mpicc -DWITH_MPI lone.c -o lone

# Nobody shares a lone process's shared memory, so it counts.
private_kib() { "$1" | awk '/^Rss(Anon|Shmem):/ { sum += $2 } END { print sum }'; }
added=$(($(private_kib ./lone) - $(private_kib ./plain)))
echo "A lone process adds $added KiB."
((added > 0 && added < 1024)) || fail "that is out of range"
