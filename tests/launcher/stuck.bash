# What the tests of deadlocks on one host and on several share. It follows lib.bash.
stuck=$PROGRAMS/stuck
asides=()

# aside COMMAND...: runs it in the background, in a folder of its own. all_held waits for them all.
aside() {
    (mkdir "aside${#asides[@]}" && cd "aside${#asides[@]}" && "$@") &
    asides+=($!)
}

all_held() {
    local pid
    for pid in "${asides[@]}"; do wait "$pid" || exit; done
}

# shows PATTERN...: the file err matches each of them.
shows() {
    err_matches -E "$@"
}

deadlocks() {
    exits 35 mpiexec "${placing[@]}" -n 3 "$stuck" "$1"
    shows '^tutti: deadlock: ' "${@:2}"
}

# explains_deadlocks [OPTION...]
explains_deadlocks() {
    local placing=("$@") line world=MPI_COMM_WORLD
    line=$(grep -n 'the line to be named' "$SOURCE/tests/launcher/programs/stuck.c" | cut -d: -f1)
    aside deadlocks receives "ranks 0-2 on .* wait in MPI_Recv at stuck.c:$line for a message with tag 5 on $world from" \
        'cycle: 0 -> 1 -> 2 -> 0'
    aside deadlocks sends "ranks 0-2 .* MPI_Send .* for 1048576 bytes with tag 3 on $world to be received by the rank 1 above"
    aside deadlocks exchanges 'rank 0 .* MPI_Sendrecv_replace .* 1048576 bytes with tag 3' 'ranks 1-2 .* a message with tag 6'
    aside deadlocks tag "ranks 0, 2 .* MPI_Barrier .* of $world" 'rank 1 .* MPI_Recv .* tag 8 .* from rank 0' \
        'Near miss: rank 1 has a message from rank 0 with tag 7, but waits for another tag'
    aside deadlocks comm 'MPI_Probe .* on solver from any rank' 'rank 0 has a message from rank 2 .* on another communicator'
    aside deadlocks collectives 'rank 0 .* MPI_Allreduce .* of a communicator of 3 ranks' 'ranks 1-2 .* MPI_Barrier' \
        'rank 0 and rank 1 are in different collective calls'
    aside deadlocks leaders 'ranks 0-2 .* MPI_Intercomm_create at stuck.c:[0-9]+$'
    aside deadlocks finalized 'rank 1 waits for rank 0, which has already reached MPI_Finalize'
    aside deadlocks requests 'rank 0 .* MPI_Waitall .* tag 9' "ranks 1-2 .* MPI_Waitall .* the other ranks of $world"
    aside deadlocks buffered "ranks 0-2 .* MPI_Finalize .* for 1048576 bytes with tag 4 from MPI_Bsend.s buffer to be received by the rank 1 above"
    aside deadlocks partitions "rank 0 .* MPI_Wait .* for its own MPI_Pready of partition 2 with tag 12 on $world\$" \
        'rank 1 .* for partition 2 with tag 12 .* from rank 0' 'rank 2 .* for an MPI_Psend_init with tag 12 .* from rank 0'
    aside deadlocks file 'rank 0 .* MPI_Recv' 'ranks 1-2 .* MPI_Wait .* the other ranks of a communicator of 3 ranks'
    aside deadlocks window 'rank 0 .* MPI_Recv' 'ranks 1-2 .* MPI_Win_lock'
}

# goes_on WAY OPTION...: the job waits for several times what a proof takes, and then ends well and in silence.
goes_on() {
    start mpiexec "${@:2}" "$stuck" "$1" gate
    sleep 3
    touch gate
    finishes 0
    has_lines 0 err || fail "a false alarm"
}
