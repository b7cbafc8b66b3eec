/* What mpiexec does by itself: checkpoints at intervals and on a signal, and a restart after a loss. */
#pragma once

#include "job/verdict.h"
#include "launcher/wire/channel.h"
#include "launcher/wire/launch.h"

/* `changed` is called when it has changed the verdict. */
void automatic_open(const struct plan_supervision *supervision, const struct launch *launch, struct verdict *verdict,
                    void (*changed)(void));

void automatic_on_start(void);

/* True if the signal is dealt with here, and is not for the ranks. */
bool automatic_takes_signal(int signal);

/* Sees each message after the verdict has. `before` is the verdict as it was. */
void automatic_on_message(const struct control_message *message, const struct verdict *before);

/* Once the job's end has been reported. Does not return if the job restarts. */
void automatic_close(void);
