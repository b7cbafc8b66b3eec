#!/bin/bash
# What `tutti checkpoint` refuses, what it waits for, and how the job behaves afterwards. It needs no CRIU.
# shellcheck source=tests/checkpoint/lib.bash
source "$(dirname "$0")/lib.bash"
# shellcheck source=tests/checkpoint/requests.bash
source "$(dirname "$0")/requests.bash"
without_imager

bad_arguments() {
    refuses 1 'needs a job and a folder' tutti checkpoint 1
    refuses 1 "but not 'c'" tutti checkpoint a b c
    refuses 1 "no option '--sotp'" tutti checkpoint --sotp 1 saved
    refuses 1 'a dry run saves nothing' tutti checkpoint --dry-run --stop 1
    refuses 1 '--wait' tutti checkpoint --dry-run 1 --wait
    refuses 1 "no job 'nonsense'" tutti checkpoint nonsense saved
    refuses 1 "no job '1'" tutti checkpoint 1 saved
}

segment_of() { awk '/memfd:tutti \(/ { print $5; exit }' "/proc/$1/maps"; }

really_drains() {
    begin 2
    local pid before other
    pid=$(pid_of_rank 1) before=$(segment_of "$pid")
    tutti checkpoint --dry-run "$job" >also-said &
    other=$!
    saves --dry-run "$job"
    wait $other || fail "one of two requests at once has failed"
    [[ $before && $(segment_of "$pid") != "$before" ]] || fail "the rank still has its segment"
    goes_on_well
}

lacks_criu() {
    TUTTI_CRIU=$PWD/absent begin 2
    is_refused "on $HOSTNAME: .*absent" --stop "$job" saved
    [[ ! -e saved ]] || fail "a folder was made in vain"
    goes_on_well
}

lacks_descriptors() {
    ulimit -n 72
    begin 8
    is_refused 'needs 128 descriptors; raise ulimit -Hn' --dry-run "$job"
    goes_on_well
}

waits_for_init() {
    start mpiexec -n 2 sh -c "[ \$TUTTI_RANK = 0 ] || until [ -e late ]; do sleep 0.02; done; $player await gate ring"
    ask --dry-run "$job"
    eventually grep -q 'waiting: rank [01] on .* \(has not reached\|is still in\) MPI_Init' said
    touch late
    is_answered 0
    touch gate
    finishes 0
}

gives_up_on_stopped_rank() {
    begin 2
    local pid
    pid=$(pid_of_rank 1)
    kill -STOP "$pid"
    eventually is_in_state T "$pid"
    is_refused 'after 1 s, rank 1 on .* is stopped by a signal' --dry-run --wait 1 "$job"
    kill -CONT "$pid"
    saves --dry-run "$job"
    goes_on_well
}

gives_up_on_silent_host() {
    begin 2
    local agent
    agent=$(pgrep -P "$job")
    kill -STOP "$agent"
    is_refused "after 1 s, .* waiting for $HOSTNAME, which has not answered" --dry-run --wait 1 "$job"
    kill -CONT "$agent"
    saves --dry-run "$job"
    goes_on_well
}

outlasts_requester() {
    start mpiexec -n 1 sh -c "until [ -e late ]; do sleep 0.02; done; exec $player await gate"
    ask --dry-run --wait 1000 "$job"
    eventually grep -q waiting said
    kill "$asker"
    is_refused 'after 1 s' --dry-run --wait 1 "$job"
    touch late gate
    finishes 0
}

# Each program of a script is a round, and so is each rejoining.
runs_scripts() {
    start mpiexec -n 2 sh -c "$player say one await first ring; $player say two await second ring; echo \$?"
    eventually has_lines 2 out
    saves --dry-run "$job"
    touch first
    eventually has_lines 4 out
    saves --dry-run "$job"
    touch second
    finishes 0
    prints one one two two 0 0
}

refuses_ending_job() {
    start mpiexec -n 2 sh -c "$player ring; [ \$TUTTI_RANK = 1 ] || until [ -e gate ]; do sleep 0.02; done; echo over"
    eventually has_lines 1 out
    is_refused 'rank 1 on .* has ended' --dry-run "$job"
    touch gate
    finishes 0
}

refuses_without_mpiexec() {
    start "$player" say ready await gate
    eventually has_lines 1 out
    is_refused 'mpiexec has not started it|no job' "$job" saved
    touch gate
    finishes 0
}

refuses_own_mpi() {
    # shellcheck disable=SC2016
    start mpiexec -n 1 bash -c 'exec 3<>/dev/tcp/${PMI_PORT/://}
        printf "%s\n" "cmd=initack pmiid=$PMI_ID" "cmd=init pmi_version=1 pmi_subversion=1" >&3
        grep -qm1 response_to_init <&3; echo ready; until [ -e gate ]; do sleep 0.02; done
        echo cmd=finalize >&3; read -r <&3'
    eventually has_lines 1 out
    is_refused 'rank 0 on .* runs on an MPI of its own' --dry-run "$job"
    touch gate
    finishes 0
}

refuses_spawning() {
    start mpiexec -n 1 "$PROGRAMS/spawner" 1 - "$PROGRAMS/spawner" leave \
        "echo \$PPID >agent; echo ready; until [ -e $PWD/gate ]; do sleep 0.02; done"
    eventually has_lines 1 out
    is_refused 'MPI_Comm_spawn|has ended|is ending' --dry-run "$job"
    is_refused 'spawned by another job' --dry-run "$(ps -o ppid= -p "$(<agent)" | tr -d ' ')"
    touch gate
    finishes 0
}

# Two ranks have reported their waits before the drain, and must do so again.
finds_deadlock_afterwards() {
    start mpiexec -n 2 "$player" say ready hang : "$player" say ready await gate hang
    eventually has_lines 3 out
    eventually eval "tutti ps $job | grep -q waiting"
    saves --dry-run "$job"
    touch gate
    finishes 35
    shows 'deadlock: every rank waits' 'MPI_Probe'
}

refuses_after_death() {
    start mpiexec --set fault_tolerance=true -n 3 "$player" say ready await gate
    eventually has_lines 3 out
    saves --dry-run "$job"
    kill -KILL "$(pid_of_rank 2)"
    eventually grep -q 'rank 2 .* was killed' err
    is_refused 'rank 2 on .* was killed by signal 9' --dry-run "$job"
    touch gate
    finishes 0
}

for case in bad_arguments really_drains lacks_criu lacks_descriptors waits_for_init gives_up_on_stopped_rank \
    gives_up_on_silent_host outlasts_requester runs_scripts refuses_ending_job refuses_without_mpiexec \
    refuses_own_mpi refuses_spawning finds_deadlock_afterwards refuses_after_death; do
    aside $case
done
all_held
