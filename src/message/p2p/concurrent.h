/* The calls that threads make side by side, each under the lock of its communicator's channel alone.
 *
 * An entry point that cannot enter by the bias of the library's lock tries one of these first, with its arguments as
 * they came. They do only what is common and goes well. For all else they return DECLINED, having changed nothing that
 * the program can see, and the call takes the library's lock. */
#pragma once

#include "abi/abi.h"

enum { DECLINED = -1 };

int concurrent_send(const void *buffer, int64_t count, MPI_Datatype type, int dest, int tag, MPI_Comm comm);
int concurrent_isend(const void *buffer, int64_t count, MPI_Datatype type, int dest, int tag, MPI_Comm comm,
                     MPI_Request *handle);
int concurrent_recv(void *buffer, int64_t count, MPI_Datatype type, int source, int tag, MPI_Comm comm,
                    MPI_Status *status);
int concurrent_irecv(void *buffer, int64_t count, MPI_Datatype type, int source, int tag, MPI_Comm comm,
                     MPI_Request *handle);
int concurrent_sendrecv(const void *sendbuf, int64_t sendcount, MPI_Datatype sendtype, int dest, int sendtag,
                        void *recvbuf, int64_t recvcount, MPI_Datatype recvtype, int source, int recvtag, MPI_Comm comm,
                        MPI_Status *status);
int concurrent_probe(int source, int tag, MPI_Comm comm, MPI_Status *status);
int concurrent_iprobe(int source, int tag, MPI_Comm comm, int *flag, MPI_Status *status);

int concurrent_start(MPI_Request *handle);
int concurrent_startall(int count, MPI_Request *handles);
int concurrent_wait(MPI_Request *handle, MPI_Status *status);
int concurrent_test(MPI_Request *handle, int *flag, MPI_Status *status);
int concurrent_waitany(int count, MPI_Request *handles, int *index, MPI_Status *status);
int concurrent_testany(int count, MPI_Request *handles, int *index, int *flag, MPI_Status *status);
int concurrent_waitall(int count, MPI_Request *handles, MPI_Status *statuses);
int concurrent_testall(int count, MPI_Request *handles, int *flag, MPI_Status *statuses);
