#!/bin/bash
# More jobs that srun starts, and those with a rank that never starts MPI or dies while it does.
# marks: soak
# seconds: 180
# shellcheck source=tests/hosts/lib.bash
source "$(dirname "$0")/lib.bash"
# shellcheck source=tests/hosts/slurm.bash
source "$(dirname "$0")/slurm.bash"
# shellcheck source=tests/hosts/pmi-launchers.bash
source "$(dirname "$0")/pmi-launchers.bash"

make_hosts 2
start_slurm

for kind in pmi2 pmix; do
    srun=(srun --quiet -N 2 -n 4 --mpi="$kind")
    also_runs_under "${srun[@]}"
    exits 0 "${srun[@]}" --distribution=cyclic "$PROGRAMS/player" ring exchange 3 100000

    TUTTI_STALL_TIME=1 start "${srun[@]}" sh -c "[ \$SLURM_PROCID = 3 ] || exec '$actor'"
    eventually grep -q 'rank 0 on h1 has waited 1 s for its launcher.* --kill-on-bad-exit' err
    scancel --user root
    wait "$job"
    eventually no_rank_runs
done

# Between the launcher's last fence and the sharing of memory, no other rank has a line to it.
for victim in 2 3; do
    kill_in_time="gdb -batch -ex 'set breakpoint pending on' -ex 'break segment_share' -ex run -ex kill"
    TUTTI_STALL_TIME=1 start srun --quiet -N 2 -n 4 --mpi=pmi2 sh -c \
        "[ \$SLURM_PROCID = $victim ] || exec '$actor'; exec $kill_in_time '$actor'"
    eventually grep -q "rank $((5 - victim)) on h2 has waited 1 s for rank $victim to share memory" err
    scancel --user root
    wait "$job"
    eventually no_rank_runs
done
