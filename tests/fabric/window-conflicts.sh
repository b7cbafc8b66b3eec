#!/bin/bash
# Checking mode finds conflicts of one-sided accesses that are remote copies.
# shellcheck source=tests/launcher/lib.bash
source "$(dirname "$0")/../launcher/lib.bash"
# shellcheck source=tests/fabric/lib.bash
source "$(dirname "$0")/lib.bash"
# shellcheck source=tests/launcher/window-conflicts.bash
source "$(dirname "$0")/../launcher/window-conflicts.bash"

FI_PROVIDER='tcp;ofi_rxm' finds_conflicts "${SEED:-1}" --set transports=fabric --set interfaces=lo
