! What the modules' interfaces let a program say, and what they let the optimiser assume.
subroutine late_store_with_mpi
  use mpi
  implicit none
  integer :: sent, got, requests(2), e
  call MPI_Send_init(sent, 1, MPI_INTEGER, 0, 0, MPI_COMM_SELF, requests(1), e)
  call MPI_Recv_init(got, 1, MPI_INTEGER, 0, 0, MPI_COMM_SELF, requests(2), e)
  sent = 5
  got = 0
  call MPI_Startall(2, requests, e)
  call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE, e)
  call check(got == 5, "buffers that are not asynchronous, with mpi")
  call MPI_Request_free(requests(1), e)
  call MPI_Request_free(requests(2), e)
end subroutine

program interfaces
  use mpi_f08
  implicit none
  call MPI_Init()
  call late_store_with_mpi
  call late_store
  call vector_subscript
  call keywords
  call MPI_Finalize()
  print "(a)", "done"
contains
  subroutine late_store
    integer :: sent, got
    type(MPI_Request) :: requests(2)
    call MPI_Send_init(sent, 1, MPI_INTEGER, 0, 0, MPI_COMM_SELF, requests(1))
    call MPI_Recv_init(got, 1, MPI_INTEGER, 0, 0, MPI_COMM_SELF, requests(2))
    sent = 5
    got = 0
    call MPI_Startall(2, requests)
    call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE)
    call check(got == 5, "buffers that are not asynchronous, with mpi_f08")
    call MPI_Request_free(requests(1))
    call MPI_Request_free(requests(2))
  end subroutine

  subroutine vector_subscript
    integer :: numbers(4) = [10, 20, 30, 40], got(3)
    call MPI_Allreduce(numbers([4, 1, 2]), got, 3, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD)
    call check(all(got == [120, 30, 60]), "a vector subscript in a blocking call")
  end subroutine

  subroutine keywords
    character(len=MPI_MAX_OBJECT_NAME) :: text
    integer :: key, length
    logical :: yes, no, is_set
    call MPI_Comm_set_name(comm_name="alone", comm=MPI_COMM_SELF)
    call MPI_Comm_get_name(MPI_COMM_SELF, resultlen=length, comm_name=text)
    call check(text == "alone" .and. length == 5, "a name by keyword")
    call MPI_Type_create_keyval(MPI_TYPE_DUP_FN, MPI_TYPE_NULL_DELETE_FN, key, extra_state=0_MPI_ADDRESS_KIND)
    call MPI_Type_free_keyval(type_keyval=key)
    call check(key == MPI_KEYVAL_INVALID, "a key by keyword")
#ifndef MPI_3
    call MPI_Abi_get_fortran_booleans(4, logical_false=no, logical_true=yes, is_set=is_set)
    call check(is_set .and. yes .and. .not. no, "logicals by keyword")
#endif
  end subroutine
end program
