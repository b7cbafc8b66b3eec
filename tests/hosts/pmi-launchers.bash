# What must hold under every other launcher. It follows lib.bash. LAUNCH starts four ranks, two on h1 and two on h2.
actor=$PROGRAMS/actor
lodger=$PROGRAMS/lodger

# shellcheck disable=SC2009
no_rank_runs() { ! ps -e -o state=,comm= | grep -qxE '[^Z] (actor|lodger|player)'; }

# ends_with PATTERN COMMAND...: the job fails, all its ranks end, and Tutti's one message matches.
ends_with() {
    fails "${@:2}"
    mentions "^tutti: $1"
    eventually no_rank_runs
}

# runs_under UNIVERSE_SIZE LAUNCH...
runs_under() {
    exits 0 "${@:2}" "$lodger" facts
    prints {0..3}" of 4 app 0 universe $1 sharers 2"
    shift
    ! grep -q '^tutti: ' err || fail "a good run has printed a message"
    exits 0 "$@" "$lodger" sessions
    prints 'met '{4,4,4,4}
    exits 0 "$@" "$actor" 3 system "'$actor' && mpiexec -host \$(hostname):2 -n 2 '$actor'"
    prints {0..3}' of 4' '0 of 1' {0,1}' of 2'
    ends_with 'rank 3 on h2: MPI_Abort .* code 7' "$@" "$actor" 3 abort 7
    exits 0 "$@" sh -c "TUTTI_CHECK=strict '$PROGRAMS/mistakes' leak-and-fork; echo \$?"
    prints 71{,,,}
    [[ $(grep -c 'rank [0-3]: MPI_Type_dup at mistakes.c:' err) == 4 ]] || fail "not each rank has named its leak"
}

# refuses_second_program LAUNCH...: the script goes on, so that the launcher has no cause to drop any output.
refuses_second_program() {
    exits 0 timeout 15 "$@" sh -c "'$PROGRAMS/player' ring say met && ! '$actor'"
    prints met{,,,}
    [[ $(grep -c '^tutti: .*PMIx serves one MPI program for each rank' err) == 4 ]] || fail "not each rank has said why"
}

# also_runs_under LAUNCH...: what depends less on the launcher.
also_runs_under() {
    exits 0 "$@" "$PROGRAMS/player" exchange 3 100000
    exits 0 "$@" "$PROGRAMS/spawner" 2 - "$PROGRAMS/spawner" leave
    exits 0 "$@" "$lodger" names
    grep -q 'a name reaches other hosts only with .tutti server' out || fail "a look-up does not say why it fails"
    ends_with 'rank . on h.: MPI_Abort .* code 5' "$@" "$lodger" aborts
    ends_with 'rank 2 on h2: exited with status 0 without calling MPI_Finalize' "$@" "$actor" 2 exit 0
    ends_with "rank 0 on h1: TUTTI_TRANSPORTS: .*'smoke'" "$@" env TUTTI_TRANSPORTS=smoke "$actor"
}
