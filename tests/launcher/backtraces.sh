#!/bin/bash
# A crash gets one backtrace, keeps its status, and leaves the program's own handlers alone.
# shellcheck disable=SC2016 source=tests/launcher/lib.bash
source "$(dirname "$0")/lib.bash"
# shellcheck source=tests/launcher/stuck.bash
source "$(dirname "$0")/stuck.bash"

crasher=$PROGRAMS/crasher
line_of() { echo "at crasher.c:$(grep -n "/\* $1 \*/" "$SOURCE/tests/launcher/programs/crasher.c" | cut -d: -f1)\$"; }
store="#0 store $(line_of 'the store')"

if is_sanitized; then
    exits 1 mpiexec -n 2 "$crasher" store
    shows 'AddressSanitizer: SEGV'
fi
export ASAN_OPTIONS=${ASAN_OPTIONS:-}:detect_leaks=0:handle_segv=0:handle_sigbus=0:handle_sigfpe=0

# crashes SIGNAL WAY PATTERN...
crashes() {
    exits $((128 + $1)) mpiexec -n 3 "$crasher" "$2"
    shows "^tutti: rank 1 on .* was killed by signal $1 " "${@:3}"
    ! grep -q gdb err || fail "a rerun is advised"
}

crashes 11 store "$store" "#1 crash.* $(line_of 'the call')" '#2 main at crasher.c'
has_lines 4 err || fail "the frames do not end with main"
crashes 7 bus "$store"
crashes 11 thread "$store"
crashes 11 finalized "$store"
crashes 11 restored "$store"
crashes 11 chained "$store"
prints recovered
crashes 6 reporter "$store"
prints reported
crashes 6 forked abort
prints 'child 11'
! grep -q store err || fail "a child's crash is taken for the rank's"
crashes 11 call '#0 crash.* at crasher.c' '#1 main'
crashes 6 smash ' smash at crasher.c'
for signal in 4 6 8; do crashes $signal $signal ' crash.* at crasher.c'; done
(ulimit -s 1024 && crashes 11 overflow '#[01] recurse' '\.\.\. [0-9]{4,} more of the same' '#[0-9]{4,} main') || exit
if ! is_sanitized; then
    crashes 6 heap 'malloc' 'spoil_heap at crasher.c'
    crashes 11 library 'MPI_Pack ' 'main at crasher.c'
fi
# AddressSanitizer leaves SIGABRT to the default. Not every kernel and processor has it.
if ! is_sanitized && cc -fsanitize=address -xc - -o empty <<<'int main(void) {}' 2>/dev/null && ./empty; then
    exits 0 mpicc -g -pthread -fsanitize=address "$SOURCE/tests/launcher/programs/crasher.c" -o sanitized
    crasher=./sanitized crashes 6 6 ' crash.* at crasher.c'
fi
refuses 11 'rank 1 on .* exited with status 11 ' mpiexec -n 3 "$crasher" handled
refuses 11 'rank 1 on .* exited with status 11 ' mpiexec --set backtrace=false -n 3 "$crasher" modest

exits 139 mpiexec -n 30 "$crasher" store all
shows "$store"
has_lines 4 err || fail "not exactly one backtrace"

exits 139 mpiexec -n 2 sh -c '"$0" store; exit $?' "$crasher"
shows 'exited with status 139' "$store"
exits 1 mpiexec -n 2 sh -c '"$0" store; sleep 100' "$crasher"
shows 'ran an MPI program that crashed' "$store"

# With no addr2line, with no debug information, and with no symbols.
exits 139 env PATH=/nowhere "$tree/bin/mpiexec" -n 2 "$crasher" store
shows '#0 store in /.*/crasher\+0x[0-9a-f]+$' '#2 main in '
offset=$(sed -n 's/.*#0 .*+//p' err)
strip --strip-debug "$crasher" -o plain
exits 139 mpiexec -n 2 ./plain store
shows "#0 store in /.*/plain\+$offset\$"
strip plain
exits 139 mpiexec -n 2 ./plain store
shows "#0 \?\? in /.*/plain\+$offset\$"
