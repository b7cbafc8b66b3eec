#!/bin/bash
# Many jobs of programs/turmoil.c, each with its own seed, on one host and on three, and over each transport.
# SEED repeats the choices, and JOBS says how many jobs there are.
# marks: soak
# seconds: 900
# shellcheck source=tests/hosts/lib.bash
source "$(dirname "$0")/../hosts/lib.bash"
# shellcheck source=tests/survival/lib.bash
source "$(dirname "$0")/lib.bash"

make_hosts 3
ways=("--set transports=shm,tcp" "--set transports=tcp --set interfaces=lo" "-host h1:3,h2:2,h3:3")
[[ ! -e $BUILD/tests/shim/libfabric.so.1 ]] ||
    ways+=("--set transports=fabric --set interfaces=lo" "--set transports=shm,fabric -host h1:3,h2:2,h3:3")
export FI_PROVIDER='tcp;ofi_rxm'

first=${SEED:-$RANDOM}
for ((seed = first; seed < first + ${JOBS:-200}; seed++)); do
    RANDOM=$seed
    read -ra options <<<"${ways[seed % ${#ways[@]}]}"
    ranks=$((4 + RANDOM % 5)) victims=$((1 + RANDOM % 3)) threads=$((RANDOM % 3 ? 1 : 3))
    ((RANDOM % 4)) || options+=(--set unexpected_limit=65536)
    echo "SEED=$seed: ${options[*]} -n $ranks turmoil $victims $threads"
    SEED=$seed survives "${options[@]}" -n $ranks "$PROGRAMS/turmoil" $victims $threads
    [[ $(grep -cx ok out) == $((ranks - victims)) ]] || fail "not all survivors have ended well"
done
