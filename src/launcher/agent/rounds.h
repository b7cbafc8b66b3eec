/* What the ranks of a host share in a round: the job's description, and the segment. A rank may be a script that runs
 * MPI programs one after another, and the k-th of every rank form a round. So do ranks that rejoin after a checkpoint.
 */
#pragma once

#include "base/serial.h"
#include "launcher/wire/channel.h"
#include "launcher/wire/launch.h"

void rounds_open(const struct launch *request, const struct local_ranks *ranks);
void rounds_set_oversubscribed(bool oversubscribed);

/* The rank's `struct job`, which the caller frees. The segment is open until all ranks have called rounds_join. */
struct blob rounds_describe(int number, int local_rank, int *segment);
void rounds_join(int number);

/* To the verdict, a rank that rejoins has finalized one program and begun the next. */
void rounds_tell_rejoin(struct channel *root, int rank, int number);

/* In place of rounds_join, for a rank whose program has died in the round before. */
void rounds_tell_missed(struct channel *root, int rank, int number);

/* The stripes of the job's map, which all rounds share. */
int rounds_map_file(void);
