/* The fabric transport, as the rest of the library sees it. Only the files fabric_*.c need libfabric's headers. */
#pragma once

#include "transport/core/card.h"
#include "transport/core/link.h"

#include <unistd.h>

enum { FABRIC_PROVIDER_BYTES = 96, FABRIC_DEVICE_BYTES = 20, FABRIC_FAILURE_BYTES = 400, FABRIC_TRIAL_PEERS = 33 };

struct fabric {
    /* Until the start, the service thread accepts the peers' trial packets. */
    void (*begin_trial)(void);
    /* Waits until one has reached that rank, dropping the lock meanwhile, or words the failure. */
    bool (*try_peer)(int rank, const struct card *card, char failure[static FABRIC_FAILURE_BYTES]);
    /* From now on, frames are taken. */
    void (*start)(void);
    /* Makes it the transport of a link to a rank of this job. */
    void (*adopt)(struct link *link);
    /* Gives it the card that it has asked for. */
    void (*meet)(struct link *link, const struct card *card);
    /* Tells the peer that this rank may end without a goodbye. The fabric is not flushed until it has answered.
     * During a checkpoint, it only asks for that answer. */
    void (*announce_finalize)(struct link *link);
    bool (*poll)(void);
    bool (*is_flushed)(void);
    /* Drives the provider but passes nothing on. Says for how many nanoseconds the foreground set can be trusted to
     * show the next event: 0 if there is one already, and INT64_MAX for ever. */
    int64_t (*arm)(int64_t idle_time);
    /* Whether a long message is under way that moves only while this side polls. */
    bool (*needs_polling)(void);
    int (*thread_count)(void);
    /* Waits until every peer has all that was sent to it, dropping the lock meanwhile. */
    void (*take_leave)(void);
    void (*close)(void);
};

/* What has come of opening this rank's endpoint. */
struct fabric_opening {
    const struct fabric *fabric;          /* null on failure */
    char provider[FABRIC_PROVIDER_BYTES]; /* ranks can address each other only if theirs are equal */
    char device[FABRIC_DEVICE_BYTES];
    char failure[FABRIC_FAILURE_BYTES];
};

/* A container sees the host's devices in /sys even if it was given none, so /dev decides. */
static inline bool fabric_has_device(void)
{
    return access("/dev/infiniband", F_OK) == 0 || access("/dev/cxi0", F_OK) == 0 || access("/dev/hfi1_0", F_OK) == 0;
}

/* Puts the endpoint's address on the card. */
#ifdef WITHOUT_LIBFABRIC
static inline struct fabric_opening fabric_open(struct card *card UNUSED)
{
    return (struct fabric_opening){.failure = "this Tutti was built without libfabric's headers"};
}
#else
struct fabric_opening fabric_open(struct card *card);
#endif
