#!/bin/bash
# Over the fabric too, a rank may end in any way once it has finalized, or start another session.
# shellcheck source=tests/launcher/lib.bash
source "$(dirname "$0")/../launcher/lib.bash"
# shellcheck source=tests/launcher/stuck.bash
source "$(dirname "$0")/../launcher/stuck.bash"
# shellcheck source=tests/fabric/lib.bash
source "$(dirname "$0")/lib.bash"
export TUTTI_TRANSPORTS=fabric TUTTI_INTERFACES=lo FI_PROVIDER

for FI_PROVIDER in 'tcp;ofi_rxm' 'udp;ofi_rxd'; do
    aside exits 0 mpiexec -n 3 "$PROGRAMS/finisher" exit 200 4
    aside exits 0 mpiexec -n 2 "$PROGRAMS/finisher" turns
done
all_held
