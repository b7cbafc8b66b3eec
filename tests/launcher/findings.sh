#!/bin/bash
# Checking mode tells of each mistake once, with its ranks, calls and lines, and of nothing else.
# shellcheck source=tests/launcher/lib.bash
source "$(dirname "$0")/lib.bash"
# shellcheck source=tests/launcher/findings.bash
source "$(dirname "$0")/findings.bash"

mistakes=$PROGRAMS/mistakes

finds mistakes -n 3 <<'END'
# Leaks, leftovers and freed requests.
unfinished-receive mistake: a receive from any rank with tag 999 is left unfinished ; ranks 0-2: MPI_Finalize

# Buffers.

# One-sided communication.

# Types and wildcards.

# Thread levels.
END

exits 0 mpiexec --check -n 2 "$mistakes" unfinished-receive
exits 71 env TUTTI_CHECK=strict "$mistakes" unfinished-receive
