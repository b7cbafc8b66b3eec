/* mpiexec on another host than the root's. At a leaf of the tree it is the agent. Further up it is a relay, which forks
 * the agent, starts further hosts, and passes messages on. */
#include "launcher/tree/relay.h"

#include "base/diagnostic.h"
#include "base/memory.h"
#include "base/reason.h"
#include "launcher/agent/agent.h"
#include "launcher/tree/branches.h"
#include "launcher/wire/direct.h"
#include "launcher/wire/loop.h"
#include "launcher/wire/remote.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static struct channel parent;
static struct launch launch;

static void pass_up(const struct control_message *message)
{
    channel_send(&parent, *message);
}

static void on_message(struct channel *channel, const struct control_message *message)
{
    if ((message->kind == CONTROL_LAUNCH) != !launch.hosts)
        die("the root has sent a message of kind %d out of turn", message->kind);
    if (message->kind == CONTROL_LAUNCH) {
        job_check_intact(launch_decode(duplicate(message->bytes, message->length, 1), message->length, &launch));
        remote_outlast_cancellation(&launch);
        direct_note_origin(&launch);
        direct_call(channel, &launch);
        branches_open(&launch, launch.first_host, channel, pass_up);
    } else if (!branches_take_card(channel, message)) {
        branches_send(*message);
    }
}

static void on_parent_lost(struct channel *channel, const char *why UNUSED)
{
    channel_flush(channel); /* a parent of another version is to see the greeting */
    branches_close();
    _exit(0);
}

static _Noreturn void relay_run(void)
{
    loop_resume_when_orphaned();
    branches_fork_agent();
    loop_open(EV_FEATURE_O1);
    parent = (struct channel){.receive = on_message, .lose = on_parent_lost};
    channel_open(&parent, STDIN_FILENO, STDOUT_FILENO);
    uplink_watch(&parent);
    event_base_dispatch(loop);
    die("the event loop has failed: %s", reason_of(errno));
}

void relay_run_if_asked(char **argv)
{
    if (!argv[0] || !argv[1])
        return;
    if (strcmp(argv[1], CALLBACK_OPTION) == 0 && argv[2])
        callback_serve(argv + 2);
    if (strcmp(argv[1], DIAL_OPTION) == 0 && argv[2] && argv[3] && argv[4] && argv[5])
        callback_dial(argv[2], argv[3], argv[4], argv[5]);
    bool is_task = strcmp(argv[1], TASK_OPTION) == 0, is_relay = strcmp(argv[1], RELAY_OPTION) == 0;
    if (!is_task && !is_relay && strcmp(argv[1], AGENT_OPTION) != 0)
        return;
    sigset_t notices = SIGNAL_SET(SCHEDULER_SIGNALS);
    loop_block_signals(&notices);
    if (is_task)
        is_relay = callback_await_dial();
    else if (argv[2])
        callback_call(argv[2]);
    struct stat input;
    if (fstat(STDIN_FILENO, &input) != 0 || !(S_ISFIFO(input.st_mode) || S_ISSOCK(input.st_mode)))
        die("only mpiexec starts an agent, and its remote command must pass standard input on");
    if (is_relay)
        relay_run();
    agent_run(STDIN_FILENO, STDOUT_FILENO, true);
}
