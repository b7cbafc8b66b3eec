#!/bin/bash
# Some MPI tests run over both software providers, with and without the shim.
# seconds: 300
# shellcheck source=tests/launcher/lib.bash
source "$(dirname "$0")/../launcher/lib.bash"
# shellcheck source=tests/fabric/lib.bash
source "$(dirname "$0")/lib.bash"
mpi=$BUILD/tests/mpi/standard

for provider in 'tcp;ofi_rxm' 'udp;ofi_rxd'; do
    for way in plain shim; do
        passes "$provider" $way "2:$mpi/"{random_traffic,crossing_streams,cancel,truncation,window_calls}
    done
done
passes 'tcp;ofi_rxm' shim "2:$mpi/"{tools,burst_beside_sleeper,idle,window_random}
SHIM_FAULT=no-wait passes 'tcp;ofi_rxm' shim "2:$mpi/"{idle,crossing_streams}
SHIM_PROVIDER=psm2 passes 'tcp;ofi_rxm' shim "3:$mpi/random_traffic"
SHIM_PROVIDER=opx passes 'tcp;ofi_rxm' shim "2:$mpi/truncation"
SHIM_PROVIDER=efa passes 'tcp;ofi_rxm' shim "2:$mpi/truncation"
SHIM_FAULT=no-try passes 'tcp;ofi_rxm' shim "2:$mpi/idle"
passes 'tcp;ofi_rxm' shim "4:$mpi/sessions"
SHIM_FAULT=register passes 'tcp;ofi_rxm' shim "2:$mpi/random_traffic"
