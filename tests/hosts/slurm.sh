#!/bin/bash
# mpiexec inside the allocations of a real Slurm.
# seconds: 120
# marks: large
# shellcheck disable=SC2016
# shellcheck source=tests/hosts/lib.bash
source "$(dirname "$0")/lib.bash"
# shellcheck source=tests/hosts/slurm.bash
source "$(dirname "$0")/slurm.bash"
export player spawner=$PROGRAMS/spawner

make_hosts 3
start_slurm

submit() { rm -f out err && touch out && job_id=$(sbatch --parsable -o out -e err "$@"); }
has_ended() { [[ ! $(squeue --noheader) ]]; }
cpus='sed -n "s/Cpus_allowed_list:\t/$(hostname) /p" /proc/self/status'

# From the login host. The options that srun takes from variables are not for the agents.
SLURM_LABELIO=1 SLURM_EXACT=1 SRUN_CPUS_PER_TASK=1 exits 0 allocate -w 'h[1-3]' -n 5 \
    mpiexec sh -c 'echo $TUTTI_RANK $(hostname) $SLURMD_NODENAME'
prints '0 h1 h1' '1 h1 h1' '2 h2 h2' '3 h2 h2' '4 h3 h3'
TUTTI_FAN_OUT=1 exits 0 allocate -N 3 -n 3 mpiexec "$player" ring exchange 2 100000
head -c 1000000 /dev/urandom >bytes
exits 0 allocate -n 1 mpiexec cat <bytes
cmp bytes out || fail "the bytes have changed on their way"

# Slurm's own streams are plain. Neither the environment nor a server's key goes there.
watched launches_secrets allocate -w h1,h2 -n 2 ./with-secrets mpiexec --set fan_out=1
hides secret-
watched launches_secrets allocate -w h1,h2 -n 2 ./with-secrets mpiexec --set fan_out=1 --set encrypt=false
shows secret-{value,input,1-output,2-output}

# What ranks take from their own host, and what an agent needs, does go there.
XDG_RUNTIME_DIR=/a SSH_AUTH_SOCK=/b LD_LIBRARY_PATH=/c,d exits 0 allocate -w h1 -n 1 mpiexec \
    sh -c 'echo $XDG_RUNTIME_DIR $SSH_AUTH_SOCK; grep -z ^LD_LIBRARY_PATH /proc/$PPID/environ | tr "\0" "\n"'
prints '/a /b' LD_LIBRARY_PATH=/c,d

# An agent has all of the job's CPUs on its host and no others, also on mpiexec's own host.
exits 0 allocate -w h1 -n 1 -c 2 srun sh -c "$cpus"
both=$(<out)
exits 0 allocate -w h1 -n 1 -c 2 mpiexec sh -c "$cpus"
prints "$both"
exits 0 on h1 timeout 30 salloc --quiet -w h1 -n 1 sh -c 'srun sh -c "$0"; mpiexec sh -c "$0"' "$cpus"
[[ $(uniq -c out) =~ ^\ *2\ h1 ]] || fail "the ranks do not have the job's CPUs"

# A step has its own hosts, but the interactive one has the job's.
exits 0 allocate -w h1,h2 -n 4 srun -N 1 -n 1 -w h2 mpiexec hostname
prints h2
exits 0 allocate -w h1,h2 -n 2 srun --interactive --preserve-env mpiexec hostname
prints h1 h2

submit -w h1,h2 -n 4 <<'END'
#!/bin/sh -e
mpiexec "$player" ring say all
mpiexec -host h2 hostname
mpiexec -ppn 1 sh -c 'echo $SLURM_STEP_ID $SLURM_STEP_NODELIST'
A=1 B=2 mpiexec -ppn 1 -envlist B /bin/sh -c 'echo $A$B $SLURMD_NODENAME'
mpiexec -n 1 "$spawner" 3 - "$spawner" leave 'echo child $(hostname)'
"$spawner" 2 - "$spawner" leave 'touch lone-$(hostname)'
mpiexec -host h3 true || mpiexec -n 3 sh -c 'exit $((TUTTI_RANK == 2 ? 7 : 0))' || echo status $?
END
eventually has_ended
prints all all all all h2 h2 '2 h[1-2]' '2 h[1-2]' '2 h1' '2 h2' 'child h1' 'child h2' 'child h2' 'status 7'
[[ $(echo lone-*) == 'lone-h1 lone-h2' ]] || fail "a lone process does not spawn into the allocation"
mentions 'has not given h3 to this job'

