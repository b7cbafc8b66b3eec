#!/bin/bash
# A process whose parent has ended is in no image. It is named, and if it is the MPI program, the job is not saved.
# shellcheck disable=SC2016 source=tests/hosts/lib.bash
source "$(dirname "$0")/../hosts/lib.bash"
# shellcheck source=tests/checkpoint/restart.bash
source "$(dirname "$0")/restart.bash"
ip link set lo up

plays mpiexec -n 4 sh -c '("$@" &) && until [ -e end ]; do sleep 0.1; done' - "$player"
! tutti checkpoint --stop "$job" saved >said 2>&1 || fail "the job was saved without its MPI programs"
grep -q 'rank [0-3] .*parent that has ended' said || fail "the cause is not named: $(<said)"
touch go
are_finished() { (($(grep -c 'finished$' out) == 4)); }
eventually are_finished
touch end
finishes 0

rm go
start mpiexec -n 1 sh -c '(tail -f /dev/null &) && exec "$@"' - "$player" say waiting await go
eventually has_waiting 1
eventually pgrep -x tail >orphan
stop_into saved
mentions "leave out process $(<orphan) \(tail\)"
