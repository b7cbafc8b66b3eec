/* The calls on requests that the program holds: start, wait, test, cancel and free, and those of special requests. */
#pragma once

#include "message/core/request.h"
#include "message/p2p/wrap_events.h"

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

int start_requests(int first, int count, MPI_Request *handles);
int cancel_request(MPI_Request *handle);
int free_request(MPI_Request *handle);

int bad_request(const MPI_Request *handles, int count, int index) COLD;

/* After a request has been freed that a test may remember as active. */
void completion_forget_polled(void);

/* MPI_Cancel, for a request that has no handle. */
int completion_cancel(struct request *request);

/* Generalized requests, whose work the program does itself. */
void generalized_start(MPI_Grequest_query_function *query, MPI_Grequest_free_function *release,
                       MPI_Grequest_cancel_function *cancel, void *extra_state, struct request **request);
int generalized_complete(struct request *request);

/* The fields of a status, for languages that cannot see into it. */
static inline void status_copy_field(int value, int *field)
{
    *field = value;
}

static inline void status_set_cancelled(MPI_Status *status, int cancelled)
{
    status_set_bytes(status, status_bytes(status), cancelled != 0);
}

/* Replaces the request behind `handle` by one that stands for it, so that a language's bindings are told of its
 * progress. Only a persistent one has REQUEST_STARTS. */
int request_wrap(MPI_Request *handle, request_watcher *watcher, void *state);

/* The request within it, or itself if it wraps none. */
const struct request *request_unwrapped(const struct request *request);

/* Partitioned communication. */
int partitioned_send(const void *buffer, int partitions, int64_t count, struct datatype *type, int dest, int tag,
                     struct comm *comm, struct request **request);
int partitioned_receive(void *buffer, int partitions, int64_t count, struct datatype *type, int source, int tag,
                        struct comm *comm, struct request **request);

int partitions_ready_range(int low, int high, struct request *request);
int partitions_ready_list(int length, const int *partitions, struct request *request);
int partition_arrived(struct request *request, int partition, int *flag);
