#!/bin/bash
# Options of both dialects reach the ranks' environment and the settings, and mistakes in them are named.
# shellcheck disable=SC2016 source=tests/launcher/lib.bash
source "$(dirname "$0")/lib.bash"

# sets SETTING VALUE OPTION...
sets() {
    exits 0 mpiexec -n 1 "${@:3}" printenv "TUTTI_$1"
    prints "$2"
    [[ ! -s err ]] || fail "there is a note about: ${*:3}"
}

sets TRANSPORTS tcp --mca btl self,tcp
sets TRANSPORTS shm -mca btl ^tcp
sets TRANSPORTS shm,tcp,fabric --mca btl ^openib
sets TRANSPORTS shm,tcp --mca btl ^openib,ofi
sets TRANSPORTS shm,tcp,fabric -genv I_MPI_FABRICS shm:ofi
sets TRANSPORTS tcp -genv MPIR_CVAR_NOLOCAL 1
sets TRANSPORTS tcp -genv TUTTI_TRANSPORTS tcp
sets INTERFACES lo -iface lo
sets INTERFACES ^docker0,^10.0.0.0/8 --mca btl_tcp_if_exclude docker0,10.0.0.0/8
sets PORTS 5000-5009 --mca btl_tcp_port_range_v4 10 --mca btl_tcp_port_min_v4 5000
sets CONNECT_TIMEOUT 20 -genv MPIR_CVAR_CH4_COMM_CONNECT_TIMEOUT 20
sets REMOTE_COMMAND 'ssh -x' --mca plm_rsh_agent 'ssh -x : rsh'
OMPI_MCA_btl=vader,self sets TRANSPORTS shm
OMPI_MCA_btl=vader,self TUTTI_TRANSPORTS=tcp sets TRANSPORTS tcp
TUTTI_TRANSPORTS=tcp sets TRANSPORTS shm --mca btl sm
OMPI_MCA_osc=sm refuses 0 'ignored: osc coll$' mpiexec -n 2 --mca osc ucx --mca coll ^han true

show=(/bin/sh -c 'echo "$A-$B-$C"')
C=c exits 0 mpiexec -genv A 1 -x B=2 -env A 3 "${show[@]}" : -envnone "${show[@]}" : -envlist C -x B=4 "${show[@]}"
prints 3-2-c 1-2- 1-4-c

exits 0 mpiexec --help
(($(wc -l <out) <= 24 && $(wc -L <out) <= 80)) || fail "the help does not fit a screen"
grep -qe '^  --help' out || fail "the help does not list itself"
grep -qFe '  --check[=strict] ' out || fail "the help parts an option from a value that must be attached"

refuses 1 'needs a value' mpiexec -n
refuses 1 "not 'a.out'" mpiexec -n a.out
refuses 1 'from 1 to' mpiexec -n 4294967297 true
refuses 1 'takes no value' mpiexec --help=me
refuses 1 'unknown option' mpiexec - true
refuses 1 'a name and a value' mpiexec --mca btl
refuses 1 "no program before ':'" mpiexec true : : true
refuses 1 'no program to run after' mpiexec true : -n 2
refuses 1 "ppr:N:PART.* not 'ppr:x:node'" mpiexec --map-by ppr:x:node true
refuses 1 "not 'cure'" mpiexec --bind-to cure true
refuses 1 'last rank is 1' mpiexec -n 2 --stdin 2 true
refuses 1 'cores 9000 are not all there' mpiexec -n 1 --cpu-set 9000 true
MPIEXEC_TIMEOUT=soon refuses 1 "MPIEXEC_TIMEOUT .* not 'soon'" mpiexec true
