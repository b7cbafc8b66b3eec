/* The parts of the probe. */
#pragma once

#include "base/compiler.h"
#include "cli/doctor/probe/protocol.h"

void answer(enum grade grade, const char *topic, const char *format, ...) PRINTF_LIKE(3);

/* It does not start MPI, so that it still answers where that fails. */
void survey_host(char **arguments);

/* The last part of that, since it closes descriptors and may enter a user namespace. */
void check_imaging(void);

/* Ranks 0 and 1 call it, and rank 0 answers. */
void measure_speed(int rank);
