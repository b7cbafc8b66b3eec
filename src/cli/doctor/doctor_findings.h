/* The doctor's report, on standard output. */
#pragma once

#include "cli/doctor/probe/protocol.h"

/* Frees `text`, which may have several lines. */
void finding(enum grade grade, const char *topic, char *text);

/* Prints the last line, and returns the exit status. */
int findings_conclude(void);
