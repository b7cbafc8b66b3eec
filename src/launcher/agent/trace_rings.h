/* The agent's side of job/trace_records.h. Without --trace these do nothing. */
#pragma once

#include "launcher/wire/channel.h"
#include "launcher/wire/launch.h"

void trace_rings_open(struct channel *channel, const struct launch *launch, const struct local_ranks *ranks);

/* For a rank that asks: the file with its host's rings, in the order of the local ranks; or -1. */
int trace_rings_join(int local_rank);

/* Sends what the rings hold, as far as the root has taken what was sent before. */
void trace_rings_drain(void);
void trace_rings_add_credit(int bytes);

/* Sends the rest of a rank whose program has ended. */
void trace_rings_finish(int local_rank);
