#!/bin/bash
# Checking mode tells of each mistake once, with its ranks, calls and lines, and of nothing else.
# shellcheck source=tests/launcher/lib.bash
source "$(dirname "$0")/lib.bash"
# shellcheck source=tests/launcher/findings.bash
source "$(dirname "$0")/findings.bash"
# shellcheck source=tests/launcher/stuck.bash
source "$(dirname "$0")/stuck.bash"

mistakes=$PROGRAMS/mistakes

finds mistakes -n 3 <<'END'
# Leaks, leftovers and freed requests.
unfinished-receive mistake: a receive from any rank with tag 9999 is left unfinished ; ranks 0-2: MPI_Irecv at @unfinished$
leak-each-kind mistake: a communicator is leaked: it was never freed ; ranks 0-2: MPI_Comm_idup at @comm$
leak-each-kind mistake: a datatype is leaked: it was never freed .1000 times. ; ranks 0-2: MPI_Type_contiguous at @type$
leak-each-kind mistake: an op is leaked: it was never freed ; ranks 0-2: MPI_Op_create at @op$
leak-each-kind mistake: an info object is leaked: it was never freed ; ranks 0-2: MPI_Info_create at @info$
leak-each-kind mistake: an error handler is leaked: it was never freed ; ranks 0-2: MPI_Comm_create_errhandler at @handler$
leak-each-kind mistake: a window is leaked: it was never freed ; ranks 0-2: MPI_Win_allocate at @win$
leak-each-kind mistake: a file is leaked: it was never closed ; ranks 0-2: MPI_File_open at @file$
leak-each-kind mistake: an attribute key is leaked: it was never freed ; ranks 0-2: MPI_Comm_create_keyval at @key$
leak-each-kind mistake: a persistent request is leaked: it was never freed ; ranks 0-2: MPI_Send_init at @persistent$
leak-each-kind mistake: a matched message is leaked: it was never received ; ranks 0-2: MPI_Mprobe at @message$
leak-each-kind mistake: memory was never given to MPI_Free_mem ; ranks 0-2: MPI_Alloc_mem at @memory$
leak-each-kind mistake: a (send|request) .* ; ranks 0-2: MPI_Isend at @unmatched$
leak-one-of-two mistake: a group is leaked: it was never freed ; ranks 0, 2: MPI_Comm_group at @group$
leak-one-of-two mistake: a datatype is leaked: it was never freed ; ranks 0-2: MPI_Type_get_contents at @contents$
leak-one-of-two mistake: a request is complete, but was never waited for ; ranks 0-2: MPI_Isend at @forgotten$
leak-nothing
leak-in-session mistake: a group is leaked.* ; ranks 0-2: MPI_Group_from_session_pset at @session$
free-send note: an active request is freed.* ; ranks 0-2: MPI_Isend at @freed-send ; ranks 0-2: MPI_Request_free at @send-free$
free-receives mistake: an active receive is freed.* ; ranks 0-2: MPI_Irecv at @freed-receive ; .* at @receive-free$
free-barrier mistake: a collective .* cannot be freed .* ; ranks 0-2: MPI_Ibarrier at @freed-barrier ;
free-in-time

# Buffers.

# One-sided communication.
long-epoch mistake: two one-sided operations conflict at bytes 1204 to 1207 of rank 1's .* ; rank 0: MPI_Put at @one-of-many ; rank 2: MPI_Get at @stray-get
accumulate-rules note: accumulates with MPI_(SUM|MAX) and MPI_(SUM|MAX) meet .* MPI_Accumulate at @two-ops
accumulate-rules mistake: the entries of the target's datatype overlap.* ; rank 0: MPI_Accumulate at @entries
accumulate-rules mistake: accumulates with .*MPI_NO_OP.* of same_op rules out ; .* MPI_Fetch_and_op at @same-op
one-sided-types mistake: the origin's datatype holds MPI_INT, but the target's holds MPI_FLOAT ; rank 0: MPI_Put at @put-type
one-sided-types mistake: the origin's datatype holds MPI_INT, but the target's holds MPI_DOUBLE ; rank 0: MPI_Get at @get-type
passive-order mistake: two one-sided operations conflict at bytes 0 to 3 .* MPI_Put at @unflushed ; .* MPI_Put at @unflushed
order-outside-mpi note: two one-sided operations meet at bytes 0 to 3 .* no MPI call orders them.* MPI_Put at @in-turn ; .* MPI_Put at @in-turn
endless-epoch
store-under-lock note: rank 1 has changed its window .* ; rank 0: MPI_Get at @get-beside-store ; rank 1: MPI_Win_lock at @shared-lock
exposed-memory-freed note: memory is freed while a window still exposes it ; ranks 0-2: MPI_Win_create at @exposed ; ranks 0-2: MPI_Free_mem at @free-mem

