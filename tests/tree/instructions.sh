#!/bin/bash
# An 8-byte send and its receive stay within their instructions, no ABI takes 3% more than another, and fault
# tolerance adds at most 1%.
# shellcheck source=tests/launcher/lib.bash
source "$(dirname "$0")/../launcher/lib.bash"
is_sanitized && skip "a sanitizer adds instructions"
[[ $(uname -m) == x86_64 ]] || skip "the budget is for x86-64"

budget=250 rounds=1024
mkfifo 0 1

# count ABI OPTION...
count() {
    local abi=$1
    exits 0 mpiexec "${@:2}" -n 2 valgrind -q --tool=callgrind --callgrind-out-file="$abi.%q{TUTTI_RANK}" \
        --zero-before=start_counting --toggle-collect='*MPI_Send' --toggle-collect='*MPI_Recv' \
        "$PROGRAMS/$abi/counted" $rounds
    awk -v abi="$abi" -v rounds=$rounds '$1 == "totals:" { print $2 / rounds, abi }' "$abi.0"
}

for abi in $ABIS; do
    count "$abi"
done | sort -n | tee counts
awk -v budget=$budget 'NR == 1 { least = $1 } END { exit least < 50 || $1 >= budget || $1 > least * 1.03 }' counts ||
    fail "the budget is $budget, and the ABIs may differ by 3%"

read -r plain abi <counts
count "$abi" --with-ft ulfm | tee tolerant
awk -v plain="$plain" '{ cost = $1 } END { exit cost < 50 || cost > plain * 1.01 }' tolerant ||
    fail "fault tolerance may add 1% to $plain"
