! Sums numbers of the type NUMBER as DATATYPE. It is compiled with MODULE as mpi or mpi_f08, or without for mpif.h.
program kinds
#ifdef MODULE
  use MODULE
  implicit none
#else
  implicit none
  include 'mpif.h'
#endif
  NUMBER :: mine(4), total(4)
  integer(4) :: e, bytes
  call MPI_Init(e)
  call MPI_Type_size(MPI_REAL, bytes, e)
  mine = [1, 2, 3, 4]
  total = 0
#ifdef DERIVED
  block
    type(MPI_Datatype) :: pair, four
    call MPI_Type_contiguous(2_4, DATATYPE, pair)
    call MPI_Type_contiguous(2_4, pair, four)
    call MPI_Type_free(pair)
    call MPI_Type_commit(four)
    call MPI_Allgather(2 * mine, 1_4, four, total, 1_4, four, MPI_COMM_SELF)
    call MPI_Alltoallw(2 * mine, [4_4], [0_4], [DATATYPE], total, [1_4], [0_4], [four], MPI_COMM_SELF)
    call MPI_Type_free(four)
  end block
#else
  call MPI_Allreduce(mine, total, 4_4, DATATYPE, MPI_SUM, MPI_COMM_WORLD, e)
#endif
  if (all(total == 2 * mine) .and. bytes == 4) print "(a)", "right"
  call MPI_Finalize(e)
end program
