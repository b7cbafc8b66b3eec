#!/bin/bash
# Of the processes that ranks leave behind, filters and workers are waited for, and detached ones outlive a good job.
# shellcheck disable=SC2016 source=tests/launcher/lib.bash
source "$(dirname "$0")/lib.bash"
# shellcheck source=tests/launcher/stuck.bash
source "$(dirname "$0")/stuck.bash"
# shellcheck source=tests/launcher/output.bash
source "$(dirname "$0")/output.bash"

names_endless_filter() {
    start mpiexec -n 1 sh -c 'echo | sleep 100 & echo $! >pids'
    eventually grep -q "waits for process [0-9]* (sleep)" err
    kill -TERM "$job"
    finishes 143
    all_are Z || fail "the filter has survived"
}

# drains_after_failure BYTES
drains_after_failure() {
    mpiexec -n 1 bash -c "exec > >(cat | cat); yes | head -c $1; exit 3" 2>err |
        { sleep 3 && wc -c; } >out
    prints "$1"
}

aside names_endless_filter
for bytes in 450000 520000; do aside drains_after_failure $bytes; done
judges_leftovers -n 2
all_held
