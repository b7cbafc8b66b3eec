#!/bin/bash
# A rank refuses a peer of another wire version, and the job ends with a message that names both.
# shellcheck source=tests/launcher/lib.bash
source "$(dirname "$0")/lib.bash"

mpiexec --timeout 30 --set transports=tcp --set interfaces=lo -n 2 "$PROGRAMS/other_version" >out 2>err &&
    fail "ranks of different versions have connected"
says 'cannot be reached.*another version of Tutti, with protocol 0, and this is [0-9.]+ protocol [1-9]'
