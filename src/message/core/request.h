/* Requests: operations in progress, whether or not the program holds a handle to them. */
#pragma once

#include "base/call_site.h"
#include "datatype/op.h"
#include "message/core/state.h"
#include "object/comm.h"

struct device_piece;
struct request;
struct wait_report;

/* Guards the code for GPU memory, which the minimal build leaves out. */
#ifdef WITHOUT_GPUS
#define USES_GPU(test) false
#else
#define USES_GPU(test) unlikely(test)
#endif

/* What differs between sorts of request. Any member may be null. */
struct request_methods {
    int (*start)(struct request *request); /* makes it persistent; gets the request already activated */
    int (*cancel)(struct request *request);
    /* Only of a generalized request: gives its status and its error. */
    int (*query)(struct request *request, MPI_Status *status);
    /* Frees `state`. It may be called without the request ever having been started. */
    int (*release)(struct request *request);
    /* The program is about to free it, and has not asked for the error that it has ended with. */
    void (*on_unseen_failure)(struct request *request);
    /* Of an active request whose parts have a context of their own, once its communicator is revoked. */
    void (*revoke)(struct request *request);
    /* Of an active request that is made of others: one of them that is not over. */
    const struct request *(*awaited_part)(const struct request *request);
    /* Puts into words what an active request waits for, if it is no transfer and no collective. */
    void (*describe)(const struct request *request, struct wait_report *report);
    bool cannot_be_freed_while_active;
};

enum request_phase { REQUEST_ACTIVE, REQUEST_COMPLETE, REQUEST_INACTIVE };

/* Makes a receive combine its bytes with `other` as they arrive, and store the result. Its type must be direct. */
struct fold {
    reduction_kernel *kernel;
    const void *other; /* the first byte of the other operand, which may be the receive's own buffer */
    bool other_is_left;
};

enum transfer_stage {
    TRANSFER_IDLE,
    SEND_QUEUED,       /* nothing has left yet */
    SEND_EAGER,        /* part of an eager message has */
    SEND_AWAITING_CTS, /* waits for its receive */
    SEND_STREAMING,    /* its CTS has come */
    RECEIVE_POSTED,
    RECEIVE_AWAITING_DATA,
    TRANSFER_COPYING /* all that is left is a copy to GPU memory */
};

/* A send or a receive. */
struct transfer {
    struct list link;         /* among the posted receives, or in its peer's backlog */
    struct envelope envelope; /* for a receive, a pattern until it is matched */
    struct index_entry entry;
    uint64_t sequence;
    struct peer *peer;
    void *base;
    struct datatype *type; /* retained; null in a request that is no transfer */
    int64_t capacity;      /* of the buffer, in packed bytes */
    int64_t moved, total;
    union {
        uint64_t remote_token;
        struct registered_memory *registration; /* of a send with SEND_REGISTERED */
    };
    struct fold fold;
    uint32_t signature;
    int awaited; /* for a receive without a communicator: the peer that is to send, or ANY */
    uint8_t stage;
    bool has_site; /* of a posted receive; beside `stage`, so that one store sets both */
    uint8_t send_flags;
    site_id site; /* in checking mode: of the call that has described it */
    struct device_piece
        *piece; /* the part of a buffer in GPU memory that is leaving or arriving; null at all other times */
};

enum { EXPLANATION_BYTES = 400 };

struct request {
    struct object object;
    uint8_t phase;
    bool cancelled;
    int error;
    char *explanation;
    const struct request_methods *methods;
    struct comm *comm; /* retained; its handler gets the errors; may be null */
    /* If set, it is called on completion, inside progress, perhaps on the service thread, so it must not wait. It owns
     * the request. */
    void (*on_complete)(struct request *request);
    void *state;               /* for `methods` or `on_complete` */
    struct wrapping *wrapping; /* only if it has been wrapped */
    int source, tag;
    int64_t bytes;
    struct transfer transfer;
};

/* Stands for every nonblocking send that was over before its call returned. */
extern HIDDEN struct request finished_send;
enum { FINISHED_SEND_SLOT = FIRST_FREE_SLOT - 1 };

/* Adds to the library's free requests: a new one, or for the second perhaps some from the channels. */
void request_allocate(void);
void requests_replenish(void);

/* Makes a request active, with an empty status. */
static inline void request_activate_in(struct message_channel *account, struct request *request)
{
    account->activations++;
    request->phase = REQUEST_ACTIVE;
    request->cancelled = false;
    request->error = MPI_SUCCESS;
    request->source = MPI_ANY_SOURCE;
    request->tag = MPI_ANY_TAG;
    request->bytes = 0;
}

static inline void request_activate(struct request *request)
{
    request_activate_in(&main_channel, request);
}

