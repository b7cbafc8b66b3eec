! In each of the three forms, the last rank dies and the others go on. Six ranks become three.
program main
    use mpi
    implicit none
    integer :: comm, ierror
    integer(MPI_ADDRESS_KIND) :: is_on
    logical :: found
    call MPI_Init(ierror)
    call MPI_Comm_get_attr(MPI_COMM_WORLD, MPIX_FT, is_on, found, ierror)
    if (.not. found .or. is_on /= 1) error stop "the attribute"
    call MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN, ierror)
    comm = MPI_COMM_WORLD
    call with_header(comm)
    call with_module(comm)
    call with_f08(comm)
    call MPI_Finalize(ierror)
    print "(a)", "done"
end program

subroutine lose_last_rank(comm)
    use mpi
    implicit none
    integer :: comm, rank, size, flag, ierror
    call MPI_Comm_rank(comm, rank, ierror)
    call MPI_Comm_size(comm, size, ierror)
    flag = 1
    call MPIX_Comm_agree(comm, flag, ierror)
    if (rank == size - 1) call MPI_Abort(MPI_COMM_SELF, 1, ierror)
    call MPI_Recv(flag, 1, MPI_INTEGER, size - 1, 0, comm, MPI_STATUS_IGNORE, ierror)
    if (ierror /= MPI_ERR_PROC_FAILED) error stop "a receive from the dead"
end subroutine

subroutine with_header(comm)
    implicit none
    include "mpif.h"
    include "mpif-ext.h"
    integer :: comm, shrunk, group, size, flag, ierror
    if (OMPI_HAVE_MPI_EXT_FTMPI /= 1) error stop "the feature"
    call lose_last_rank(comm)
    flag = 1
    call MPIX_Comm_agree(comm, flag, ierror)
    if (ierror /= MPIX_ERR_PROC_FAILED) error stop "agree before the acknowledgement"
    call MPIX_Comm_failure_ack(comm, ierror)
    call MPIX_Comm_failure_get_acked(comm, group, ierror)
    call MPI_Group_size(group, size, ierror)
    if (size /= 1) error stop "failure_get_acked"
    call PMPIX_Comm_shrink(comm, shrunk, ierror)
    comm = shrunk
end subroutine

subroutine with_module(comm)
    use mpi_ext
    implicit none
    integer :: comm, shrunk, rank, count, request, ierror
    integer, volatile :: flag
    call lose_last_rank(comm)
    call MPIX_Comm_ack_failed(comm, 5, count, ierror)
    if (count /= 1) error stop "ack_failed"
    call MPI_Comm_rank(comm, rank, ierror)
    flag = ibclr(255, rank)
    call MPIX_Comm_iagree(comm, flag, request, ierror)
    call MPI_Wait(request, MPI_STATUS_IGNORE, ierror)
    if (ierror /= MPI_SUCCESS .or. flag /= 240) error stop "iagree"
    call MPIX_Comm_shrink(comm, shrunk, ierror)
    comm = shrunk
end subroutine

subroutine with_f08(handle)
    use mpi_f08
    use mpi_f08_ext
    implicit none
    integer :: handle, size, flag, ierror
    logical :: is_revoked, is_well
    type(MPI_Comm) :: comm, shrunk
    type(MPI_Group) :: group
    type(MPI_Request) :: request
    call lose_last_rank(handle)
    comm%MPI_VAL = handle
    call MPIX_Comm_get_failed(comm, failedgrp=group)
    call MPI_Group_size(group, size)
    call MPIX_Comm_is_revoked(comm, flag)
    if (size /= 1 .or. flag /= 0) error stop "get_failed or is_revoked"
    call MPIX_Comm_ishrink(comm, shrunk, request)
    call MPI_Wait(request, MPI_STATUS_IGNORE)
    call MPI_Comm_size(shrunk, size)
    is_well = size == 3
    call MPIX_Comm_agree(shrunk, is_well)
    if (.not. is_well) error stop "ishrink"
    call MPIX_Comm_revoke(shrunk)
    call MPIX_Comm_is_revoked(shrunk, is_revoked)
    call MPI_Barrier(shrunk, ierror)
    if (.not. is_revoked .or. ierror /= MPIX_ERR_REVOKED) error stop "revoke"
end subroutine
