/* The slow steps of a checkpoint on one host, which make its ranks' parts of the folder. None blocks the loop. */
#pragma once

#include "launcher/wire/launch.h"
#include "launcher/wire/save_steps.h"
#include "net/control.h"

/* `changed` is called whenever some work has ended: with NULL, or the failure of that rank, or with -1 of the host.
 * `wake_pipes` has the writing end of each parked rank's pipe. */
void parts_open(int host, const struct local_ranks *ranks, const int *wake_pipes,
                void (*changed)(int local_rank, const char *failure));

/* Takes SAVE_PREPARE, _IMAGE, _NOTE or _SEAL. */
void parts_start(const struct control_message *order);

/* window_memory.h, for all ranks. The first is for a dry run, as SAVE_IMAGE does it too. The second dies if it fails.
 */
char *parts_take_windows(void);
void parts_return_windows(bool is_restart);

bool parts_is_busy(int local_rank);
