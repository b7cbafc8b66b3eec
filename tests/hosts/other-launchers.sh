#!/bin/bash
# Jobs on two hosts under MPICH's Hydra and Open MPI's mpirun.
# marks: large
# shellcheck source=tests/hosts/lib.bash
source "$(dirname "$0")/lib.bash"
# shellcheck source=tests/hosts/pmi-launchers.bash
source "$(dirname "$0")/pmi-launchers.bash"

hash mpiexec.mpich mpirun.openmpi || skip "this needs mpich and openmpi-bin"
make_hosts 2

hydra=(mpiexec.mpich -hosts 'h1:2,h2:2' -usize 9 -n 4)
runs_under 9 "${hydra[@]}"
also_runs_under "${hydra[@]}"
exits 0 mpiexec.mpich -pmi-port -hosts h1,h2 -n 5 "$lodger" facts
prints {0,2,4}' of 5 app 0 universe 5 sharers 3' {1,3}' of 5 app 0 universe 5 sharers 2'

printf '%s slots=2\n' head h1 h2 >slots
mpirun=(mpirun.openmpi --allow-run-as-root --bind-to none -x PATH --mca orte_tmpdir_base "$PWD"
    --nolocal --hostfile slots -n 4)
runs_under 6 "${mpirun[@]}"
refuses_second_program "${mpirun[@]}"

# What the launcher takes for one host is two, if the ranks cannot share memory.
# shellcheck disable=SC2016
exits 0 mpiexec.mpich -n 3 sh -c '[ $PMI_RANK = 1 ] && exec ip netns exec h1 "$@"; exec "$@"' - "$lodger" facts
prints {0,2}' of 3 app 0 universe 3 sharers 2' '1 of 3 app 0 universe 3 sharers 1'

# A rank asks only for the cards of those that it speaks to. In MPI_Finalize, the hosts' first ranks meet.
exits 0 mpiexec.mpich -verbose -hosts h1,h2 -n 8 "$lodger" idles
! grep -q 'key=tutti-[2-7]-card-0 *$' out || fail "a card was fetched for nothing"
exits 0 mpiexec.mpich -verbose -hosts h1,h2 -n 8 "$PROGRAMS/player" ring
grep -q 'key=tutti-[2-7]-card-0 *$' out || fail "Hydra's log does not show the fetching of cards"

# A host that cannot call rank 0 by its name still takes part.
exits 0 mpiexec.mpich -hosts h1,h2 -n 2 unshare --uts sh -c "hostname nameless && exec '$actor'"
prints {0,1}' of 2'
says 'cannot reach rank 0 by the name nameless.* the name is unknown'
