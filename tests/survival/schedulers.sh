#!/bin/bash
# A job outlives relays and hosts in a step of Slurm, and under a remote command whose hosts call back.
# marks: soak
# seconds: 150
# shellcheck source=tests/survival/lost-hosts.bash
source "$(dirname "$0")/lost-hosts.bash"
# shellcheck source=tests/hosts/slurm.bash
source "$(dirname "$0")/../hosts/slurm.bash"

make_hosts 6
printf '%s\n' '#!/bin/sh' 'exec ssh -n "$@" >/dev/null 2>&1' >pbs_tmrsh
chmod +x pbs_tmrsh

loses_relays() {
    meet 0 1 2 3 4 5
    kill -KILL "$(agent_of h1)"
    meet 1 2 3 4 5
    kill -KILL "$(parent_of "$(agent_of h2)")"
    meet 2 3 4 5
    kill_host h3
    meet 3 4 5
}

begins mpiexec --set remote_command="$PWD/pbs_tmrsh" --set fan_out=1 -host 'h1:1,h2:1,h3:1,h4:1,h5:1,h6:1'
loses_relays
ends_with 3 4 5
names_once h1 h2 h3
eventually has_no_job h{1..6}

start_slurm

# A task takes only one call, so the root cannot start it in its relay's place.
nft -f - <<<'table inet tests { chain input { type filter hook input priority 0; tcp dport 7000 reject; }; }'
fails salloc --quiet -w h5,h6 -n 2 mpiexec --with-ft ulfm --set fan_out=1 --set ports=7000 true
mentions 'on h6: cannot call mpiexec on head' 'ports='
nft delete table inet tests

begins salloc --quiet --no-kill -N 6 -n 6 mpiexec --set fan_out=1
loses_relays
unplug h4
sleep 15
meet 4 5
ends_with 4 5
names_once h1 h2 h3 h4
eventually has_no_job h{1..6}
