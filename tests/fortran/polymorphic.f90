! Polymorphic buffers, and sections of pointers to components, move the elements that they name.
module shapes
  type :: point
    integer :: x, y, z
  end type
  type, extends(point) :: body
    integer :: mass
  end type
end module

program polymorphic
  use mpi_f08
  use shapes
  implicit none
  type(MPI_Comm), parameter :: self = MPI_COMM_SELF
  integer, parameter :: n = 40000
  integer, target :: numbers(4 * n), got(4 * n), i
  type(body), target :: bodies(n)
  type(MPI_Request) :: request
  call MPI_Init()
  numbers = [(i, i = 1, 4 * n)]
  bodies = transfer(numbers, bodies)
  call anything(numbers, numbers, MPI_INTEGER, 4 * n)
  call anything(numbers(::2), numbers(::2), MPI_INTEGER, 2 * n)
  call anything(numbers(4 * n:1:-5), numbers(4 * n:1:-5), MPI_INTEGER, size(numbers(::5)))
  call anything(transfer(numbers, [(0d0, 0d0)]), numbers, MPI_DOUBLE_COMPLEX, n)
  call anything(bodies, numbers, MPI_BYTE, 16 * n)
  call into_anything(got(2::2))
  call check(all(got(2::2) == numbers(:2 * n)) .and. all(got(::2) == 0), "into a section of class(*)")
  call allocated
  call extension(bodies, numbers)
  call extension(bodies(2::2), transfer(bodies(2::2), numbers))
  call pointers
  call from_zero
  call one_sided_and_files
  call unclear(numbers(::2))
  call MPI_Finalize()
  print "(a)", "done"
contains
  subroutine arrives(expected, what)
    integer, intent(in) :: expected(:)
    character(len=*), intent(in) :: what
    integer, allocatable :: litter(:)
    allocate (litter(size(expected)), source=-1) ! takes the place of a temporary array that has been freed
    got = 0
    call MPI_Recv(got, 16 * n, MPI_BYTE, 0, 0, self, MPI_STATUS_IGNORE)
    call MPI_Wait(request, MPI_STATUS_IGNORE)
    call check(all(got(:size(expected)) == expected) .and. all(litter == -1), what)
  end subroutine

  subroutine anything(buffer, expected, datatype, count)
    class(*), intent(in) :: buffer(:)
    integer, intent(in) :: expected(:), count
    type(MPI_Datatype), intent(in) :: datatype
    call MPI_Allgather(buffer, count, datatype, got, count, datatype, self)
    call check(all(got(:size(expected)) == expected), "class(*) in a blocking call")
    call MPI_Issend(buffer, count, datatype, 0, 0, self, request)
    call arrives(expected, "class(*) in a send")
    got = 0
    call MPI_Iallgather(buffer, count, datatype, got, count, datatype, self, request)
    call MPI_Wait(request, MPI_STATUS_IGNORE)
    call check(all(got(:size(expected)) == expected), "class(*) in a nonblocking collective")
  end subroutine

  subroutine into_anything(buffer)
    class(*) :: buffer(:)
    got = 0
    call MPI_Irecv(buffer, size(buffer), MPI_INTEGER, 0, 0, self, request)
    call MPI_Send(numbers, size(buffer), MPI_INTEGER, 0, 0, self)
    call MPI_Wait(request, MPI_STATUS_IGNORE)
  end subroutine

  subroutine into_one(buffer)
    class(*) :: buffer
    call MPI_Irecv(buffer, 1, MPI_INTEGER, 0, 0, self, request)
    call MPI_Send(42, 1, MPI_INTEGER, 0, 0, self)
    call MPI_Wait(request, MPI_STATUS_IGNORE)
  end subroutine

  subroutine allocated
    class(*), allocatable :: many(:), one
    class(point), allocatable :: points(:), single
    allocate (many, source=numbers)
    call MPI_Issend(many, 4 * n, MPI_INTEGER, 0, 0, self, request)
    call arrives(numbers, "allocatable class(*)")
    call MPI_Issend(many(3::2), 9, MPI_INTEGER, 0, 0, self, request)
    call arrives(numbers(3:19:2), "a section of allocatable class(*)")
    call MPI_Iallgather(many, 9, MPI_INTEGER, got, 9, MPI_INTEGER, self, request)
    call MPI_Wait(request, MPI_STATUS_IGNORE)
    call check(all(got(:9) == numbers(:9)), "allocatable class(*) in a nonblocking collective")
    allocate (one, source=7)
    call MPI_Iallgather(one, 1, MPI_INTEGER, got, 1, MPI_INTEGER, self, request)
    call MPI_Wait(request, MPI_STATUS_IGNORE)
    call check(got(1) == 7, "an allocatable scalar of class(*)")
    call into_one(got(1))
    call check(got(1) == 42, "into a scalar of class(*)")
    allocate (points, source=bodies)
    call MPI_Issend(points, 16 * n, MPI_BYTE, 0, 0, self, request)
    call arrives(numbers, "allocatable class(t)")
    allocate (single, source=bodies(2))
#if __GNUC__ >= 14 || defined __flang__
    call MPI_Iallgather(single, 4, MPI_INTEGER, got, 4, MPI_INTEGER, self, request)
    call MPI_Wait(request, MPI_STATUS_IGNORE)
    call check(all(got(:4) == [5, 6, 7, 8]), "class(t) in a nonblocking collective")
