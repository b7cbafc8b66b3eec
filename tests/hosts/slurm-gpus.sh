#!/bin/bash
# However a job asks a real Slurm for GPUs, each rank sees all that the job has on its host. The GPUs are fake.
# seconds: 120
# marks: large
# shellcheck disable=SC2016
# shellcheck source=tests/hosts/lib.bash
source "$(dirname "$0")/lib.bash"
# shellcheck source=tests/hosts/slurm.bash
source "$(dirname "$0")/slurm.bash"
export spawner=$PROGRAMS/spawner show='echo $(hostname) $CUDA_VISIBLE_DEVICES $SLURM_GPUS_ON_NODE'

make_hosts 3
start_slurm 4 5 2
# Another job holds the first GPU of h2, so no host can do with the numbers of another.
salloc --quiet --no-shell -w h2 --gres=gpu:1

# Lists what the controller has granted the job, as $show would.
granted() {
    local nodes numbers node
    scontrol --details show job "$SLURM_JOB_ID" | sed -n 's/^ *Nodes=\([^ ]*\) .*gpu[^(]*(IDX:\([^)]*\)).*/\1 \2/p' |
        while read -r nodes numbers; do
            numbers=$(scontrol show hostnames "[$numbers]")
            for node in $(scontrol show hostnames "$nodes"); do
                echo "$node $(paste -sd, <<<"$numbers") $(wc -l <<<"$numbers")"
            done
        done
}
export -f granted

# The whole job, beside a job on its last host and one without its first.
cat >job <<'END'
#!/bin/bash
granted >expected
mpiexec sh -c "$show" >all &
mpiexec -host "$(tail -n 1 expected | cut -d' ' -f1)" sh -c "$show" >last &
mpiexec -host "^$(head -n 1 expected | cut -d' ' -f1)" sh -c "$show" >rest &
wait
touch ended
END
chmod +x job

by_salloc() { exits 0 allocate "$@" ./job; }
by_sbatch() { sbatch --quiet -o out -e err "$@" job && eventually test -e ended; }

# sees_its_gpus COMMAND OPTION...
sees_its_gpus() {
    rm -f expected all last rest ended
    "$@"
    (($(wc -l <expected) > 1)) || fail "the job has no GPUs on several hosts: $*"
    [[ $(sort -u all) == "$(<expected)" && $(sort -u last) == "$(tail -n 1 expected)" &&
        $(sort -u rest) == "$(tail -n +2 expected)" ]] || fail "$*: $(head expected all last rest)"
}

for command in by_salloc by_sbatch; do
    sees_its_gpus $command -N 2 --gpus=8
    sees_its_gpus $command -N 3 -n 10 --gpus-per-task=1
done
sees_its_gpus by_salloc -N 3 --gpus=fake:9
sees_its_gpus by_salloc -N 3 --gpus-per-node=2
sees_its_gpus by_salloc -N 3 --gres=gpu:2
sees_its_gpus by_salloc -N 2 -n 4 --sockets-per-node=2 --gpus-per-socket=2
sees_its_gpus by_salloc -N 2 --gpus=6 --ntasks-per-gpu=2
sees_its_gpus by_salloc -N 3 --gpus=7 --cpus-per-gpu=1 --mem-per-gpu=100
sees_its_gpus by_salloc -N 2 -n 4 --gpus-per-task=2 --gpu-bind=single:1
sees_its_gpus by_salloc -w h1,h3 --exclusive --gpus=2
sees_its_gpus by_salloc -w h1,h3 --exclusive
sees_its_gpus by_salloc -w h1,h3 --exclusive --gres=gpu:1
TUTTI_REMOTE_COMMAND='srun --comment=gpu' sees_its_gpus by_salloc -N 3 -n 10 --gpus-per-task=1

# The job's other resources stay with it. Slurm names the card in this variable.
for request in '--gpus=8 --gres=nic:1' --gres=gpu:4,nic:1; do
    # shellcheck disable=SC2086
    exits 0 allocate -N 2 $request mpiexec -ppn 1 sh -c "$show"' ${OMPI_MCA_btl_openib_if_include:+card}'
    prints 'h1 0,1,2,3 4 card' 'h2 1,2,3,4 4 card'
done

# A script's choice holds on its own host, where alone its numbers have a meaning.
rm -f ended
sbatch --quiet -o out -e err -w h1,h2 --gpus=8 --wrap 'CUDA_VISIBLE_DEVICES=2 mpiexec -ppn 1 sh -c "$show"; touch ended'
eventually test -e ended
prints 'h1 2 4' 'h2 1,2,3,4 4'

# Spawned processes too. What the user asks of srun holds.
exits 0 allocate -N 2 -n 8 --gpus-per-task=1 bash -ec '
    mpiexec -n 1 "$spawner" 7 - "$spawner" leave "$show" | sort -u
    mpiexec --set "remote_command=srun --gres=none" -ppn 1 sh -c "$show"'
prints 'h1 0,1,2,3 4' 'h2 1,2,3,4 4' h1 h2
exits 0 allocate -N 2 --gpus=0 mpiexec -ppn 1 hostname
prints h1 h2
