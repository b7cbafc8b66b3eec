#!/bin/bash
# The parameters and variables of other MPIs: their effects, their files, and which of several wins.
# shellcheck disable=SC2016,SC2030,SC2031 source=tests/launcher/lib.bash
source "$(dirname "$0")/lib.bash"
export HOME=$PWD

# sets SETTING VALUE OPTION...: the value - means that it is left alone.
sets() {
    exits 0 mpiexec -n 1 "${@:3}" sh -c "echo \"\${TUTTI_$1:--}\""
    prints "$2"
    [[ ! -s err ]] || fail "there is a note about: ${*:3}"
}

# The manual has the table's names, and no others.
sed -n '/^} meanings\[\]/,/^};/p' "$SOURCE/src/launcher/plan/mca_compatibility.c" | tr -d '\n' |
    grep -oP '\{\K"[^"]*"( *"[^"]*")*, *(\.variables = )?"[^"]*"' | grep -oP '"[^"]*"' | tr -d '"' | xargs -n 1 | sort -u >table
sed -n '/^## Parameters of other MPIs/,/^### /p' "$SOURCE/docs/mpiexec.md" | grep '^| ' | cut -d '|' -f 2,3 |
    grep -oP '`\K\w+(?=`)' | sort >manual
(($(wc -l <table) > 100)) || fail "the table was not found"
diff table manual || fail "the manual (>) and the table (<) differ"

sets KERNEL_COPY false --mca btl_vader_single_copy_mechanism none
sets KERNEL_COPY - --mca btl_vader_single_copy_mechanism cma
sets LAUNCH_TIMEOUT 7 -env I_MPI_JOB_STARTUP_TIMEOUT 7
I_MPI_PORT_RANGE=5000:5009 sets PORTS 5000:5009
I_MPI_PORT_RANGE=low refuses 1 "I_MPI_PORT_RANGE takes a port.* not 'low'" mpiexec true
I_MPI_PORT_RANGE=low sets PORTS 9 --set ports=9
I_MPI_PORT_RANGE=0:0 sets PORTS 0
I_MPI_JOB_STARTUP_TIMEOUT=-1 sets LAUNCH_TIMEOUT 0
for default in rmaps_base_cpus_per_proc=0 rmaps_ppr_n_pernode=0 rmaps_ppr_n_persocket=0 orte_set_default_slots=none \
    ess_base_stream_buffering=-1 rmaps_base_no_oversubscribe=f; do
    exits 0 env "OMPI_MCA_$default" mpiexec -n 1 true
done
I_MPI_JOB_TIMEOUT=1 exits 110 mpiexec -n 1 sleep 30
I_MPI_JOB_TIMEOUT=soon refuses 1 "I_MPI_JOB_TIMEOUT .* not 'soon'" mpiexec true
I_MPI_JOB_TIMEOUT=soon exits 0 mpiexec --timeout 0 -n 1 true
PMIX_MCA_gds=hash OMPI_MCA_pml=ob1 refuses 0 'ignored: gds$' mpiexec -n 1 true
A=1 HYDRA_ENV=none exits 1 mpiexec -n 1 printenv A
A=1 HYDRA_ENV=none exits 0 mpiexec -n 1 -genvall printenv A
OMPI_MCA_orte_tag_output=1 exits 0 mpiexec -n 1 echo a
prints '[1,0]<stdout>:a'
OMPI_MCA_orte_tag_output=1 exits 0 mpiexec -n 1 --mca orte_tag_output 0 echo a
prints a
PRTE_MCA_output=tag,timestamp exits 0 mpiexec -n 1 echo a
grep -qE '[0-9]{2}:[0-9]{2}.*<stdout>: ?a$' out || fail "the line lacks its time or its tag"

# Every pair of sources, in which the stronger one wins. The command line has the stronger one first.
mkdir .openmpi
for weak in 0 1 2 3 4 5; do
    for strong in $(seq $((weak + 1)) 6); do (
        rm -f .openmpi/mca-params.conf
        options=()
        for place in "$strong" $weak; do
            case $place in
            0) echo 'btl_tcp_if_include = if0' >.openmpi/mca-params.conf ;;
            1) echo 'btl_tcp_if_include = if1' >am && options+=(--mca mca_base_param_file_prefix am) ;;
            2) echo '-mca btl_tcp_if_include if2' >tune && export OMPI_MCA_mca_base_envar_file_prefix=tune ;;
            3) export I_MPI_HYDRA_IFACE=if3 ;;
            4) export TUTTI_INTERFACES=if4 ;;
            5) options+=(--mca btl_tcp_if_include if5) ;;
            6) options+=(-iface if6) ;;
            esac
        done
        sets INTERFACES "if$strong" "${options[@]}"
    ) || exit; done
