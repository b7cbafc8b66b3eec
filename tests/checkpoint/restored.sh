#!/bin/bash
# What a rank knows about itself after a restart: its host, its clock and its agent.
# shellcheck source=tests/launcher/lib.bash
source "$(dirname "$0")/../launcher/lib.bash"
# shellcheck source=tests/checkpoint/restart.bash
source "$(dirname "$0")/restart.bash"
resident=$PROGRAMS/resident

# save ARGUMENT...: stops the job of such an mpiexec where it awaits the file go, which is there from then on.
save() {
    rm -rf go go.* saved
    start mpiexec --oversubscribe "$@"
    eventually test -e go.0 -a -e go.1
    stop_into saved
    touch go
}

# Without its record of the clocks, CRIU leaves the new host's to the ranks.
cat >forgetful <<'END'
#!/bin/bash
[[ " $* " == *" dump "* ]] || exec criu "$@"
criu "$@" || exit
for word; do [[ $word != --images-dir=* ]] || rm -f "${word#*=}"/timens-*.img; done
END
chmod +x forgetful

# A script's program has a thread that reads the clock, and a forked child. A second program follows it.
save -n 2 --set criu="$PWD/forgetful" --set transports=tcp --set interfaces=lo \
    sh -c "$resident init meet clock fork await=go where meet finalize && $resident init meet finalize"
[[ -z $(find saved -name 'timens-*') ]] || fail "the images still have the clocks"
for offset in 1000000 "-$(($(cut -d. -f1 /proc/uptime) - 1))"; do
    [[ -e /proc/self/ns/time ]] && shifted=(--time "--monotonic=$offset") || shifted=()
    exits 0 unshare --uts --fork "${shifted[@]}" sh -c 'hostname elsewhere && exec tutti restart saved'
    prints '0 is on elsewhere elsewhere' '1 is on elsewhere elsewhere'
done

# A forked child holds no name of the job that goes on.
rm -r go go.* saved
start mpiexec -n 2 "$resident" init meet fork await=go meet finalize
eventually test -e go.0 -a -e go.1
save_into saved
tutti restart saved -v 2>beside &
beside=$!
eventually grep -qE 'rejoined|cannot' beside
touch go
wait "$beside" || fail "no restart beside the job: $(<beside)"
finishes 0

# The rank may not have rejoined yet when it aborts.
save -n 2 "$resident" session await=go 1:abort hang
exits 42 tutti restart saved
err_matches -E 'rank 1 on .*MPI_Abort was called with error code 42'

save -n 3 --with-ft ulfm "$resident" init meet await=go 2:crash survive meet finalize
exits 0 tutti restart saved
prints '2 remain' '2 remain'
