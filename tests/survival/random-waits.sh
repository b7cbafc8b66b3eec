#!/bin/bash
# Random programs deadlock just when a plain model says so, also while a rank dies beside them.
# marks: soak
# seconds: 300
# shellcheck source=tests/launcher/lib.bash
source "$SOURCE/tests/launcher/lib.bash"
# shellcheck source=tests/launcher/stuck.bash
source "$SOURCE/tests/launcher/stuck.bash"
# shellcheck source=tests/launcher/random-waits.bash
source "$SOURCE/tests/launcher/random-waits.bash"
export TUTTI_FAULT_TOLERANCE=true TUTTI_INTERFACES=lo

for TUTTI_TRANSPORTS in shm tcp; do
    export TUTTI_TRANSPORTS
    (mkdir $TUTTI_TRANSPORTS && cd $TUTTI_TRANSPORTS && doomed=1 agrees_with_model 4000 48 16) || exit 1
done
