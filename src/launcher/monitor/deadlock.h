/* The root's detection of deadlocks and stalls. */
#pragma once

#include "launcher/monitor/wait_table.h"
#include "launcher/wire/channel.h"
#include "launcher/wire/launch.h"

extern struct wait_table job_waits;

/* `listener` takes over a message, which ends the job if it `is_fatal`. */
void deadlock_open(const struct launch *launch, void (*listener)(char *message, bool is_fatal));

/* Takes any message from below. While the job `is_ending`, it only keeps the record. */
void deadlock_on_message(const struct control_message *message, bool is_ending);

/* Time that the job has spent suspended is no stall. */
void deadlock_resume(void);

/* Who waits for whom, as text. The caller frees it. */
char *deadlock_draw_graph(void);

/* While a checkpoint holds the ranks, their waits mean nothing. */
void deadlock_pause(bool pauses);
