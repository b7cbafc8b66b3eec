#!/bin/bash
# A minimal build says that it has no checkpoints, wherever they are asked for. No other build runs this test.
# shellcheck source=tests/launcher/lib.bash
source "$(dirname "$0")/../launcher/lib.bash"

refuses 1 "minimal build" mpiexec --checkpoint saved -n 1 true
refuses 1 "minimal build" tutti restart saved
tutti doctor >out 2>err
grep -q 'checkpoints.*minimal build' out || fail "the doctor does not say so"

start mpiexec -n 1 "$PROGRAMS/player" say waiting await go
eventually has_lines 1 out
! tutti checkpoint "$job" saved >said 2>&1 || fail "the job was saved"
grep -q 'minimal build' said || fail "the cause is not named: $(<said)"
touch go
finishes 0
