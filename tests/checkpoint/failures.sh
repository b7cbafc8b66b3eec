#!/bin/bash
# A checkpoint that fails or is disturbed leaves the job running and the previous checkpoint whole.
# shellcheck source=tests/checkpoint/lib.bash
source "$(dirname "$0")/lib.bash"
# shellcheck source=tests/checkpoint/requests.bash
source "$(dirname "$0")/requests.bash"
# shellcheck source=tests/checkpoint/criu.bash
source "$(dirname "$0")/criu.bash"
need_criu
[[ -v OWN_MOUNTS ]] || OWN_MOUNTS=1 exec unshare --mount bash "$0"

is_as_before() { [[ $(contents disk/saved) == "$before" ]] || fail "the previous checkpoint has changed"; }

one_job_outlasts_all() {
    wrap_criu
    mkdir disk
    mount -t tmpfs none disk
    begin 2 --set stall_time=1
    saves "$job" disk/saved
    before=$(contents disk/saved)

    echo 'exit 1' >before-dump
    is_refused 'rank [01] on .*CRIU' --stop "$job" disk/saved
    # shellcheck disable=SC2016
    echo 'kill -KILL $$' >before-dump
    is_refused 'rank [01] on .*(signal 9|[Kk]illed)' --stop "$job" disk/saved
    is_as_before

    stall_dumps
    ask --stop "$job" disk/saved
    eventually has_lines 2 dumping
    tutti ps "$job" >listed || fail "tutti ps does not work meanwhile"
    eventually grep -q "writing the ranks' images: 0 of 2 done" said
    kill "$asker"
    let_dumps_run
    saves --dry-run "$job"
    is_as_before

    mount -o remount,size=$(($(du -sk disk | cut -f1) + 200))k disk
    is_refused 'on .*([Nn]o space|full)' --stop "$job" disk/saved
    is_as_before
    mount -o remount,ro disk
    is_refused '[Rr]ead-only' --stop "$job" disk/saved
    is_refused 'out/saved' "$job" out/saved
    goes_on_well
}

# A signal that comes meanwhile is neither handled nor imaged.
stops_for_good() {
    wrap_criu
    stall_dumps
    mkdir 'a folder'
    start mpiexec -n 2 bash -c "trap 'echo handler' TERM USR1 EXIT; printf unfinished >&2
        $player say ready await gate & wait; echo after"
    eventually has_lines 2 out
    ask "$job" 'a folder/saved' --stop
    eventually has_lines 2 dumping
    kill -USR1 "$job"
    kill -TERM "$job"
    tutti ps "$job" >listed
    let_dumps_run
    is_answered 0 'and stopped'
    finishes 75
    prints ready ready
    shows 'unfinished' "^tutti: .* tutti restart '$PWD/a folder/saved'\$"
}

is_interrupted() {
    wrap_criu
    stall_dumps
    begin 2
    ask --stop "$job" saved
    eventually has_lines 2 dumping
    kill -INT "$job"
    tutti ps "$job" >listed
    "$1"
    is_answered 1 'is ending|has ended'
    finishes 130
    shows "$2"
}

loses_a_rank() {
    wrap_criu
    stall_dumps
    start mpiexec --set fault_tolerance="$1" -n 2 "$player" say ready await gate say finished
    eventually has_lines 2 out
    ask --stop "$job" saved
    eventually has_lines 2 dumping
    kill -KILL "$(pid_of_rank 1)"
    eventually grep -q 'rank 1 .* was killed' err
    let_dumps_run
    is_answered 1 'rank 1 on .* was killed'
    touch gate
    finishes "$2"
    [[ $(grep -c finished out) == "$3" ]] || fail "not $3 survivors"
}

# The survivors learn of the death once they have rejoined. The script's next program waits for theirs.
loses_a_program() {
    wrap_criu
    stall_dumps
    start mpiexec --set fault_tolerance=true -n 2 sh -c "$PROGRAMS/witness asleep 2; $player ring say again" : \
        -n 1 sh -c "$PROGRAMS/witness asleep; $player ring say again"
    eventually has_lines 3 out
    ask "$job" saved
    eventually has_lines 3 dumping
    kill -KILL "$(pid_of_rank 2)"
    eventually grep -q '^tutti: rank 2' err
    let_dumps_run
    is_answered 1 'rank 2 on'
    touch go
    finishes 0
    prints asleep{,,} {0,1}' survives' again{,,}
}

aside one_job_outlasts_all
aside loses_a_program
aside stops_for_good
aside is_interrupted let_dumps_run 'was ended by signal 2'
aside is_interrupted true 'were being saved'
aside loses_a_rank false 137 0
aside loses_a_rank true 0 1
all_held
