#!/bin/bash
# mixed.sh RANKS:PROGRAM...: runs MPI tests over shared memory and TCP at once. Those of four ranks or more are
# placed in blocks and in turns alternately, or with BOTH=1 in both ways.
# seconds: 300
# marks: large
# shellcheck disable=SC2016 source=tests/hosts/lib.bash
source "$(dirname "$0")/lib.bash"

(($#)) || fail "no programs were named"
make_hosts 2

placed=0
for test; do
    ranks=${test%%:*} program=${test#*:} hosts=h1,h2
    ((ranks < 5)) || hosts=head,h1,h2
    echo "$ranks ranks of $program"
    in_turns=$((ranks >= 4 && (${BOTH:-0} || placed++ % 2)))
    ((in_turns && !${BOTH:-0})) || exits 0 timeout $((60 * ${SCALE:-1})) mpiexec -host $hosts -n "$ranks" "$program"
    ((!in_turns)) || exits 0 timeout $((60 * ${SCALE:-1})) mpiexec -host head,h1 --map-by node -n "$ranks" "$program"
    # Hosts that hold no whole subtree of a reduction, and are wide enough to share staging.
    [[ $program != */collectives ]] ||
        exits 0 timeout $((60 * ${SCALE:-1})) mpiexec -host head:3,h1:6,h2:3 -n 12 "$program"
    [[ $program != */collective_errors ]] ||
        exits 0 timeout $((60 * ${SCALE:-1})) mpiexec -host head:3,h1:3,h2:2 -n 8 "$program"
done
