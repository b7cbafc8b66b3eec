/* What the arguments of an observed call mean. These check what they return, so they are safe before the entry point's
 * own checks: what is wrong, or does not matter on this rank, is left out. Only a call's success shows that all of it
 * was right. */
#pragma once

#include "base/call.h"
#include "base/numbers.h"
#include "datatype/datatype.h"
#include "functions.h"
#include "object/comm.h"

/* The object that a role's handle names; null if there is none, or no longer. ARG_FREED is found also as ARG_COMM and
 * so on. ARG_NEW and ARG_SECOND_NEW are for after a success. */
void *call_object(const struct call *call, enum role role);

struct call_buffer {
    enum role role; /* ARG_SEND_BUFFER, ARG_RECEIVE_BUFFER or ARG_COMPARE_BUFFER */
    bool is_read, is_written;
    int blocks; /* one for each peer or neighbour in the v and w forms, otherwise 1 */
    /* The rest is for call_block(). */
    const void *base;
    int64_t count;
    struct numbers counts, displacements;
    struct datatype *type;
    const MPI_Datatype *types;
    const int *neighbors; /* of the blocks, or null */
};

struct call_block {
    void *base;
    int64_t count;         /* all of it: for MPI_Gather's root, recvcount times the size. 0 if unused or wrong */
    struct datatype *type; /* never a twin: ask datatype_locate() before touching the memory */
};

enum { MOST_CALL_BUFFERS = 3 };

/* Those that this rank uses, so none for MPI_IN_PLACE or MPI_PROC_NULL. Returns how many. */
int call_buffers(const struct call *call, struct call_buffer buffers[MOST_CALL_BUFFERS]);
struct call_block call_block(const struct call_buffer *buffer, int index);

/* The size of the data in ARG_SEND_BUFFER or ARG_RECEIVE_BUFFER. For a receive that is its capacity. */
int64_t call_bytes(const struct call *call, enum role role);

/* The requests in ARG_REQUESTS, as they are now. Null for a null or wrong handle. */
int call_request_count(const struct call *call);
struct request *call_request(const struct call *call, int index);

/* After a wait or a test, even one that has failed: the next request that it has completed, from `*index` on, or 0.
 * That is the handle that it had, as object.handle; unless it is persistent, the object is gone.
 *     for (int i = 0; (handle = call_next_completed(call, &i)); i++) */
uintptr_t call_next_completed(const struct call *call, int *index);

/* For the hook: these copy the handles that the call will overwrite. */
void call_keep_freed(struct call *call);
void call_keep_requests(struct call *call);
