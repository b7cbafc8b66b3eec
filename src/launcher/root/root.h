/* The root of a job: starts the tree of agents, reports to the user, and enforces the verdict on the job's end. */
#pragma once

#include "launcher/plan/plan.h"

/* Returns the job's exit status. */
int root_run(const struct plan *plan);
