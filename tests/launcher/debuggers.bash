# What the tests of debuggers on one host and on several share. It follows lib.bash and stuck.bash.
# shellcheck disable=SC2016,SC2154
profiled=$(readlink -f "$PROGRAMS/profiled")
export SHELL=/bin/sh # gdb starts programs through it
export ASAN_OPTIONS=${ASAN_OPTIONS:-}:detect_leaks=0 # that check needs ptrace for itself

# The commands with which gdb prints the table, knowing only the symbols.
write_listing() {
    cat >listing <<'END'
set $i = 0
while $i < *(int *)&MPIR_proctable_size
    set $entry = *(char ***)&MPIR_proctable + 3 * $i
    printf "entry %d %s %d %s\n", $i, $entry[0], *(int *)($entry + 2), $entry[1]
    set $i = $i + 1
end
printf "state %d\n", *(int *)&MPIR_debug_state
END
}

# table_agrees FILE: the table in it is what the three ranks have said in the file out.
table_agrees() {
    [[ $(grep -c '^rank ' out) == 3 ]] || fail "not every rank has run"
    [[ $(grep '^entry ' "$1") == "$(grep '^rank ' out | sort | sed "s|^rank\(.*\)|entry\1 $profiled|")" ]] ||
        fail "the table is wrong: $(<"$1")"
    grep -qx 'state 1' "$1" || fail "MPIR_debug_state is not 1"
}

# debug MPIEXEC ARGUMENT...: runs it under gdb as a parallel debugger does. The file `commands` follows the first stop.
debug() {
    write_listing
    exits 0 gdb -batch -nx -readnever -ex 'set breakpoint pending on' -ex 'tbreak __libc_start_main' -ex run \
        -ex 'set var *(int *)&MPIR_being_debugged = 1' -ex 'break MPIR_Breakpoint' -ex continue -x commands --args "$@"
}

# launches MPIEXEC OPTION...
launches() {
    # What a rank prints would pass through mpiexec, which is stopped, so each writes to the file itself.
    printf '%s\n' 'shell sleep 0.5; cat ranks >early' 'source listing' continue 'print $_exitcode' >commands
    debug "$@" -n 3 sh -c 'exec "$0" >>ranks' "$profiled"
    has_lines 0 early || fail "a rank has left MPI_Init before the debugger let it"
    grep -qx '$1 = 0' out || fail "the job has not ended well"
    mv out table && mv ranks out
    profiled=$(readlink -f "$(command -v sh)") table_agrees table
}

# attaches OPTION...
attaches() {
    write_listing
    start mpiexec "$@" -n 3 "$profiled" gate
    eventually has_lines 3 out
    gdb -batch -nx -readnever -p "$job" -x listing >table 2>&1
    touch gate
    finishes 0
    table_agrees table
}

# shows_backtrace OPTION...: a crash has one, or else advice that works.
shows_backtrace() {
    local advice
    exits 139 env ASAN_OPTIONS=handle_segv=0 mpiexec "$@" -n 2 "$profiled" crash
    shows '#[0-9]+ crash_here at profiled.c'
    exits 139 mpiexec "$@" -n 2 "$PROGRAMS/actor" 1 raise 11
    mapfile -t advice < <(sed -n 's/.*mpiexec \.\.\. \(gdb .*\) PROGRAM.*/\1/p' err | xargs printf '%s\n')
    exits 0 mpiexec "$@" -n 2 "${advice[@]}" "$profiled" messages
    exits 1 mpiexec "$@" -n 2 "${advice[@]}" "$profiled" crash
    grep -qE '^#[0-9]+ .*crash_here .*profiled.c' out || fail "no backtrace"
    shows '^tutti: rank 1 on .* ran an MPI program that crashed'
    grep '^rank ' out | cut -d' ' -f4 >pids
}
