#!/bin/bash
# Ranks die while they use files.
# shellcheck source=tests/survival/lib.bash
source "$(dirname "$0")/lib.bash"
# shellcheck source=tests/survival/one-sided.bash
source "$(dirname "$0")/one-sided.bash"

with_seeds 4 leaves 2 5 files 3
