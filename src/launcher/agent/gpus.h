/* Carries out --gpu-bind on this host. */
#pragma once

#include "launcher/agent/setup.h"

/* Does nothing without the option. `setups` is by program. Dies if a rank can have no GPU. */
void gpus_assign(const struct launch *launch, const struct local_ranks *locals, const struct setup *setups,
                 const struct cpu_mask *(*share_of)(int local_rank, struct cpu_mask *room));

/* The setup with the rank's GPU in its environment. It holds until the next call. */
struct setup gpus_apply(struct setup setup, int local_rank);

/* Adds the rank's GPU, if it has one, to its line of --report-bindings. */
void gpus_describe(char **text, int local_rank);
