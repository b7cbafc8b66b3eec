#!/bin/bash
# Checking mode finds buffers that change, overlap or alias, and leaves the legal idioms alone.
# shellcheck source=tests/launcher/lib.bash
source "$(dirname "$0")/lib.bash"
# shellcheck source=tests/launcher/findings.bash
source "$(dirname "$0")/findings.bash"

all='; ranks 0-2:'
changed='was changed while the operation was pending'
aliased='reads overlaps the one that it writes'

finds buffer_mistakes -n 3 <<END
delivered mistake: the buffer that MPI_Isend reads $changed $all MPI_Isend at @delivered $all MPI_Wait at @delivered-wait
buffered mistake: the buffer that MPI_Ibsend reads $changed $all MPI_Ibsend at @buffered $all MPI_Waitall at @buffered-wait
unmapped mistake: the buffer that MPI_Isend reads was unmapped .* $all MPI_Isend at @unmapped
ready_partition mistake: .* $changed $all MPI_Psend_init at @partitioned $all MPI_Pready_list at @ready $all MPI_Waitall
other_block mistake: .* $changed ; rank 1: MPI_Iscatter at @scatter
persistent mistake: .* $changed ; rank 1: MPI_Allreduce_init at @persistent ; rank 1: MPI_Start at @start
split mistake: .* $changed $all MPI_File_write_at_all_begin at @split $all MPI_File_write_at_all_end
result mistake: the buffer that MPI_Iallreduce writes $changed .* MPI_Iallreduce at @result
result mistake: the buffer that MPI_Irecv writes $changed .* MPI_Irecv at @receive
origins mistake: the buffer that MPI_Put reads $changed $all MPI_Put at @put $all MPI_Win_unlock_all at @unlock
origins mistake: MPI_Put reads bytes that a pending MPI_Get writes $all MPI_Get at @get $all MPI_Put at @forward
origins mistake: .* $aliased $all MPI_Fetch_and_op at @fetch
aliases mistake: .* $aliased $all MPI_Allgather at @allgather
aliases mistake: .* $aliased ; rank 1: MPI_Reduce at @reduce
aliases mistake: .* write some bytes twice ; rank 0: MPI_Gatherv at @gatherv
aliases mistake: .* $aliased $all MPI_Reduce_local at @local
aliases mistake: .* $aliased $all MPI_Pack at @pack
END

finds buffer_mistakes -n 3 <<END
unready_partition
no_aliases
boundaries
own_block
known_over
flushed
background
columns
END

exits 0 env TUTTI_CHECK=strict TUTTI_ASYNC_PROGRESS=false "$PROGRAMS/random_buffers"
