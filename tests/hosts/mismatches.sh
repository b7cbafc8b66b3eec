#!/bin/bash
# Between hosts too, checking mode gives every rank of a collective the error that names the mismatch.
# shellcheck source=tests/hosts/lib.bash
source "$(dirname "$0")/lib.bash"

make_hosts 1
exits 71 mpiexec --check=strict -host head:2,h1:2 "$PROGRAMS/mismatches" uneven uneven two-groups order agreeing
