#!/bin/bash
# Lines appear as they are printed, with their bytes unchanged, and survive every ending.
# shellcheck disable=SC2016 source=tests/launcher/lib.bash
source "$(dirname "$0")/lib.bash"
# shellcheck source=tests/launcher/stuck.bash
source "$(dirname "$0")/stuck.bash"
# shellcheck source=tests/launcher/output.bash
source "$(dirname "$0")/output.bash"

outlasts_timeout() {
    mpiexec --timeout 2 -n 1 sh -c 'yes | head -c 300000; exec sleep 100' 2>err |
        { for _ in {1..12}; do head -c 8192 && sleep 0.5; done && cat; } | wc -c >out
    prints 300000
}

# The signals come while a write waits for the reader.
keeps_long_python_lines() {
    mpiexec -n 1 python3 -c 'import signal
signal.signal(signal.SIGALRM, lambda *_: None)
signal.setitimer(signal.ITIMER_REAL, 0.01, 0.01)
for _ in range(20): print("x" * 99999)
signal.setitimer(signal.ITIMER_REAL, 0)' 2>err | { sleep 2 && wc -c; } >out
    prints 2000000
}

aside outlasts_timeout
aside keeps_long_python_lines
loses_no_lines -n 2

mkfifo keyboard
exec 3<>keyboard
start sh -c 'exec mpiexec -n 1 "$0" ask <keyboard' "$printer"
eventually grep -q name: out
echo you >&3
finishes 0
prints 'name:hello you'

# A rank's own file gets each line too, unless the program has chosen a buffer.
touch go
exits 3 mpiexec -n 2 sh -c 'exec "$0" abort >own.$TUTTI_RANK' "$printer"
cat own.* >out
prints "${first_lines[@]}" last
exits 137 mpiexec -n 1 "$printer" buffered
has_lines 0 out || fail "the program's setvbuf has not held"

# A library that is loaded late finds stdout in use.
if ! is_sanitized && ! ldd "$tree/bin/mpiexec" | grep -q libtsan; then
    exits 137 mpiexec -n 1 python3 -c 'import ctypes, os, sys
c = ctypes.CDLL(None); c.puts(b"early"); ctypes.CDLL(sys.argv[1]); c.puts(b"late"); os.kill(os.getpid(), 9)' \
        "$tree/lib/libmpi_abi.so.1"
    prints early late
    # Without the preloaded module, as under another launcher.
    exits 137 mpiexec --set redirect=never -n 1 python3 -c 'import ctypes, os, sys
print("early"); ctypes.CDLL(sys.argv[1]); print("late"); os.kill(os.getpid(), 9)' "$tree/lib/libmpi_abi.so.1"
    prints early late
fi

exits 137 mpiexec -n 1 python3 -I -c 'import os, sys; print(sys.stdout.isatty()); os.kill(os.getpid(), 9)'
prints False

if command -v gfortran >/dev/null; then
    printf '%s\n' "print '(a)', 'step'" 'call kill(getpid(), 9)' end >killed.f90
    gfortran killed.f90 -o killed || fail "cannot compile"
    exits 137 mpiexec -n 1 ./killed
    prints step
    exits 137 mpiexec -n 1 sh -c 'exec ./killed >own'
    [[ $(<own) == step ]] || fail "a Fortran program's own file lacks its line"
fi

# Nothing is added to unfinished lines that have ended, except before a message or a tag.
exits 0 mpiexec -n 3 printf a
cmp out <(printf aaa) || fail "bytes were added"
exits 0 mpiexec -l -n 2 printf a
prints '[0] a' '[1] a'
exits 5 sh -c 'exec mpiexec -n 1 sh -c "printf 50%%; exit 5" 2>&1'
[[ $(<out) == $'50%\ntutti: rank 0 '* ]] || fail "the message does not start a line"
