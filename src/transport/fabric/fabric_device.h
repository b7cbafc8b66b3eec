/* Which of the providers and devices that libfabric lists a rank takes, and what is known of each provider. */
#pragma once

#include "base/cpus.h"
#include "transport/core/card.h"

#include <rdma/fabric.h>

struct provider {
    const char *name;  /* of the core, as verbs is of verbs;ofi_rxm */
    int rank;          /* hardware is preferred in this order, from 1; any other provider has to be named */
    bool uses_sockets; /* and so sends plain text */
    bool wakes;        /* its wait descriptor has been seen to signal arrivals */
    bool reads_by_cpu; /* a read moves only while both sides poll */
    bool blocks;       /* the first send to a peer waits for its answer, and aborts if none comes */
};

struct provider provider_of(const struct fi_info *info);

/* The name by which users know the device, such as mlx5_0. */
const char *device_name(const struct fi_info *info);

/* Null if there is none, and then `*is_filtered` says whether the setting interfaces is the cause. `root` goes in front
 * of /sys. */
struct fi_info *device_choose(struct fi_info *candidates, const struct card *card, const struct cpu_mask *cpus,
                              const char *root, bool *is_filtered);
