# What the tests of checkpoints share. A test on several hosts sources tests/hosts/lib.bash first.
# shellcheck source=tests/launcher/lib.bash
[[ -v tree ]] || source "$(dirname "${BASH_SOURCE[0]}")/../launcher/lib.bash"

# shellcheck disable=SC2034
player=$PROGRAMS/player mpi_tests=$BUILD/tests/mpi/standard

# Ranks listen for checkpoints wherever a CRIU is named, and a dry run never starts it.
without_imager() { export TUTTI_CRIU=/bin/false; }

# under_dry_runs COMMAND...: runs an mpiexec, which must succeed, and has its job drained and reconnected at moments
# that $RANDOM chooses. Adds their number to $drains. A dry run may fail only because the job is ending.
# Each further bit of $pause_bits doubles the pauses between them, which are up to 50 ms with 10.
drains=0
under_dry_runs() {
    local -x TUTTI_CRIU=${TUTTI_CRIU:-/bin/false}
    local pause
    start "$@"
    while tutti checkpoint --dry-run --wait 30 "$job" >said 2>&1; do
        drains=$((drains + 1))
        printf -v pause 0.%04d $((RANDOM % (1 << RANDOM % 10 + ${pause_bits:-10} - 10)))
        sleep "$pause"
    done
    grep -qE 'has ended|is ending|you have no job|cannot reach' said || fail "a dry run has failed: $(<said)"
    finishes 0
}

# drain_repeatedly COUNT COMMAND...: runs it again, each time with the next SEED, until it has been drained so often.
drain_repeatedly() {
    local wanted=$((drains + $1)) idle=0 before
    local -x SEED=${SEED:-1}
    while ((drains < wanted)); do
        RANDOM=$SEED before=$drains
        echo "SEED=$SEED ${*:2}"
        under_dry_runs "${@:2}"
        ((drains > before || ++idle < 20)) || fail "the job always ends before it can be drained"
        SEED=$((SEED + 1))
    done
}
