#!/bin/bash
# Spawn and merge replace the dead, again and again, while parents and children die.
# shellcheck source=tests/survival/lib.bash
source "$(dirname "$0")/lib.bash"
# shellcheck source=tests/survival/one-sided.bash
source "$(dirname "$0")/one-sided.bash"

with_seeds 4 leaves 4 4 respawn 2
leaves 3 3 respawn port
leaves 4 4 respawn late
