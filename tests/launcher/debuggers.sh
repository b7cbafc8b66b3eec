#!/bin/bash
# Debuggers find the ranks through MPIR, at launch and later; and ranks run under gdb and valgrind.
# marks: large
# shellcheck source=tests/launcher/lib.bash
source "$(dirname "$0")/lib.bash"
# shellcheck source=tests/launcher/stuck.bash
source "$(dirname "$0")/stuck.bash"
# shellcheck source=tests/launcher/debuggers.bash
source "$(dirname "$0")/debuggers.bash"

launches_when_stripped() {
    mkdir bin && ln -s "$tree/lib" lib
    strip -o bin/mpiexec "$tree/bin/mpiexec"
    launches bin/mpiexec
}

announces_abort() {
    printf '%s\n' continue 'source listing' 'printf "%s\n", *(char **)&MPIR_debug_abort_string' continue >commands
    ASAN_OPTIONS+=:handle_segv=0 debug mpiexec -n 2 "$profiled" crash
    grep -qx 'state 2' out || fail "MPIR_debug_state is not 2"
    grep -q '^rank 1 on .* was killed by signal 11' out || fail "the debugger is not told why"
}

leaves_nothing_after_crash() {
    shows_backtrace --bind-to none
    eventually all_are Z
}

passes_status_through_gdb() {
    local gdb=(gdb -batch -return-child-result -ex run -ex 'thread apply all bt' --args)
    exits 0 mpiexec -n 2 "${gdb[@]}" "$profiled" messages
    exits 255 mpiexec -n 2 "${gdb[@]}" "$profiled" crash
    grep -q 'crash_here' out || fail "no backtrace"
    # On a busy host, gdb ends long after its program.
    exits 255 mpiexec -n 2 gdb -batch -return-child-result -ex run -ex kill -ex 'shell sleep .4' --args "$profiled" crash
}

# A debugger can make a call, or change what a rank waits for. Without it, this job is ended at once.
spares_traced_rank() {
    exits 35 mpiexec -n 3 "$stuck" receives
    start mpiexec --set stall_time=2 -n 2 "$stuck" receives : gdb -batch -ex run --args "$stuck" receives
    eventually grep -qE '^tutti: (stall|deadlock)' err
    shows '^tutti: stall'
    kill "$job"
    finishes 143
}

# Rank 1 has long been asleep when the debugger comes, and only then does rank 0 complete the deadlock.
spares_attached_rank() {
    # shellcheck disable=SC2016
    start mpiexec --set stall_time=1 -n 1 "$stuck" receives-later gate : \
        -n 1 sh -c 'echo $$ >pids && exec "$0" receives' "$stuck"
    eventually has_lines 1 pids
    sleep 2
    gdb -batch -nx -readnever -p "$(<pids)" -ex 'shell touch gate' \
        -ex "shell timeout 20 sh -c 'until grep -qe ^tutti:.stall -e ^tutti:.deadlock err; do sleep 0.1; done'" >session 2>&1
    shows '^tutti: stall'
    kill "$job"
    finishes 143
}

satisfies_valgrind() {
    exits 0 mpiexec --report -n 2 valgrind -q --error-exitcode=9 --leak-check=full "$profiled" messages
    grep -q '^==' err && fail "valgrind has complaints"
    has_lines 2 out || fail "not every rank has run"
    exits 0 mpiexec --set transports=tcp --set interfaces=lo -n 2 \
        valgrind -q --error-exitcode=9 --leak-check=full --show-leak-kinds=all --errors-for-leak-kinds=all "$profiled" messages
}

aside launches_when_stripped
# Yama lets only root attach to a process that is no descendant.
if ((EUID == 0)) || ! grep -qs "[1-3]" /proc/sys/kernel/yama/ptrace_scope; then
    aside attaches
    aside spares_attached_rank
fi
aside announces_abort
aside leaves_nothing_after_crash
aside spares_traced_rank
is_sanitized || aside satisfies_valgrind
all_held
passes_status_through_gdb # alone, since gdb has only so long to end
