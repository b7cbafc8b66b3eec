#!/bin/bash
# examples/resilient_heat.c ends with the answer of an undisturbed run, whichever ranks die and whenever.
# marks: large
# shellcheck source=tests/survival/lib.bash
source "$(dirname "$0")/lib.bash"

RANDOM=${SEED:=$RANDOM}
echo "SEED=$SEED"
ln -s "$BUILD/tests/examples/resilient_heat" solver
solver=("$PWD/solver" 41 2025)

exits 0 mpiexec -n 1 "${solver[@]}"
answer=$(<out)
has_answer() { [[ $(grep checksum out | sort -u) == "$answer" ]] || fail "the answer is not: $answer"; }

survives -n 5 "${solver[@]}" 0 2
has_answer
names_dead 0 2
grep -q 'from step 10[05]0\.' out || fail "the copies were not used"

# Rank 2 has the only copy of rank 1.
survives -n 4 "${solver[@]}" 1 2
has_answer

# Replacements may be hit too, also while they start.
kill_one() {
    local pids
    mapfile -t pids < <(pgrep -f "^${solver[0]}")
    ((${#pids[@]} == 0)) || kill -KILL "${pids[RANDOM % ${#pids[@]}]}" 2>/dev/null
}

for ((turn = 0; turn < ${JOBS:-3}; turn++)); do
    start mpiexec --with-ft ulfm --timeout 30 -n 5 "${solver[@]}"
    until pgrep -f "^${solver[0]}" >/dev/null || [[ -s out ]]; do :; done
    for _ in 1 2 3; do
        sleep "0.0$((RANDOM % 3))$((RANDOM % 10))"
        kill_one
    done
    finishes 0
    has_answer
done
