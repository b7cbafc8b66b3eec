#!/bin/bash
# An ordinary user saves and restarts a job: with no privilege at all, with a CRIU that has CAP_CHECKPOINT_RESTORE, and
# as root of a user namespace.
# marks: soak
# seconds: 120
# shellcheck source=tests/hosts/lib.bash
source "$(dirname "$0")/../hosts/lib.bash"
# shellcheck source=tests/checkpoint/restart.bash
source "$(dirname "$0")/restart.bash"
# shellcheck source=tests/hosts/neighbour.bash
source "$(dirname "$0")/../hosts/neighbour.bash"
# shellcheck source=tests/launcher/doctor.bash
source "$(dirname "$0")/../launcher/doctor.bash"

cp -a "$SOURCE/build/criu" /run/public/criu
chmod -R a+rX /run/public
chown 4242 .
player=/run/public/player
user=(setpriv --reuid 4242 --regid 4242 --groups '4242,4243' env PATH=/run/public/bin:/run/public/criu/bin:/usr/bin:/bin
    LD_LIBRARY_PATH=/run/public/lib HOME=/nowhere TMPDIR="$PWD")
"${user[@]}" unshare --user true || skip "ordinary users may not make user namespaces"

stops() {
    "${user[@]}" tutti checkpoint --stop --replace "$job" saved >said 2>&1 || fail "no checkpoint: $(<said)"
    finishes 75
}

take_old_pid() {
    echo $((old - 1)) >/proc/sys/kernel/ns_last_pid
    sleep 100 &
    (($! == old)) || fail "the old pid is not taken"
}

# begins COMMAND...: starts the job, and stops it again.
begins() {
    rm -rf saved
    plays "${user[@]}" "$@" -n 4 "$player" share 2
    old=$(pgrep -nx player)
    stops
}

# Twice, with a checkpoint between.
goes_on() {
    start "${user[@]}" tutti restart saved -v
    eventually has_rejoined
    [[ $(ps -o uid= -C player | sort -u) -eq 4242 ]] || fail "the ranks are not the user's"
    stops
    start "${user[@]}" tutti restart saved
    finishes_well
    nothing_runs || fail "something has outlived the job"
}

exits 0 "${user[@]}" tutti doctor
finds ok checkpoints 'mpiexec --checkpoint.*setcap'
plays "${user[@]}" mpiexec -n 4 "$player"
! "${user[@]}" tutti checkpoint "$job" saved >said 2>&1 || fail "it was saved without privilege"
grep -q 'lacks a privilege.*--checkpoint' said || fail "the way out is not named: $(<said)"
finishes_well
begins mpiexec --checkpoint saved
take_old_pid
goes_on

# The host has been up for longer than the next, but the ranks' clocks must not go back.
rm -rf saved
# shellcheck disable=SC2016
plays unshare --time --monotonic 9000000 --boottime 9000000 "${user[@]}" mpiexec --checkpoint saved -n 4 \
    sh -c '"$@" && python3 -c "import time; print(int(time.monotonic()))"' - "$player"
stops
goes_on
(($(grep -xE '[0-9]+' out | sort -n | head -n 1) > 9000000)) || fail "a clock has gone back"

# The memory of MPI_Alloc_mem comes back apart from its descriptor, so a peer must no longer copy through that.
install -m 755 "$PROGRAMS/backlog" /run/public
rm -rf saved go
start "${user[@]}" mpiexec --checkpoint saved --set async_progress=false -n 2 /run/public/backlog
eventually has_lines 1 out
stops && touch go
exits 0 "${user[@]}" tutti restart saved

# On several hosts. A login there gives the user one group less than here.
mkdir -m 700 home
cp -r "$HOME/.ssh" home
chown -R 4242 home
echo "user:*:4242:4242::$PWD/home:/bin/bash" >>/etc/passwd
begins mpiexec --checkpoint saved -host h1:2,h2:2
start "${user[@]}" tutti restart saved -v -host h2:4
eventually has_rejoined
[[ $(pids_on h2 player | wc -l) == 4 ]] || fail "the ranks have not moved"
stops
exits 1 "${user[@]}" tutti restart saved -host h1:2,head:2
mentions 'rank [23].*groups are not those of the job'
eventually nothing_runs
start "${user[@]}" tutti restart saved -host h2:2,h1:2
finishes_well
! has_said 'leave out' || fail "a process of Tutti's is called an orphan"
eventually nothing_runs

begins unshare --user --map-root-user mpiexec
take_old_pid
start "${user[@]}" unshare --user --map-root-user tutti restart saved
finishes_well

# The loader is what the kernel runs here. The script that starts it carries the same mark, for Tutti to see.
for file in /run/public/criu/usr/lib/*/ld-linux* /run/public/criu/bin/criu; do
    setcap cap_checkpoint_restore,cap_setpcap+eip "$file"
done
exits 0 "${user[@]}" tutti doctor
finds note checkpoints 'old pids to be free'
begins mpiexec
goes_on
begins mpiexec
take_old_pid
exits 1 "${user[@]}" tutti restart saved
mentions 'old pid is taken'
begins mpiexec --checkpoint saved
take_old_pid
goes_on

user[6]=4242 # no further group
begins mpiexec
take_old_pid
goes_on

# upgrade: replaces Tutti's libraries, under a running job or between its checkpoint and its restart.
upgrade() {
    local file
    for file in /run/public/lib/{,tutti/redirect/}libmpi_abi.so.1 /run/public/lib/tutti/redirect/tutti-redirect.so; do
        cat "$file" - <<<later >copy && install copy "$file"
    done
}
for way in '--checkpoint saved' ''; do
    # shellcheck disable=SC2086
    begins mpiexec $way
    upgrade
    goes_on
    rm -rf saved
    # shellcheck disable=SC2086
    plays "${user[@]}" mpiexec $way -n 4 "$player"
    upgrade
    stops
    goes_on
done
