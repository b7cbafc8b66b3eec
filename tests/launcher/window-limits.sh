#!/bin/bash
# Windows work within the kernel's limits on mappings and descriptors, and a failure names the rank and the limit.
# shellcheck source=tests/launcher/lib.bash
source "$(dirname "$0")/lib.bash"
program=$PROGRAMS/window_limits

# The limit on descriptors in flight does not hold for a process with either of these capabilities.
with_few_descriptors() (
    ulimit -Sn 24
    ((EUID == 0)) || exec "$@"
    exec setpriv --bounding-set -sys_resource,-sys_admin --inh-caps -sys_resource,-sys_admin "$@"
)
exits 0 with_few_descriptors mpiexec -n 32 "$program" share
exits 0 with_few_descriptors mpiexec -n 3 "$program" in-flight

exits 0 mpiexec -n 2 "$program" many

# fails WAY PATTERN...
fails() {
    mpiexec -n 2 "$program" "$1" >out 2>err && fail "$1 has passed"
    err_matches -E "${@:2}"
}
fails descriptors 'rank 1 on [^ ]+ cannot pass .* raise ulimit -n'
# A sanitizer needs mappings of its own, and some systems allow too many to use up.
if ! is_sanitized && (($(</proc/sys/vm/max_map_count) < 2000000)); then
    fails mappings 'rank 1 on [^ ]+ cannot map .* raise the sysctl vm.max_map_count'
    fails alloc-mem 'MPI_Alloc_mem .* raise the sysctl vm.max_map_count'
fi