# Types and wildcards.
END

LEVEL=funneled finds threaded -n 1 <<'END'
safe-calls
own-session
other-thread mistake: a thread other than the main .*FUNNELED ; rank 0: MPI_Iprobe at @probe ; rank 0: MPI_Init_thread at @init
END
LEVEL=serialized finds threaded -n 1 <<'END'
other-thread
safe-calls
own-session
at-once mistake: two threads are in MPI calls at once.* ; rank 0: MPI_Iprobe at @probe ; rank 0: MPI_Comm_delete_attr at @inside
END
finds threaded -n 2 <<'END'
at-once
two-communicators
foreign-session mistake: a thread other than the main .* ; ranks 0-1: MPI_Iprobe at @probe ; ranks 0-1: MPI_Session_init at @session
one-request mistake: .* the same request ; ranks 0-1: MPI_Testany at @second-wait ; ranks 0-1: MPI_Waitsome at @first-wait
one-communicator mistake: .* on one communicator at once ; rank.*MPI_Barrier_init at @second-collective ; rank.*MPI_Allreduce at @first-collective
finalize mistake: MPI is finalized by another thread .* ; ranks 0-1: MPI_Finalize at @finalize ; ranks 0-1: MPI_Init_thread at @init
END

line=$(with_lines mistakes <<<'MPI_Irecv at @freed-receive')

# tells RANKS STATUS COMMAND...: the finding of the way free-receives is there once, whatever follows.
tells() {
    exits "${@:2}"
    (($(grep -c 'mistake: an active receive' err) == 1)) || fail "not told once"
    shows "^  $1: $line\$"
}
aside tells 'ranks 0-1' 0 mpiexec --check -n 2 "$mistakes" free-receives
aside tells 'ranks 0-1' 137 mpiexec --check=strict -n 2 "$mistakes" free-receives crash
aside tells 'ranks 0-1' 35 mpiexec --check=strict -n 2 "$mistakes" free-receives deadlock
aside tells 'ranks 0-1' 71 mpiexec --check=strict --with-ft ulfm -n 2 "$mistakes" free-receives
aside tells 'ranks 0-1' 71 mpiexec --set check=strict -n 1 "$mistakes" spawn
aside tells 'ranks 0-1' 71 mpiexec -n 2 env TUTTI_CHECK=strict "$mistakes" free-receives
aside tells 'rank 0' 71 env TUTTI_CHECK=strict "$mistakes" free-receives
aside tells 'rank 0' 0 env TUTTI_CHECK=yes "$mistakes" free-receives
exits 71 env TUTTI_CHECK=strict "$mistakes" leak-and-fork
has_lines 2 err || fail "not told once"
finds mistakes -n 2 <<<'free-send note: '
finds mistakes -n 2 <<<'ignore-mismatch mistake: .* as MPI_INT, but .* as MPI_FLOAT ; ranks 0-1: MPI_Sendrecv'

# They come while the job runs, and a session's leaks when that ends.
start mpiexec --check -n 2 "$mistakes" leak-in-session idle
eventually grep -q 'MPI_Group_from_session_pset' err
kill "$job"
finishes 143
(($(grep -c 'is leaked' err) == 1)) || fail "not told once"

strip --strip-debug "$mistakes" -o stripped
exits 0 mpiexec --check -n 1 ./stripped free-receives
shows 'rank 0: MPI_Irecv in free_active_receives at stripped\+0x[0-9a-f]+$'
all_held
