#!/bin/bash
# The stand-in driver punishes what the other tests rely on it to punish.
# shellcheck source=tests/launcher/lib.bash
source "$(dirname "$0")/../launcher/lib.bash"
# shellcheck source=tests/gpu/lib.bash
source "$(dirname "$0")/lib.bash"
need_standin

exits 0 mpiexec -n 2 "$PROGRAMS/strictness"
for kind in device pool vmm; do
    exits 139 "$PROGRAMS/strictness" touch-$kind
done
exits 134 "$PROGRAMS/strictness" free-in-flight
err_matches -F 'given up while a copy uses them'
exits 134 "$PROGRAMS/strictness" destroyed-context
err_matches -F 'a context is used after'
exits 134 mpiexec -n 2 "$PROGRAMS/strictness" free-exported
err_matches -F 'its exporter has freed'
