#!/bin/bash
# Among ten times as many items, each takes hardly more instructions. A search tree needs about a third more.
# shellcheck source=tests/launcher/lib.bash
source "$(dirname "$0")/../launcher/lib.bash"
is_sanitized && skip "a sanitizer adds instructions"
[[ $(uname -m) == x86_64 ]] || skip "valgrind is only tried on x86-64"

exits 0 mpiexec -n 1 --oversubscribe valgrind -q --tool=callgrind --callgrind-out-file=count \
    --toggle-collect=measured --dump-after=measured "$PROGRAMS/${ABIS%% *}/growth" 200 2000
dump=0
while read -r name items; do
    awk -v name="$name" -v items="$items" '$1 == "totals:" { print name, int($2 / items) }' "count.$((++dump))"
done <out | paste - - | tee counts
(($(wc -l <counts) > 10)) || fail "some work was not counted"
awk '$2 < 50 || $4 > 1.5 * $2 { print $1; is_wrong = 1 } END { exit is_wrong }' counts || fail "these grow too fast"
