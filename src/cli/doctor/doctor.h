/* tutti doctor, and the parts of its report, which goes to standard output. */
#pragma once

#include "cli/doctor/probe/protocol.h"
#include "launcher/plan/plan.h"

int doctor_run(char **arguments);

/* Frees `text`, which may have several lines. */
void finding(enum grade grade, const char *topic, char *text);

/* Prints the last line, and returns the exit status. */
int findings_conclude(void);

/* The checks between hosts. `hosts` are numbers in the plan, of at least two hosts that can run a job by themselves. It
 * changes the list. */
void doctor_pairs(const struct plan *plan, int *hosts, int count);
