#!/bin/bash
# The provider verbs on two Soft-RoCE devices, for an ordinary user under Yama.
# shellcheck source=tests/launcher/lib.bash
source "$(dirname "$0")/../launcher/lib.bash"
# shellcheck source=tests/guest/lib.bash
source "$(dirname "$0")/lib.bash"
# shellcheck source=tests/guest/roce.bash
source "$(dirname "$0")/roce.bash"
player=("$PROGRAMS/player" exchange 4 100 exchange 2 30000 exchange 1 1000000)
readonly PACKETS=250 # of 4 KiB, for the longest of those messages

# limited SOFT:HARD COMMAND...: runs it as the user, with these limits on locked memory.
limited() { prlimit "--memlock=$1" "${as_user[@]}" "${@:2}"; }

# uses 'DEVICE...' SOFT:HARD ARGUMENT...: the job says nothing, and the player's messages leave by just these devices.
uses() {
    local device
    echo "$*"
    count_packets exits 0 limited "$2" mpiexec "${@:3}" "${player[@]}"
    has_lines 0 err || fail "there was a message"
    for device in rxe0 rxe1; do
        if [[ $1 == *$device* ]]; then ((packets[$device] >= PACKETS)); else ((packets[$device] == 0)); fi ||
            fail "$device has sent ${packets[$device]} packets"
    done
}

# falls_back PATTERN SOFT:HARD ARGUMENT...: the job works by TCP, and one message says why.
falls_back() {
    echo "$*"
    count_packets exits 0 limited "$2" mpiexec "${@:3}" "${player[@]}"
    says "uses TCP instead of the fabric.*$1"
    ((packets[rxe0] + packets[rxe1] < PACKETS)) || fail "the messages went over the fabric"
}

# Without shm, the ranks of one host treat each other as remote.
apart=(--set 'transports=tcp,fabric')

uses 'rxe0 rxe1' unlimited "${apart[@]}" -n 2
uses 'rxe0 rxe1' $USUAL_LIMIT "${apart[@]}" -n 5
uses 'rxe0 rxe1' 65536:unlimited "${apart[@]}" -n 2
falls_back 'ulimit -l' 65536:65536 "${apart[@]}" -n 2
falls_back 'ulimit -l' unlimited "${apart[@]}" -n 1 "${player[@]}" : -n 1 prlimit --memlock=65536
# The user's own value stands, and makes the provider lock more than the limit only after it has opened.
falls_back 'ulimit -l' $USUAL_LIMIT "${apart[@]}" -x FI_OFI_RXM_BUFFER_SIZE=16448 -n 2

uses rxe0 $USUAL_LIMIT "${apart[@]}" --set interfaces=eth0 -n 2
uses rxe1 $USUAL_LIMIT "${apart[@]}" --set interfaces=eth1 -n 2
uses rxe1 $USUAL_LIMIT "${apart[@]}" --set interfaces=192.0.2.2/32 -n 2
uses rxe1 $USUAL_LIMIT "${apart[@]}" --set 'interfaces=^192.0.2.1/32' -n 2
falls_back interfaces $USUAL_LIMIT "${apart[@]}" --set interfaces=lo -n 2

# No setting is needed between hosts. Soft-RoCE works only in the first network namespace, so these have just an agent
# each.
cat >remote <<'END'
#!/bin/sh
shift
exec sh -c "$*"
END
chmod +x remote
uses 'rxe0 rxe1' $USUAL_LIMIT --set "remote_command=$PWD/remote" -host h1:2,h2:2 -n 4
