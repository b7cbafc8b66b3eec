! What a program takes from Open MPI's mpi_f08 besides MPI's functions.
module callbacks
  use mpi_f08
  implicit none
  type(MPI_Comm) :: handled = MPI_COMM_NULL
contains
  subroutine note_error(comm, code)
    type(MPI_Comm) :: comm
    integer :: code
    if (code /= MPI_SUCCESS) handled = comm
  end subroutine
end module

program openmpi_module
  use callbacks
  use mpi_f08_ext
  use iso_c_binding
  implicit none
  integer :: rank
  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call handles
  call sizes
  call detached_buffer
  call extension
  call MPI_Finalize()
  print "(a)", "done"
contains
  subroutine handles
    class(*), allocatable :: held
    type(MPI_Errhandler) :: handler
    integer :: e
    call check(MPI_SUM /= MPI_MAX .and. .not. (MPI_INTEGER == MPI_REAL) .and. MPI_INFO_NULL == MPI_INFO_NULL, "operators")
    allocate(held, source=MPI_COMM_SELF)
    call check(storage_size(held) == 32, "a handle in a class(*)")
    call MPI_Comm_create_errhandler(note_error, handler)
    call MPI_Comm_set_errhandler(MPI_COMM_SELF, handler)
    call MPI_Send(rank, 1, MPI_INTEGER, 99, 0, MPI_COMM_SELF, e)
    call check(e /= MPI_SUCCESS .and. handled == MPI_COMM_SELF, "an error handler")
  end subroutine

  subroutine sizes
    complex(8) :: numbers(2, 2, 2) = 0
    integer :: bytes(4), e
    call MPI_Sizeof(numbers, bytes(1), e)
    call MPI_Sizeof(1_2, bytes(2), e)
    call MPI_Sizeof(["a", "b"], bytes(3), e)
    call PMPI_Sizeof(.true., bytes(4), e)
    call check(all(bytes == [16, 2, 1, 4]) .and. e == MPI_SUCCESS, "MPI_Sizeof")
  end subroutine

  subroutine detached_buffer
    integer, save :: room(1000)
    type(c_ptr) :: address
    integer :: bytes
    call MPI_Buffer_attach(room, 4000)
    call MPI_Buffer_detach(address, bytes)
    call check(transfer(address, 0_c_intptr_t) == loc(room) .and. bytes == 4000, "a detached buffer")
  end subroutine

  subroutine extension
    integer, volatile :: total
    type(MPI_Request) :: request
    call MPIX_Allreduce_init(MPI_IN_PLACE, total, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, MPI_INFO_NULL, request)
    total = rank + 1
    call MPI_Start(request)
    call MPI_Wait(request, MPI_STATUS_IGNORE)
    call check(total == 6, "a persistent collective")
    call MPI_Request_free(request)
  end subroutine
end program
