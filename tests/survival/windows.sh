#!/bin/bash
# Ranks die while they use windows.
# shellcheck source=tests/survival/lib.bash
source "$(dirname "$0")/lib.bash"
# shellcheck source=tests/survival/one-sided.bash
source "$(dirname "$0")/one-sided.bash"

with_seeds 2 leaves 2 5 windows cases
with_seeds 8 leaves 2 5 windows 3
