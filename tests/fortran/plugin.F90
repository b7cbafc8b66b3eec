! A library that uses each special address. It is compiled with MODULE as mpi or mpi_f08, or without for mpif.h.
#ifdef F08
#define HANDLE(kind) type(kind)
#else
#define HANDLE(kind) integer
#endif
subroutine run() bind(c)
#ifdef MODULE
  use MODULE
  implicit none
#else
  implicit none
  include 'mpif.h'
#endif
  HANDLE(MPI_Datatype) :: absolute
  HANDLE(MPI_Comm) :: graph, children
  HANDLE(MPI_Request) :: requests(1)
  integer, volatile :: cell(1)
  integer :: got(1), none(1), sources, targets, e
  integer(MPI_ADDRESS_KIND) :: address(1)
  logical :: is_weighted

  cell = 21
  call MPI_Allreduce(MPI_IN_PLACE, cell, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, e)
  if (cell(1) /= 42) error stop "MPI_IN_PLACE"

  call MPI_Get_address(cell, address(1), e)
  call MPI_Type_create_hindexed(1, [1], address, MPI_INTEGER, absolute, e)
  call MPI_Type_commit(absolute, e)
  call MPI_Irecv(got, 1, MPI_INTEGER, 0, 9, MPI_COMM_SELF, requests(1), e)
  call MPI_Send(MPI_BOTTOM, 1, absolute, 0, 9, MPI_COMM_SELF, e)
  call MPI_Waitall(1, requests, MPI_STATUSES_IGNORE, e)
  if (got(1) /= 42) error stop "MPI_BOTTOM"
  if (any(transfer(MPI_STATUSES_IGNORE, got) /= 0)) error stop "MPI_STATUSES_IGNORE"
  call MPI_Sendrecv(cell, 1, MPI_INTEGER, 0, 9, got, 1, MPI_INTEGER, 0, 9, MPI_COMM_SELF, MPI_STATUS_IGNORE, e)
  if (any(transfer(MPI_STATUS_IGNORE, got) /= 0)) error stop "MPI_STATUS_IGNORE"

  none = 0
  call MPI_Dist_graph_create_adjacent(MPI_COMM_SELF, 1, none, MPI_UNWEIGHTED, 1, none, MPI_UNWEIGHTED, MPI_INFO_NULL, &
                                      .false., graph, e)
  call MPI_Dist_graph_neighbors_count(graph, sources, targets, is_weighted, e)
  if (is_weighted) error stop "MPI_UNWEIGHTED"
  call MPI_Dist_graph_create_adjacent(MPI_COMM_SELF, 0, none, MPI_WEIGHTS_EMPTY, 0, none, MPI_WEIGHTS_EMPTY, &
                                      MPI_INFO_NULL, .false., graph, e)
  call MPI_Dist_graph_neighbors_count(graph, sources, targets, is_weighted, e)
  if (.not. is_weighted) error stop "MPI_WEIGHTS_EMPTY"

#ifdef TUTTI
  call MPI_Comm_attach_buffer(graph, MPI_BUFFER_AUTOMATIC, 0, e)
  call MPI_Bsend(cell, 1, MPI_INTEGER, 0, 0, graph, e)
  call MPI_Recv(got, 1, MPI_INTEGER, 0, 0, graph, MPI_STATUS_IGNORE, e)
#endif

#ifdef SPAWNS
  ! The child fails if it has an argument.
  call MPI_Comm_spawn("./host", MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, MPI_COMM_WORLD, children, MPI_ERRCODES_IGNORE, e)
  call MPI_Comm_disconnect(children, e)
  call MPI_Comm_spawn_multiple(1, ["./host"], MPI_ARGVS_NULL, [1], [MPI_INFO_NULL], 0, MPI_COMM_WORLD, children, &
                               MPI_ERRCODES_IGNORE, e)
  call MPI_Comm_disconnect(children, e)
#endif
end subroutine
