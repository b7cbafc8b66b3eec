# Runs programs/laggard.c. Source it after lib.bash.

# shellcheck disable=SC2154
has_asked() { [[ -e ask.$1 ]] || ! kill -0 "$job" 2>/dev/null; }

# with_laggards COUNT ACTION OPTION...: runs the action at each of so many moments when ranks wait for others.
with_laggards() {
    local number
    echo "SEED=$SEED ${*:3}"
    rm -f ask.* done.*
    start mpiexec "${@:3}" "$PROGRAMS/laggard" "$1"
    for ((number = 1; number <= $1; number++)); do
        eventually has_asked $number
        "$2"
        touch done.$number
    done
    finishes 0
}

dry_run() { tutti checkpoint --dry-run --wait 20 "$job" >said 2>&1 || fail "a dry run has failed: $(<said)"; }
