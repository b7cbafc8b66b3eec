/* The calls on requests that the program holds: start, wait, test, cancel and free. */
#pragma once

#include "message/core/request.h"

/* MPI_Wait... waits, MPI_Test... only tries, and MPI_Request_get_status... also leaves the requests as they are. */
enum attempt { ATTEMPT_WAIT, ATTEMPT_TEST, ATTEMPT_LOOK };

/* `flag` is null for a wait. */
int complete_one(MPI_Request *handle, int *flag, MPI_Status *status, enum attempt attempt);
int complete_any(int count, const MPI_Request *handles, int *index, int *flag, MPI_Status *status,
                 enum attempt attempt);
int complete_all(int count, const MPI_Request *handles, int *flag, MPI_Status *statuses, enum attempt attempt);
int complete_some(int count, const MPI_Request *handles, int *completed, int *indices, MPI_Status *statuses,
                  enum attempt attempt);

int look_at_request(MPI_Request handle, int *flag, MPI_Status *status);

int start_requests(int count, MPI_Request *handles);
int cancel_request(MPI_Request *handle);
int free_request(MPI_Request *handle);

/* MPI_Cancel, for a request that has no handle. */
int completion_cancel(struct request *request);
