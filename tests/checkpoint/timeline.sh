#!/bin/bash
# A timeline goes on across a checkpoint, with a message in flight. A restarted job is not traced, and spares the file.
# shellcheck source=tests/checkpoint/lib.bash
source "$(dirname "$0")/lib.bash"
# shellcheck source=tests/checkpoint/requests.bash
source "$(dirname "$0")/requests.bash"
# shellcheck source=tests/checkpoint/criu.bash
source "$(dirname "$0")/criu.bash"
# shellcheck source=tests/launcher/timeline.bash
source "$(dirname "$0")/../launcher/timeline.bash"
need_criu

start mpiexec --trace t.json -n 1 "$player" ring say ready ring ring : -n 1 "$player" ring say ready await gate ring ring
eventually has_lines 2 out
saves "$job" saved
touch gate
finishes 0
holds 'len(flows) == 6' 'len(calls("MPI_Finalize")) == 1' '"unfinished" not in str(events)'

cp t.json before.json
refuses 1 'cannot apply to a restart' tutti restart saved --trace t.json
exits 0 tutti restart saved
grep -q "is not traced; '.*t.json' stays as it is" err || fail "the restart does not say that it is not traced"
cmp -s t.json before.json || fail "the restart has changed the timeline"
