/* The agent's part in checkpoints: it takes the root's orders (save_steps.h) to the ranks (checkpoint_steps.h). */
#pragma once

#include "launcher/wire/channel.h"
#include "launcher/wire/launch.h"

/* `kill_all` ends the ranks without letting them run again. */
void checkpoint_serve(struct channel *channel, const struct launch *request, const struct local_ranks *ranks,
                      const char *link_name, void (*kill_all)(void));

void checkpoint_on_order(const struct control_message *message);

/* Takes over the descriptor of a CONTROL_CHECKPOINT_SOCKET. */
void checkpoint_take_socket(int local_rank, int socket);

/* Whether ranks are to listen for checkpoints. */
bool checkpoint_is_possible(void);

/* When a rank's link has closed: whether that is for a checkpoint. */
bool checkpoint_is_leaving(int local_rank);

void checkpoint_on_end(int local_rank);

/* Notices the death of a parked program under a script, which no socket tells of. */
void checkpoint_look_after(int local_rank);

/* True if the signal for the ranks is kept until they are released: it must neither wake them nor be imaged. */
bool checkpoint_defers_signal(int signal);

/* For a rank that is to be restored: returns the pipe that it reads, which the caller closes. */
int checkpoint_make_pipe(int local_rank);

/* Has the restored ranks take this NAME=VALUE as they rejoin. */
void checkpoint_change_setting(const char *assignment);

/* Lets the parked ranks run and rejoin. */
void checkpoint_release(void);
