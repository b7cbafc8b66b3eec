#!/bin/bash
# Slow saves and restarts show their progress and raise no alarm, and the monitors work after them.
# marks: soak
# shellcheck source=tests/checkpoint/lib.bash
source "$(dirname "$0")/lib.bash"
# shellcheck source=tests/checkpoint/requests.bash
source "$(dirname "$0")/requests.bash"
# shellcheck source=tests/checkpoint/criu.bash
source "$(dirname "$0")/criu.bash"
need_criu

# Each rank stands stopped and waiting for several times what a report takes.
raises_no_alarm() {
    wrap_criu
    # shellcheck disable=SC2016
    echo 'mkdir first 2>/dev/null && sleep 4' >before-dump
    start mpiexec --set stall_time=3 -n 2 "$player" say ready ring : -n 1 "$player" say ready await gate ring
    eventually has_lines 3 out
    saves "$job" saved
    has_said "writing the ranks' images: 2 of 3 done"
    touch gate
    finishes 0
    has_lines 0 err || fail "a false alarm"
}

finds_deadlock_after_restart() {
    wrap_criu
    sed -i '2i [[ " $* " != *" restore "* ]] || sleep 2' wrapped-criu
    start mpiexec -n 2 "$player" say ready hang : -n 1 "$player" say ready await gate hang
    eventually has_lines 3 out
    eventually eval "tutti ps $job | grep -q waiting"
    saves --stop "$job" saved
    finishes 75
    start tutti restart saved
    saves --dry-run "$job"
    has_said 'waiting for the restart'
    touch gate
    finishes 35
    shows 'restoring the ranks; waiting for' 'deadlock: every rank waits' 'MPI_Probe'
}

reports_stopped_rank_afterwards() {
    begin 2 --set stall_time=1
    saves "$job" saved
    kill -STOP "$(pid_of_rank 1)"
    eventually grep -q 'rank 1 .* is stopped by a signal' err
    kill -TERM "$job"
    kill -CONT "$job"
    finishes 143
}

times_out_meanwhile() {
    wrap_criu
    stall_dumps
    begin 2 --timeout 5
    is_refused 'is ending|has ended' --stop "$job" saved
    finishes 110
}

outlasts_hung_criu() {
    wrap_criu
    # shellcheck disable=SC2016
    echo '[[ $* =~ --images-dir=([^ ]*) ]] && truncate -s 3M "${BASH_REMATCH[1]}/pages"; sleep 1000' >before-dump
    begin 2
    "$1"
    : >before-dump
    saves "$job" saved
    goes_on_well
}

waits_in_vain() { is_refused 'rank [01] on .* CRIU has written nothing for 10 s' --stop --wait 1 "$job" saved; }

cancels() {
    ask --stop "$job" saved
    eventually grep -q '0 of 2 done, 6 MiB so far' said
    kill "$asker"
}

is_suspended_meanwhile() {
    wrap_criu
    stall_dumps
    begin 2
    ask "$job" saved
    eventually has_lines 2 dumping
    kill -TSTP "$job"
    eventually is_in_state T "$job"
    let_dumps_run
    sleep 1
    kill -CONT "$job"
    is_answered 0
    goes_on_well
}

# The ranks are stopped with their pipes full, and the restart continues each count where it was.
loses_no_output() {
    mkfifo pipe
    # shellcheck disable=SC2016
    mpiexec -n 2 sh -c '"$0" await gate & seq -f "$TUTTI_RANK %.0f" 300000; wait' "$player" >pipe 2>err &
    job=$!
    exec 3<pipe
    saves --stop "$job" saved
    cat <&3 >all
    finishes 75
    touch gate
    exits 0 tutti restart saved
    (($(wc -l <all) < 600000)) || fail "the output was not held up"
    [[ $(cat all out | tr -d '\n' | wc -c) == $((2 * $(seq -f '0 %.0f' 300000 | tr -d '\n' | wc -c))) ]] ||
        fail "output is lost or repeated"
}

for case in raises_no_alarm finds_deadlock_after_restart reports_stopped_rank_afterwards times_out_meanwhile \
    is_suspended_meanwhile loses_no_output; do
    aside $case
done
aside outlasts_hung_criu waits_in_vain
aside outlasts_hung_criu cancels
all_held
