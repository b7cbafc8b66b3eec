#!/bin/bash
# A job restarts on its former hosts, on more and on fewer, and by itself without a host that it has lost.
# marks: soak
# seconds: 180
# shellcheck source=tests/hosts/lib.bash
source "$(dirname "$0")/../hosts/lib.bash"
# shellcheck source=tests/checkpoint/restart.bash
source "$(dirname "$0")/restart.bash"
make_hosts 4

# has_ranks COUNT...: so many run on h1, h2 and so on.
has_ranks() {
    local host counts=()
    for host in $(<hosts); do counts+=("$(pids_on "$host" player | wc -l)"); done
    [[ ${counts[*]} == "$*" ]] || fail "the hosts have ${counts[*]} ranks, not $*"
}

# moves 'COUNT...' OPTION...: each checkpoint comes from the restart before.
moves() {
    start tutti restart saved -v "${@:2}"
    eventually has_rejoined
    # shellcheck disable=SC2086
    has_ranks $1
    stop_into saved
}

plays mpiexec --with-ft ulfm -host h1:3,h2:1 -n 4 "$player"
stop_into saved
moves '3 1 0 0'
moves '1 1 1 1' -hostfile hosts
moves '0 0 4 0' -host h3:1 --set transports=tcp
moves '0 2 0 2' -host h2,h4 --set transports=shm,tcp
start tutti restart saved -v -host h1:2,h3:2 -iface eth0
eventually has_rejoined
kill -KILL "$(pids_on h3 player | head -n 1)"
eventually has_said 'killed by signal 9'
kill -0 "$job" || fail "the restarted job is not fault-tolerant"
kill "$job"
wait "$job"
eventually nothing_runs
exits 1 tutti restart saved -host h1,h2 --set interfaces=nothing0
err_matches -E nothing0

rm -r saved
plays mpiexec -v --checkpoint saved --restarts 2 -host h1:2,h2:2,h3:2 -n 4 "$player" share 2
save_into saved
kill -KILL "$(pgrep -P "${host_keepers[h2]}")"
eventually has_rejoined
err_matches -E 'restarting the job .*without h2'
[[ $(pids_on h1 player | wc -l),$(pids_on h3 player | wc -l) == 2,2 ]] || fail "the spare host has not taken over"
kill -KILL "$(pgrep -P "${host_keepers[h3]}")"
eventually has_said '2 of at most 2.*without h3'
finishes_well
