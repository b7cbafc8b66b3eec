/* The agent's side of job/link.h: lets ranks join, and tells the root what they say. */
#pragma once

#include "launcher/wire/channel.h"
#include "launcher/wire/launch.h"

#include <sys/types.h>

/* Returns the name of the socket. */
const char *links_open(struct channel *channel, const struct launch *request, const struct local_ranks *ranks);

/* While this holds, no rank can join, so each waits in MPI_Init. */
void links_hold(bool holds);

/* The rank has parked for a checkpoint, or is being restored: it has no link, and is not dead. */
void links_await_rejoin(int local_rank);
void links_give_up_on(int local_rank, bool has_parked); /* it is, after all */

/* The others rejoin as that round, and are to hear that this rank's program has died before it could park. */
void links_leave_out(int local_rank, int round);

struct link_state {
    int round;
    bool has_own_mpi, has_finalized, is_under_script, is_away;
};

struct link_state links_state(int local_rank);

/* Takes a CONTROL_CARD_WANTED, from the root or from a rank. */
void links_want_card(const struct control_message *request, card_delivery *deliver, void *waiter);

/* For a program on an MPI of its own, which speaks `protocol`. Returns its round, or 0 if the rank is occupied. */
int links_claim(int local_rank, const char *protocol);
void links_release(int local_rank, bool has_finalized);

void links_answer_name(const struct control_message *message);

/* Passes on all that the ranks have said so far. */
void links_drain(void);

/* Forwards all that an ended rank has sent, which must reach the root before the rank's exit does. */
void links_retire(int local_rank, bool has_succeeded);

/* The rank's MPI program, which may be the child of a script; else the rank's own process; or 0. */
pid_t links_pid(int local_rank);
bool links_is_rank(pid_t pid); /* or its MPI program */
bool links_is_traced(int local_rank);
bool links_have_traced_rank(void); /* just now, since a debugger may attach long after its rank has fallen asleep */
