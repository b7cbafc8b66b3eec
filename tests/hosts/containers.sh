#!/bin/bash
# Ranks that run on the MPI of their container, on several hosts.
# marks: large
# shellcheck source=tests/hosts/lib.bash
source "$(dirname "$0")/lib.bash"
# shellcheck source=tests/launcher/containers.bash
source "$(dirname "$0")/../launcher/containers.bash"

make_hosts 3
export UCX_TLS=tcp,self # UCX would take the hosts for one

# mpich_prints COUNT ARGUMENT...: awaits so many lines.
# Over TCP, this MPICH often hangs in MPI_Finalize, under its own launcher too.
mpich_prints() {
    start mpiexec "${@:2}"
    eventually has_lines "$1" out
    kill "$job" 2>/dev/null
    wait "$job"
}

hosts=(--set fan_out=1 -host 'h1:2,h2:1,h3:1')
places=('0 of 4 app 0 sharers 2' '1 of 4 app 1 sharers 2' {2,3}' of 4 app 1 sharers 1')
exits 0 timeout 40 mpiexec "${hosts[@]}" -n 1 "${image[@]}" ./openmpi : -n 3 "${image[@]}" ./openmpi
prints "${places[@]/#/Open }"
mpich_prints 4 "${hosts[@]}" -n 1 "${image[@]}" ./mpich : -n 3 "${image[@]}" ./mpich
prints "${places[@]/#/MPICH }"
mpich_prints 3 -host h1:2,h2:2 --map-by node -n 3 "${image[@]}" ./mpich
prints 'MPICH '{0,2}' of 3 app 0 sharers 2' 'MPICH 1 of 3 app 0 sharers 1'

fails mpiexec -host h1,h2 -n 2 "${image[@]}" ./openmpi 1 abort 7
mentions 'rank 1 on h2 .* code 7'
fails mpiexec -host h1,h2 -n 1 "${image[@]}" ./mpich : -n 1 "${image[@]}" ./openmpi
mentions 'cannot form one job'
