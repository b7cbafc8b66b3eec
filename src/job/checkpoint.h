/* A checkpoint as the layers of a rank see it. runtime/checkpoint.c calls them in turn, in the service thread, and
 * keeps the library's lock throughout. The messages are in job/checkpoint_steps.h. */
#pragma once

#include "base/compiler.h"

/* Whether a layer can be saved. The worst answer of all layers and ranks holds. */
enum readiness { READY, NOT_JUST_NOW, REFUSED };

/* These keep the reason, a phrase that follows "rank 3 on h1 ", and return NOT_JUST_NOW and REFUSED. */
enum readiness checkpoint_put_off(const char *format, ...) PRINTF_LIKE(1);
enum readiness checkpoint_refuse(const char *format, ...) PRINTF_LIKE(1);

/* A barrier of all ranks that uses no transport, and keeps the lock. Until it ends, it calls `meanwhile`, which may be
 * null, and says whether it has done something. True if all have voted true and the checkpoint is not called off. */
bool checkpoint_barrier(bool vote, bool (*meanwhile)(void));

/* It does not wait. Once it is true, every barrier fails at once, until the rank has rejoined or let go. */
bool checkpoint_is_called_off(void);

/* A restart must put this rank and that one on one host. */
void checkpoint_keep_with(int rank);

/* The rest is for runtime/checkpoint.c, in the order of use. */

/* Returns the socket on which the agent asks for checkpoints. */
int checkpoint_open_socket(void);
void checkpoint_close_socket(void);
void checkpoint_forget_socket(void); /* in a forked child */

/* Reads that socket without waiting. */
enum checkpoint_call { CALL_NONE, CALL_HOLD, CALL_HUNG_UP };
enum checkpoint_call checkpoint_take_call(void);

/* Answers a CALL_HOLD. True if all ranks are ready. */
bool checkpoint_vote(enum readiness readiness);

/* Leaves the job, and returns once the agent has imaged this process and wants it back. True if that is another agent,
 * after a restart. The caller then calls job_rejoin and opens the socket again. Meanwhile `obey` gets the records
 * of the pipe that start with '!', without that. */
bool checkpoint_park(void (*obey)(const char *order));

/* Ends each CALL_HOLD, however far it has come. */
void checkpoint_finish(void);
