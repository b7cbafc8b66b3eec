#!/bin/bash
# Checking mode names both calls of a mismatch, also one that the program ignores, and notes only true races.
# shellcheck source=tests/launcher/lib.bash
source "$(dirname "$0")/lib.bash"
# shellcheck source=tests/launcher/findings.bash
source "$(dirname "$0")/findings.bash"

mismatches() {
    finds mismatches "$@" <<'END'
messages mistake: rank 0 sent 4 bytes with tag 0 as MPI_INT, .* MPI_FLOAT ; rank 0: MPI_Send at @send ; rank 2: MPI_Irecv at @irecv$
messages mistake: .* has 2 bytes, but the buffer holds 1 ; rank 0: MPI_Bsend at @bsend ; rank 2: MPI_Mrecv at @mrecv$
messages mistake: .* tag 2 .* ; rank 0: MPI_Send_init at @send-init ; rank 2: MPI_Recv_init at @recv-init$
partitions mistake: .* 16 bytes, but those of rank 1 have 24; .* ; rank 0: MPI_Psend_init at @psend ; rank 1: MPI_Precv_init at @longer$
partitions mistake: .* as MPI_INT, but rank 1 receives them as MPI_FLOAT ; rank 0: .* @psend ; rank 1: .* @floats$
uneven mistake: in MPI_Gatherv, rank 2 sends 8 bytes as a mix .* MPI_FLOAT, but rank 1 .* MPI_INT ; .* @gatherv$
uneven mistake: in MPI_Scatterv, rank 0 sends .* but rank 2 .* @scatterv$
uneven mistake: in MPI_Allgatherv, rank 2 sends .* but rank 0 .* @allgatherv$
uneven mistake: in MPI_Ialltoallv, rank 0 sends 4 bytes as MPI_INT, but rank 2 receives them as MPI_FLOAT ; .* @ialltoallv$
uneven mistake: in MPI_Alltoallw, rank 2 sends 4 bytes to rank 1, whose count and datatype make 2 bytes.* @alltoallw$
uneven mistake: in MPI_Reduce_scatter, rank 2 sends 4 bytes to rank 0, whose .* 0 bytes.* @shares$
neighbours mistake: in MPI_Neighbor_allgather_init, rank 1 sends .* but rank 2 .* @neighbours$
two-groups mistake: in MPI_Allgather, rank 2 sends 4 bytes as MPI_FLOAT, but rank 0 .* @inter-allgather$
two-groups mistake: in MPI_Alltoall, rank 0 sends 4 bytes as MPI_INT, but rank 2 .* @inter-alltoall$
order mistake: rank 0 calls MPI_Barrier where .* ; rank 0: MPI_Barrier at @barrier ; rank 2: MPI_Comm_dup at @dup$
order mistake: .* make 8 bytes, but its receive count and type make 4; .* @own-sizes$
order mistake: rank 0 calls MPI_Comm_dup where rank 1 calls MPI_Cart_create; .* @cart$
agreeing
refused-copy
END
}

# The last two ways stop the clock, so each is the last of its job.
races() {
    finds mismatches "${@:2}" <<END
chained
shadowed
both-there note: a race .* ; rank 0: MPI_Probe at @probe ; .* MPI_Bsend at @early$
both-there note: a race .* ; rank 0: MPI_Recv at @either ; .* MPI_Bsend at @early$
late note: .* rank 1 with tag 3, but could .* rank 2 with tag 3 ; rank 0: MPI_Irecv at @first ; (rank 1: MPI_Send at @punctual( ; |$)|rank 2: MPI_Ssend at @late( ; |$)){2}$
$1
END
}

tcp=(--set transports=tcp --set interfaces=lo)
mismatches -n 3
mismatches -n 5 "${tcp[@]}"
races after-flag -n 4
races after-agreement -n 3 "${tcp[@]}"
