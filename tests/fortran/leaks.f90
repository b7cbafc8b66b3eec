! Two mistakes for checking mode. A comment that starts with @ marks a line that it must name.
program leaks
  use mpi_f08
  implicit none
  type(MPI_Group) :: freed, leaked
  type(MPI_Request) :: requests(2)
  integer :: sent(4, 4) = 0, received(4, 4)

  call MPI_Init()
  call MPI_Comm_group(MPI_COMM_WORLD, freed)
  call MPI_Comm_group(MPI_COMM_WORLD, leaked) ! @
  call MPI_Group_free(freed)

  call MPI_Irecv(received(1, :), 4, MPI_INTEGER, 0, 0, MPI_COMM_SELF, requests(1))
  call MPI_Isend(sent(1, :), 4, MPI_INTEGER, 0, 0, MPI_COMM_SELF, requests(2))
  call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE)
  call MPI_Irecv(received(2, :), 4, MPI_INTEGER, 0, 1, MPI_COMM_SELF, requests(1)) ! @
  call MPI_Finalize()
end program
