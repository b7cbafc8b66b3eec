# What the tests of restarts share. Source it after launcher/lib.bash or hosts/lib.bash.
# shellcheck source=tests/checkpoint/criu.bash
source "$(dirname "$0")/criu.bash"
need_criu
# shellcheck disable=SC2034
player=$PROGRAMS/player

has_said() { grep -qE -- "$1" err; }
has_waiting() { (($(grep -c 'waiting$' out) == $1)); }

# plays COMMAND... : starts a job of four players, which pass messages before and after they wait for the file go.
plays() {
    rm -f go
    start "$@" ring say waiting await go ring say finished
    eventually has_waiting 4
}

# shellcheck disable=SC2154
stop_into() {
    tutti checkpoint --stop "$job" "$1" >said 2>&1 || fail "no checkpoint: $(<said)"
    finishes 75
}

save_into() { tutti checkpoint "$job" "$1" >said 2>&1 || fail "no checkpoint: $(<said)"; }

has_rejoined() { has_said 'all ranks have rejoined'; } # under -v

finishes_well() {
    touch go
    finishes 0
    [[ $(grep -c 'finished$' out) == 4 ]] || fail "not all ranks have finished"
}

kill_a_rank() { kill -KILL "$(pgrep -n -x player -P "$(pgrep -P "$job" -x mpiexec)")"; }
