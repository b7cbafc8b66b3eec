/* In checking mode, each collective starts by comparing the arguments of all ranks. */
#pragma once

#include "collective/engine.h"

enum { ARGUMENT_CHECK_TEXT_BYTES = 400 };

/* Inserts the check before the schedule's steps. Returns false, and does not, if `comm` spans several jobs. */
bool argument_check_prepend(struct schedule *schedule, struct comm *comm, const struct agreement *agreement,
                            enum form form) COLD;

/* Takes the data of a STEP_COMPARE. Returns the same error class on every rank, and explains any but MPI_SUCCESS. */
int argument_check_compare(struct array gathered, char why[static ARGUMENT_CHECK_TEXT_BYTES]) COLD;
