#!/bin/bash
# Jobs that srun starts: with PMI, with PMIx, and with neither.
# marks: large
# seconds: 120
# shellcheck source=tests/hosts/lib.bash
source "$(dirname "$0")/lib.bash"
# shellcheck source=tests/hosts/slurm.bash
source "$(dirname "$0")/slurm.bash"
# shellcheck source=tests/hosts/pmi-launchers.bash
source "$(dirname "$0")/pmi-launchers.bash"

make_hosts 2
start_slurm
srun=(srun --quiet -N 2 -n 4)

for kind in pmi2 pmix; do
    runs_under 4 "${srun[@]}" --mpi=$kind
done
refuses_second_program "${srun[@]}" --mpi=pmix

# With pmi2, Slurm itself lets the other ranks wait for ever.
ends_with 'rank [23] on h2 has died' "${srun[@]}" --mpi=pmi2 "$lodger" dies h2
ends_with 'rank 0 on h1 has died' "${srun[@]}" --mpi=pmi2 "$lodger" dies h1
ends_with 'rank 3 on h2 has died' "${srun[@]}" --mpi=pmi2 "$actor" 3 raise 9

# The failure detector carries the cause of an abort to rank 0, which here prints it to a file.
aborts() { TUTTI_ENCRYPT=$1 "${srun[@]}" --mpi=pmi2 sh -c "exec '$actor' 3 abort 7 2>>errors" 2>err; }
watched aborts false
shows MPI_Abort
rm errors
watched aborts true
hides MPI_Abort
grep -q MPI_Abort errors || fail "the cause has not been printed"

exits 1 "${srun[@]}" --mpi=none "$actor"
mentions 'with neither PMI nor PMIx.* --mpi=pmix or --mpi=pmi2'
[[ ! -s out ]] || fail "a task has run alone"

# A shell in a step of one task runs any number of programs, and of jobs.
for kind in none pmi2 pmix; do
    exits 0 srun --quiet -n 1 -c 2 --mpi=$kind sh -c "'$actor' && '$actor' && mpiexec -n 2 '$actor'"
    prints '0 of '{1,1} {0,1}' of 2'
done
