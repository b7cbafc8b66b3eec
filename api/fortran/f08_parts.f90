! The parts of mpi_f08 that do not follow from the tables: its special addresses, and the forms of its callbacks.

module mpi_f08_link_constants
  use mpi_f08_types
  use iso_c_binding, only: c_int
  implicit none
  private :: c_int
  integer(c_int), bind(c, name="MPIR_F08_MPI_BOTTOM") :: MPI_BOTTOM
  integer(c_int), bind(c, name="MPIR_F08_MPI_IN_PLACE") :: MPI_IN_PLACE
  type(MPI_Status), bind(c, name="MPIR_F08_MPI_STATUS_IGNORE_OBJ") :: MPI_STATUS_IGNORE
  type(MPI_Status), bind(c, name="MPIR_F08_MPI_STATUSES_IGNORE_OBJ") :: MPI_STATUSES_IGNORE(1)
  integer :: MPI_BUFFER_AUTOMATIC, MPI_UNWEIGHTED(1), MPI_WEIGHTS_EMPTY(1), MPI_ERRCODES_IGNORE(1)
  character :: MPI_ARGV_NULL(1), MPI_ARGVS_NULL(1, 1)
  ! The symbols that gfortran gives them, which MPICH's programs have, under every compiler.
  bind(c, name="__mpi_f08_link_constants_MOD_mpi_buffer_automatic") :: MPI_BUFFER_AUTOMATIC
  bind(c, name="__mpi_f08_link_constants_MOD_mpi_unweighted") :: MPI_UNWEIGHTED
  bind(c, name="__mpi_f08_link_constants_MOD_mpi_weights_empty") :: MPI_WEIGHTS_EMPTY
  bind(c, name="__mpi_f08_link_constants_MOD_mpi_errcodes_ignore") :: MPI_ERRCODES_IGNORE
  bind(c, name="__mpi_f08_link_constants_MOD_mpi_argv_null") :: MPI_ARGV_NULL
  bind(c, name="__mpi_f08_link_constants_MOD_mpi_argvs_null") :: MPI_ARGVS_NULL
end module

