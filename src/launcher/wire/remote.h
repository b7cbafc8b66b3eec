/* The remote command: its command line, its start, and what its failure means. */
#pragma once

#include "launcher/plan/hosts.h"
#include "launcher/wire/launch.h"
#include "net/key_pair.h"

#include <signal.h>

/* What mpiexec is started with on another host: to serve that host, or to start further hosts as well. */
#define AGENT_OPTION "--agent"
#define RELAY_OPTION "--relay"
/* Goes before a remote command that carries no standard streams: the other host calls back over TCP. */
#define CALLBACK_OPTION "--callback"
/* srun starts all hosts at once, as the tasks of one step. Each reads the step's public key from its input, listens,
 * and prints TASK_MARK, its node's name, its address, its port and a public key of its own. The remote command is then
 * mpiexec with DIAL_OPTION. */
#define TASK_OPTION "--slurm-task"
#define TASK_MARK "tutti-task "
#define DIAL_OPTION "--slurm-dial"

/* With this status, the remote command could not be run at all. */
enum { REMOTE_NOT_RUN = 125 };

/* The caller frees each word, and the array. */
char **remote_command_line(const struct launch *launch, int host, const char *option);

/* Whether the job's agents are started by a scheduler's command. */
bool remote_is_scheduler(const struct launch *launch);
bool remote_is_ssh(const struct launch *launch);

/* The signals with which schedulers warn and stop all processes of a job. Only the root acts on them. */
#define SCHEDULER_SIGNALS SIGUSR1, SIGUSR2, SIGTSTP

/* A scheduler that cancels a job sends SIGTERM to each process. The ranks' handlers need their agents to outlast it. */
void remote_outlast_cancellation(const struct launch *launch);

/* For a new child, which ends when its parent does. */
_Noreturn void remote_execute(char **words);

/* As a shell gives it. */
int remote_status(int wait_status);

/* Why no agent came up, and the way out, from the command's exit status and standard error. The caller frees it. */
char *remote_diagnosis(const struct launch *launch, int host, int status, const char *errors);

/* Runs `command` with the name of a ticket after it, and joins the standard streams to whoever calls with that ticket.
 * Ends with the command's status. */
_Noreturn void callback_serve(char **command);

/* Makes the call, which becomes standard input and output. */
void callback_call(const char *ticket_name);

/* For a new child: becomes the srun that starts a task on each of `hosts`, and first prints its command line. */
_Noreturn void srun_execute(const struct launch *launch, const struct hosts *hosts);

/* The root and the relays have them. */
extern struct key_pair step_keys;

/* In a task: takes the call, which becomes standard input and output. Returns whether the task is to be a relay. */
bool callback_await_dial(void);

/* Reads the step's keys, and joins the standard streams to a task. `option` says what the task is to be. */
_Noreturn void callback_dial(const char *option, const char *address, const char *port, const char *public_key);

/* The text as one word of a shell. The caller frees it. */
char *quote_for_shell(const char *text);
