#!/bin/bash
# On several hosts, all ranks use the fabric or none does, and one note names the host that is the cause.
# marks: large
# seconds: 120
# shellcheck source=tests/hosts/lib.bash
source "$(dirname "$0")/lib.bash"
# shellcheck source=tests/fabric/lib.bash
source "$(dirname "$0")/../fabric/lib.bash"
make_hosts 2

# shellcheck disable=SC2016
give_device() {
    on "$1" sh -ec 'mkdir devices.$0; mount -t tmpfs none devices.$0; cp -a /dev/null /dev/urandom devices.$0
        mkdir devices.$0/infiniband; mount --rbind devices.$0 /dev' "$1" || fail "no device for $1"
}

# runs COUNT COUNT [VARIABLE...]: so many ranks are on h1 and h2, and the latter have the variables.
runs() {
    exits 0 mpiexec --report -host h1 -n "$1" "${shim[@]}" "$player" exchange 2 100000 : \
        -host h2 -n "$2" "${shim[@]}" "${@:3}" "$player" exchange 2 100000
}

uses_fabric() {
    mentions 'over the fabric'
    ! grep -q 'uses TCP' err || fail "a note"
}

# uses_tcp NOTES [PATTERN]
uses_tcp() {
    [[ $(grep -c 'uses TCP instead' err) == "$1" ]] || fail "there were not $1 notes"
    ! grep -q 'over the fabric' err || fail "the fabric was used"
    mentions "${@:2}"
}

export TUTTI_TRANSPORTS=shm,fabric
runs 9 2 && uses_fabric
runs 9 2 SHIM_FAULT=open && uses_tcp 1 'on h2 it does not open: fi_endpoint .*No such device'
runs 1 1 'FI_PROVIDER=udp;ofi_rxd' && uses_tcp 1 'on h1 its provider is tcp;ofi_rxm, but on h2 it is udp;ofi_rxd'

# Rank 0 tries the next rank, and then the one that stands for the other device.
exits 0 env TUTTI_TRANSPORTS=fabric mpiexec --report -host h1:3 -n 1 "${shim[@]}" TUTTI_INTERFACES=lo SHIM_FAULT=apart \
    "$player" ring : -n 1 "${shim[@]}" TUTTI_INTERFACES=lo "$player" ring : -n 1 "${shim[@]}" "$player" ring
uses_tcp 1 'cannot send from lo to rank 2 on h1'

# With no device, the shim would abort if it were loaded.
unset TUTTI_TRANSPORTS
SHIM_REAL=missing runs 1 1 && uses_tcp 0
give_device h2
export SHIM_PROVIDER='verbs;ofi_rxm'
runs 3 8 && uses_tcp 1 'on h1 there is no device'
give_device h1
runs 1 1 && uses_fabric
runs 1 2 TUTTI_TRANSPORTS=shm,tcp && uses_tcp 1 'on h2 there is no device for it, or the setting'
runs 1 1 FI_OFI_RXM_BUFFER_SIZE=3000 && uses_tcp 1 'but on h2 it is verbs;ofi_rxm with buffers of 3000 bytes'
unset SHIM_PROVIDER
runs 1 1 && uses_tcp 1 'on h1 it does not open: libfabric has no provider'
FI_PROVIDER=tcp runs 1 1 && uses_tcp 1 'no provider on RDMA hardware .* FI_PROVIDER=tcp'
