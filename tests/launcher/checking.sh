#!/bin/bash
# Checking mode shows mistakes that a program otherwise gets away with, and says nothing about a program that is right.
# shellcheck source=tests/launcher/lib.bash
source "$(dirname "$0")/lib.bash"
# shellcheck source=tests/launcher/stuck.bash
source "$(dirname "$0")/stuck.bash"
unsafe=$PROGRAMS/unsafe

# passes WAY OPTION...
passes() {
    exits 0 mpiexec "${@:2}" -n 3 "$unsafe" "$1"
    has_lines 0 err || fail "a false alarm"
}
aside passes right --check
aside passes right --check --set transports=tcp --set interfaces=lo
aside passes types
aside passes leftovers
aside passes over-read

relies_on_buffering() {
    passes "$1"
    exits 35 mpiexec --check -n 3 "$unsafe" "$1"
    shows '^tutti: deadlock' 'Checking mode has made standard sends and collectives synchronous' "$2"
}
aside relies_on_buffering send 'ranks 0-2 .* MPI_Send .* 4 bytes with tag 0'
aside relies_on_buffering isend 'ranks 0-2 .* MPI_Wait .* to be received'
aside relies_on_buffering persistent 'ranks 0-2 .* MPI_Wait .* to be received'
aside relies_on_buffering sendrecv 'ranks 0-2 .* MPI_Sendrecv .* to be received'
aside relies_on_buffering bcast 'ranks 0, 2 .* MPI_Bcast'
aside relies_on_buffering ibcast 'ranks 0, 2 .* MPI_Wait'

disagrees() {
    TUTTI_CHECK=1 mpiexec -n 3 "$unsafe" "$1" >out 2>err && fail "$1 has passed"
    shows "${@:2}"
}
disagrees types MPI_Recv 'rank 0 sent 16 bytes with tag 7 as MPI_INT, but rank 1 receives them as MPI_FLOAT'
disagrees over-read MPI_ERR_RMA_RANGE 'rank 1 has refused .* 12 bytes at 0x.* attached; checking mode'
disagrees records 'rank 0 sent 32 bytes .* as a mix of types .* MPI_INT, but rank 1 receives them as a mix'
disagrees buffered-early 'as MPI_FLOAT, but rank 1 receives them as MPI_INT'
disagrees buffered-late 'as MPI_FLOAT, but rank 1 receives them as MPI_INT'
disagrees replace MPI_Sendrecv_replace 'rank [12] sent 4 bytes .* but rank [20] receives'
disagrees roots 'rank 0 gives MPI_Bcast the root 0, but rank 2 the root 1'
disagrees remote-roots 'rank 0 gives MPI_Bcast the root 0, but rank 2 the root 1'
disagrees ops 'rank 0 gives MPI_Allreduce MPI_SUM, but rank 2 MPI_MAX'
disagrees counts 'rank 0 gives MPI_Bcast .* 4 bytes, but rank 2 8 bytes'
disagrees calls 'rank 0 calls MPI_Bcast where rank 2 calls MPI_Barrier'
disagrees reduced-types 'rank 0 gives MPI_Allreduce MPI_INT, but rank 2 MPI_FLOAT'
disagrees gathered-types 'rank 0 gives MPI_Gather MPI_INT to send, but rank 0 MPI_FLOAT to receive'
disagrees uneven-types 'rank 0 gives MPI_Gatherv MPI_INT, but rank 2 MPI_FLOAT'

exits 0 mpiexec --set check=true -n 3 "$unsafe" leftovers
shows 'a send to rank 1 with tag 4 is left unfinished$' 'a receive from any rank with tag 5 is left unfinished$' \
    'complete, but was never waited for$' 'a message from rank 0 with tag 0 was never received, of 4 in all$'
(($(grep -c ^tutti: err) == 5)) || fail "more is listed than was left"

cp "$unsafe" another # A rank of another program does not have the file of the sender's line.
exits 0 mpiexec --check -n 1 "$unsafe" many-leftovers : -n 1 ./another many-leftovers
shows 'of 300 in all' 'rank 1: MPI_Finalize at unsafe.c:[0-9]+$' 'rank 0: MPI_Bsend at unsafe.c:[0-9]+$'
has_lines 3 err || fail "the list is not bounded"

all_held
