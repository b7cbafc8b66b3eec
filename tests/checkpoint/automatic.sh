#!/bin/bash
# mpiexec saves a job on a signal, resumes it by the same command line, and restarts it after a loss.
# shellcheck source=tests/launcher/lib.bash
source "$(dirname "$0")/../launcher/lib.bash"
# shellcheck source=tests/checkpoint/restart.bash
source "$(dirname "$0")/restart.bash"

command=(mpiexec -v --checkpoint saved --checkpoint-signal TERM --restarts 1 -n 4 "$player")
steps=(ring say waiting await go ring say finished)

# A folder that will not do is named at the start.
mkdir -m 777 public
touch public/file
refuses 0 'cannot be saved: .*public/file/saved/.*Not a directory' mpiexec --checkpoint public/file/saved -n 1 true
refuses 0 'cannot be saved: another user owns or can write' mpiexec --checkpoint public -n 1 true
exits 0 mpiexec --checkpoint public/new//saved/ -n 1 true
[[ ! -s err && ! -e public/new ]] || fail "a good folder is faulted, or made too soon"

# As a scheduler does it: to every process, and twice.
plays "${command[@]}"
agent=$(pgrep -P "$job")
mapfile -t ranks < <(pgrep -P "$agent")
kill -TERM "${ranks[@]}" "$agent" "$job"
kill -TERM "$job"
finishes 75

refuses 1 'another job: .-n 4 .* say finished' "${command[@]}" "${steps[@]}" ring
refuses 1 'another job' "${command[@]/#4/3}" "${steps[@]}"
mkdir elsewhere
refuses 1 'another job' env -C elsewhere "${command[@]/#saved/../saved}" "${steps[@]}"

start "${command[@]}" "${steps[@]}"
eventually has_rejoined
err_matches -E 'resuming the job from its checkpoint'
kill_a_rank
eventually has_said 'restarting the job .*1 of at most 1'
finishes_well
prints finished finished finished finished
[[ ! -e saved ]] || fail "the checkpoint of a finished job is left"
