#!/bin/bash
# A rank dies at each step of MPI_Init in turn, which with the fabric include the vote on it.
# marks: soak
# seconds: 600
# shellcheck source=tests/survival/lib.bash
source "$SOURCE/tests/survival/lib.bash"
# shellcheck source=tests/fabric/lib.bash
source "$SOURCE/tests/fabric/lib.bash"
export FI_PROVIDER='tcp;ofi_rxm' TUTTI_INTERFACES=lo

for transports in shm tcp fabric; do
    for victim in 0 2; do
        : >out
        for ((sends = 0; $(grep -c started out) == 0; sends++)); do
            echo "$transports: rank $victim dies at send $sends"
            survives --set transports=$transports -n 3 "$PROGRAMS/starter" $victim $sends
            names_dead $victim
            ! grep -q 'timed out' err || fail "the fabric is blamed for the death"
            (($(grep -c survives out) == 2)) || fail "a survivor is missing"
        done
        ((sends > 2)) || fail "the sends are not counted"
    done
done
