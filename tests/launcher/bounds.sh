#!/bin/bash
# Checking mode tells of buffers and windows that reach beyond their memory, and of none that just fit.
# shellcheck source=tests/launcher/lib.bash
source "$(dirname "$0")/lib.bash"
# shellcheck source=tests/launcher/findings.bash
source "$(dirname "$0")/findings.bash"

finds overruns -n 2 <<'END'
mapping mistake: a receive buffer runs past the end of the process's memory: .* ; ranks 0-1: MPI_Sendrecv at @mapping
block mistake: a receive buffer runs past the end of its block from MPI_Alloc_mem: .* 40000 bytes long ; .* at @block
block mistake: a window of 401 bytes runs past the end of its block from MPI_Alloc_mem ; .*MPI_Win_create at @window
frame mistake: a receive buffer runs past the end of its function's part of the stack: .* 1600 bytes long ; .* at @frame
returned mistake: a window's memory is a local variable of a function that has returned ; .*MPI_Win_free at @returned
noprecede mistake: a fence has MPI_MODE_NOPRECEDE, but completes .* ; ranks 0-1: MPI_Win_fence at @noprecede
END
