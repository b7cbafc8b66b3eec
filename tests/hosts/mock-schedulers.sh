#!/bin/bash
# PBS, Torque and LSF, as their manuals describe them: the variables, the files, and commands that stand in for theirs.
# marks: large
# shellcheck disable=SC2016
# shellcheck source=tests/hosts/lib.bash
source "$(dirname "$0")/lib.bash"

make_hosts 3
mkdir bin
PATH=$PWD/bin:$PATH

# A task has no input, writes to the job's error file, and runs without a shell unless blaunch starts it.
cat >bin/pbs_tmrsh <<END
#!/bin/bash
case \${0##*/} in
pbsdsh) [[ \$1 == -h ]] && shift || exit 255 ;;
blaunch) [[ \$1 == -n ]] && set -- "\$2" sh -c "\${*:3}" || exit 255 ;;
esac
echo "\${0##*/} \$1" >>$PWD/tasks
[[ ! -v BEFORE ]] || eval "\$BEFORE"
ssh -n "\$1" "\$(printf '%q ' env PBS_NODENUM="\$1" "\${@:2}")" >>$PWD/job-errors 2>&1
END
chmod +x bin/pbs_tmrsh
ln -s pbs_tmrsh bin/pbsdsh
ln -s pbs_tmrsh bin/blaunch

printf '%s\n' head h1 h1 h2 >nodes
pbs=(env PBS_JOBID=1.head "PBS_NODEFILE=$PWD/nodes" PBS_NODENUM=0)
has_no_ticket() { [[ ! $(compgen -G "$HOME/.tutti-*") ]]; }

# runs_through COMMAND PREFIX...
runs_through() {
    rm -f tasks
    exits 0 timeout 30 "${@:2}" mpiexec "$player" ring exchange 2 100000 say met
    prints met met met met
    [[ $(sort tasks | paste -sd,) == "$1 h1,$1 h2" ]] || fail "these tasks were started: $(<tasks)"
    eventually has_no_ticket
}
runs_through pbs_tmrsh "${pbs[@]}"
runs_through pbsdsh "${pbs[@]}" PBS_VERSION=TORQUE-6.0.2
runs_through blaunch env LSB_JOBID=1 'LSB_MCPU_HOSTS=head 1 h1 2 h2 1 '

exits 0 timeout 30 "${pbs[@]}" mpiexec --set fan_out=1 sh -c 'echo $(hostname) $PBS_NODENUM'
prints 'head 0' 'h1 h1' 'h1 h1' 'h2 h2'
head -c 1000000 /dev/urandom >bytes
exits 0 timeout 30 "${pbs[@]}" mpiexec -host h2 cat <bytes
cmp bytes out || fail "the bytes have changed on their way"

watched launches_secrets timeout 30 "${pbs[@]}" ./with-secrets mpiexec -host h1,h2 -n 2 --set fan_out=1
hides secret-
watched launches_secrets timeout 30 "${pbs[@]}" ./with-secrets mpiexec -host h1,h2 -n 2 --set fan_out=1 --set encrypt=false
shows secret-{value,input,1-output,2-output}

# The ticket leads to a relay, which changes a byte of what comes from one side.
export TAP=$SOURCE/tests/hosts/tap.py
for side in caller callee; do
    BEFORE='port=$(head -z -n 2 ~/${*: -1} | tail -z -n 1 | tr -d "\0")
        sed -i "s/$port/$(python3 "$TAP" relay $port change '$side' 2>/dev/null)/" ~/${*: -1}' \
        fails "${pbs[@]}" mpiexec -host h2 -n 1 head -c 1000 /dev/zero
    mentions h2
    cat err job-errors | grep -q 'connection with 192.0.2.* failed authentication' || fail "nobody has named the cause"
    rm job-errors
done

# A caller with another key is turned away, and the right one is still served.
export BEFORE='cp ~/${*: -1} ~/wrong; truncate -s -17 ~/wrong; truncate -s +17 ~/wrong; mpiexec --agent wrong 2>refusal'
exits 0 timeout 30 "${pbs[@]}" mpiexec -host h2 hostname
prints h2
grep -q 'cannot call mpiexec on head' refusal || fail "a wrong key was taken"
# Nor do callers who say nothing hold it up.
BEFORE='port=$(head -z -n 2 ~/${*: -1} | tail -z -n 1 | tr -d "\0"); exec 7<>/dev/tcp/head/$port 8<>/dev/tcp/head/$port || exit' \
    exits 0 timeout 30 "${pbs[@]}" mpiexec --set launch_timeout=15 -host h2 hostname
prints h2
BEFORE='rm ~/${*: -1}' fails "${pbs[@]}" mpiexec -host h2 true
mentions 'cannot start the job on h2' 'home folder' 'remote_command=ssh'
grep -q 'must share the home folder' job-errors || fail "the agent has not said why it ended"
BEFORE='sleep 30' fails "${pbs[@]}" mpiexec --set launch_timeout=1 -host h2 true
mentions 'no agent has answered'
eventually has_no_ticket
unset BEFORE

start "${pbs[@]}" mpiexec "$player" say ready await never
eventually has_lines 4 out
kill -KILL $job
finishes 137
eventually nothing_runs
