#!/bin/bash
# Standard input from short and long files, pipes and terminals is neither lost nor repeated.
# marks: soak
# seconds: 180
# shellcheck source=tests/launcher/lib.bash
source "$(dirname "$0")/../launcher/lib.bash"
# shellcheck source=tests/checkpoint/restart.bash
source "$(dirname "$0")/restart.bash"

# reads_from FILE OPTION...: stops a job that has copied ten lines.
reader=(mpiexec --checkpoint saved -n 2 "$player" copy 10 say waiting await go copy 99999999)
reads_from() {
    rm -rf saved go
    : >out
    mpiexec "${@:2}" "${reader[@]:1}" <"$1" >out 2>err &
    job=$!
    eventually has_waiting 2
}
stops_reading() { reads_from "$@" && stop_into saved && touch go; }
copies_rest_of() { tail -n +11 "$1" | cmp - out || fail "the input does not go on where it was"; }

seq 2000 >short
seq -f %0100g 6000 >middling
seq -f %0200g 90000 >long
for file in short middling long; do
    stops_reading $file
    for input in /dev/null $file; do
        cp -a saved copy # which the job removes as it finishes
        exits 0 tutti restart copy <"$input"
        copies_rest_of $file
    done
    # A job that goes on loses nothing either.
    reads_from <(cat $file)
    save_into saved
    touch go
    finishes 0
    grep -v waiting out | cmp - $file || fail "a checkpoint has changed the input"
done
stops_reading short
refuses 1 'with another standard input' "${reader[@]}" <middling
exits 0 tutti restart saved <middling
err_matches -E 'standard input is not read'
copies_rest_of short

stops_reading long
echo more >>long
refuses 1 "the file '.*/long' has changed" tutti restart saved

stops_reading <(cat middling)
exits 0 tutti restart saved </dev/null
copies_rest_of middling

stops_reading <(cat long)
exits 0 "${reader[@]}" < <(cat long)
copies_rest_of long

stops_reading middling --stdin all
exits 0 tutti restart saved -output-from 1
copies_rest_of middling

# A pipe that has not ended.
mkfifo pipe
exec {writer}<>pipe
seq 20 >&$writer
stops_reading pipe
exits 0 tutti restart saved < <(seq 21 30)
copies_rest_of <(seq 30)

seq 20 >&$writer
reads_from pipe --restarts 1
save_into saved
echo 21 >&$writer
touch go
eventually grep -qx 21 out
kill_a_rank
finishes 1
err_matches -E 'has read 3 bytes of standard input from a pipe'

# at_terminal COMMAND...: starts it on a terminal of its own, at which $keys types.
mkfifo keyboard
exec {keys}<>keyboard
at_terminal() {
    : >out
    SHELL=/bin/bash script -qec "exec ${*@Q}" /dev/null <keyboard >out 2>err &
    job=$!
}
has_shown_waiting() { (($(grep -c waiting out) == 2)); }
stops_at_terminal() {
    rm -rf saved go
    at_terminal "${reader[@]}"
    seq 12 >&$keys
    eventually has_shown_waiting
    tutti checkpoint --stop "$(pgrep -P "$job")" saved >said 2>&1 || fail "no checkpoint: $(<said)"
    finishes 75
    touch go
}
stops_at_terminal
at_terminal tutti restart saved -l
printf '13\n\4' >&$keys
finishes 0
[[ $(tr -d '\r' <out | sed -n 's/^\[0\] //p' | paste -sd,) == 11,12,13 ]] || fail "typed lines are lost"

# What was typed does not come again, so nothing is skipped for it.
stops_at_terminal
exits 0 "${reader[@]}" < <(seq 13 40)
copies_rest_of <(seq 40)
