#!/bin/bash
# A restarted job keeps its options and its unread input, and options that cannot apply are refused.
# shellcheck source=tests/launcher/lib.bash
source "$(dirname "$0")/../launcher/lib.bash"
# shellcheck source=tests/checkpoint/restart.bash
source "$(dirname "$0")/restart.bash"

refuses 1 'needs the checkpoint' tutti restart -host a
refuses 1 'nowhere' tutti restart nowhere
refuses 1 'need a folder' mpiexec --restarts 1 true
refuses 1 'takes a signal' mpiexec --checkpoint saved --checkpoint-signal KILL true

# Two programs, and input that lies in the rank, in its pipe, in the agent and in the file.
seq -f %0100g 6000 >numbers
steps=(share 2 copy 1000 say waiting await go copy 999999 ring)
launch() { mpiexec --report -l --output-filename logs -n 1 "$player" "${steps[@]}" : -n 3 "$player" "${steps[@]}" <numbers; }
start launch
eventually has_waiting 4
tutti checkpoint --stop "$(pgrep -P "$job" -x mpiexec)" saved >said 2>&1 || fail "no checkpoint: $(<said)"
finishes 75

refuses 1 'has 4 ranks, and cannot go on with 3' tutti restart saved -n 3
refuses 1 "'solver' has no place" tutti restart saved solver
refuses 1 '-wdir cannot apply' tutti restart saved -wdir /
refuses 1 '--stdin cannot apply' tutti restart saved --stdin all
refuses 1 'have the setting check=false' tutti restart saved --check
refuses 1 'ranks 2, 3 share the memory of a window' tutti restart saved -host a.invalid:3,b.invalid:1 --dry-run

moves() {
    exits 0 tutti restart saved --dry-run "${@:2}"
    [[ $(sed -E 's/^ranks? //; s/ on / /; s/(.invalid)?: .*//' out | paste -sd,) == "$1" ]] || fail "not '$1' from: ${*:2}"
}
moves '0 localhost,1-3 localhost' -n 4
moves '0 a,1 a,2-3 b' -host a.invalid:3,b.invalid:3
moves '0 a,1 a,2-3 b' -host a.invalid,b.invalid,c.invalid,d.invalid

touch go
mkdir elsewhere
(cd elsewhere && tutti restart ../saved </dev/null >../out 2>../err) || fail "the restart has failed"
cmp <(sed -n 's/^\[0\] //p' out) <(tail -n +1001 numbers) || fail "the input does not go on where it was"
cmp <(sed -n 's/^\[0\] \([0-9]\)/\1/p' logs/1/rank.0/stdout) numbers || fail "the output file is not continued"
err_matches -E 'MPI_Sendrecv_replace'
