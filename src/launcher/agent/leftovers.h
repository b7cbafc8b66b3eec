/* The processes that an agent's ranks leave behind: which are waited for, which are killed, and which live on. */
#pragma once

#include "launcher/wire/channel.h"

#include <sys/types.h>

/* The value of a CONTROL_LEFTOVER. */
enum leftover_event { LEFTOVER_AWAITED, LEFTOVER_KILLED, LEFTOVER_SPARED, LEFTOVER_UNSAVED };

/* For the root: what to say of a CONTROL_LEFTOVER, which the caller frees; or NULL, if its like has been said. */
char *leftovers_explain(const struct control_message *message, const char *host);

/* `changed` is called when leftovers_are_awaited is to be asked again. */
void leftovers_open(struct channel *channel, int host, void (*changed)(void));

/* Takes the standard streams that a rank starts with. */
void leftovers_know_streams(const int streams[3]);

/* Whether the rank's MPI program has dropped out of the rank's tree, which is all that an image holds. */
bool leftovers_include_program(int local_rank);

/* Before the ranks are imaged: reports the processes that are in no rank's tree. */
void leftovers_report_unsaved(void);

/* After the last rank has ended by itself. Once this is false, only detached processes are left. */
bool leftovers_are_awaited(void);

/* Sends SIGTERM to the ranks and all that they have started, and resumes those that are stopped. It spares filters,
 * which are to pass on what the handlers print, and spawned jobs, whose roots do the same for their own ranks. */
void leftovers_terminate(void);

/* Whether nothing but filters is left. */
bool leftovers_are_filters(void);

/* After the ranks were killed: kills all but the filters, which then reach the end of their input. An MPI program is no
 * filter, whatever it reads. True if a filter or a dying process is left. */
bool leftovers_drain(void);
