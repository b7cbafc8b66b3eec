/* From the options to the plan. */
#pragma once

#include "launcher/plan/options.h"

/* Settings must be loaded. Dies if the ranks cannot be placed. The plan lasts until the process ends. */
const struct plan *planner_make(const struct options *options);

/* A line for each run of ranks. */
void planner_print(const struct plan *printed);

/* Every host that the latest plan could use. */
void planner_print_hosts(void);
