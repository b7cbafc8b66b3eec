! No block size is taken for MPI_DISTRIBUTE_DFLT_DARG.
program darray
  use mpi_f08
  implicit none
  integer :: block
  call MPI_Init()
  do block = 1, 40
    call check(owned(3 * block, MPI_DISTRIBUTE_CYCLIC, block) == 2 * block, "cyclic")
    call check(owned(block + 1, MPI_DISTRIBUTE_BLOCK, block) == block, "block")
  end do
  call check(owned(57, MPI_DISTRIBUTE_CYCLIC, MPI_DISTRIBUTE_DFLT_DARG) == 29, "the default")
  call MPI_Finalize()
  print "(a)", "done"
contains
  integer function owned(length, distribution, darg)
    integer, intent(in) :: length, distribution, darg
    type(MPI_Datatype) :: type, parts(1)
    integer :: integers(8)
    integer(MPI_ADDRESS_KIND) :: addresses(1)
    call MPI_Type_create_darray(2, 0, 1, [length], [distribution], [darg], [2], MPI_ORDER_FORTRAN, MPI_BYTE, type)
    call MPI_Type_size(type, owned)
    call MPI_Type_get_contents(type, 8, 0, 1, integers, addresses, parts)
    call check(all(integers == [2, 0, 1, length, distribution, darg, 2, MPI_ORDER_FORTRAN]), "the contents")
    call MPI_Type_free(type)
  end function
end program