# A warning reaches each rank once, a suspension is survived, and a cancelled job has time for its handlers.
submit -w h1,h2 -n 2 <<'END'
#!/bin/sh
exec mpiexec bash -c 'trap "echo warned" USR1; trap "sleep 0.3; touch saved-$TUTTI_RANK; exit" TERM
    "$player" say ready await go ring say met await never & while :; do wait; done'
END
eventually has_lines 2 out
{ pids_on h1 player && pids_on h2 player; } >pids
scontrol suspend "$job_id"
eventually all_are T
scontrol resume "$job_id"
touch go
eventually has_lines 4 out
scancel --batch --signal=USR1 "$job_id"
eventually has_lines 6 out
scancel "$job_id"
eventually has_ended
prints ready ready met met warned warned
[[ $(echo saved-*) == 'saved-0 saved-1' ]] || fail "a handler was cut short: $(echo saved-*)"
eventually nothing_runs

# A host is named if its task does not start, or dies. Here h2 lacks the installation.
mkdir -p own/bin
ln -s "$tree/bin/mpiexec" own/bin
on h2 mount -t tmpfs none "$PWD/own"
fails salloc --quiet -N 3 mpiexec --prefix "$PWD/own" true
mentions '^tutti: cannot start the job on h2' 'No such file'
start allocate -N 3 -n 3 mpiexec --set fan_out=1 "$player" say ready await never
eventually has_lines 3 out
kill -KILL "$(agent_on h3)"
finishes 1
mentions '^tutti: lost h3'
eventually nothing_runs

# The tasks need no home folder, and no ports but those of the setting. The login host calls only fan_out of them.
firewall h3 'ip saddr 192.0.2.254 tcp dport != 6818 tcp flags == syn reject' \
    'ip6 saddr 2001:db8::254 tcp dport != 6818 tcp flags == syn reject'
firewall h2 'tcp dport != { 6818, 7000 } tcp flags == syn reject'
on h2 mount -t tmpfs -o ro none "$HOME"
exits 0 allocate -w h2,h3 -n 2 mpiexec --set fan_out=1 --set ports=7000 "$player" ring say met
prints met met
fails salloc --quiet -w h1,h2 -n 2 mpiexec true
mentions '^tutti: cannot start the job on h2: cannot connect' 'ports='
eventually nothing_runs
on h2 umount "$HOME"
firewall h2
firewall h3

# From 23.11 on, srun knows of launchers. This one stands in for that, and also calls h2's task first, with a wrong key.
mkdir new
cat >new/srun <<'END'
#!/bin/bash
[[ $1 != --version ]] || exec echo slurm 23.11.0
[[ $1 == --external-launcher ]] || exit 1
srun "${@:2}" | while read -r mark node address port key; do
    head -c 64 /dev/zero | mpiexec --slurm-dial --agent "$address" "$port" "$key" 2>refusal
    echo "$mark $node $address $port $key"
done
END
chmod +x new/srun
exits 0 allocate -w h2 mpiexec --set "remote_command=$PWD/new/srun" -n 1 hostname
prints h2
grep -q 'cannot connect to its task' refusal || fail "a wrong key was taken"

(($(logins h1) + $(logins h2) + $(logins h3) == 0)) || fail "ssh was used"
exits 0 allocate -w h1,h2 -n 2 mpiexec -launcher ssh hostname
prints h1 h2
(($(logins h2) == 1)) || fail "ssh was not used"
