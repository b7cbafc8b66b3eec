/* The descriptors that ranks have from whatever started mpiexec, such as a shell. They lead out of the job, so an image
 * only names them. */
#pragma once

#include "base/serial.h"
#include "base/words.h"

struct inherited {
    struct inherited_descriptor *items;
    int count;
};

pass_function pass_inherited;

/* Those of this process. They are found once, and last. */
struct inherited inherited_own(void);

/* These two add to CRIU's command, in its process. */
void inherited_leave_out(struct words *command, struct inherited list);
void inherited_replace(struct words *command, struct inherited list);

/* Comes before inherited_replace, in the agent. */
void inherited_prepare(struct inherited list);
