/* The root's part in fault tolerance: it tells all ranks of each death, and carries out aborts that end only some.
 *
 * Jobs that have spawned one another share their notices. One goes up to the first job's root, and from there down to
 * every agent and every spawned root. A spawned root leaves a will with its parents' root: the notice of its whole
 * job's death, which is published when it ends. */
#pragma once

#include "job/verdict.h"
#include "launcher/wire/launch.h"

typedef PRINTF_LIKE(2) void line_printer(int level, const char *format, ...);

/* Has the verdict outlast deaths. `changed` is called after news from above. */
void survival_open(const struct launch *launch, struct verdict *verdict, struct verdict_rank *ranks,
                   line_printer *print, void (*changed)(void));

/* News from above waits for this, since only now do all hosts have a branch to hear it by. */
void survival_on_start(void);

/* Takes a CONTROL_DEATH, _CONDEMNED, _WILL or _LOST from below, and ignores other kinds. */
void survival_on_message(const struct control_message *message);

/* The job is over. Settles the verdict, and tells the parents' job how this one has ended. */
void survival_close(void);
