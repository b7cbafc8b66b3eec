#!/bin/bash
# A rank is killed at a random moment of dry runs that follow one another. Neither the job nor the request may hang.
# shellcheck source=tests/checkpoint/lib.bash
source "$(dirname "$0")/lib.bash"
# shellcheck source=tests/checkpoint/requests.bash
source "$(dirname "$0")/requests.bash"
without_imager

# The survivors hear of a program that has died just before it would park, although its script goes on.
start mpiexec --set fault_tolerance=true -n 2 sh -c "$PROGRAMS/witness asleep 2; $player ring say again" : \
    -n 1 sh -c "$PROGRAMS/dies_parking $PROGRAMS/witness asleep
        until [ -e late ]; do sleep 0.02; done; $player ring say again"
eventually has_lines 3 out
is_refused 'rank 2 on' --dry-run "$job"
touch go
eventually grep -q '0 survives' out
eventually grep -q '1 survives' out
touch late
finishes 0
prints asleep{,,} {0,1}' survives' again{,,}
[[ $(grep -c '^tutti: ' err) == 1 ]] || fail "not exactly one message"

for ((seed = ${SEED:-1}, end = seed + 4 * ${SCALE:-1}; seed < end; seed++)); do
    RANDOM=$seed options=() script=() status=137
    ((seed % 2)) || options=(--set fault_tolerance=true) status=0
    ((RANDOM % 2)) || options+=(--set transports=tcp --set interfaces=lo)
    # shellcheck disable=SC2016
    ((seed / 2 % 2)) || script=(sh -c '"$@" || exit' -)
    echo "SEED=$seed ${options[*]} ${script[*]}"
    rm -f gate
    start mpiexec "${options[@]}" -n 3 "${script[@]}" "$player" ring say ready await gate
    eventually has_lines 3 out
    victim=$(pid_of_rank $((RANDOM % 3)))
    for asker in 1 2; do # one waits in the queue, so that there is no gap between them
        while tutti checkpoint --dry-run "$job" >said$asker 2>&1; do touch drained$seed; done &
    done
    eventually test -e drained$seed
    sleep 0.00$((RANDOM % 10))$((RANDOM % 10))
    kill -KILL "$victim"
    eventually grep -q '^tutti: rank' err
    touch gate
    finishes $status
    wait
    cat said1 said2 >said
    has_said 'has died|was killed|has ended|is ending|no job'
    [[ $(grep -c '^tutti: ' err) == 1 ]] || fail "not exactly one message"
done
