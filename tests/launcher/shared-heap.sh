#!/bin/bash
# A message from or into memory from MPI_Alloc_mem takes one copy, and arrives as well where that memory is not shared.
# shellcheck source=tests/launcher/lib.bash
source "$(dirname "$0")/lib.bash"
program=$PROGRAMS/shared_heap
python3 -c 'import os; os.memfd_create("")' || skip "this kernel has no memfd_create"

# Only ranks with CPUs of their own time their copies, and go back to two after a few slow ones.
exits 0 mpiexec -n 2 --set crowded=no "$program" one slow
exits 0 mpiexec -n 2 --set crowded=yes --set shared_heap=64M "$program" one blocks
exits 0 mpiexec -n 2 --set shared_heap=0 "$program" two
exits 0 mpiexec -n 2 "$program" two file-size
exits 0 mpiexec -n 2 "$program" two address-space
# A sanitizer has its own free. Its search for leaks needs descriptors, and all threads in its own namespace.
if ! is_sanitized; then
    exits 134 mpiexec -n 2 "$program" one free
    grep -qF 'free(): invalid pointer' err || fail "free did not refuse a block of the heap"
    exits 0 mpiexec -n 2 "$program" two descriptors
    bwrap --dev-bind / / --unshare-pid --proc /proc true || skip "this needs bubblewrap and namespaces"
    # Both ranks have the same pid, and the same descriptor for their heaps.
    exits 0 mpiexec -n 2 bwrap --dev-bind / / --unshare-pid --proc /proc "$program" two
fi
