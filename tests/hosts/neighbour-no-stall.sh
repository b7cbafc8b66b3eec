#!/bin/bash
# Another user cannot hold up or end a job by what it does to the job's sockets.
# shellcheck source=tests/hosts/lib.bash
source "$(dirname "$0")/lib.bash"
# shellcheck source=tests/hosts/neighbour.bash
source "$(dirname "$0")/neighbour.bash"
guest=$PROGRAMS/guest

with_descriptors() { (ulimit -n "$1" && exec "${@:2}"); }

# More silent connections than a rank has descriptors, before and after a hello.
for says in nothing hello; do
    rm -f service go
    start with_descriptors 400 mpiexec --set transports=tcp --set interfaces=lo --set ports=5000-5001 -n 2 \
        "$player" publish service await go exchange 2 100000
    eventually test -s service
    identity=()
    [[ $says == nothing ]] || identity=("$(identity_in service)")
    neighbour_stays crowds 5000 500 "${identity[@]}"
    touch go
    finishes 0
    neighbour_leaves
done

# The same at a group's leader.
tutti server --report-uri uri --port 6000 &
eventually test -s uri
member=(env TUTTI_SERVER=file:uri TUTTI_GROUP=choir TUTTI_GROUP_SIZE=2 TUTTI_GROUP_TIMEOUT=20)
start with_descriptors 100 "${member[@]}" TUTTI_PORTS=5000-5000 TUTTI_SERVER="$(sed 's/@.*:/@127.0.0.1:/' uri)" "$player" ring
listens_at() { [[ $(ss -Hltn "sport = $1") ]]; }
eventually listens_at 5000
neighbour_stays crowds 5000 200
"${member[@]}" "$player" ring || fail "the second member has failed"
finishes 0
neighbour_leaves

# displaced PORT IDENTITY COMMAND...: h2 gets nothing from h1 but the hello to a server, while the neighbour pushes its calls out.
displaced() {
    firewall h2 'tcp dport 6000 @th,256,32 0x74757474 accept' 'iifname eth0 tcp flags & psh == psh drop'
    start on h1 "${@:3}"
    eventually is_called
    HOST=h2 neighbour displaces "$1" 6 "$2"
    firewall h2
    finishes 0
}
is_called() { [[ $(connections h2) ]]; }
on h2 env TUTTI_PORTS=5000-5000 "$guest" open=port accept merge &
acceptor=$!
displaced 5000 '' "$guest" connect=port merge
wait $acceptor || fail "the acceptor has failed"
on h2 tutti server --report-uri far --port 6000 &
eventually test -s far
displaced 6000 none env TUTTI_SERVER=file:far "$player" publish service

# Rings at the doorbells do not hide a deadlock. An ordinary user's doorbells are as root's.
rm -f go
start setpriv --reuid 4241 --regid 4241 --clear-groups env LD_LIBRARY_PATH=/run/public/lib \
    timeout 20 /run/public/bin/mpiexec -n 2 /run/public/player say ready await go hang
eventually has_lines 2 out
neighbour_stays rings
touch go
wait "$job"
mentions deadlock
neighbour_leaves

# A job that is not running just now takes no descriptor, and a full queue only delays a look-up.
rm -f service go
start mpiexec "$player" publish service await go
eventually test -s service
pgrep -x 'player|mpiexec|tutti-.*' >pids
xargs kill -STOP <pids
eventually all_are T
neighbour passes_descriptor '[0-9a-f]{5}$'
if printf '%s\n' 6.16 "$(uname -r)" | sort -CV; then neighbour passes_descriptor tutti-; fi
neighbour fills tutti-name-
"$player" say asking lookup service >found &
asker=$!
eventually test -s found
sleep 0.2
xargs kill -CONT <pids
wait $asker || fail "the look-up has failed"
[[ $(tail -n 1 found) == "$(<service)" ]] || fail "the look-up gave $(<found)"
touch go
finishes 0

# The names of one job are of no use against the next, also under another launcher.
if hash mpiexec.mpich; then
    rm -f go
    start mpiexec.mpich -n 2 "$player" say ready await go
    eventually has_lines 2 out
    neighbour lists >names
    touch go
    finishes 0
    neighbour_stays squats names
    exits 0 mpiexec.mpich -n 2 "$PROGRAMS/actor"
    prints {0,1}' of 2'
    neighbour_leaves
fi

# The neighbour could fill a window's queue only in a race. A short queue has the same effect every time.
echo 1 >/proc/sys/net/core/somaxconn
exits 0 mpiexec -n 6 "$player" windows 2
