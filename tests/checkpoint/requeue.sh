#!/bin/bash
# Under Slurm, the manual's script is warned, saved, requeued and finished, however the warning comes.
# marks: soak
# seconds: 300
# shellcheck source=tests/hosts/lib.bash
source "$(dirname "$0")/../hosts/lib.bash"
# shellcheck source=tests/hosts/slurm.bash
source "$(dirname "$0")/../hosts/slurm.bash"
# shellcheck source=tests/checkpoint/restart.bash
source "$(dirname "$0")/restart.bash"
make_hosts 3
SLURM_OPTIONS=RequeueExit=75 start_slurm

printf '%s\n' '#!/bin/sh' "exec $player ring say waiting await go ring say finished" >solver
chmod +x solver
sed -n '/^#!\/bin\/sh/,/^exec mpiexec/p' "$SOURCE/docs/checkpoints.md" >script

is_in() { [[ $(scontrol show job "$id") == *JobState=$1* ]]; }

# outlasts SCRIPT COMMAND...: the command, with the job's id, gives the warning.
outlasts() {
    rm -f go
    : >out
    : >err
    id=$(sbatch --parsable --output=out --error=err --exclude=h3 "$1") || fail "sbatch has failed"
    eventually has_waiting 4
    "${@:2}" "$id"
    eventually is_in PENDING
    err_matches -E 'saving the job'
    touch go
    # Slurm would wait for two minutes. It refuses a credential from the second in which it revoked the last one.
    scontrol update "JobId=$id" StartTime=now+2 ExcNodeList=h1
    await_slurm is_in COMPLETED
    err_matches -E 'resuming the job'
    prints waiting waiting waiting waiting finished finished finished finished
    [[ ! -e saved ]] || fail "the checkpoint of a finished job is left"
}

warn_batch() { scancel --batch --signal=USR1 "$1"; }
warn_steps() { scancel --signal=USR1 "$1"; }
outlasts script warn_batch
outlasts script warn_steps
sed 's/signal USR1/signal TERM/' script >preempted
outlasts preempted scontrol requeue

# Without hosts, a restart takes the allocation. It outlasts the loss of one of those.
plays mpiexec -host h1:2,h2:2 -n 4 "$player"
stop_into saved
start salloc --quiet --no-kill --nodelist=h2,h3 --ntasks-per-node=2 tutti restart saved -v --restarts 1
eventually has_rejoined
[[ $(pids_on h2 player | wc -l),$(pids_on h3 player | wc -l) == 2,2 ]] || fail "the ranks are not in the allocation"
kill -KILL "$(agent_on h3)"
eventually has_said 'restarting the job .*without h3'
finishes_well
