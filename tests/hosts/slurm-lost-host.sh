#!/bin/bash
# Under Slurm, a host is named if it falls silent while bytes are on their way to it, or if its slurmd is down.
# marks: soak
# seconds: 120
# shellcheck source=tests/hosts/lib.bash
source "$(dirname "$0")/lib.bash"
# shellcheck source=tests/hosts/slurm.bash
source "$(dirname "$0")/slurm.bash"

make_hosts 4
start_slurm

start timeout 60 salloc --quiet -w h1,h4 -n 2 mpiexec bash -c 'trap "" USR1; echo ready; sleep 100'
eventually has_lines 2 out
unplug h4
kill -USR1 "$(pgrep --oldest -x mpiexec)"
finishes 1
mentions '^tutti: lost h4'

kill -KILL "$(pids_on h3 slurmd)"
fails salloc --quiet -w h2,h3 -n 2 mpiexec true
mentions '^tutti: cannot start the job on h3'
