#!/bin/bash
# bash completes the commands' options and their values.
# shellcheck source=tests/tree/installed.bash
source "$(dirname "$0")/installed.bash"
[[ -e /usr/share/bash-completion/bash_completion ]] || skip "this needs bash-completion"
export PATH=$tree/bin:$PATH XDG_DATA_DIRS=$tree/share HOSTFILE=$PWD/names
echo '192.0.2.1 node1 node2' >names
mkdir my_folder
touch my_file

completes 'mpiexec --rank' --rankfile --rank-by --rankby
completes 'mpirun -n 2 -genv A B --tag' --tag-output
completes 'mpiexec -n '
completes 'mpiexec -genv A '
completes 'mpiexec -hostfile my' my_file my_folder
completes 'mpiexec --wdir my' my_folder
completes 'mpiexec -host node1,no' node1,node1 node1,node2
completes 'mpiexec --bind-to n' none numa
completes 'mpiexec --map-by p' package
completes 'mpiexec -x HOSTFI' HOSTFILE
completes 'mpiexec --set group_' group_size= group_rank= group_timeout=
completes 'mpiexec --set crowded=' auto yes no
completes 'mpiexec --set transports=shm,t' shm,tcp
completes 'mpiexec --set fan_out='
completes 'mpiexec -n 2 tutt' tutti
completes 'mpiexec -l ./program my_fi' my_file
completes 'mpiexec ./program --tag'
completes 'mpiexec ./program -n : -wdi' -wdir
completes "$tree/bin/mpiexec --dry" --dry-run

completes 'tutti ' checkpoint doctor exec info ps restart server
completes 'tutti checkpoint --st' --stop
completes 'tutti doctor --set spin' spin_time=
completes 'tutti exec tutt' tutti
completes 'tutti info -' --markdown
completes 'tutti ps -' --json
completes 'tutti restart saved --accept' --accept-changed-files
completes 'tutti server --' --report-uri --address --port

start mpiexec -n 1 sh -c 'echo $$ >pids; exec sleep 60'
eventually has_lines 1 pids
completes "tutti ps $job" "$job"
completes "tutti checkpoint --wait 5 --stop $job" "$job"
completes "tutti checkpoint $job my_fi"
kill "$job"
finishes 143
