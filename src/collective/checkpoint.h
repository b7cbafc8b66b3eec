/* Member areas across a checkpoint. runtime/checkpoint.c calls these in this order, under the lock. */
#pragma once

#include "job/checkpoint.h"

enum readiness collectives_readiness(void);

/* Once all ranks hold their locks: closes the areas to new calls, and passes a barrier. False if a call in one must
 * first end. They then stay closed, so that a job which is always in such calls is ready at a later try. */
bool collectives_quiesce(void);

/* After that was true: for a checkpoint that goes no further, or with the new segment and before a barrier. */
void collectives_go_on(void);
void collectives_resume(void);