done
echo $'coll = ^han\nwrong' >.openmpi/mca-params.conf
refuses 0 'mca-params.conf, line 2.*rest of the file is ignored' mpiexec -n 1 true
OMPI_MCA_mca_base_param_files=none sets INTERFACES -
rm -r .openmpi

# Variables, from lists and files.
show=(-n 1 /bin/sh -c 'echo "$A|$B|$C"')
C=c exits 0 mpiexec -genvnone --mca mca_base_env_list 'A=x=1 y;B=$(b);C;UNSET;' "${show[@]}"
prints 'x=1 y|$(b)|c'
OMPI_MCA_mca_base_env_list='A=1;2+B=3+C=' exits 0 mpiexec -x B=4 --mca mca_base_env_list_delimiter + "${show[@]}"
prints '1;2|4|'
sets TRANSPORTS tcp --mca mca_base_env_list MPIR_CVAR_NOLOCAL=1
refuses 1 'one character' mpiexec --mca mca_base_env_list_delimiter ++ true
refuses 1 'has no name' mpiexec --mca mca_base_env_list '=1' true
printf '\xef\xbb\xbf# tuned\r\n\r\n -x A=1 --mca btl "self, tcp" -x B="2 3"\r\n-x C=4\r\n' >one
printf 'btl_tcp_if_include = lo # only\n-x A=5' >two
exits 0 mpiexec -x C=6 --tune one,two "${show[@]}"
prints '5|2 3|6'
sets TRANSPORTS tcp --tune one
sets INTERFACES lo --am two
refuses 1 'cannot read absent' mpiexec --tune one,absent true
for line in '-x' '--mca btl' '-x A=1 -n 2' '-x "A' 'btl'; do
    printf '\n%s\n' "$line" >wrong
    refuses 1 'wrong, line 2: ' mpiexec --tune wrong true
done

