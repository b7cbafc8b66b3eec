#!/bin/bash
# A job that cannot go on is ended and explained; one that can is left alone. Each job mostly sleeps, so all run at once.
# shellcheck source=tests/launcher/lib.bash
source "$(dirname "$0")/lib.bash"
# shellcheck source=tests/launcher/stuck.bash
source "$(dirname "$0")/stuck.bash"

explains_deadlocks -host localhost:3

crowd() {
    exits 35 mpiexec -n 100 "$stuck" receives
    shows 'ranks 0-99 on .* wait in MPI_Recv .* from the rank 1 above each' 'cycle: 0 -> 1 -> .* -> 92 more -> 0'
    has_lines 4 err || fail "the ranks are not folded"
}
aside crowd

declared_threads() {
    exits 35 mpiexec -n 2 "$stuck" funneled-threads
}
aside declared_threads

in_channels() {
    exits 35 mpiexec -n 2 "$stuck" channels
    shows 'MPI_Sendrecv .* tag 8' 'has a message from rank . with tag 7, but waits for another tag'
}
aside in_channels

only_reported() {
    start mpiexec --set deadlock=report -n 2 "$stuck" receives
    eventually grep -q 'The job is kept' err
    sleep 1
    kill $job
    finishes 143
    [[ $(grep -c deadlock: err) == 1 ]] || fail "not exactly one report"
}
aside only_reported

timed_out() {
    exits 110 mpiexec --timeout 8 -n 3 "$stuck" computes never
    shows 'timeout of 8 s' 'rank 0 on .* has not been waiting' 'ranks 1-2 on .* wait in MPI_Recv'
}
aside timed_out

for way in computes threads undeclared-threads; do aside goes_on $way -n 3; done
aside goes_on two-sessions -n 2
aside goes_on funneled-file -n 2

suspended() {
    start mpiexec --set stall_time=4 -n 2 "$stuck" threads gate
    sleep 1
    kill -TSTP $job
    sleep 5
    touch gate
    kill -CONT $job
    finishes 0
    has_lines 0 err || fail "a false alarm"
}
aside suspended

# The message has been sent, but its receiver cannot wake.
stopped_receiver() {
    # shellcheck disable=SC2016
    start mpiexec -n 1 "$stuck" computes gate : -n 1 sh -c 'echo $$ >pids && exec "$0" computes gate' "$stuck"
    eventually has_lines 1 pids
    sleep 1
    kill -STOP "$(<pids)"
    touch gate
    sleep 2
    kill -CONT "$(<pids)"
    finishes 0
}
aside stopped_receiver

# The same, but the sender's script has gone on to its next program, which waits for the receiver.
stopped_in_earlier_program() {
    # shellcheck disable=SC2016
    start mpiexec -n 1 sh -c '"$0" hands-over gate && "$0" none' "$stuck" : \
        -n 1 sh -c '"$0" hands-over & echo $! >pids; wait $! && "$0" none' "$stuck"
    eventually has_lines 1 pids
    sleep 2
    kill -STOP "$(<pids)"
    touch gate
    sleep 2
    kill -CONT "$(<pids)"
    finishes 0
}
aside stopped_in_earlier_program

open_port() {
    start mpiexec --set stall_time=1 -n 2 "$stuck" port
    eventually has_lines 2 out
    sleep 3
    "$stuck" client "$(grep . out)" || fail "the port is gone"
    finishes 0
    has_lines 0 err || fail "a false alarm"
}
aside open_port

stalls() {
    start mpiexec --set stall_time=1 -n 2 "$stuck" "$1" gate
    eventually grep -q 'The job goes on' err
    sleep 3
    touch gate
    finishes 0
    shows 'stall: for [0-9]+ s every rank has waited' "ranks 0-1 on .* $2 .*from any rank"
    has_lines 3 err || fail "not exactly one report"
}
aside stalls threads 'wait in MPI_Recv'
aside stalls polls 'poll in MPI_Test'

# straggles WAY CALL
straggles() {
    start mpiexec --set stall_time=1 -n 3 "$stuck" "$1" gate
    eventually grep -q 'The job goes on' err
    sleep 3
    touch gate
    finishes 0
    shows '^tutti: rank 0 on .* has been computing for [0-9]+ s' "ranks 1-2 on .* wait in $2"
    has_lines 4 err || fail "not exactly one note"
}
aside straggles computes MPI_Recv
aside straggles lingers MPI_Finalize

no_launcher() {
    export TUTTI_GROUP=stuck-$BASHPID-$RANDOM TUTTI_GROUP_SIZE=2 TUTTI_STALL_TIME=1
    start sh -c "'$stuck' $1 gate & '$stuck' $1 gate && wait \$!"
    eventually has_lines 2 err
    touch gate
    finishes 0
    shows "rank 0 on .* has waited [0-9]+ s in $2 .*, and goes on waiting" "rank 1 on .* in $2"
}
aside no_launcher threads MPI_Recv
aside no_launcher polls MPI_Test

all_held
