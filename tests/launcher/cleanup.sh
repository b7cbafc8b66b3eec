#!/bin/bash
# When a job fails, its ranks get SIGTERM and a moment to clean up. What they do then changes nothing in the report.
# shellcheck disable=SC2016 source=tests/launcher/lib.bash
source "$(dirname "$0")/lib.bash"
# shellcheck source=tests/launcher/stuck.bash
source "$(dirname "$0")/stuck.bash"

tidy=$PROGRAMS/tidy
gated_failure=(: -n 1 sh -c 'until [ -e gate ]; do sleep 0.05; done; exit 4')

have_cleaned() { [[ $(grep -c '^cleaned$' out) == "$1" ]] || fail "not $1 ranks have cleaned up"; }

# cleans STATUS MESSAGE COUNT ARGUMENT...
cleans() {
    exits "$1" mpiexec "${@:4}"
    shows "^tutti: $2"
    ! grep -qE 'signal 4|#0' err || fail "a later death is reported"
    have_cleaned "$3"
}

aside cleans 3 'rank 2 .*MPI_Abort' 3 -n 3 "$tidy" abort
aside cleans 137 'rank 2 .* signal 9' 2 -n 3 "$tidy" crash
aside cleans 35 deadlock 2 -n 2 "$tidy" deadlock
aside cleans 110 '.*timeout' 2 --timeout 2 -n 2 "$tidy" pause

# The program outlives its script; a trap runs after its command; a filter passes on what a handler prints.
aside cleans 3 'rank 1 .*MPI_Abort' 2 -n 2 sh -c '"$0" abort; echo cleaned' "$tidy"
aside cleans 3 'rank 1 .*MPI_Abort' 4 -n 2 sh -c 'trap "echo cleaned; exit" TERM; "$0" abort' "$tidy"
aside cleans 3 'rank 1 .*MPI_Abort' 2 -n 2 sh -c 'echo | "$0" abort | cat' "$tidy"

stopped() {
    start mpiexec -n 1 sh -c 'trap "echo cleaned; exit" TERM; echo $$ >pids; kill -STOP $$; sleep 100' "${gated_failure[@]}"
    eventually has_lines 1 pids
    eventually all_are T
    touch gate
    finishes 4
    have_cleaned 1
}
aside stopped

deaf() {
    start mpiexec -n 1 sh -c 'trap "" TERM; sleep 100 & echo $! >>pids; echo $$ >>pids; wait' "${gated_failure[@]}"
    eventually has_lines 2 pids
    touch gate
    finishes 4
    all_are Z || fail "a process that ignores SIGTERM has survived"
}
aside deaf

spawned() {
    start mpiexec -n 1 sh -c 'echo $$ >pids; exec "$0" 2 - "$1" pause' "$PROGRAMS/spawner" "$tidy"
    eventually has_lines 2 out
    kill -KILL "$(<pids)"
    finishes 137
    says 'rank 0 .* signal 9'
    have_cleaned 2
}
aside spawned

# The parent aborts over its child's death, and the child's job takes all its time to say so.
spawned_cause() {
    echo 'trap "" TERM; [ $TUTTI_RANK = 0 ] && exec "$@"; "$@"; sleep 100' >deaf
    chmod +x deaf
    mpiexec -n 1 "$PROGRAMS/spawner" 2 - ./deaf "$PROGRAMS/spawner" crash >out 2>err && fail "the job has succeeded"
    shows 'rank [01] .* (by signal 9|program that crashed)'
}
aside spawned_cause

without_root() {
    start mpiexec -n 2 "$tidy" pause
    eventually has_lines 2 out
    kill -KILL "$job"
    finishes 137
    eventually test -e clean.0 -a -e clean.1
}
aside without_root

all_held
