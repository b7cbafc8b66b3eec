#!/bin/bash
# Over verbs, an ordinary user's registrations are cached but never stale, and puts and gets reach a stopped target.
# shellcheck source=tests/launcher/lib.bash
source "$(dirname "$0")/../launcher/lib.bash"
# shellcheck source=tests/launcher/stuck.bash
source "$(dirname "$0")/../launcher/stuck.bash"
# shellcheck source=tests/guest/lib.bash
source "$(dirname "$0")/lib.bash"
# shellcheck source=tests/guest/roce.bash
source "$(dirname "$0")/roce.bash"

# Two ranks to a host have shared heaps.
printf '#!/bin/sh\nshift\nexec sh -c "$*"\n' >remote
chmod +x remote

# borrows MODE [VARIABLE=VALUE]...
borrows() {
    exits 0 prlimit "--memlock=$USUAL_LIMIT" "${as_user[@]}" env "${@:2}" \
        mpiexec --timeout 120 --set "remote_command=$PWD/remote" -host h1:2,h2:2 -n 4 "$PROGRAMS/borrower" "$1"
}

# libfabric's log has a line for each rank, with its count of requests that needed no registration.
ranks_with_hits() { grep -c "MR cache stats: .* hits $1 " err; }
logged=(FI_LOG_LEVEL=info FI_LOG_SUBSYS=mr)

borrows repeat "${logged[@]}"
(($(ranks_with_hits 49) == 2)) || fail "a buffer was registered more than once"
# The receiver's buffer is in its heap, of which a child gets a copy.
borrows repeat "${logged[@]}" RDMAV_FORK_SAFE=1
(($(ranks_with_hits 49) == 1)) || fail "pages that a child would lack have stayed registered"
borrows remap
borrows stopped

# The first rank opens its device in vain. Were the monitor's threads to stay, they would hide a deadlock.
exits 35 prlimit "--memlock=$USUAL_LIMIT" "${as_user[@]}" mpiexec --timeout 120 --set transports=tcp,fabric \
    -n 1 "$stuck" sends : -n 1 prlimit --memlock=65536 "$stuck" sends
shows 'uses TCP instead of the fabric' '^tutti: deadlock: '
