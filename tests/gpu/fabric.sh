#!/bin/bash
# Buffers on GPUs travel over the fabric, also where memory has to be registered.
# seconds: 120
# shellcheck source=tests/launcher/lib.bash
source "$(dirname "$0")/../launcher/lib.bash"
# shellcheck source=tests/fabric/lib.bash
source "$(dirname "$0")/../fabric/lib.bash"
# shellcheck source=tests/gpu/lib.bash
source "$(dirname "$0")/lib.bash"

export TEST_GPU=1
passes 'tcp;ofi_rxm' shim "2:$BUILD/tests/mpi/standard/"{random_traffic,window_random} "2:$PROGRAMS/standard/every_call"
unset TEST_GPU
passes 'tcp;ofi_rxm' shim "2:$BUILD/tests/gpu/windows"
