#!/bin/bash
# An 8-byte send and its receive stay within their instructions, no ABI takes 3% more than another, and fault
# tolerance adds at most 1%.
# shellcheck source=tests/launcher/lib.bash
source "$(dirname "$0")/../launcher/lib.bash"
is_sanitized && skip "a sanitizer adds instructions"
[[ $(uname -m) == x86_64 ]] || skip "the budget is for x86-64"

budget=250 rounds=1024
mkfifo 0 1
for abi in $ABIS; do
    exits 0 mpiexec -n 2 valgrind -q --tool=callgrind --callgrind-out-file="$abi.%q{TUTTI_RANK}" \
        --zero-before=start_counting --toggle-collect='*MPI_Send' --toggle-collect='*MPI_Recv' \
        "$PROGRAMS/$abi/counted" $rounds
    awk -v abi="$abi" -v rounds=$rounds '$1 == "totals:" { print $2 / rounds, abi }' "$abi.0"
done | sort -n | tee counts
awk -v budget=$budget 'NR == 1 { least = $1 } END { exit least < 50 || $1 >= budget || $1 > least * 1.03 }' counts ||
    fail "the budget is $budget, and the ABIs may differ by 3%"

# The best of some rounds, since with fault tolerance the service thread may take a message before its receive.
read -r _ abi <counts
for mode in no ulfm; do
    exits 0 mpiexec --with-ft $mode -n 2 valgrind -q --tool=callgrind --callgrind-out-file="$mode.%q{TUTTI_RANK}" \
        --dump-before=end_round --combine-dumps=yes --toggle-collect='*MPI_Send' --toggle-collect='*MPI_Recv' \
        "$PROGRAMS/$abi/counted" 16
    awk '$1 == "totals:" && $2 > 0 { print $2 }' $mode.0 | sort -n | head -n 1
done | tee costs
awk 'NR == 1 { plain = $1 } END { exit NR != 2 || plain < 50 || $1 > plain * 1.01 }' costs ||
    fail "fault tolerance may add 1%"
