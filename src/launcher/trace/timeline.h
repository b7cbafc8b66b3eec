/* mpiexec --trace, at the root. Without that option, it only tells the time. */
#pragma once

#include "launcher/wire/launch.h"

/* Before the job starts. Dies if the file cannot be written, and leaves an old one as it is. */
void timeline_open(const struct plan *plan);

/* Answers a CONTROL_CLOCK_WANTED, which also comes for the web page of --report. */
void timeline_tell_clock(int host);

/* Takes a CONTROL_TRACE. */
void timeline_on_records(const struct control_message *message);

void timeline_on_spawn(void);

/* Writes the file, unless the job has failed before any call, and says what it lacks. False if it cannot write all. */
bool timeline_close(const struct launch *launch, bool has_failed);
