#!/bin/bash
# MPI tests over the provider verbs, for an ordinary user with the usual limit on locked memory, under Yama. With ALL=1
# these are nearly all that run between hosts, at their highest counts, and then again with no limit.
# shellcheck source=tests/launcher/lib.bash
source "$(dirname "$0")/../launcher/lib.bash"
# shellcheck source=tests/guest/lib.bash
source "$(dirname "$0")/lib.bash"
# shellcheck source=tests/guest/roce.bash
source "$(dirname "$0")/roce.bash"
mpi=$BUILD/tests/mpi/standard

# passes LIMIT RANKS:PROGRAM: it runs in silence, so not on TCP instead, and on both devices.
passes() {
    count_packets exits 0 timeout $((600 * SCALE)) prlimit "--memlock=$1" "${as_user[@]}" \
        mpiexec --set transports=fabric -n "${2%%:*}" "${2#*:}"
    has_lines 0 err || fail "there was a message"
    ((packets[rxe0] && packets[rxe1])) || fail "a device has sent nothing"
}

# try LIMIT RANKS:PROGRAM...: a boot is slow, so a failure does not end the run.
try() {
    local test began
    for test in "${@:2}"; do
        began=$SECONDS
        (passes "$1" "$test") || status=1
        echo "limit $1: ${test%%:*} ranks of ${test##*/} took $((SECONDS - began)) s"
    done
}

status=0
if [[ $ALL ]]; then
    # Two judge the time of the CPU, which emulation inflates. fork demands that libfabric's descriptors close on exec.
    mapfile -t tests < <(grep -vE '/(idle|window_fairness|fork)$' "$BUILD/tests/between-hosts")
    try $USUAL_LIMIT "${tests[@]}"
    try unlimited "${tests[@]}"
else
    try $USUAL_LIMIT "2:$mpi/"{cancel,truncation,partitioned,threads,window_random,collectives,random_traffic} \
        "3:$mpi/"{early_leaver,window_calls} "4:$mpi/sessions"
    try unlimited "2:$mpi/"{truncation,window_contention}
fi
exit $status