/* For an active request that has not been started. */
static inline void request_deactivate(struct request *request)
{
    main_channel.activations--;
    request->phase = REQUEST_INACTIVE;
}

/* These two take from a list of free requests, which must not be empty, and add to it. */
static inline struct request *request_take_first(struct object **free, const struct request_methods *methods,
                                                 struct comm *comm)
{
    struct request *request = (struct request *)*free;
    *free = request->object.next_free;
    request->object.extras = NULL;
    request->object.kind = OBJECT_REQUEST;
    request->object.references = 1;
    request->methods = methods;
    request->comm = comm ? object_retain(&comm->object) : NULL;
    request->on_complete = NULL;
    return request;
}

static inline void request_put_first(struct object **free, struct request *request)
{
    request->object.kind = request->object.open_kind = OBJECT_NONE;
    request->object.handles = 0;
    request->object.next_free = *free;
    *free = &request->object;
}

/* An active request. `methods` and `comm` may be null. */
static inline struct request *request_create(const struct request_methods *methods, struct comm *comm)
{
    if (unlikely(!object_table.free[OBJECT_REQUEST]))
        requests_replenish();
    struct request *request = request_take_first(&object_table.free[OBJECT_REQUEST], methods, comm);
    request_activate(request);
    request->transfer.type = NULL;
    request->transfer.stage = TRANSFER_IDLE;
    return request;
}

/* An active request whose errors go to the handler of a window or a file. */
struct request *request_create_for(struct object *owner);
/* The `release` of such a request, which other methods for it must have too. */
int request_release_owner(struct request *request);

/* error_blame for the communicator, window or file of a request that the program has named. */
void request_blame(const struct request *request) COLD;

/* Records the first failure of a request, which still has to be completed. */
void request_fail(struct request *request, int error_class, const char *format, ...) PRINTF_LIKE(3) COLD;

/* Gives `request` the failure of `part`, if that has one and `request` has none. */
void request_inherit_failure(struct request *request, const struct request *part);

/* The same, and its status too. */
void request_take_outcome(struct request *request, const struct request *part);

static inline void request_complete(struct request *request)
{
    main_channel.completions++;
    request->phase = REQUEST_COMPLETE;
    if (request->on_complete)
        request->on_complete(request);
}

static inline void request_end_transfer(struct request *request)
{
    request->transfer.stage = TRANSFER_IDLE;
    request_complete(request);
}

/* Hands the request to `on_complete`, at once if it is complete already. */
static inline void request_on_completion(struct request *request, void (*on_complete)(struct request *request),
                                         void *state)
{
    request->state = state;
    request->on_complete = on_complete;
    if (request->phase == REQUEST_COMPLETE)
        on_complete(request);
}

static inline bool request_is_generalized(const struct request *request)
{
    return request->methods && request->methods->query;
}

/* Frees a request that has no `release` method and no explanation. */
static inline void request_recycle(struct request *request)
{
    if (request->comm)
        object_release(&request->comm->object);
    if (request->transfer.type)
        object_release(&request->transfer.type->object);
    request_put_first(&object_table.free[OBJECT_REQUEST], request);
}

/* Returns the error of the `release` method. */
int request_free(struct request *request);

/* An `on_complete` for a request that nobody waits for. */
void request_free_when_over(struct request *request);

/* Frees the request once it is complete; MPI_Finalize waits for that. */
int request_abandon(struct request *request);

/* Gives the status of a complete request, if `status` is not null, and returns its error. */
int request_outcome(struct request *request, MPI_Status *status);

/* It takes time in proportion to all objects, so it is for failures. `visit` may complete and free requests. */
void requests_visit_active(void (*visit)(struct request *request, void *argument), void *argument);

static inline void status_set(MPI_Status *status, int source, int tag, int64_t bytes, bool cancelled)
{
    if (!status)
        return;
    status->MPI_SOURCE = source;
    status->MPI_TAG = tag;
    status_set_bytes(status, bytes, cancelled);
}

static inline void status_set_empty(MPI_Status *status)
{
    status_set(status, MPI_ANY_SOURCE, MPI_ANY_TAG, 0, false);
    if (status)
        status->MPI_ERROR = MPI_SUCCESS;
}

/* The common end of a complete request, which needs no method and no message. */
static inline bool request_is_plain_success(const struct request *request)
{
    return !request->methods && !request->error;
}

static inline void request_conclude_plain(struct request *request, MPI_Status *status)
{
    status_set(status, request->source, request->tag, request->bytes, request->cancelled);
    if (request != &finished_send)
        request_recycle(request);
}

/* Waits for a request that the program has no handle to, gives its status if `status` is not null, frees it, and
 * returns its error. */
int request_finish(struct request *request, MPI_Status *status);
