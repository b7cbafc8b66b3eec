/* Once a rank has ended under fault tolerance, the job's sums of signals are void. These keep wait reports true. */
#pragma once

#include "job/wait_report.h"

/* Replaces the counts in a sleeper's report, if a rank has ended. False if the sleeper, or another one on its host, has
 * been signalled but has not yet said that it is awake. */
bool survivor_counts_fill(struct wait_report *wait_report);

/* Follows the report that says so. */
void survivor_counts_note_awake(void);
