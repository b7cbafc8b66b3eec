#!/bin/bash
# A checkpoint restarts after a build with another wire version has been installed over the one that saved it. Across
# that restart, logs are cut back, and other changed files are refused.
# shellcheck source=tests/hosts/lib.bash
source "$(dirname "$0")/../hosts/lib.bash"
# shellcheck source=tests/checkpoint/restart.bash
source "$(dirname "$0")/restart.bash"
make_hosts 2

mkdir -p opt/{bin,lib/tutti}
cp "$BUILD"/bin/{mpiexec,tutti} opt/bin
cp "$BUILD/lib/libmpi_abi.so.1" opt/lib
cp -a "$BUILD/lib/tutti/redirect" opt/lib/tutti
cp "$player" player
cp -a opt old
PATH=$PWD/opt/bin:$PATH
export LD_LIBRARY_PATH=$PWD/opt/lib

upgrade() {
    install "$BUILD"/tests/next/{mpiexec,tutti} opt/bin
    install "$BUILD/tests/next/libmpi.so" opt/lib/libmpi_abi.so.1
    for file in tutti-redirect.so libmpi_abi.so.1; do
        cat "old/lib/tutti/redirect/$file" - <<<later | install /dev/stdin "opt/lib/tutti/redirect/$file"
    done
}

# runs_kept FOLDER HOST: the root, and all that the host's first rank has of Tutti, are from that checkpoint.
runs_kept() {
    local rank
    rank=$(pids_on "$2" player | head -n 1)
    [[ $(readlink "/proc/$job/exe") == "$PWD/$1"/tutti-kept/*/bin/mpiexec ]] || fail "the root is not the kept mpiexec"
    grep -qE "$PWD/$1/tutti-kept/.*/libmpi_abi" "/proc/$rank/maps" || fail "the rank has no kept library"
    ! grep "$PWD/opt/" "/proc/$rank/maps" || fail "the rank has a file of the new build"
}

# All ranks append to one log, and each writes another and reads the input.
cat >rank <<'END'
#!/bin/bash
exec 3>>log 4>"own.$TUTTI_RANK" 5<input
read -r -u 5 word
echo "$word" >&3 && echo "$word" >&4
./player "$@" || exit
read -r -u 5 word
echo "$word" >&3 && echo "$word" >&4
END
chmod +x rank
printf '%s\n' before after >input
plays mpiexec -host h1:2,h2:2 -n 4 ./rank
save_into first
echo still >>own.0
! tutti restart first >said 2>&1 || fail "it has restarted beside the job"
grep -q 'own.0 has grown .* running job' said || fail "the running job is not named: $(<said)"
truncate -s -6 own.0
finishes_well
rm go

upgrade
exits 1 old/bin/mpiexec -n 1 -genv LD_PRELOAD "$PWD/opt/lib/libmpi_abi.so.1" ./player
err_matches -E 'another version of Tutti'

printf '%s\n' before changed >input
exits 1 tutti restart first
err_matches -F "$PWD/input" --accept-changed-files
has_lines 8 log || fail "a refused restart has cut the log"
echo >>player
exits 1 tutti restart first --accept-changed-files
err_matches -F "$PWD/player has changed"
cp "$player" player

echo new >closed
start tutti restart first -v --accept-changed-files
eventually has_rejoined
err_matches -E "$PWD/log has grown" "$PWD/own.3 has grown" "as they are now: .*$PWD/closed"
! grep 'has grown' err | grep -v '^tutti: ' || fail "a message is not marked as Tutti's"
[[ $(cat log.cut-*) == "$(printf 'after\n%.0s' 1 2 3 4)" ]] || fail "the end of the log is not kept"
runs_kept first h2
[[ $(tutti ps "$job" | grep -cE ' h[12] .*computing') == 4 ]] || fail "the new tutti ps does not show the old job"
save_into first
runs_kept first h1

# The job's mpiexec and libraries now exist only in its processes.
rm -r first
stop_into second
mv second "moved "$'\xff'
start tutti restart "moved "$'\xff' -host h2:4
finishes_well
[[ $(sort log | uniq -c | xargs) == '4 before 4 changed' ]] || fail "the log has: $(xargs <log)"
[[ $(cat own.? | xargs) == "$(printf 'before changed\n%.0s' 1 2 3 4 | xargs)" ]] || fail "a rank's own log is wrong"
