#!/bin/bash
# The programs of windows.sh, files.sh and respawn.sh, with many more seeds.
# marks: soak
# seconds: 1200
# shellcheck source=tests/survival/lib.bash
source "$(dirname "$0")/lib.bash"
# shellcheck source=tests/survival/one-sided.bash
source "$(dirname "$0")/one-sided.bash"

with_seeds 200 leaves 2 5 windows 3
with_seeds 100 leaves 2 5 files 3
with_seeds 200 leaves 4 4 respawn 2
SCALE=3 with_seeds 30 leaves 4 4 respawn 2 # more of the children die
