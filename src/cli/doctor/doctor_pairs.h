/* The doctor's checks between hosts. */
#pragma once

#include "launcher/plan/plan.h"

/* `hosts` are numbers in the plan, of at least two hosts that can run a job by themselves. It changes the list. */
void doctor_pairs(const struct plan *plan, int *hosts, int count);
