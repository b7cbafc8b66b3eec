#!/bin/bash
# Windows and open files go on through restarts with other placements and transports, also an ordinary user's, and
# through drains over the fabric. MOVES, times SCALE, is the number of jobs, each of which is restarted three times.
# marks: soak
# seconds: 300
# shellcheck source=tests/hosts/lib.bash
source "$(dirname "$0")/../hosts/lib.bash"
# shellcheck source=tests/checkpoint/lib.bash
source "$(dirname "$0")/lib.bash"
# shellcheck source=tests/checkpoint/criu.bash
source "$(dirname "$0")/criu.bash"
# shellcheck source=tests/hosts/neighbour.bash
source "$(dirname "$0")/../hosts/neighbour.bash"
need_criu

jobs=$((${MOVES:-4} * ${SCALE:-1})) user=()
export SEED=${SEED:-1} FI_PROVIDER='tcp;ofi_rxm'
unset SCALE
RANDOM=$SEED
placements=(h1:4 h2:4 'h1:2,h2:2' 'h2:3,h1:1')
transports=('shm,tcp' tcp)
[[ ! -e $BUILD/tests/shim/libfabric.so.1 ]] || transports+=('shm,fabric' fabric)

choose() {
    way=(-host "${placements[RANDOM % ${#placements[@]}]}" --set "transports=${transports[RANDOM % ${#transports[@]}]}")
    echo "${way[*]}"
}

# A dry run waits until the ranks are back at work.
stops() {
    eventually "${user[@]}" tutti checkpoint --dry-run "$job" &>said
    sleep "0.$((RANDOM % 2))$((RANDOM % 100))"
    "${user[@]}" tutti checkpoint --stop --replace "$job" saved >said 2>&1 || fail "no checkpoint: $(<said)"
    finishes 75
}

for ((i = 0; i < jobs; i++)); do
    rm -f end
    choose
    start mpiexec "${way[@]}" -n 4 "$PROGRAMS/sharers"
    eventually grep -q counting out
    for _ in 1 2 3; do
        stops
        choose
        start tutti restart saved "${way[@]}"
    done
    touch end
    finishes 0
    ! grep -q 'instead of the fabric' err || fail "the fabric was not used"
done

if ((${#transports[@]} > 2)); then
    drain_repeatedly 10 mpiexec -n 2 --set transports=fabric "$mpi_tests/window_random"
    has_lines 0 err || fail "the fabric was not used"
fi

# Without privilege, CRIU does not know the files behind mappings.
rm -rf end saved
cp -a "$SOURCE/build/criu" "$PROGRAMS/sharers" /run/public
chmod -R a+rX /run/public
chown 4242 .
user=(setpriv --reuid 4242 --regid 4242 --clear-groups env PATH=/run/public/bin:/run/public/criu/bin:/usr/bin:/bin
    LD_LIBRARY_PATH=/run/public/lib HOME=/nowhere TMPDIR="$PWD")
"${user[@]}" unshare --user true || skip "ordinary users may not make user namespaces"
start "${user[@]}" mpiexec --checkpoint saved -n 3 /run/public/sharers threads
eventually grep -q counting out
for _ in 1 2; do
    stops
    start "${user[@]}" tutti restart saved
done
touch end
finishes 0
prints shared