# A remote command that records its arguments, and runs the agent here.
mkdir bin
cat >bin/ssh <<'END'
#!/bin/bash
(IFS='|' && echo "${0##*/}|$*") >>logins
[[ ${0##*/} == srun ]] && exit 1
exec sh -c "${*: -2}"
END
chmod +x bin/ssh
ln -s ssh bin/rsh
ln -s ssh bin/srun
PATH=$PWD/bin:$PATH

# logs_in START OPTION...: START is the remote command up to the options that mpiexec adds.
logs_in() {
    rm -f logins
    exits 0 mpiexec -host far -n 1 "${@:2}" true
    [[ ! -s err && $(sed -E 's/\|(-T|far)\|.*//' logins) == "$1" ]] || fail "not '$1' but '$(<logins)' from: ${*:2}"
}
logs_in 'ssh|-p|22' --mca plm_rsh_args '-p 22'
logs_in 'ssh|-o|ProxyCommand=nc %h $(x);|-i|a b' --prtemca plm_ssh_args '-o "ProxyCommand=nc %h $(x);" -i a\ b'
logs_in 'rsh|-x|-y' --mca plm_rsh_args -y --mca plm_rsh_agent 'absent -a : rsh -x : ssh'
logs_in 'rsh|-y' --mca plm_rsh_agent absent:rsh --mca plm_rsh_args -y
logs_in 'ssh|-p|22' -bootstrap=ssh -bootstrap-exec-args '-p 22'
HYDRA_LAUNCHER=rsh HYDRA_LAUNCHER_EXTRA_ARGS=-y logs_in 'rsh|-y'
HYDRA_LAUNCHER=rsh TUTTI_REMOTE_COMMAND='ssh -x' logs_in 'ssh|-x'
HYDRA_LAUNCHER=rsh logs_in ssh -launcher ssh
I_MPI_HYDRA_BOOTSTRAP_EXEC=rsh I_MPI_HYDRA_BOOTSTRAP_EXEC_EXTRA_ARGS=--long logs_in 'rsh|--long'
HYDRA_LAUNCHER_EXTRA_ARGS='-o "ProxyCommand=via --zone a %h"' logs_in 'ssh|-o|ProxyCommand=via --zone a %h'
OMPI_MCA_plm_rsh_args=-x logs_in ssh --mca plm_rsh_args ''
refuses 1 'a quote is not closed' mpiexec -host far --mca plm_rsh_args '-o "a' true
(
    export {HYDRA,I_MPI_HYDRA}_BOOTSTRAP=slurm {OMPI,PRTE}_MCA_plm_slurm_args=--external-launcher
    export {HYDRA_LAUNCHER,I_MPI_HYDRA_BOOTSTRAP_EXEC}_EXTRA_ARGS=--external-launcher
    export SLURM_JOB_ID=1 SLURM_JOB_NODELIST=far SLURM_TASKS_PER_NODE=1
    logs_in ssh -launcher ssh
    I_MPI_HYDRA_BOOTSTRAP=ssh logs_in ssh
    I_MPI_HYDRA_BOOTSTRAP_EXEC_EXTRA_ARGS='--cpu-bind none' logs_in ssh --mca plm rsh
    HYDRA_BOOTSTRAP=ssh HYDRA_LAUNCHER_EXTRA_ARGS='-p 22 --external-launcher' logs_in 'ssh|-p|22'
    rm logins
    echo 'plm_rsh_agent = rsh' >agent
    exits 1 mpiexec --am agent --mca plm_rsh_args -oFor=ssh true
    [[ $(<logins) == srun* && $(<logins) != *For=ssh* ]] || fail "the remote command is: $(<logins)"
) || exit

# Only the pml ob1 is limited to the btl.
while read -r pml mtl btl one_host two_hosts; do
    choice=(--mca btl "$btl" --mca pml "${pml#-}" --mca mtl "${mtl#-}")
    sets TRANSPORTS "$one_host" "${choice[@]}"
    exits 0 mpiexec -host a,b -n 2 "${choice[@]}" sh -c 'echo "${TUTTI_TRANSPORTS:--}"'
    prints "$two_hosts" "$two_hosts"
done <<'END'
ucx     -    self,vader      -              -
ucx     -    ^tcp,openib     -              -
cm      ofi  self,tcp        -              -
^ob1    -    self,sm         -              -
-       psm2 self,vader      -              -
-       ^ofi self,tcp        tcp            tcp
-       -    self,vader      shm            shm,tcp,fabric
^ucx    -    vader,tcp,self  shm,tcp        shm,tcp
ob1     ofi  self,vader      shm            shm
ob1     -    ^tcp            shm            shm,tcp,fabric
ob1     -    openib,self     tcp,fabric     tcp,fabric
END

# Placement. tests/unit has the meanings of the values.
printf '%s\n' a b >plain
printf '%s\n' 'a slots=2' 'b slots=2' >counted
OMPI_MCA_rmaps_base_mapping_policy=node places '0 a x, 1 b x, 2 a x' -f counted -n 3 x
PRTE_MCA_rmaps_default_mapping_policy=node places '0-1 a x, 2 b x' -f counted --map-by slot -n 3 x
HYDRA_MAPPING=wrong places '0 a x, 1 b x' -f counted --mca rmaps_ppr_pernode 1 --mca rmaps_base_mapping_policy slot x
refuses 1 'slots' mpiexec --dry-run -f counted --mca rmaps_base_no_oversubscribe true -n 5 x
OMPI_MCA_hwloc_base_binding_policy=cure refuses 1 "hwloc_base_binding_policy .* not 'cure'" mpiexec true
PRTE_LAUNCHED=1 OMPI_MCA_rmaps_base_mapping_policy=node OMPI_MCA_num_procs=9 places '0-1 a x' -f counted -n 2 x
[[ ! -s err ]] || fail "there is a note about the parameters of an outer job"
I_MPI_PERHOST=3 places '0-2 a x, 3 b x' -f plain -n 4 x
I_MPI_PERHOST=3 places '0 a x, 1 b x' -f plain -ppn 1 x
(
    export SLURM_JOB_ID=1 SLURM_JOB_NODELIST='a,b' SLURM_TASKS_PER_NODE='2(x2)' I_MPI_PERHOST=1
    places '0-1 a x, 2-3 b x' x
    I_MPI_JOB_RESPECT_PROCESS_PLACEMENT=disable places '0 a x, 1 b x' x
) || exit

# What the MPI Operator of Kubernetes sets for each family, and how its host file gives the slots.
for family in ' slots=|OMPI_MCA_orte_default_hostfile|OMPI_MCA_plm_rsh_args|OMPI_MCA_orte_set_default_slots=3' \
    ':|I_MPI_HYDRA_HOST_FILE|I_MPI_HYDRA_BOOTSTRAP_EXEC_EXTRA_ARGS|I_MPI_PERHOST=3' \
    ':|HYDRA_HOST_FILE|HYDRA_LAUNCH_EXTRA_ARGS|K_MPI_JOB_ROLE=launcher'; do (
    IFS='|' read -r separator file arguments other <<<"$family"
    printf '%s\n' {a,b}"${separator}3" >workers
    export "$file=workers" "${other?}" "$arguments=-o ConnectionAttempts=10" OMPI_MCA_orte_keep_fqdn_hostnames=true
    places '0-2 a x, 3-5 b x' x
    places '0-2 a x, 3 b x' -n 4 x
    rm logins
    exits 0 mpiexec true
    [[ ! -s err && $(grep -c '^ssh|-o|ConnectionAttempts=10|' logins) == 2 ]] || fail "the logins are: $(<logins)"
) || exit; done
OMPI_MCA_orte_set_default_slots=3 places '0-2 a x, 3-5 b x' -f plain x

# Horovod chooses Open MPI's options by the first of these lines, and then runs the second.
exits 0 mpirun --version
[[ $(head -n 1 out) == 'mpiexec (Tutti) '* && $(<out) == *'Open MPI'* ]] || fail "Horovod would not know this launcher"
exits 0 mpirun --allow-run-as-root --tag-output -np 3 -H a:2,b:1 -bind-to none -map-by slot -mca pml ob1 -mca btl ^openib \
    -mca plm_rsh_no_tree_spawn true -mca plm_rsh_num_concurrent 2 -mca plm_rsh_args '-p 22' -mca btl_tcp_if_include lo \
    -x NCCL_SOCKET_IFNAME=lo -x PATH printenv OMPI_COMM_WORLD_LOCAL_RANK
prints '[1,0]<stdout>:0' '[1,1]<stdout>:1' '[1,2]<stdout>:0'
[[ ! -s err ]] || fail "there is a note about Horovod's command line"

# Binding, with a single rank, which by default has every CPU, and with as many as there are.
count=$(nproc)
((count > 1)) || exit 0
cpus=(sh -c 'nproc')
unset OMP_NUM_THREADS
for off in I_MPI_PIN=off MV2_ENABLE_AFFINITY=0 MVP_ENABLE_AFFINITY=0 HYDRA_BINDING=none \
    OMPI_MCA_hwloc_base_binding_policy=none PRTE_MCA_hwloc_default_binding_policy=none; do
    exits 0 env "$off" mpiexec -n "$count" "${cpus[@]}"
    [[ $(sort -u out) == "$count" ]] || fail "$off has left the ranks bound"
    exits 0 env "$off" mpiexec -n 1 --bind-to hwthread "${cpus[@]}"
    prints 1
done
I_MPI_PIN_DOMAIN=1 HYDRA_BINDING=hwthread exits 0 mpiexec -n 1 --set bind=false "${cpus[@]}"
prints "$count"
I_MPI_PIN=0 exits 0 mpiexec -n 1 -genv I_MPI_PIN_DOMAIN 1 "${cpus[@]}"
prints "$count"
for on in I_MPI_PIN_DOMAIN=1 I_MPI_PIN_PROCESSOR_LIST=all HYDRA_BINDING=hwthread \
    OMPI_MCA_hwloc_base_binding_policy=hwthread; do
    exits 0 mpiexec -genv "$on" -n 1 "${cpus[@]}"
    prints 1
    exits 0 env "$on" mpiexec -n 1 --bind-to none "${cpus[@]}"
    prints "$count"
done

# A site's pinning that Tutti lacks, or that is meant for more CPUs, stops no job.
first=$(taskset -cp $$ | grep -oP ': \K\d+')
I_MPI_PIN_PROCESSOR_LIST=allcores:grain=2 refuses 0 "grain=2'; it is ignored" mpiexec -n 1 "${cpus[@]}"
prints "$count"
I_MPI_PIN_PROCESSOR_LIST=$first,8000 exits 0 mpiexec -n 1 "${cpus[@]}"
prints 1
for list in "I_MPI_PIN_PROCESSOR_LIST=$first,8000" "MV2_CPU_MAPPING=$first:8000"; do
    refuses 0 'CPU 8000, .* no rank on this host is bound' env "$list" mpiexec -n 2 "${cpus[@]}"
    prints "$count" "$count"
done
