! Two ranks exchange parts of an array in GPU memory. `host` is its mirror, and `expected` what it should become.
module mirrored
  use iso_c_binding
  implicit none
  integer, parameter :: n = 12
  integer, target :: host(n, n, n)
  integer :: own(n, n, n), others(n, n, n), expected(n, n, n), rank
  integer, pointer, contiguous, asynchronous :: device(:, :, :)
  interface
    type(c_ptr) function open_mirror(host, bytes) bind(c)
      import
      type(c_ptr), value :: host
      integer(c_int), value :: bytes
    end function
    subroutine close_mirror() bind(c)
    end subroutine
    integer(c_int) function fail_a_copy(skip) bind(c)
      import
      integer(c_int), value :: skip
    end function
  end interface
contains
  subroutine begin()
    integer :: i
    own = reshape([(2 * i + rank, i = 1, n**3)], shape(own))
    others = own + 1 - 2 * rank
    host = own
    expected = own
    call c_f_pointer(open_mirror(c_loc(host), 4 * n**3), device, shape(host))
  end subroutine

  subroutine finish(what)
    character(len=*), intent(in) :: what
    call close_mirror()
    call check(all(host == expected), what)
  end subroutine
end module

subroutine with_include()
  use mirrored
  implicit none
  include 'mpif.h'
  integer :: error
  call begin()
  call MPI_Sendrecv_replace(device, n**3, MPI_INTEGER, 1 - rank, 0, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE, error)
  expected = others
  call finish('mpif.h')
end subroutine

subroutine with_module()
  use mirrored
  use mpi
  implicit none
  integer :: error
  call begin()
  call MPI_Allreduce(MPI_IN_PLACE, device, n**3, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, error)
  expected = own + others
  call finish('use mpi')
end subroutine

program arrays
  use mirrored
  use mpi_f08
  implicit none
  type(MPI_Request) :: requests(2)
  integer, pointer, asynchronous :: from_zero(:)
  integer :: error, i, line(n)
  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call with_include()
  call with_module()

  call begin()
  call MPI_Sendrecv(device(1, :, :), n**2, MPI_INTEGER, 1 - rank, 0, device(:, n, n:1:-1), n**2, MPI_INTEGER, 1 - rank, 0, &
                    MPI_COMM_WORLD, MPI_STATUS_IGNORE)
  expected(:, n, n:1:-1) = others(1, :, :)
  call finish('faces')

  ! A short message, and meanwhile another into the rest of the section.
  call begin()
  call MPI_Irecv(device(2:n:2, 3, :), n**2 / 2, MPI_INTEGER, 1 - rank, 1, MPI_COMM_WORLD, requests(1))
  call MPI_Sendrecv(device(1, 1, 1), 1, MPI_INTEGER, 1 - rank, 0, device(n, 3, n), 1, MPI_INTEGER, 1 - rank, 0, &
                    MPI_COMM_WORLD, MPI_STATUS_IGNORE)
  from_zero(0:n**3 - 1) => device
  call MPI_Isend(from_zero, n, MPI_INTEGER, 1 - rank, 1, MPI_COMM_WORLD, requests(2))
  call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE)
  expected(2:n:2, 3, 1:2) = reshape(others(:, 1, 1), [n / 2, 2])
  expected(n, 3, n) = others(1, 1, 1)
  call finish('nonblocking')

  call begin()
  call MPI_Allreduce_init(MPI_IN_PLACE, device(5, 5, :), n, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, MPI_INFO_NULL, requests(1))
  do i = 1, 2
    call MPI_Start(requests(1))
    call MPI_Wait(requests(1), MPI_STATUS_IGNORE)
  end do
  call MPI_Request_free(requests(1))
  expected(5, 5, :) = 2 * (own(5, 5, :) + others(5, 5, :))
  call finish('persistent')

  ! A section is read at the start, and read and written at the end.
  call MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN)
  line = -1
  do i = 0, 2, 2
    call begin()
    if (fail_a_copy(i) /= 0) then
      call MPI_Sendrecv(line, n, MPI_INTEGER, 0, 0, device(1, 1, :), n, MPI_INTEGER, 0, 0, MPI_COMM_SELF, &
                        MPI_STATUS_IGNORE, error)
      call check(error /= MPI_SUCCESS, 'a failed copy is no error')
    end if
    call close_mirror()
  end do
  call begin()
  if (fail_a_copy(2) /= 0) then
    call MPI_Irecv(device(1, 1, :), n, MPI_INTEGER, 0, 0, MPI_COMM_SELF, requests(1))
    call MPI_Send(line, n, MPI_INTEGER, 0, 0, MPI_COMM_SELF)
    call MPI_Wait(requests(1), MPI_STATUS_IGNORE, error)
    call check(error /= MPI_SUCCESS, 'a failed copy does not fail its request')
  end if
  call finish('after a failure')
  call MPI_Finalize()
  print '(a)', 'done'
end program
