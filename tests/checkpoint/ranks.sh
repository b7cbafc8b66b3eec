#!/bin/bash
# What a rank refuses, and that it listens just while it uses MPI, at no cost.
# shellcheck source=tests/checkpoint/lib.bash
source "$(dirname "$0")/lib.bash"
without_imager
resident=$PROGRAMS/resident

# reach STAGE: waits until both ranks await that file.
reach() { eventually test -e "$1.0" -a -e "$1.1"; }
drains() { tutti checkpoint --dry-run "$job" >said 2>&1 || fail "the dry run has failed: $(<said)"; }
is_refused() {
    ! tutti checkpoint --dry-run "$job" >said 2>&1 || fail "it was not refused: $1"
    grep -qE "$1" said || fail "the refusal is not '$1': $(<said)"
}

# Each refusal leaves the job running, and lasts only as long as its cause.
start mpiexec -n 2 "$resident" init 1:port await=port 1:close 0:publish await=name 0:unpublish meet await=free finalize
reach port && is_refused 'rank 1 on .* has a port open' && touch port
reach name && is_refused "rank 0 on .* has published the name 'resident-" && touch name
reach free && drains && touch free
finishes 0

start mpiexec -n 2 --oversubscribe "$resident" init spawn await=parent disconnect meet await=alone meet finalize
reach parent && is_refused 'MPI_Comm_spawn' && touch parent
reach alone && eventually tutti checkpoint --dry-run "$job" >said 2>&1 && touch alone
finishes 0

if unshare --mount true 2>/dev/null; then
    # shellcheck disable=SC2016
    start mpiexec -n 2 unshare --mount sh -c 'mount -t tmpfs none /dev && : >/dev/kfd 2>/dev/nvidia-uvm && exec "$@"' - \
        "$resident" init 1:open=/dev/nvidia-uvm await=cuda 1:shut 0:open=/dev/kfd await=rocm finalize
    reach cuda && is_refused 'rank 1 on .* has a CUDA context' && touch cuda
    reach rocm && is_refused 'rank 0 on .* has a ROCm context' && touch rocm
    finishes 0
fi

# The thread comes and goes with MPI, and nothing wakes it.
start mpiexec -n 2 "$resident" init threads=2 await=idle meet barrier await=busy finalize threads=1
reach idle
service=$(grep -l tutti-service /proc/"$(pgrep -n -f "^$resident init threads")"/task/*/comm)
eventually grep -q '^State:.S' "${service%comm}status"
switches=$(grep ^voluntary "${service%comm}status")
touch idle && reach busy
[[ $(grep ^voluntary "${service%comm}status") == "$switches" ]] || fail "the thread has woken"
drains && touch busy
finishes 0

start mpiexec --set criu=none -n 2 "$resident" init threads=1 await=off finalize
reach off && is_refused 'criu=none' && touch off
finishes 0

# Between sessions it is refused. A rank that starts the world after a checkpoint meets one that did so before.
start mpiexec -n 2 "$resident" session end-session await=between session 0:init await=within 1:init meet finalize \
    end-session
reach between && is_refused 'has called MPI_Finalize' && touch between
reach within && drains && touch within
finishes 0

# A rank that waits in MPI_Finalize for the others can be saved, and so can one with a forked child.
start mpiexec -n 2 "$resident" init clock fork 0:await=last 1:system='touch last.1' finalize
reach last && drains && drains && touch last
finishes 0

# The program runs on until CRIU stops it. This one fails once the program has forked and set a handler.
printf '%s\n' '#!/bin/sh' "cd '$PWD' && touch parked" 'until [ -e meddled.0 ]; do sleep 0.01; done' 'exit 1' >slow
chmod +x slow
start mpiexec --set criu="$PWD/slow" -n 1 "$resident" init await=parked meddle await=meddled meet terminate finalize
eventually test -e parked.0
TMPDIR=$PWD tutti checkpoint "$job" saved >said 2>&1 && fail "it was saved without CRIU"
touch meddled
finishes 143

# A fault-tolerant job still survives afterwards.
start mpiexec -n 3 --with-ft ulfm "$resident" init meet await=whole 2:die survive await=fewer meet finalize
reach whole && drains && touch whole
reach fewer && is_refused 'rank 2 on .* was killed' && touch fewer
wait "$job"
prints '2 remain' '2 remain'
