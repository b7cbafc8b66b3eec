#!/bin/bash
# Agents, relays and hosts die at random moments, from the start of the ranks to their finalizing, over TCP and over the
# fabric. SEED repeats the choices, and JOBS says how many jobs there are.
# marks: soak
# seconds: 300
# shellcheck source=tests/survival/lost-hosts.bash
source "$(dirname "$0")/lost-hosts.bash"

make_hosts 5
echo "SEED=$((SEED = ${SEED:-$RANDOM}))"
RANDOM=$SEED

nap() { local delay && printf -v delay 0.%03d $((RANDOM % $1)) && sleep "$delay"; }
has_started() { grep -qs 'starting 10 ranks' err; }

for ((count = 0; count < ${JOBS:-40}; count++)); do
    transports=shm,tcp
    ((RANDOM % 3)) || transports=shm,fabric
    begins env FI_PROVIDER='tcp;ofi_rxm' mpiexec -v --set transports=$transports --set fan_out=$((1 + RANDOM % 2)) \
        -host h1:2,h2:2,h3:2,h4:2,h5:2
    eventually has_started
    spared=(h{1..5})
    for _ in 1 2 3; do
        nap 300
        ((RANDOM % 4)) || touch gate
        host=h$((1 + RANDOM % 5))
        mapfile -t pids < <(pids_on $host mpiexec)
        ((${#pids[@]})) || continue
        if ((RANDOM % 2)); then kill_host $host; else kill -KILL "${pids[RANDOM % ${#pids[@]}]}" 2>/dev/null; fi
        unset "spared[${host#h} - 1]"
    done
    survivors=()
    for index in "${!spared[@]}"; do survivors+=($((2 * index)) $((2 * index + 1))); done
    ends_with "${survivors[@]}"
    eventually has_no_job h{1..5}
done
