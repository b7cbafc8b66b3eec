#!/bin/bash
# Periodic checkpoints, failed ones, and the ends after which a job does not restart.
# marks: soak
# seconds: 180
# shellcheck source=tests/launcher/lib.bash
source "$(dirname "$0")/../launcher/lib.bash"
# shellcheck source=tests/checkpoint/restart.bash
source "$(dirname "$0")/restart.bash"

has_said_twice() { (($(grep -c -- "$1" err) >= 2)); }
has_not_restarted() { ! has_said 'restarting' || fail "the job has restarted"; }

# A file is in the way at first.
touch saved
plays mpiexec -v --checkpoint saved --checkpoint-interval 1 --restarts 1 -n 4 "$player"
eventually has_said 'a checkpoint has failed, and the job goes on'
rm saved
eventually has_said_twice 'saved the job'
mkdir second
(cd second && refuses 1 'is still running' mpiexec --checkpoint ../saved -n 4 "$player" hang) || exit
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

# The scheduler's SIGTERM, to every process, comes during the save. In a stopped rank it is still pending in the image.
mkfifo gate
cat >late-criu <<END
#!/bin/sh
case " \$* " in *" dump "*) : <$PWD/gate ;; esac
exec criu "\$@"
END
chmod +x late-criu
plays mpiexec --set "criu=$PWD/late-criu" --checkpoint saved --checkpoint-signal USR1 -n 4 "$player"
agent=$(pgrep -P "$job" -x mpiexec)
pgrep -P "$agent" -x player >pids
kill -USR1 "$job"
eventually pgrep -P "$agent" -x late-criu >/dev/null
mapfile -t ranks <pids
kill -STOP "${ranks[0]}"
eventually is_in_state T "${ranks[0]}"
kill -TERM "$job" "${ranks[@]}"
exec {gate}<>gate
finishes 75
start tutti restart saved --set criu=criu
finishes_well
exec {gate}>&-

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

# A program under a script is lost. The ranks keep their own binding, and a deadlock is still found.
printf '%s\n' 'rank 0=localhost slot=0' 'rank 1=localhost slot=0' >ranks
rm -f go
# shellcheck disable=SC2016
start mpiexec --checkpoint saved --restarts 1 --rankfile ranks sh -c '"$@"; exit' sh "$player" say waiting await go hang
eventually has_waiting 2
stop_into saved
start tutti restart saved -v --report-bindings
eventually has_rejoined
[[ $(grep -cE 'rank [01] on .* cores? 0\b' err) == 2 ]] || fail "the ranks are not bound as they were"
kill -KILL "$(pgrep -n -x player -P "$(pgrep -d, -P "$(pgrep -d, -P "$job")")")"
eventually has_said 'restarting the job'
touch go
finishes 35
