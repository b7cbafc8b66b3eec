#!/bin/bash
# mpiexec names each death once, tells every survivor, and ends as they do.
# shellcheck disable=SC2016 source=tests/survival/lib.bash
source "$SOURCE/tests/survival/lib.bash"
witness=$PROGRAMS/witness

# Turning it on, and off.
for option in '--with-ft mpi' -disable-auto-cleanup --enable-recovery '--mca mpi_ft_enable true' \
    '-genv MPIR_CVAR_ENABLE_FT 1' '--set fault_tolerance=true'; do
    # shellcheck disable=SC2086
    exits 0 mpiexec $option -n 2 "$witness" kill 0
    prints '1 survives'
    says 'rank 0 on .* was killed by signal 9'
done
TUTTI_FAULT_TOLERANCE=true refuses 137 'rank 0 on' mpiexec --with-ft no -n 2 "$witness" kill 0
refuses 1 "takes ulfm, mpi or no, not 'ulfn'" mpiexec --with-ft ulfn true
survives -n 2 env -u TUTTI_FAULT_TOLERANCE "$witness" exit 1
prints '0 survives'
says 'rank 1 on .* exited with status 0 without calling MPI_Finalize'

for transports in shm tcp; do
    survives --set transports=$transports --set interfaces=lo -n 5 "$witness" kill 0 3 4
    prints '1 survives' '2 survives'
    names_dead 0 3 4
done
ASAN_OPTIONS=${ASAN_OPTIONS:-}:handle_segv=0 survives -n 2 "$witness" crash 1
names_dead 1
err_matches -E 'signal 11' 'the first crash on .* was here' '#[0-9]+ .*(main|witness)'

# Before MPI_Init, and before the others get there.
survives -n 5 sh -c 'case $TUTTI_RANK in 0) kill -9 $$ ;; 1) exit 0 ;; 2) exit 3 ;; esac
    until grep -q "rank 0" err; do sleep 0.01; done; exec "$0" absent 0 1 2' "$witness"
prints '3 survives' '4 survives'
names_dead 0 1 2

# Under a script that goes on, and runs the next program with all ranks.
survives -n 3 sh -c 'exec 2>/dev/null; "$0" kill 1; "$0" kill 2; exit 0' "$witness"
prints '0 survives' '2 survives' '0 survives' '1 survives'
names_dead 1 2

# A program is not left running when only its script is killed.
start mpiexec --with-ft ulfm -n 1 "$witness" absent 1 : -n 1 sh -c '"$0" asleep & echo $! >pids; echo $$ >script; wait' "$witness"
eventually grep -q asleep out
kill -KILL "$(<script)"
finishes 0
prints asleep '0 survives'
all_are Z || fail "the program has outlived its script"

# The status.
exits 137 mpiexec --with-ft ulfm -n 2 "$witness" kill 0 1
err_matches -F 'no rank has survived'
exits 137 mpiexec --with-ft ulfm -n 1 "$witness" last
refuses 5 'rank 1 on .* exited with status 5 after MPI_Finalize' mpiexec --with-ft ulfm -n 2 "$witness" late 1
exits 101 mpiexec --with-ft ulfm -n 3 "$witness" fatal 1
err_matches -E 'ended the job: MPI_Recv failed .*rank 1 of MPI_COMM_WORLD on .* was killed'

# An abort ends its communicator.
for mode in abort abort-on-error abort-window abort-file; do
    survives -n 6 "$witness" $mode
    prints '0 survives' '2 survives' '4 survives'
    names_dead 1 3 5
    [[ $mode == abort ]] || err_matches -E 'rank 1 on .* has aborted: MPI_(Send|Win_unlock|File_read) failed'
done
for mode in abort-open abort-in-child; do
    survives -n 2 "$witness" $mode
    prints '0 survives'
    names_dead 1
done
start mpiexec --with-ft ulfm -n 1 "$witness" abort-on-signal : -n 1 "$witness" abort-on-signal
eventually has_lines 2 out
kill -TERM "$job"
finishes 8
exits 8 mpiexec -disable-auto-cleanup -n 4 "$witness" abort
prints '0 survives' '2 survives'
exits 8 mpiexec -n 4 "$witness" abort
err_matches -F 'ended the job'

# Input for a dead rank holds nothing up, and an interrupt or a profile still comes through.
exits 0 sh -c 'yes | mpiexec --with-ft ulfm --report -n 2 "$0" kill 0' "$witness"
err_matches -F MPI_Recv
start mpiexec --with-ft ulfm -n 2 "$witness" asleep 0
eventually grep -q 'rank 0' err
eventually grep -q asleep out
kill -TERM "$job"
finishes 143

# A parent's death reaches the spawned job, and a child's the parents.
survives -n 3 "$witness" family 1
prints '0 survives' '2 survives' '0 survives' '2 survives'
names_dead 1
err_matches -E 'in a spawned job: rank 1 on'
rm met
survives -n 2 "$witness" family 0
prints '1 survives' '1 survives'
