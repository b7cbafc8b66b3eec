! Makes each call that is written here once, in this order. It is compiled with MODULE as mpi or mpi_f08, or without for
! mpif.h.
#ifdef F08
#define HANDLE(kind) type(kind)
#else
#define HANDLE(kind) integer
#endif
program profiled
#ifdef MODULE
  use MODULE
  implicit none
#else
  implicit none
  include 'mpif.h'
#endif
  HANDLE(MPI_Comm) :: copy
  HANDLE(MPI_Datatype) :: pair, types(1)
  HANDLE(MPI_Errhandler) :: handler
  HANDLE(MPI_Info) :: info
  HANDLE(MPI_Op) :: op
  HANDLE(MPI_Request) :: requests(2)
  integer, allocatable, asynchronous :: sent(:)
  integer, asynchronous :: got(2)
  integer :: rank, key, e
  character(len=9) :: text
  logical :: found
  external :: never_called

  allocate(sent(0:1), source=7)
  types = MPI_INTEGER
  call MPI_Init(e)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, e)
  call PMPI_Comm_rank(MPI_COMM_WORLD, rank, e)
  call MPI_Comm_dup(MPI_COMM_WORLD, copy, e)
  call MPI_Type_contiguous(2, MPI_INTEGER, pair, e)
  call MPI_Type_commit(pair, e)
  call MPI_Irecv(got, 1, pair, rank, 0, copy, requests(1), e)
  call MPI_Isend(sent, 2, MPI_INTEGER, rank, 0, copy, requests(2), e)
  call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE, e)
  call PMPI_Irecv(got, 1, pair, rank, 0, copy, requests(1), e)
  call PMPI_Isend(sent, 2, MPI_INTEGER, rank, 0, copy, requests(2), e)
  call PMPI_Waitall(2, requests, MPI_STATUSES_IGNORE, e)
  call MPI_Allreduce(MPI_IN_PLACE, got, 2, MPI_INTEGER, MPI_SUM, copy, e)
  call PMPI_Allreduce(MPI_IN_PLACE, got, 2, MPI_INTEGER, MPI_SUM, copy, e)
  if (any(got /= 7)) error stop "the data"
  call MPI_Alltoallw(sent, [1], [0], types, got, [1], [0], types, MPI_COMM_SELF, e)
  call MPI_Barrier(copy, e)
  call MPI_Info_create(info, e)
  call MPI_Info_set(info, "key", "value", e)
  call MPI_Info_get(info, "key", len(text), text, found, e)
  call MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, key, 0_MPI_ADDRESS_KIND, e)
  call MPI_Op_create(never_called, .true., op, e)
  call PMPI_Op_create(never_called, .true., op, e)
  call MPI_Comm_create_errhandler(never_called, handler, e)
  call MPI_Grequest_start(never_called, never_called, never_called, 0_MPI_ADDRESS_KIND, requests(1), e)
  call MPI_Pcontrol(1)
  call MPI_Finalize(e)
end program

subroutine never_called
end subroutine
