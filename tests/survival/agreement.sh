#!/bin/bash
# Agree, shrink, revoke and the finalizing calls finish whoever dies, and all that return have the same outcome.
# shellcheck source=tests/survival/lib.bash
source "$SOURCE/tests/survival/lib.bash"

# agrees ARGUMENT...: also, no rank has failed a check, and no two outcomes of one call differ.
agrees() {
    rm -f outcomes revoked
    survives "$@"
    wait
    grep -sv 'no rank has survived' other.err >>err
    grep -qx finished out || fail "SEED=$SEED $*: the last rank did not finish"
    ! grep -qv 'was killed by signal 9' err || fail "SEED=$SEED $*: more has happened than kills"
    [[ -z $(sort -u outcomes | cut -d ' ' -f 1 | uniq -d) ]] || fail "SEED=$SEED $*: outcomes differ: $(sort -u outcomes)"
}

first=$((${SEED:-1} * 1000))
for ((SEED = first; SEED < first + ${SCALE:-1} * 3; SEED++)); do
    export SEED
    agrees -n 11 "$PROGRAMS/agreement" revoke
    shapes=(world inter session)
    agrees -n 11 "$PROGRAMS/agreement" "${shapes[SEED % 3]}" 40
    agrees -n 11 "$PROGRAMS/agreement" "${shapes[SEED % 3]}" 1
    case $((SEED % 3)) in
    0) agrees -n 4 "$PROGRAMS/agreement" spawn 40 ;;
    1) TUTTI_TRANSPORTS=tcp TUTTI_INTERFACES=lo agrees -n 10 "$PROGRAMS/agreement" world 1 ;;
    2) TUTTI_TRANSPORTS=tcp TUTTI_INTERFACES=lo agrees -n 10 "$PROGRAMS/agreement" session 10 ;;
    esac
done

# Between two jobs that have only connected, nothing but a connection tells of a death.
for ((SEED = first; SEED < first + ${SCALE:-1}; SEED++)); do
    rm -f port
    mpiexec --with-ft ulfm --timeout 30 -n 5 "$PROGRAMS/agreement" accept 20 2>other.err &
    agrees -n 5 "$PROGRAMS/agreement" connect 20
done

# Without fault tolerance, nobody passes on a notice that its revoker has not got out.
for transports in shm tcp; do
    rm -f revoked
    TUTTI_TRANSPORTS=$transports TUTTI_INTERFACES=lo exits 0 mpiexec --timeout 30 -n 3 "$PROGRAMS/agreement" leave
done

mpiexec --with-ft ulfm -n 4 "$PROGRAMS/agreement" deadlock >out 2>err && fail "a deadlock has ended well"
grep -q 'MPIX_Comm_agree.* for the other living ranks of a communicator of 4 ranks' err || fail "the wait is not described"
