/* The Slurm step that starts a job's hosts. Its tasks wait until the tree's branches call them. */
#pragma once

#include "launcher/tree/subprocess.h"
#include "launcher/wire/channel.h"
#include "launcher/wire/launch.h"

/* For the root. Starts a task on each host but `own_host`, which may be -1, and calls `ready` once the launch says
 * where they all listen. `listener` gets lines for the log, and the CONTROL_LOST of a host that does not start. */
void step_start(const struct launch *request, int own_host, void (*listener)(const struct control_message *message),
                void (*ready)(void));

/* To a process that is to call a task, as the first bytes of its input. */
void step_send_keys(const struct subprocess *process);

/* The end of what srun and the tasks have said. */
const char *step_errors(void);

/* Waits for srun, if there is one. */
void step_close(void);
