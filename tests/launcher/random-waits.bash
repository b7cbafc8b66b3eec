# Compares Tutti's verdicts on random programs with a model's. It follows stuck.bash.
# With `doomed=1`, each job has one more rank, which dies.

# Unfolds the report in the file err into a line for each rank, with its call.
reported_calls() {
    local ranges call range
    sed -nE 's/^  ranks? ([-0-9, ]+) on .* waits? in (MPI_[A-Za-z]+).*/\2 \1/p' err | while read -r call ranges; do
        for range in ${ranges//,/}; do seq -f "%g $call" "${range%-*}" "${range#*-}"; done
    done | sort -n
}

# agrees_on NUMBER [HOST HOST HOST]
agrees_on() {
    local size checks placing=() wanted
    "$PROGRAMS/random_waits" model "$1" >expected || fail "no model of program $1"
    read -r size checks <expected
    size=$((size + ${doomed:-0}))
    wanted=$(tail -n +2 expected)
    (($# == 1)) || placing=(-host "$2:$(((size + 2) / 3)),$3:$(((size + 1) / 3)),$4:$((size / 3))")
    exits $((${#wanted} ? 35 : 0)) mpiexec --timeout 40 --set "check=$checks" "${placing[@]}" -n "$size" \
        "$PROGRAMS/random_waits" run "$1"
    [[ $wanted ]] || has_lines "${doomed:-0}" err || fail "a false alarm in program $1"
    # shellcheck disable=SC2053
    [[ $(reported_calls) == $wanted ]] || fail "in program $1 the model has: $wanted"
    echo "${wanted:+deadlock}" >>../verdicts
}

agrees_in_lane() {
    local number
    for ((number = $1; number < $2; number += lanes)); do agrees_on $number "${@:3}"; done
}

# agrees_with_model FIRST COUNT LANES [HOST HOST HOST]: jobs mostly sleep, so those of several lanes run at once.
agrees_with_model() {
    local first=$((${SEED:-1} * 10000 + $1)) lanes=$3 lane
    for ((lane = 0; lane < lanes; lane++)); do aside agrees_in_lane $((first + lane)) $((first + $2)) "${@:4}"; done
    all_held
    has_lines "$2" verdicts || fail "not all programs have run"
    echo "$(grep -c deadlock verdicts) of $2 programs deadlock"
}
