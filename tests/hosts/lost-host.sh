#!/bin/bash
# A host that falls silent ends the job, on its own side too.
# seconds: 90
# marks: large
# shellcheck disable=SC2016 source=tests/hosts/lib.bash
source "$(dirname "$0")/lib.bash"

make_hosts 2

start mpiexec -host h1,h2 -n 4 "$player" ring say ready await never
eventually has_lines 4 out
unplug h2
finishes 1
mentions h2
eventually nothing_runs
