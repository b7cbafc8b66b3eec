#!/bin/bash
# The fabric's errors are worded, its bytes are counted, deadlocks are still proven, and the process is left as it was.
# seconds: 120
# shellcheck source=tests/launcher/lib.bash
source "$(dirname "$0")/../launcher/lib.bash"
# shellcheck source=tests/launcher/stuck.bash
source "$(dirname "$0")/../launcher/stuck.bash"
# shellcheck source=tests/fabric/lib.bash
source "$(dirname "$0")/lib.bash"
export TUTTI_TRANSPORTS=fabric TUTTI_INTERFACES=lo
player=$PROGRAMS/player

# suffers FAULT BYTES PATTERN [FAULT]: the faults are rank 0's and rank 1's.
suffers() {
    timeout 60 mpiexec -n 1 "${shim[@]}" "SHIM_FAULT=$1" "$player" exchange 50 "$2" : \
        -n 1 "${shim[@]}" "SHIM_FAULT=${4:-}" "$player" exchange 50 "$2" >out 2>err && fail "the job has succeeded"
    shows "$3" 'provider tcp;ofi_rxm' 'TUTTI_TRANSPORTS=shm,tcp'
}

proves_despite() {
    exits 35 "${shim[@]}" "SHIM_FAULT=$1" mpiexec --timeout 40 -n 3 "$stuck" "$2"
    shows '^tutti: deadlock: '
}

# falls_back FAULT PATTERN: only the last of three ranks has the fault.
falls_back() {
    exits 0 mpiexec --report -n 2 "${shim[@]}" "$player" exchange 2 100000 : \
        -n 1 "${shim[@]}" "SHIM_FAULT=$1" "$player" exchange 2 100000
    shows "uses TCP instead .* cannot send from lo to rank 0 on .*$2"
    ! grep -q 'over the fabric' err || fail "the fabric was used"
}

cpu_ticks() { awk '{ print $14 + $15 }' "/proc/$1/stat"; }

# For longer than it takes to ask by TCP whether the peer is there.
rests_for_2_seconds() {
    local before
    before=$(cpu_ticks "$1")
    sleep 2
    ((($(cpu_ticks "$1") - before) * 5 < 2 * $(getconf CLK_TCK)))
}

# shellcheck disable=SC2016
outlasts_stopped_peer() {
    start mpiexec -n 2 sh -c 'echo $$ >pid$TUTTI_RANK; exec "$@"' - "$player" ring say met await gate exchange 400 60000
    eventually has_lines 2 out
    kill -STOP "$(<pid1)"
    touch gate
    sleep 1
    eventually rests_for_2_seconds "$(<pid0)" # it may still be filling its buffers
    kill -CONT "$(<pid1)"
    finishes 0
    has_lines 0 err || fail "a false alarm"
}

forms_group() {
    local member=(env "TUTTI_GROUP=fabric$$" TUTTI_GROUP_SIZE=2 "${shim[@]}" timeout 60 "$player" exchange 3 100000)
    start "${member[@]}"
    "${member[@]}" 2>>err || fail "a member has failed"
    finishes 0
    has_lines 0 err || fail "there was a message"
}

aside forms_group
aside exits 7 "${shim[@]}" SHIM_FAULT=second-read mpiexec --timeout 40 -n 2 "$PROGRAMS/borrower" lost
aside exits 0 "${shim[@]}" SHIM_PROVIDER=opx FI_PROVIDER='tcp;ofi_rxm' mpiexec --timeout 40 -n 2 "$PROGRAMS/borrower" awake
aside suffers send 10000 'rank 1 of MPI_COMM_WORLD cannot be sent to over the fabric .*Input/output error'
aside suffers read 100000 'rank 1 of MPI_COMM_WORLD cannot be read from over the fabric .*Input/output error'
aside suffers receive 10000 'cannot receive from the fabric .*Input/output error'
aside suffers silent 100 'of MPI_COMM_WORLD answers by TCP, but not over the fabric' silent
aside falls_back mute 'timed out'
aside falls_back locked 'Cannot allocate memory'
aside outlasts_stopped_peer
aside proves_despite thread receives
aside proves_despite no-wait sends
aside proves_despite none window

exits 0 "${shim[@]}" SHIM_COUNTS=1 mpiexec -n 2 "$PROGRAMS/borrower" window
grep -qx '18 reads, 18 writes' out || fail "puts and gets were not the provider's"
efa=("${shim[@]}" SHIM_COUNTS=1 SHIM_PROVIDER=efa 'FI_PROVIDER=tcp;ofi_rxm')
exits 0 "${efa[@]}" mpiexec -n 2 "$PROGRAMS/borrower" window
grep -qx '18 reads, 18 writes' out || fail "efa's RDMA was not used"
exits 0 "${efa[@]}" SHIM_FAULT=no-write mpiexec -n 2 "$PROGRAMS/borrower" window
(($(grep -c ' 0 writes' out) == 2)) || fail "puts were left to efa's emulation, which wakes no target"
exits 0 mpiexec -n 2 "$PROGRAMS/undisturbed"
has_lines 0 err || fail "there was a message"
exits 0 mpiexec --report -n 2 "$player" exchange 10 1048576
shows ' KiB over TCP, 20(\.0)? MiB over the fabric'
if grep -qs ' lo$' /proc/net/if_inet6; then
    exits 0 mpiexec -n 1 env TUTTI_INTERFACES=127.0.0.0/8 "$player" exchange 2 100 : \
        -n 1 env TUTTI_INTERFACES=::1/128 "$player" exchange 2 100
    shows 'uses TCP instead .* is tcp;ofi_rxm, but on .* it is tcp;ofi_rxm with IPv6 addresses'
fi
all_held
