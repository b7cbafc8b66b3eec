#!/bin/bash
# clang builds everything, the tests too, without a warning, and what it has built works.
# marks: soak
# seconds: 1800
# shellcheck source=tests/tree/installed.bash
source "$(dirname "$0")/installed.bash"
needs clang

CC=clang exits 0 cmake -S "$SOURCE" -B built -G Ninja -DTUTTI_WERROR=ON "-DTUTTI_ABIS=${ABIS// /;}"
exits 0 cmake --build built --target all tests --parallel "$(nproc)"
grep -i warning: out err && fail "there were warnings"
exits 0 ctest --test-dir built --output-on-failure --no-tests=error --tests-regex '^unit/|^tree/(moved|static|exports)$'
