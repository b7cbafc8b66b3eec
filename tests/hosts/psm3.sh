#!/bin/bash
# psm3.sh RANKS:PROGRAM...: the MPI tests, sleeping ranks, long messages and a stopped peer on the real provider psm3,
# which runs over sockets between test hosts. $PSM3 names the folder lib of conda-forge's impi_rt, which has it.
# marks: soak
# seconds: 3600
# shellcheck source=tests/hosts/lib.bash
source "$(dirname "$0")/lib.bash" || exit 1
# shellcheck source=tests/fabric/lib.bash
source "$(dirname "$0")/../fabric/lib.bash"

[[ -e ${PSM3:-}/libpsm3-fi.so ]] || skip "PSM3 names no folder with libpsm3-fi.so"
(($#)) || fail "no programs were named"
make_hosts 2 || exit 1
mkdir provider # The rest of that folder is another MPI.
ln -s "$PSM3"/lib{fabric.so.1,psm3-fi.so} provider/
export LD_LIBRARY_PATH=$PWD/provider FI_PROVIDER_PATH=$PWD/provider FI_PROVIDER=psm3 TUTTI_TRANSPORTS=shm,fabric

exits 0 timeout 60 mpiexec --report -host h1,h2 -n 2 "$player" exchange 8 $((32 << 20))
mentions ' 512 MiB over the fabric'
exits 0 timeout 60 mpiexec -host h1,h2 -n 2 "$PROGRAMS/undisturbed"
exits 35 timeout 60 mpiexec -host h1,h2 -n 2 "$player" ring hang
mentions '^tutti: deadlock: '

# The trial does not join rank 0 to rank 3, and psm3 would abort on a connection that takes longer than this.
# shellcheck disable=SC2016
FI_PSM3_CONN_TIMEOUT=2 start mpiexec -host h1:2,h2:2 -n 4 \
    sh -c '[ $TUTTI_RANK != 3 ] || echo $$ >pid; exec "$@"' - "$player" say ready await gate exchange 2 100000
eventually has_lines 4 out
on h2 sh -c "kill -STOP $(<pid)"
touch gate
sleep 8
on h2 sh -c "kill -CONT $(<pid)"
finishes 0
has_lines 0 err || fail "a false alarm"
outlasts_stopped_peer 3

for test; do
    [[ $test != */fork ]] || continue # psm3's sockets stay open on exec.
    echo "$test"
    ranks=${test%%:*}
    exits 0 timeout $((120 * ${SCALE:-1})) mpiexec -host "h1:$(((ranks + 1) / 2)),h2:$ranks" -n "$ranks" "${test#*:}"
    has_lines 0 err || fail "there was a message"
done
