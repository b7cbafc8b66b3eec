#!/bin/bash
# A relay between two ranks can read their messages only if both say encrypt=false, and whatever it changes ends the job.
# shellcheck source=tests/hosts/lib.bash
source "$(dirname "$0")/lib.bash"
make_hosts 2

# Each rank gives out an address that, seen from the other host, is head's.
for host in 1 2; do
    ip address add 198.51.100.$host/32 dev lo
    ip -netns h$host address add 198.51.100.$host/32 dev eth0
    ip -netns h$host route add 198.51.100.$((3 - host)) via 192.0.2.$HEAD_NUMBER src 192.0.2.$host
done
export TUTTI_INTERFACES=198.51.100.0/24 TUTTI_PORTS=50000
steps=(exchange 50 100 exchange 2 2000000)

# relayed FAULT CHECK...: runs the check with a relay, and sets `readable`.
relayed() {
    coproc relay { python3 "$(dirname "$0")/relay.py" "$1" $TUTTI_PORTS; }
    local from to=${relay[1]}
    exec {from}<&"${relay[0]}"
    read -ru "$from" || fail "the relay has not started"
    "${@:2}"
    exec {to}>&-
    read -ru "$from" readable || fail "the relay has failed"
    wait
}

# with FIRST SECOND: the job, with a variable for each rank.
with() { exits 0 mpiexec -host h1 env "$1" "$player" "${steps[@]}" : -host h2 env "$2" "$player" "${steps[@]}"; }

relayed none with TUTTI_ENCRYPT=false TUTTI_ENCRYPT=Off
((readable > 0)) || fail "the relay sees nothing of plain text"
# One rank finds no libgcrypt that works, so the two agree on the other cipher.
mkdir broken && touch broken/libgcrypt.so.20
for pair in 'TUTTI_ENCRYPT= TUTTI_ENCRYPT=' 'TUTTI_ENCRYPT=false TUTTI_ENCRYPT=required' \
    "LD_LIBRARY_PATH=$PWD/broken TUTTI_ENCRYPT="; do
    relayed none with "${pair% *}" "${pair#* }"
    ((readable == 0)) || fail "$readable pieces could be read with $pair"
done

for fault in change replay reorder drop; do
    relayed $fault fails mpiexec -host h1,h2 -n 2 "$player" "${steps[@]}"
    mentions "rank 0 .* on h1 at (198.51.100.1|192.0.2.$HEAD_NUMBER) .* failed authentication" # as either has dialed
done
relayed cut fails mpiexec -host h1,h2 -n 2 "$player" "${steps[@]}"
mentions 'rank [01] .*connection was cut'

fails mpiexec --set encrypt=required --set transports=shm,fabric -host h1,h2 -n 2 "$player" ring
mentions 'encrypt=required rules out the fabric'

# A job on one host loads no cipher, even if it spawns, until it meets one on another host.
unset TUTTI_INTERFACES TUTTI_PORTS
LD_DEBUG=files exits 0 mpiexec -n 2 "$PROGRAMS/spawner" 2 - "$PROGRAMS/spawner" leave true
grep -q 'file=libmpi' err || fail "the loader lists nothing"
! grep -q libgcrypt err || fail "libgcrypt is loaded for one host"

tutti info | grep -q AES-128-OCB || exit 0
timeout 30 mpiexec -host h1 env LD_DEBUG=files "$PROGRAMS/guest" open=port accept merge 2>server-errors &
exits 0 timeout 30 mpiexec -host h2 env LD_DEBUG=files "$PROGRAMS/guest" connect=port merge
wait $! || fail "the server has failed"
grep -q libgcrypt err || fail "the caller has not loaded libgcrypt"
grep -q libgcrypt server-errors || fail "the server has not loaded libgcrypt"
