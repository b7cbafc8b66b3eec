! An operation on a section with gaps changes only what it receives: the rest is the program's own meanwhile.
program write_back
  use mpi_f08
  implicit none
  type(MPI_Comm), parameter :: world = MPI_COMM_WORLD
  integer, parameter :: n = 30000
  integer, asynchronous :: field(3, n), sent(n)
  integer :: expected(3, n), theirs(n), rank, left, right, i, round, length
  type(MPI_Request) :: requests(2)
  type(MPI_Datatype) :: even, odd
  call MPI_Init()
  call MPI_Comm_rank(world, rank)
  left = mod(rank + 2, 3)
  right = mod(rank + 1, 3)
  ! Some bytes of these equal those that they replace, and some do not.
  sent = [(4099 * i + rank, i = 1, n)]
  theirs = sent - rank + left
  do round = 1, 4
    length = n / 10**(round - 1) / 2
    call MPI_Type_create_indexed_block(length, 1, [(2 * i, i = 0, length - 1)], MPI_INTEGER, odd)
    call MPI_Type_create_indexed_block(length, 1, [(2 * i + 1, i = 0, length - 1)], MPI_INTEGER, even)
    call MPI_Type_commit(odd)
    call MPI_Type_commit(even)
    call short_message
    call interleaved
    call persistent
    call collective
    call MPI_Type_free(odd)
    call MPI_Type_free(even)
  end do
  call MPI_Finalize()
  print "(a)", "done"
contains
  subroutine clear
    field = 0
    expected = 0
  end subroutine

  subroutine store(first, step, value)
    integer, intent(in) :: first, step, value
    field(2, first::step) = value
    expected(2, first::step) = value
    call MPI_Barrier(world)
  end subroutine

  subroutine short_message
    call clear
    call MPI_Irecv(field(2, :), n, MPI_INTEGER, left, 0, world, requests(1))
    call store(length + 1, 1, 77)
    call MPI_Send(sent, length, MPI_INTEGER, right, 0, world)
    call MPI_Wait(requests(1), MPI_STATUS_IGNORE)
    expected(2, :length) = theirs(:length)
    call check(all(field == expected), "a short message")
  end subroutine

  subroutine interleaved
    call clear
    call MPI_Irecv(field(2, :), 1, odd, left, 1, world, requests(1))
    call MPI_Barrier(world)
    call MPI_Isend(sent, length, MPI_INTEGER, right, 1, world, requests(2))
    call MPI_Sendrecv(sent(n - length + 1:), length, MPI_INTEGER, right, 2, field(2, :), 1, even, left, 2, world, &
                      MPI_STATUS_IGNORE)
    call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE)
    expected(2, 1:2 * length:2) = theirs(:length)
    expected(2, 2:2 * length:2) = theirs(n - length + 1:)
    call check(all(field == expected), "two receives into one section")
  end subroutine

  subroutine persistent
    integer :: turn
    call MPI_Recv_init(field(2, :), 1, odd, left, 0, world, requests(1))
    do turn = 1, 3
      call clear
      call MPI_Start(requests(1))
      call store(2, 2, turn)
      call MPI_Send(sent, length, MPI_INTEGER, right, 0, world)
      call MPI_Wait(requests(1), MPI_STATUS_IGNORE)
      expected(2, 1:2 * length:2) = theirs(:length)
      call check(all(field == expected), "persistent")
    end do
    call MPI_Request_free(requests(1))
  end subroutine

  subroutine collective
    call clear
    if (rank /= 0) call MPI_Ibcast(field(2, :), 1, odd, 0, world, requests(1))
    call store(2, 2, 77)
    if (rank == 0) call MPI_Ibcast(sent, length, MPI_INTEGER, 0, world, requests(1))
    call MPI_Wait(requests(1), MPI_STATUS_IGNORE)
    if (rank /= 0) expected(2, 1:2 * length:2) = sent(:length) - rank
    call check(all(field == expected), "collective")
  end subroutine
end program
