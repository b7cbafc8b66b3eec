# What the tests of windows, files and spawns share. It follows lib.bash.

# leaves SURVIVORS RANKS PROGRAM ARGUMENT...: a failed check ends only its rank, so the survivors are counted.
leaves() {
    survives -n "$2" "$PROGRAMS/$3" "${@:4}"
    ! grep -q 'SEED=' err || fail "a check has failed"
    [[ $(grep -c '^survived' out) == "$1" ]] || fail "not $1 survivors, with SEED=${SEED:-1}"
}

# with_seeds COUNT COMMAND...: runs it so often, times SCALE, with successive seeds, over shared memory and TCP in turns.
with_seeds() {
    local first=${SEED:-1} seed
    for ((seed = first; seed < first + $1 * ${SCALE:-1}; seed++)); do
        if ((seed % 2)); then
            SEED=$seed "${@:2}"
        else
            SEED=$seed TUTTI_TRANSPORTS=tcp TUTTI_INTERFACES=lo "${@:2}"
        fi
    done
}
