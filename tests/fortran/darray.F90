! No block size is taken for MPI_DISTRIBUTE_DFLT_DARG. It is compiled with MODULE as mpi or mpi_f08, or without for
! mpif.h. With PLAIN_ABI it has only the standard ABI's values, like a program that was built with another header.
subroutine darray
#if defined(PLAIN_ABI)
  implicit none
  integer, parameter :: MPI_DISTRIBUTE_BLOCK = 17, MPI_DISTRIBUTE_CYCLIC = 18, MPI_DISTRIBUTE_DFLT_DARG = 19
  integer, parameter :: MPI_ORDER_FORTRAN = 15, MPI_BYTE = 583
#elif defined(MODULE)
  use MODULE
  implicit none
#else
  implicit none
  include 'mpif.h'
#endif
  integer :: block, e
  call MPI_Init(e)
  do block = 1, 40
#ifdef PLAIN_ABI
    if (block == 19) cycle
#endif
    call check(owned(3 * block, MPI_DISTRIBUTE_CYCLIC, block) == 2 * block, "cyclic")
    call check(owned(block + 1, MPI_DISTRIBUTE_BLOCK, block) == block, "block")
  end do
  call check(owned(57, MPI_DISTRIBUTE_CYCLIC, MPI_DISTRIBUTE_DFLT_DARG) == 29, "the default")
  call MPI_Finalize(e)
  print "(a)", "done"
contains
  integer function owned(length, distribution, darg)
    integer, intent(in) :: length, distribution, darg
    HANDLE :: type, parts(1)
    integer :: integers(8)
    integer(bit_size(loc(e)) / 8) :: addresses(1)
    call MPI_Type_create_darray(2, 0, 1, [length], [distribution], [darg], [2], MPI_ORDER_FORTRAN, MPI_BYTE, type, e)
    call MPI_Type_size(type, owned, e)
    call MPI_Type_get_contents(type, 8, 0, 1, integers, addresses, parts, e)
    call check(all(integers == [2, 0, 1, length, distribution, darg, 2, MPI_ORDER_FORTRAN]), "the contents")
    call MPI_Type_free(type, e)
  end function
end subroutine
