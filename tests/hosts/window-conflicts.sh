#!/bin/bash
# Checking mode finds conflicts of one-sided accesses between hosts.
# shellcheck source=tests/hosts/lib.bash
source "$(dirname "$0")/lib.bash"
# shellcheck source=tests/launcher/window-conflicts.bash
source "$(dirname "$0")/../launcher/window-conflicts.bash"

make_hosts 1
finds_conflicts "${SEED:-1}" -host head:2,h1 --set transports=shm,tcp
