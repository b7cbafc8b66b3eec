#!/bin/bash
# Where CRIU fails, the cause is named, and the job goes on. No rank of a restart that fails runs at all.
# marks: soak
# seconds: 120
# shellcheck disable=SC2016 source=tests/hosts/lib.bash
source "$(dirname "$0")/../hosts/lib.bash"
# shellcheck source=tests/checkpoint/restart.bash
source "$(dirname "$0")/restart.bash"
# shellcheck source=tests/launcher/doctor.bash
source "$(dirname "$0")/../launcher/doctor.bash"
export TMPDIR=$PWD
make_hosts 2

# cannot_save PATTERN FOLDER
cannot_save() {
    ! tutti checkpoint "$job" "$2" >said 2>&1 || fail "the job was saved"
    grep -qE "$1" said || fail "the message does not match $1: $(<said)"
}

exits 0 tutti doctor
finds ok checkpoints 'work, with'
exits 0 tutti doctor --set criu=/bin/false
finds warning checkpoints 'does not work'
exits 0 tutti doctor --set criu=nothing
finds warning checkpoints "no program 'nothing'"

mkdir small
mount -t tmpfs -o size=256k none small
echo 'tcp-established' >stray.conf
plays env CRIU_CONFIG_FILE="$PWD/stray.conf" mpiexec -n 4 "$player"
cannot_save 'disk is full.*its log is' small/saved
grep -q 'No space' "$(grep -oE '/[^ ]*\.log' said)" || fail "the log is not kept"
save_into saved
finishes_well
umount small
rm -r saved

plays env CRIU_CONFIG_FILE="$PWD/stray.conf" mpiexec -n 4 bash -c 'exec "$@" 7<>/dev/tcp/h1/22' - "$player"
cannot_save 'rank [0-3] .*socket' saved
finishes_well
plays mpiexec -n 4 bash -c 'exec "$@" 7</dev/loop-control' - "$player"
cannot_save 'rank [0-3] .*device' saved
finishes_well

# The real CRIU, which is killed while it writes a rank's memory, or which fails for one rank when the others are done.
real=$(command -v criu)
cat >criu <<END
#!/bin/bash
[[ \$* == *restore*-3\ * && -e $PWD/spoil ]] && sleep 1 && echo 'Error (criu/mem.c:1): spoilt' && exit 1
if [[ \$* =~ dump.--images-dir=([^ ]*) && -e $PWD/kill ]]; then
    (until [[ -s \$(echo \${BASH_REMATCH[1]}/pages-*.img) ]] || ! kill -0 \$\$; do :; done; kill -KILL \$\$) &
fi
exec $real "\$@"
END
chmod +x criu
touch kill
rm -f go
start mpiexec --set criu="$PWD/criu" -host h1:2,h2:2 -n 4 "$player" hoard 100 say waiting await go ring say finished
eventually has_waiting 4
cannot_save 'CRIU was killed by signal 9' saved
rm kill
stop_into saved
touch go spoil
exits 1 tutti restart saved
mentions 'rank 3.*h2.*spoilt|h2.*rank 3.*spoilt'
[[ ! -s out ]] || fail "a rank has run"
eventually nothing_runs
rm spoil
printf '#!/bin/bash\n%s "$@" || exit\n' "$real" >forks
chmod +x forks
exits 1 tutti restart saved --set criu="$PWD/forks"
mentions 'with exec'
eventually nothing_runs

# On one host the pids of two would clash, also after a further checkpoint there.
rm go
start tutti restart saved -v -host h1:4
eventually has_rejoined
stop_into saved
start tutti restart saved -host h2:4
finishes_well
