#!/bin/bash
# Ranks die while their hosts' leaders hand data down through member areas, more often than there are such areas.
# shellcheck source=tests/hosts/hosts.bash
source "$SOURCE/tests/hosts/hosts.bash"
# shellcheck source=tests/survival/lib.bash
source "$SOURCE/tests/survival/lib.bash"

make_hosts 2
survives --host h1:8,h2:8 -n 16 "$PROGRAMS/stepped" gather 20000 0
prints "11 survive"