module mpi_f08_callbacks
  use mpi_f08_compile_constants
  use iso_c_binding, only: c_ptr
  implicit none
  private :: c_ptr

  abstract interface
    subroutine MPI_User_function(invec, inoutvec, len, datatype)
      import
      type(c_ptr), value :: invec, inoutvec
      integer :: len
      type(MPI_Datatype) :: datatype
    end subroutine
    subroutine MPI_Datarep_conversion_function(userbuf, datatype, count, filebuf, position, extra_state, ierror)
      import
      type(c_ptr), value :: userbuf, filebuf
      type(MPI_Datatype) :: datatype
      integer :: count
      integer(MPI_OFFSET_KIND) :: position
      integer(MPI_ADDRESS_KIND) :: extra_state
      integer :: ierror
    end subroutine
    subroutine MPI_User_function_c(invec, inoutvec, len, datatype)
      import
      type(c_ptr), value :: invec, inoutvec
      integer(MPI_COUNT_KIND) :: len
      type(MPI_Datatype) :: datatype
    end subroutine
    subroutine MPI_Datarep_conversion_function_c(userbuf, datatype, count, filebuf, position, extra_state, ierror)
      import
      type(c_ptr), value :: userbuf, filebuf
      type(MPI_Datatype) :: datatype
      integer(MPI_COUNT_KIND) :: count
      integer(MPI_OFFSET_KIND) :: position
      integer(MPI_ADDRESS_KIND) :: extra_state
      integer :: ierror
    end subroutine
    subroutine MPI_Datarep_extent_function(datatype, extent, extra_state, ierror)
      import
      type(MPI_Datatype) :: datatype
      integer(MPI_ADDRESS_KIND) :: extent, extra_state
      integer :: ierror
    end subroutine
    subroutine MPI_Comm_copy_attr_function(old, keyval, extra_state, value_in, value_out, flag, ierror)
      import
      type(MPI_Comm) :: old
      integer :: keyval, ierror
      integer(MPI_ADDRESS_KIND) :: extra_state, value_in, value_out
      logical :: flag
    end subroutine
    subroutine MPI_Comm_delete_attr_function(object, keyval, attribute_val, extra_state, ierror)
      import
      type(MPI_Comm) :: object
      integer :: keyval, ierror
      integer(MPI_ADDRESS_KIND) :: attribute_val, extra_state
    end subroutine
    subroutine MPI_Type_copy_attr_function(old, keyval, extra_state, value_in, value_out, flag, ierror)
      import
      type(MPI_Datatype) :: old
      integer :: keyval, ierror
      integer(MPI_ADDRESS_KIND) :: extra_state, value_in, value_out
      logical :: flag
    end subroutine
    subroutine MPI_Type_delete_attr_function(object, keyval, attribute_val, extra_state, ierror)
      import
      type(MPI_Datatype) :: object
      integer :: keyval, ierror
      integer(MPI_ADDRESS_KIND) :: attribute_val, extra_state
    end subroutine
    subroutine MPI_Win_copy_attr_function(old, keyval, extra_state, value_in, value_out, flag, ierror)
      import
      type(MPI_Win) :: old
      integer :: keyval, ierror
      integer(MPI_ADDRESS_KIND) :: extra_state, value_in, value_out
      logical :: flag
    end subroutine
    subroutine MPI_Win_delete_attr_function(object, keyval, attribute_val, extra_state, ierror)
      import
      type(MPI_Win) :: object
      integer :: keyval, ierror
      integer(MPI_ADDRESS_KIND) :: attribute_val, extra_state
    end subroutine
    subroutine MPI_Comm_errhandler_function(object, error_code)
      import
      type(MPI_Comm) :: object
      integer :: error_code
    end subroutine
    subroutine MPI_Win_errhandler_function(object, error_code)
      import
      type(MPI_Win) :: object
      integer :: error_code
    end subroutine
    subroutine MPI_File_errhandler_function(object, error_code)
      import
      type(MPI_File) :: object
      integer :: error_code
    end subroutine
    subroutine MPI_Session_errhandler_function(object, error_code)
      import
      type(MPI_Session) :: object
      integer :: error_code
    end subroutine
    subroutine MPI_Grequest_query_function(extra_state, status, ierror)
      import
      integer(MPI_ADDRESS_KIND) :: extra_state
      type(MPI_Status) :: status
      integer :: ierror
    end subroutine
    subroutine MPI_Grequest_free_function(extra_state, ierror)
      import
      integer(MPI_ADDRESS_KIND) :: extra_state
      integer :: ierror
    end subroutine
    subroutine MPI_Grequest_cancel_function(extra_state, complete, ierror)
      import
      integer(MPI_ADDRESS_KIND) :: extra_state
      logical :: complete
      integer :: ierror
    end subroutine
  end interface

  procedure(MPI_Comm_copy_attr_function) :: MPI_COMM_DUP_FN, MPI_COMM_NULL_COPY_FN
  procedure(MPI_Comm_delete_attr_function) :: MPI_COMM_NULL_DELETE_FN
  procedure(MPI_Type_copy_attr_function) :: MPI_TYPE_DUP_FN, MPI_TYPE_NULL_COPY_FN
  procedure(MPI_Type_delete_attr_function) :: MPI_TYPE_NULL_DELETE_FN
  procedure(MPI_Win_copy_attr_function) :: MPI_WIN_DUP_FN, MPI_WIN_NULL_COPY_FN
  procedure(MPI_Win_delete_attr_function) :: MPI_WIN_NULL_DELETE_FN
  procedure(MPI_Datarep_conversion_function) :: MPI_CONVERSION_FN_NULL
  procedure(MPI_Datarep_conversion_function_c) :: MPI_CONVERSION_FN_NULL_C
end module
