! The calls whose strings or callbacks need more than the usual translation into C.
module callbacks
  use mpi_f08
  use, intrinsic :: iso_c_binding
  implicit none
contains
  subroutine query(state, status, error)
    integer(MPI_ADDRESS_KIND) :: state
    type(MPI_Status) :: status
    integer :: error
    state = state + 1
    call MPI_Status_set_cancelled(status, .false.)
    call MPI_Status_set_elements(status, MPI_INTEGER, 5, error)
  end subroutine

  subroutine release(state, error)
    integer(MPI_ADDRESS_KIND) :: state
    integer :: error
    state = state + 10
    error = MPI_SUCCESS
  end subroutine

  subroutine cancel(state, complete, error)
    integer(MPI_ADDRESS_KIND) :: state
    logical :: complete
    integer :: error
    if (.not. complete) state = state + 100
    error = MPI_SUCCESS
  end subroutine

  ! In the file, an integer is greater by the extra state.
  subroutine on_write(user, datatype, count, file, position, state, error)
    type(c_ptr), value :: user, file
    type(MPI_Datatype) :: datatype
    integer :: count, error
    integer(MPI_OFFSET_KIND) :: position
    integer(MPI_ADDRESS_KIND) :: state
    integer, pointer :: mine(:), stored(:)
    call c_f_pointer(user, mine, [position + count])
    call c_f_pointer(file, stored, [count])
    stored = mine(position + 1:) + int(state)
    error = merge(MPI_SUCCESS, MPI_ERR_TYPE, datatype == MPI_INTEGER)
  end subroutine

  subroutine extent(datatype, bytes, state, error)
    type(MPI_Datatype) :: datatype
    integer(MPI_ADDRESS_KIND) :: bytes, state, lower
    integer :: error
    call MPI_Type_get_extent(datatype, lower, bytes, error)
  end subroutine
end module

program translated
  use callbacks
  implicit none
  type(MPI_Comm) :: parent
  integer :: rank

  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call MPI_Comm_get_parent(parent)
  if (parent /= MPI_COMM_NULL) then
    call tell_arguments()
  else
#ifndef MPI_3
    call lengths()
#endif
    call generalized()
    call representation()
    call spawns()
    print '(a)', 'done'
  end if
  call MPI_Finalize()
contains
#ifndef MPI_3
  subroutine lengths()
    type(MPI_Info) :: info
    type(MPI_Session) :: session
    character(len=20) :: text
    integer :: length
    logical :: found
    call MPI_Info_create(info)
    call MPI_Info_set(info, 'key', 'seven..')
    length = 3
    call MPI_Info_get_string(info, 'key', length, text, found)
    call check(found .and. length == 7 .and. text == 'sev', 'a value that is cut short')
    call MPI_Info_get_string(info, 'other', length, text, found)
    call check(.not. found .and. length == 7, 'a missing key')
    call MPI_Info_free(info)

    call MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, session)
    length = 0
    call MPI_Session_get_nth_pset(session, MPI_INFO_NULL, 0, length, text)
    call check(length == len('mpi://WORLD'), 'the length of a process set')
    length = len(text)
    call MPI_Session_get_nth_pset(session, MPI_INFO_NULL, 0, length, text)
    call check(text == 'mpi://WORLD' .and. length == len_trim(text), 'the name of a process set')
    call MPI_Session_finalize(session)
  end subroutine
#endif

  subroutine generalized()
    integer(MPI_ADDRESS_KIND), volatile :: state
    type(MPI_Request) :: request
    type(MPI_Status) :: status
    integer :: count
    state = 0
    call MPI_Grequest_start(query, release, cancel, state, request)
    call MPI_Cancel(request)
    call MPI_Grequest_complete(request)
    call MPI_Wait(request, status)
    call MPI_Get_count(status, MPI_INTEGER, count)
    call check(state == 111 .and. count == 5, 'the callbacks of a generalized request')
  end subroutine

  subroutine representation()
    type(MPI_File) :: file
    integer :: numbers(3)
    call MPI_Register_datarep('raised', MPI_CONVERSION_FN_NULL, on_write, extent, 1000_MPI_ADDRESS_KIND)
    call MPI_File_open(MPI_COMM_SELF, 'raised' // achar(iachar('0') + rank), MPI_MODE_CREATE + MPI_MODE_RDWR, &
                       MPI_INFO_NULL, file)
    call MPI_File_set_view(file, 0_MPI_OFFSET_KIND, MPI_INTEGER, MPI_INTEGER, 'raised', MPI_INFO_NULL)
    call MPI_File_write(file, [1, 2, 3], 3, MPI_INTEGER, MPI_STATUS_IGNORE)
    call MPI_File_read_at(file, 0_MPI_OFFSET_KIND, numbers, 3, MPI_INTEGER, MPI_STATUS_IGNORE)
    call check(all(numbers == [1001, 1002, 1003]), 'a representation that converts one way')
    call MPI_File_close(file)
  end subroutine

  subroutine tell_arguments()
    character(len=20) :: told, argument
    integer :: i
    told = ''
    do i = 1, command_argument_count()
      call get_command_argument(i, argument)
      told = trim(told) // '/' // argument
    end do
    call MPI_Send(told, len(told), MPI_CHARACTER, 0, 0, parent)
    call MPI_Comm_disconnect(parent)
  end subroutine

  subroutine hear(children, expected)
    type(MPI_Comm) :: children
    character(len=*) :: expected(:)
    character(len=20) :: told
    integer :: i
    do i = 1, merge(size(expected), 0, rank == 0)
      call MPI_Recv(told, len(told), MPI_CHARACTER, i - 1, 0, children, MPI_STATUS_IGNORE)
      call check(told == expected(i), 'the arguments of a child')
    end do
    call MPI_Comm_disconnect(children)
  end subroutine

  subroutine spawns()
    character(len=12), parameter :: command = './program'
    character(len=6) :: arguments(2, 3)
    type(MPI_Comm) :: children
    arguments(1, :) = ['a b   ', ' c    ', '      ']
    arguments(2, :) = ['sixsix', '      ', 'unseen']
    call MPI_Comm_spawn(command, arguments(1, :), 1, MPI_INFO_NULL, 0, MPI_COMM_WORLD, children, MPI_ERRCODES_IGNORE)
    call hear(children, ['/a b/c'])
    call MPI_Comm_spawn(command, MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, MPI_COMM_WORLD, children, MPI_ERRCODES_IGNORE)
    call hear(children, [' '])
    call MPI_Comm_spawn_multiple(2, [command, command], arguments, [1, 1], [MPI_INFO_NULL, MPI_INFO_NULL], 0, &
                                 MPI_COMM_WORLD, children, MPI_ERRCODES_IGNORE)
    call hear(children, ['/a b/c ', '/sixsix'])
    call MPI_Comm_spawn_multiple(2, [command, command], MPI_ARGVS_NULL, [1, 1], [MPI_INFO_NULL, MPI_INFO_NULL], 0, &
                                 MPI_COMM_WORLD, children, MPI_ERRCODES_IGNORE)
    call hear(children, [' ', ' '])
  end subroutine
end program
