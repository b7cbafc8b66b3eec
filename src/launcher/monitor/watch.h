/* The root's watch over a job for deadlocks and stalls. */
#pragma once

#include "launcher/monitor/standstill.h"
#include "launcher/wire/frame.h"
#include "launcher/wire/launch.h"

extern struct standstill watched;

/* `speak` takes over a message, which ends the job if it `is_fatal`. */
void watch_open(const struct launch *launch, void (*speak)(char *message, bool is_fatal));

/* Takes any frame from below. While the job `is_ending`, it only keeps the record. */
void watch_hear(const struct frame *frame, bool is_ending);

/* Time that the job has spent suspended is no stall. */
void watch_resume(void);

/* The caller frees it. */
char *watch_picture(void);
