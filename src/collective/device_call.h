/* Collectives on GPU memory. The call puts host memory in the place of its buffers, and then runs as any other, so no
 * member's algorithm depends on where its buffers are. The data is copied in once before, and out once after; a
 * persistent call does so at each start. Long blocks that go by messages stay where they are. */
#pragma once

#include "collective/engine.h"
#include "collective/row.h"
#include "datatype/device.h"

struct device_call {
    struct comm *comm;
    enum form form;
    const struct datatype *sent, *received; /* the program's, for checking mode */
    bool is_on_device;
    int error;              /* of a blocking call's copies in, */
    char *why;              /* and its explanation */
    size_t copies_in;       /* the first so many steps */
    struct schedule copies; /* it also owns the host memory */
};

/* Such a call begins as a device call, and is then made again with `form` from there. */
static inline bool form_is_placed(enum form form UNUSED)
{
#ifdef WITHOUT_GPUS
    return false;
#else
    return unlikely(form & FORM_PLACED);
#endif
}

static inline bool device_call_is_waiting(const struct comm *comm UNUSED)
{
#ifdef WITHOUT_GPUS
    return false;
#else
    return unlikely(comm->device_call != NULL);
#endif
}

/* Each begins a call whose arguments have been checked, and changes them into those to go on with.
 *
 * This is for one that only moves data. A single block is a row's first. Data that is in place is passed as the place
 * where it is, and a broadcast's as both rows. */
void device_call_move(struct device_call *call, enum collective_kind kind, struct row *sent, struct row *received,
                      bool in_place, int root, struct comm *comm, enum form form) COLD;

/* An array that this rank has no use for must be empty. */
void device_call_reduce(struct device_call *call, struct array *input, struct array *result, struct comm *comm,
                        enum form form) COLD;

/* For the engine: adds the copies of the communicator's call to its schedule, unless that blocks, and the steps that
 * notice the driver's failures. */
void device_call_attach(struct comm *comm, struct schedule *schedule, struct agreement *agreement) COLD;

/* Takes the outcome of the call with the changed arguments. */
int device_call_end(struct device_call *call, int error) COLD;
