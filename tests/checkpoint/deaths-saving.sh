#!/bin/bash
# A rank, an agent or the root is killed at a random moment of saves that follow one another. Nothing hangs or stays
# behind, and the folder always restarts.
# marks: soak
# seconds: 600
# shellcheck source=tests/checkpoint/lib.bash
source "$(dirname "$0")/lib.bash"
# shellcheck source=tests/checkpoint/requests.bash
source "$(dirname "$0")/requests.bash"
# shellcheck source=tests/checkpoint/criu.bash
source "$(dirname "$0")/criu.bash"
need_criu

for ((seed = ${SEED:-1}, end = seed + ${JOBS:-30}; seed < end; seed++)); do
    echo "SEED=$seed"
    RANDOM=$seed
    rm -rf saved
    begin 2
    pgrep -P "$job" >pids && pid_of_rank 0 >>pids && pid_of_rank 1 >>pids && echo "$job" >>pids
    saves "$job" saved
    while tutti checkpoint "$job" saved >said 2>&1; do true; done &
    printf -v pause 0.%03d $((RANDOM % 600))
    sleep "$pause"
    kill -KILL "$(sed -n $((seed % 4 + 1))p pids)"
    wait 2>/dev/null
    eventually all_are Z
    touch gate
    exits 0 tutti restart saved
    prints finished finished
done
