! The large-count forms of mpi_f08, its callbacks, and its C pointers.
module callbacks
  use mpi_f08
  use iso_c_binding
  implicit none
contains
  subroutine multiply(left, right, n, datatype)
    type(c_ptr), value :: left, right
    integer :: n
    type(MPI_Datatype) :: datatype
    integer, pointer :: a(:), b(:)
    call check(datatype == MPI_INTEGER, "an operation's datatype")
    call c_f_pointer(left, a, [n])
    call c_f_pointer(right, b, [n])
    b = a * b
  end subroutine
end module

program f08
  use callbacks
  implicit none
  type(MPI_Comm), parameter :: world = MPI_COMM_WORLD
  integer :: rank
  call MPI_Init()
  call MPI_Comm_rank(world, rank)
#ifndef MPI_3
  call large_counts
#endif
  call operation_and_attribute
  call allocated_memory
#ifndef MPI_3
  call statuses
  call gpu_queries
#endif
  call MPI_Finalize()
  print "(a)", "done"
contains
#ifndef MPI_3
  subroutine gpu_queries
    integer, parameter :: cuda = 0, hip = 2 ! MPICH's module has no names for these
    integer :: answer
    logical :: is_supported
    call MPIX_Query_cuda_support(answer)
    call MPIX_GPU_query_support(cuda, is_supported)
    call check(answer == merge(1, 0, is_supported), "the queries for CUDA")
    answer = 1
    call MPIX_Query_hip_support(answer)
    call MPIX_GPU_query_support(hip, is_supported)
    call check(answer == 0 .and. .not. is_supported, "the queries for HIP")
  end subroutine

  subroutine large_counts
    integer(MPI_COUNT_KIND), parameter :: many = 5000000000_MPI_COUNT_KIND, one = 1
    integer(MPI_COUNT_KIND) :: bytes
    type(MPI_Datatype) :: huge_type
    integer :: ranks(3), narrow
    if (MPI_ADDRESS_KIND == 8) then
      call MPI_Type_contiguous(many, MPI_INTEGER, huge_type)
      call MPI_Type_size(huge_type, bytes)
      call MPI_Type_size(huge_type, narrow)
      call check(bytes == 4 * many .and. narrow == MPI_UNDEFINED, "a large size")
      call MPI_Type_free(huge_type)
    end if
    call MPI_Allgatherv(rank, one, MPI_INTEGER, ranks, [one, one, one], int([2, 1, 0], MPI_ADDRESS_KIND), &
                        MPI_INTEGER, world)
    call check(all(ranks == [2, 1, 0]), "arrays of large counts")
  end subroutine
#endif

  subroutine operation_and_attribute
    integer(MPI_ADDRESS_KIND) :: value = 42
    type(MPI_Op) :: op
    type(MPI_Comm) :: copy
    integer :: numbers(2), key, e
    logical :: found
    call MPI_Op_create(multiply, .true., op)
    numbers = [rank + 2, 2]
    e = -1
    call MPI_Allreduce(MPI_IN_PLACE, numbers, 2, MPI_INTEGER, op, world, ierror=e)
    call check(all(numbers == [24, 8]) .and. e == MPI_SUCCESS, "an operation, in place")
    call MPI_Op_free(op)
    call check(op == MPI_OP_NULL, "a freed handle")
    call MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, key, value)
    call MPI_Comm_set_attr(world, key, value + 1)
    call MPI_Comm_dup(comm=world, newcomm=copy)
    call MPI_Comm_get_attr(copy, key, value, found)
    call check(found .and. value == 43, "a predefined callback")
    call MPI_Comm_free(copy)
  end subroutine

  subroutine allocated_memory
    type(c_ptr) :: address
    integer, pointer :: numbers(:)
    call MPI_Alloc_mem(12_MPI_ADDRESS_KIND, MPI_INFO_NULL, address)
    call c_f_pointer(address, numbers, [3])
    call MPI_Allgather(rank, 1, MPI_INTEGER, numbers, 1, MPI_INTEGER, world)
    call check(all(numbers == [0, 1, 2]), "allocated memory")
    call MPI_Free_mem(numbers)
  end subroutine

#ifndef MPI_3
  subroutine statuses
    type(MPI_Status) :: status, copy
    integer :: old(MPI_STATUS_SIZE), got, e
    call MPI_Sendrecv(rank, 1, MPI_INTEGER, rank, 7, got, 1, MPI_INTEGER, rank, 7, world, status)
    call MPI_Status_f082f(status, old, e)
    call check(old(MPI_SOURCE) == rank .and. old(MPI_TAG) == 7, "a status as an array")
    call MPI_Status_f2f08(old, copy, e)
    call MPI_Get_count(copy, MPI_INTEGER, got)
    call check(got == 1 .and. copy%MPI_TAG == 7, "a status from an array")
  end subroutine
#endif
end program
