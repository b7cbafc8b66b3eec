#!/bin/bash
# Another user gets nothing from the ports for a program's own MPI, and cannot hold its job up there.
# marks: large
# shellcheck source=tests/hosts/lib.bash
source "$(dirname "$0")/lib.bash"
# shellcheck source=tests/hosts/neighbour.bash
source "$(dirname "$0")/neighbour.bash"
# shellcheck source=tests/launcher/containers.bash
source "$(dirname "$0")/../launcher/containers.bash"

# The agent has one port, and libpmix another.
start timeout 40 mpiexec -n 2 "${image[@]}" ./openmpi 0 system 'touch ready; until [ -e go ]; do sleep 0.01; done'
eventually test -e ready
mapfile -t ports < <(ss -Hltnp | awk '/"(mpiexec|tutti[^"]*)"/ { sub(/.*:/, "", $4); print $4 }')
((${#ports[@]} == 2)) || fail "the launcher listens at: ${ports[*]}"
neighbour calls_ports "${ports[@]}"
for port in "${ports[@]}"; do neighbour_stays crowds "$port" 200; done
touch go
finishes 0
prints 'Open '{0,1}' of 2 app 0 sharers 2'
[[ ! -s err ]] || fail "there is a message"
