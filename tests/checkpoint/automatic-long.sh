#!/bin/bash
# Periodic checkpoints, the ends after which a job does not restart, and standard input of all kinds.
# marks: soak
# seconds: 180
# shellcheck source=tests/launcher/lib.bash
source "$(dirname "$0")/../launcher/lib.bash"
# shellcheck source=tests/checkpoint/restart.bash
source "$(dirname "$0")/restart.bash"

kill_a_rank() { kill -KILL "$(pgrep -n -x player -P "$(pgrep -P "$job" -x mpiexec)")"; }
has_said_twice() { (($(grep -c -- "$1" err) >= 2)); }
has_not_restarted() { ! has_said 'restarting' || fail "the job has restarted"; }

# A file is in the way at first.
touch saved
plays mpiexec -v --checkpoint saved --checkpoint-interval 1 --restarts 1 -n 4 "$player"
eventually has_said 'a checkpoint has failed, and the job goes on'
rm saved
eventually has_said_twice 'saved the job'
kill_a_rank
eventually has_rejoined
kill_a_rank
finishes 137
err_matches -E 'not restarting the job again'

# What is left is resumed, unless it is damaged.
same=(mpiexec --checkpoint saved -n 4 "$player" ring say waiting await go ring say finished)
touch go
mv saved whole
cp -a whole saved
truncate -s -1 "$(find saved -name 'pages-*' -size +1 | head -n 1)"
exits 1 "${same[@]}"
err_matches -E 'damaged'
[[ ! -s out ]] || fail "a rank of a damaged checkpoint has run"
rm -r saved
mv whole saved
exits 0 "${same[@]}"
prints finished finished finished finished
exits 0 "${same[@]}"
has_waiting 4 || fail "a finished job was resumed"

# ends STATUS SIGNAL STEP...: the job has a checkpoint when it ends so.
ends() {
    rm -rf saved go
    start mpiexec --checkpoint saved --restarts 3 -n 2 "$player" say waiting await go "${@:3}"
    eventually has_waiting 2
    save_into saved
    if [[ $2 ]]; then kill "-$2" "$job"; else touch go; fi
    finishes "$1"
    has_not_restarted
    [[ -d saved ]] || fail "the checkpoint of a failed job is gone"
}
ends 137 '' abort 137
ends 35 '' hang
ends 143 TERM

rm -rf saved
plays mpiexec --checkpoint saved --restarts 1 -n 4 "$player"
kill_a_rank
finishes 137
err_matches -E 'no checkpoint yet'

# A warning that cannot be obeyed.
touch saved
plays mpiexec --checkpoint saved --checkpoint-signal USR1 -n 4 "$player"
kill -USR1 "$job"
eventually has_said 'has failed, and the job goes on'
finishes_well
plays mpiexec --checkpoint saved --checkpoint-signal TERM -n 4 "$player"
kill -TERM "$job"
finishes 143
err_matches -E 'could not be saved'
rm saved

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
seq 100000 >middling
seq 3000000 >long
for file in short middling long; do
    stops_reading $file
    for input in /dev/null $file; do
        exits 0 tutti restart saved <"$input"
        copies_rest_of $file
    done
    # A job that goes on loses nothing either.
    reads_from <(cat $file)
    save_into saved
    touch go
    finishes 0
    grep -v waiting out | cmp - $file || fail "a checkpoint has changed the input"
done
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
