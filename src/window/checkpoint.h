/* Windows across a checkpoint (job/checkpoint.h). */
#pragma once

#include "job/checkpoint.h"

enum readiness windows_readiness(void);

/* After messages_suspend, which keeps the shared heap from growing. */
void windows_suspend(void);

/* Carries out an order of job/shared_mappings.h. Other threads are stopped wherever they were, perhaps inside malloc,
 * so it makes nothing but system calls. */
void windows_obey_agent(const char *order);

void windows_resume(void);
