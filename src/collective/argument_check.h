/* The roll call that opens each collective in checking mode: all ranks meet, and compare their arguments. */
#pragma once

#include "collective/engine.h"

enum { ARGUMENT_CHECK_TEXT_BYTES = 400 };

/* Puts a roll call before the schedule's steps. Returns false, and does not, if `comm` spans several jobs. */
bool argument_check_prepend(struct schedule *schedule, struct comm *comm, const struct agreement *agreement,
                            enum form form) COLD;

/* Takes the data of a STEP_COMPARE. Returns the same error class on every rank, and explains any but MPI_SUCCESS. */
int argument_check_compare(struct array gathered, char why[static ARGUMENT_CHECK_TEXT_BYTES]) COLD;
