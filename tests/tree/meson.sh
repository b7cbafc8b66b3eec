#!/bin/bash
# Meson finds Tutti through the wrappers.
# shellcheck source=tests/launcher/lib.bash
source "$(dirname "$0")/../launcher/lib.bash"
command -v meson >/dev/null || skip "Meson is not installed"
is_sanitized && skip "a plain program cannot load a sanitized library"

printf '#include <mpi.h>\nint main(void) { return MPI_Init(0, 0) || MPI_Finalize(); }\n' >user.c
cat >meson.build <<'END'
project('user', 'c')
executable('user', 'user.c', dependencies: dependency('mpi', language: 'c', method: 'config-tool'))
END
exits 0 meson setup built
exits 0 ninja -C built
ldd built/user | grep -q libmpi_abi.so.1 || fail "the program does not load Tutti"
exits 0 mpiexec -n 2 built/user
