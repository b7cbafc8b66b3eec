#!/bin/bash
# A deadlock among survivors is proved, whatever was on its way to or from the dead. One who computes is no deadlock.
# shellcheck source=tests/survival/lib.bash
source "$SOURCE/tests/survival/lib.bash"

is_proved() {
    exits 35 mpiexec --with-ft ulfm --timeout 40 --set transports="$1" --set interfaces=lo -n 5 \
        "$PROGRAMS/witness" deadlock 0 3
    names_dead 0 3
    err_matches -E 'deadlock: every rank waits' 'cycle: 1 -> 2 -> 4 -> 1'
}

is_spared() {
    start mpiexec --with-ft ulfm -n 1 "$PROGRAMS/witness" absent 1 2 : -n 2 "$PROGRAMS/witness" asleep 1
    eventually grep -q 'rank 1' err
    sleep 1.2 # Rank 0 has reported its wait for rank 2 by then.
    touch go
    eventually grep -q '2 survives' out
    finishes 35 # Now it waits in vain.
}

for part in 'is_proved shm' 'is_proved tcp' is_spared; do
    (mkdir "$part" && cd "$part" && $part) &
    parts+=($!)
done
for part in "${parts[@]}"; do wait "$part" || exit 1; done
