#!/bin/bash
# Checkpoints across hosts: through relays, with a folder that a host lacks, and with a host that is lost.
# shellcheck source=tests/hosts/lib.bash
source "$(dirname "$0")/../hosts/lib.bash"
# shellcheck source=tests/checkpoint/lib.bash
source "$(dirname "$0")/lib.bash"
# shellcheck source=tests/checkpoint/requests.bash
source "$(dirname "$0")/requests.bash"
# shellcheck source=tests/checkpoint/criu.bash
source "$(dirname "$0")/criu.bash"
need_criu
make_hosts 3
wrap_criu
mkdir private
on h3 mount -t tmpfs none private

begin 4 -host h1,h2:2,h3 --set fan_out=2
saves --dry-run "$job"
is_refused 'on h3: .*private/saved' --stop "$job" private/saved
on h2 "$tree/bin/tutti" checkpoint "head:$job" saved 2>said
has_said 'runs on head'
goes_on_well

rm gate
stall_dumps
start mpiexec --set fault_tolerance=true --set fan_out=2 -host h1,h2,h3 -n 3 "$player" say ready await gate say finished
eventually has_lines 3 out
ask --stop "$job" saved
eventually has_lines 3 dumping
kill -KILL "$(agent_on h2)"
eventually grep -q h2 err
let_dumps_run
is_answered 1 'h2'
touch gate
finishes 0
prints ready ready ready finished finished
