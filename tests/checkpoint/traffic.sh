#!/bin/bash
# Messages survive drains in threads' channels and over the fabric. Drains leave nothing behind, and deadlocks are still
# found. DRAINS, times SCALE, is the least number of drains of each job.
# shellcheck source=tests/checkpoint/lib.bash
source "$(dirname "$0")/lib.bash"
# shellcheck source=tests/launcher/stuck.bash
source "$(dirname "$0")/../launcher/stuck.bash"
without_imager
wanted=$((${DRAINS:-4} * ${SCALE:-1}))
unset SCALE "${!FI_@}"
export TUTTI_INTERFACES=lo FI_PROVIDER='tcp;ofi_rxm'

# Of each rank: its descriptors and threads, and its shared mappings.
holdings() {
    local pid
    for pid in $(pgrep -f "^$player ring .* await $PWD/go"); do
        find "/proc/$pid/fd" "/proc/$pid/task" -mindepth 1 -maxdepth 1 | wc -l
        grep -c ' ...s ' "/proc/$pid/maps"
    done
}
holds_no_more() { paste <(holdings) - <<<"$1" | awk '$1 > $2 { exit 1 }'; }
drain() { tutti checkpoint --dry-run "$job" >said 2>&1 || fail "the dry run has failed: $(<said)"; }

# Rank 0 sleeps through the drains, and both have counted wake-ups before.
stays_level() {
    local before
    start mpiexec --set "transports=$1" -n 1 "$player" ring say met ring hang await "$PWD/go" : \
        -n 1 "$player" ring say met await "$PWD/go" ring hang
    eventually has_lines 2 out
    drain
    before=$(holdings)
    drain && drain
    [[ $(wc -l <<<"$before") == 4 ]] || fail "the ranks were not found"
    eventually holds_no_more "$before"
    touch go
    finishes 35
    err_matches -E 'deadlock'
}

stays_paused() {
    start mpiexec -n 2 --set "transports=$1" --set unexpected_limit=64K "$PROGRAMS/flooded" "${@:2}"
    eventually has_lines 1 out
    drain && drain && touch go
    finishes 0
}

start mpiexec -n 2 --set async_progress=false "$PROGRAMS/backlog"
eventually has_lines 1 out
drain && touch go
finishes 0

drain_repeatedly "$wanted" mpiexec -n 2 --set unexpected_limit=64K "$mpi_tests/channels"
ways=(shm tcp)
if [[ -e $BUILD/tests/shim/libfabric.so.1 ]]; then
    ways+=(fabric)
    drain_repeatedly "$wanted" mpiexec -n 2 --set transports=fabric "$mpi_tests/crossing_streams"
    has_lines 0 err || fail "the fabric was not used"
fi
for way in "${ways[@]}"; do aside stays_level "$way"; done
for way in "${ways[@]}"; do aside stays_paused "$way"; done
aside stays_paused shm threads
all_held
