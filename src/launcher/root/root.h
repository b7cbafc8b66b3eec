/* The root of a job: starts the tree of agents, speaks for the job to the user, and decides its end. */
#pragma once

#include "launcher/plan/plan.h"

/* Returns the job's exit status. */
int root_run(const struct plan *plan);
