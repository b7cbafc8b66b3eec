#!/bin/bash
# The manual's commands that build Tutti or measure it work as written, in a copy of the source.
# marks: soak
# seconds: 1800
# shellcheck source=tests/launcher/lib.bash
source "$(dirname "$0")/../launcher/lib.bash"
# shellcheck source=tests/hosts/manual.bash
source "$(dirname "$0")/manual.bash"
split_manual

mkdir home tutti
git -C "$SOURCE" ls-files -z | tar -C "$SOURCE" --null -T - -c | tar -C tutti -x || skip "this needs a checkout of git"
# The Makefile reads BUILD and these. A few tests stand for all, since this is one of them.
unset BUILD MAKEFLAGS MAKELEVEL
export ONLY='^mpi/info/2$' TESTS='test_info test_random_traffic bench' SYSROOT=$PWD/tutti/build/armhf/sysroot
PATH=${PATH#*:}
exits 0 tutti/cmake/make-sysroot armhf "$SYSROOT"

count=0
for block in "$PWD"/blocks/README-*.sh "$PWD"/blocks/[a-z]*.sh; do
    installs "$block" && continue
    builds_or_measures "$block" || continue
    count=$((count + 1))
    exits 0 env --chdir=tutti HOME="$PWD/home" bash -e -o pipefail -c "$(<"$block")"
done
((count > 4)) || fail "the commands were not found"

grep -l '^rattler-build' blocks/installing-* | xargs rm # tree/conda builds and tries that package
exits 0 env --chdir=tutti HOME="$PWD/home" "$SOURCE/tests/tree/overlay" \
    bash -e -o pipefail -c "$(printf '%s\n' blocks/installing-* | sort -V | xargs cat)"
[[ $(grep -cE '^pi is 3.14159265$|matches the serial answer|^processes: 4,' out) == 5 ]] || fail "the examples did not run"
