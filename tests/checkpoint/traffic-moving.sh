#!/bin/bash
# Programs that check their messages are stopped at random moments, and each time go on with another placement and other
# transports. MOVES, times SCALE, is the least number of restarts of each.
# marks: soak
# seconds: 600
# shellcheck source=tests/hosts/lib.bash
source "$(dirname "$0")/../hosts/lib.bash"
# shellcheck source=tests/checkpoint/lib.bash
source "$(dirname "$0")/lib.bash"
# shellcheck source=tests/checkpoint/criu.bash
source "$(dirname "$0")/criu.bash"
need_criu
make_hosts 3

wanted=$((${MOVES:-6} * ${SCALE:-1}))
export SEED=${SEED:-1} SCALE=2 FI_PROVIDER='tcp;ofi_rxm'
placements=(h1:3 h2:3 'h1:2,h3:1' 'h3:1,h2:2' 'h1:1,h2:1,h3:1')
transports=('shm,tcp' 'shm,tcp' tcp)
[[ ! -e $BUILD/tests/shim/libfabric.so.1 ]] || transports+=('shm,fabric' fabric)

choose() {
    way=(-host "${placements[RANDOM % ${#placements[@]}]}" --set "transports=${transports[RANDOM % ${#transports[@]}]}")
    echo "SEED=$SEED $program ${way[*]}"
}

stops() {
    sleep "0.0$((RANDOM % 10))"
    tutti checkpoint --stop --wait 30 "$job" saved >said 2>&1 && return
    grep -qE 'has ended|is ending|you have no job|cannot reach' said || fail "no checkpoint: $(<said)"
    return 1
}

# Half-sent messages and offers in shared memory go on over each of the others.
start mpiexec -host h1:2 -n 2 --set async_progress=false "$PROGRAMS/backlog"
eventually has_lines 1 out
stops || fail "it has ended"
finishes 75
touch go
for names in "${transports[@]:1}"; do exits 0 tutti restart saved -host h2,h3 --set "transports=$names"; done
exits 0 tutti restart saved -host h3:2

# Only hardware's providers run the monitor of cached registrations, whose userfaultfd no image can hold.
if [[ ${transports[*]} == *fabric* ]] && pkg-config --atleast-version=1.14 libfabric; then
    rm -rf go resting saved
    start mpiexec -host h1,h2 -n 2 --set async_progress=false --set transports=fabric env SHIM_FAULT=cache \
        "LD_LIBRARY_PATH=$BUILD/tests/shim" "SHIM_REAL=$(pkg-config --variable=libdir libfabric)/libfabric.so.1" \
        "$PROGRAMS/backlog"
    eventually grep -q waiting out
    stops || fail "it has ended"
    finishes 75
    [[ $(grep -c '^[1-9][0-9]* watched' out) == 2 ]] || fail "the monitor has not run"
    touch go
    exits 0 tutti restart saved -host h2,h3 --set transports=fabric
    [[ $(grep -c '^[1-9][0-9]* watched' out) == 2 ]] || fail "the monitor has not run again"
fi

for program in ${ONLY_PROGRAMS:-random_traffic channels cancel partitioned}; do
    for ((moves = 0, idle = 0; moves < wanted; SEED++)); do
        RANDOM=$SEED before=$moves
        rm -rf saved
        choose
        start mpiexec "${way[@]}" -n 3 "$mpi_tests/$program"
        while ((moves < wanted)) && stops; do
            finishes 75
            choose
            start tutti restart saved "${way[@]}"
            moves=$((moves + 1))
        done
        finishes 0
        ! grep -q 'instead of the fabric' err || fail "the fabric was not used"
        ((moves > before || ++idle < 20)) || fail "$program always ends before it can be stopped"
    done
done
