#!/bin/bash
# A timeline spans hosts whose clocks differ, through a relay, and outlasts the loss of a host.
# shellcheck source=tests/hosts/lib.bash
source "$(dirname "$0")/lib.bash"
# shellcheck source=tests/launcher/timeline.bash
source "$(dirname "$0")/../launcher/timeline.bash"
make_hosts 2

unshare --time --monotonic 1 true || skip "there are no time namespaces"

# The agents' clocks are hours ahead, and two ranks' further still.
cat >remote <<'END'
#!/bin/sh
host=$1
shift
exec ssh "$host" unshare --time --monotonic "${host#h}0000" --fork "$@"
END
chmod +x remote
traces --set remote_command="$PWD/remote" --set fan_out=1 -host h1:2 -n 2 "$traced" random 4 : \
    -host h2:2 -n 2 unshare --time --monotonic 90000 --fork "$traced" random 4
holds "$all_flows" 'extent("MPI_Finalize") < 100' 'extent("MPI_Init_thread") < 100' \
    'max(each["ts"] for each in flows.values()) < 1e9'

start mpiexec --trace t.json -host h1,h2 -n 2 "$traced" sleeps
eventually has_lines 1 out
kill -KILL "$(ps -o ppid= -p "$(pids_on h1 traced)" | tr -d " ")"
wait "$job"
holds "$is_stuck"