#endif
    call MPI_Issend(single, 16, MPI_BYTE, 0, 0, self, request)
    call arrives([5, 6, 7, 8], "a scalar of class(t)")
  end subroutine

  subroutine extension(points, expected)
    class(point), intent(in) :: points(:)
    integer, intent(in) :: expected(:)
    type(MPI_Datatype) :: whole
    call MPI_Type_contiguous(4, MPI_INTEGER, whole)
    call MPI_Type_commit(whole)
    call MPI_Issend(points, 5, whole, 0, 0, self, request)
    call arrives(expected(:20), "class(t) with a datatype")
    call MPI_Issend(points, 16 * size(points), MPI_BYTE, 0, 0, self, request)
    call arrives(expected, "class(t) as bytes")
    call MPI_Issend(points, 8, MPI_INTEGER, 0, 0, self, request)
    call arrives(expected(:8), "a part of class(t) as its components")
    call MPI_Type_free(whole)
  end subroutine

  subroutine pointers
    integer, pointer :: masses(:)
    type(MPI_Datatype) :: sparse
    masses => bodies%mass
    call MPI_Issend(masses(2:), n - 1, MPI_INTEGER, 0, 0, self, request)
    call arrives(bodies(2:)%mass, "a section of a pointer to components")
    call MPI_Type_vector(100, 1, 3, MPI_INTEGER, sparse)
    call MPI_Type_commit(sparse)
    call MPI_Issend(masses(n:1:-2), 1, sparse, 0, 0, self, request)
    call MPI_Type_free(sparse)
    call arrives(bodies(n:n - 594:-6)%mass, "the same with a datatype")
    associate (heights => bodies%z)
      call MPI_Issend(heights(3:), n - 2, MPI_INTEGER, 0, 0, self, request)
    end associate
    call arrives(bodies(3:)%z, "a section of an associate name")
  end subroutine

  ! These look like the compiler's temporary arrays.
  subroutine from_zero
    integer :: grid(0:9, 0:9)
    type(MPI_Datatype) :: face
    grid = reshape(numbers, shape(grid))
    call MPI_Type_create_subarray(2, [10, 10], [1, 10], [4, 0], MPI_ORDER_FORTRAN, MPI_INTEGER, face)
    call MPI_Type_commit(face)
    call MPI_Issend(grid, 1, face, 0, 0, self, request)
    call arrives(grid(4, :), "a face of an array with bounds from 0")
    call MPI_Type_free(face)
  end subroutine

  subroutine one_sided_and_files
    integer(MPI_ADDRESS_KIND), parameter :: start = 0
    integer, pointer :: masses(:)
    class(point), allocatable :: single
    type(MPI_Win) :: win
    type(MPI_File) :: file
    type(MPI_Datatype) :: spaced
    integer :: rank
    masses => bodies%mass
    allocate (body :: single)
    call MPI_Win_create(numbers, 16_MPI_ADDRESS_KIND * n, 4, MPI_INFO_NULL, MPI_COMM_WORLD, win)
    call MPI_Comm_rank(MPI_COMM_WORLD, rank)
    call MPI_Win_lock_all(0, win)
    call MPI_Get(masses(3:), n - 2, MPI_INTEGER, mod(rank + 1, 3), start, n - 2, MPI_INTEGER, win)
    call MPI_Rget(single, 4, MPI_INTEGER, mod(rank + 1, 3), start, 4, MPI_INTEGER, win, request)
    call MPI_Wait(request, MPI_STATUS_IGNORE)
    call MPI_Win_unlock_all(win)
    call MPI_Win_free(win)
    call check(all(bodies%mass == [4, 8, numbers(:n - 2)]) .and. all(bodies%x == numbers(::4)), "get")
    call check(single%z == 3, "get into class(t)")
    call MPI_File_open(self, "file" // achar(48 + rank), MPI_MODE_CREATE + MPI_MODE_RDWR, MPI_INFO_NULL, file)
    call MPI_File_iwrite_at(file, 0_MPI_OFFSET_KIND, masses(5:), 3, MPI_INTEGER, request)
    call MPI_Wait(request, MPI_STATUS_IGNORE)
    call MPI_File_iread_at(file, 0_MPI_OFFSET_KIND, masses(2:), 3, MPI_INTEGER, request)
    call MPI_Wait(request, MPI_STATUS_IGNORE)
    call check(all(bodies(:6)%mass == [4, 3, 4, 5, 3, 4]), "files")
    ! With this many pieces, an access would outlast its call and the compiler's copy.
    call MPI_Type_vector(n, 1, 2, MPI_INTEGER, spaced)
    call MPI_Type_commit(spaced)
    call MPI_File_set_view(file, 0_MPI_OFFSET_KIND, MPI_INTEGER, spaced, "native", MPI_INFO_NULL)
    call MPI_Type_free(spaced)
    call MPI_File_iwrite_at(file, 0_MPI_OFFSET_KIND, bodies%x, n, MPI_INTEGER, request)
    call MPI_File_read_at_all_begin(file, 0_MPI_OFFSET_KIND, bodies%mass, n, MPI_INTEGER)
    call MPI_Wait(request, MPI_STATUS_IGNORE)
    call MPI_File_read_at_all_end(file, bodies%mass, MPI_STATUS_IGNORE)
    call MPI_File_close(file)
    call check(all(bodies%mass == numbers(::4)), "long file accesses")
  end subroutine

  subroutine unclear(buffer)
    class(*) :: buffer(:)
    integer :: code
    call MPI_Comm_set_errhandler(self, MPI_ERRORS_RETURN)
    call MPI_Irecv(buffer, 12, MPI_BYTE, 0, 0, self, request, code)
#ifdef __flang__
    call MPI_Send([-1, -2, -3], 3, MPI_INTEGER, 0, 0, self)
    call MPI_Wait(request, MPI_STATUS_IGNORE)
    call check(all(numbers(:7) == [-1, 2, -2, 4, -3, 6, 7]), "elements whose size flang tells")
#else
    call check(code /= MPI_SUCCESS, "elements of an unknown size")
#endif
  end subroutine
end program
