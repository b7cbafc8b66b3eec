# Runs Slurm on the test hosts: the controller on head, and a node on each of the others. Source it after hosts.bash.
# A batch job may wait a second or two to start, and `sbatch --wait` looks only seldom; srun and salloc start at once.

readonly SLURM_FOLDER=/run/slurm

# describe_nodes [GPUS...]: each node has two CPUs. With counts, it claims that many GPUs, a network card and two
# sockets of four CPUs, whatever the machine has.
describe_nodes() {
    local host
    if (($# == 0)); then
        printf '%s\n' SelectTypeParameters=CR_Core TaskPlugin=task/affinity
        echo "NodeName=$(paste -sd, hosts) CPUs=2 Sockets=1 CoresPerSocket=2 ThreadsPerCore=1"
        return
    fi
    printf '%s\n' SelectTypeParameters=CR_Core_Memory DefMemPerCPU=10 GresTypes=gpu,nic
    for host in $(<hosts); do
        echo "NodeName=$host CPUs=8 Sockets=2 CoresPerSocket=4 RealMemory=1000 Gres=gpu:fake:$1,nic:1"
        echo "NodeName=$host Name=nic File=$SLURM_FOLDER/nic0" >>$SLURM_FOLDER/gres.conf
        echo "NodeName=$host Name=gpu Type=fake File=$SLURM_FOLDER/gpu[0-$(($1 - 1))] Flags=nvidia_gpu_env" \
            >>$SLURM_FOLDER/gres.conf
        seq -f $SLURM_FOLDER/gpu%g 0 $(($1 - 1)) | xargs -n 1 ln -sf /dev/null
        shift
    done
    ln -s /dev/null $SLURM_FOLDER/nic0
}

configure_slurm() {
    cat >"$SLURM_CONF" <<END
ClusterName=tests
SlurmctldHost=head
SlurmUser=root
AuthType=auth/munge
StateSaveLocation=$SLURM_FOLDER/head
SlurmctldPidFile=$SLURM_FOLDER/head.pid
SlurmctldLogFile=$SLURM_FOLDER/head.log
SlurmdSpoolDir=$SLURM_FOLDER/%n
SlurmdPidFile=$SLURM_FOLDER/%n.pid
SlurmdLogFile=$SLURM_FOLDER/%n.log
TmpFS=$SLURM_FOLDER/%n
MailProg=/bin/true
SlurmdParameters=config_overrides
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0
KillWait=2
${SLURM_OPTIONS:-}
$(describe_nodes "$@")
PartitionName=all Nodes=ALL Default=YES
END
    # With version 2, slurmd would ask systemd for a control group.
    echo CgroupPlugin=cgroup/v1 >$SLURM_FOLDER/cgroup.conf
}

# The hosts share /run, so one munged serves them all.
start_munge() {
    mkdir -m 755 /run/munge
    mungekey --create --keyfile /run/munge/key
    munged --force --key-file /run/munge/key --log-file /run/munge/log --seed-file /run/munge/seed
}

# await_slurm COMMAND...: waits until it succeeds.
await_slurm() {
    local deadline=$((SECONDS + 30))
    until "$@"; do
        ((SECONDS < deadline)) || { echo "Slurm has not come up:" && tail $SLURM_FOLDER/*.log && exit 1; }
        sleep 0.05
    done
}

controller_listens() { [[ $(ss -Hltn 'sport = 6817') ]]; }
slurm_is_idle() { [[ $(sinfo --noheader --format=%T) == idle ]]; }

# start_slurm [GPUS...]: follows make_hosts. SLURM_OPTIONS has further lines for slurm.conf.
# shellcheck disable=SC2120
start_slurm() {
    local host
    if ! hash slurmctld slurmd munged 2>/dev/null; then
        echo "skipped: this needs slurm-wlm and munge"
        exit 77
    fi
    unset "${!SBATCH_@}" "${!SALLOC_@}"
    export SLURM_CONF=$SLURM_FOLDER/slurm.conf
    set -e
    for host in head $(<hosts); do mkdir -p "$SLURM_FOLDER/$host"; done
    configure_slurm "$@"
    start_munge
    slurmctld -c
    await_slurm controller_listens
    for host in $(<hosts); do on "$host" slurmd; done
    await_slurm slurm_is_idle
    set +e
}

allocate() { timeout 30 salloc --quiet "$@"; }
