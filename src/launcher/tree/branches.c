/* The branches below the root or a relay. Each is a process that leads to a range of consecutive hosts: it serves the
 * first, and divides the rest among branches of its own. The tree changes only before the ranks start. In a
 * fault-tolerant job, every host is by then the first of a branch of the root's (wire/direct.h). */
#include "launcher/tree/branches.h"

#include "base/list.h"
#include "base/memory.h"
#include "base/text.h"
#include "launcher/agent/agent.h"
#include "launcher/plan/allocation.h"
#include "launcher/tree/step.h"
#include "launcher/tree/subprocess.h"
#include "launcher/wire/direct.h"
#include "launcher/wire/loop.h"
#include "launcher/wire/remote.h"

#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

struct branch {
    struct list link;
    struct channel channel;
    int first_host, end_host;
    struct subprocess process; /* none, with the socket as its input, if the host has called this root */
    bool has_answered;         /* a message has come from it */
    bool calls_root;           /* this relay only starts it */
};

static const struct launch *launch;
static struct root_address root_address;
static struct channel *parent;
static void (*pass_up)(const struct control_message *message);
static struct list branches = LIST_EMPTY(branches);
static struct branch forked;
static int forked_host;
static struct branch **routes; /* for each host of the launch; NULL if it is not below */

static void start_remote(int first_host, int end_host);

static struct branch **route_to(int host)
{
    static struct branch *none;
    return host >= launch->first_host && host < launch->end_host ? &routes[host - launch->first_host] : &none;
}

/* The branch that carries this node's messages for the host, or NULL. */
static struct branch *carrier_for(int host)
{
    return *route_to(host) && !(*route_to(host))->calls_root ? *route_to(host) : NULL;
}

void branches_fork_agent(void)
{
    int ends[2];
    if (subprocess_fork(&forked.process, ends) != 0)
        return;
    /* A relay's channel must close when the relay dies. */
    dup2(STDERR_FILENO, STDIN_FILENO);
    dup2(STDERR_FILENO, STDOUT_FILENO);
    agent_run(ends[0], ends[1], false);
}

/* It ends its ranks once its channel is closed, which it cannot while it is stopped. */
static void await_forked_agent(void)
{
    int status;
    while (waitpid(forked.process.pid, &status, WUNTRACED) > 0 && WIFSTOPPED(status))
        kill(forked.process.pid, SIGCONT);
}

static void hang_up(struct branch *branch)
{
    channel_stop(&branch->channel);
    close(branch->process.input);
    if (branch->process.pid)
        close(branch->process.output);
}

/* The hosts of the range are no longer below this node. The root tries them itself: it may have keys, names and routes
 * that the other hosts lack. */
static void give_back(const struct control_message *message)
{
    for (int host = message->host; host < message->value && host < launch->end_host; host++)
        *route_to(host) = NULL;
    pass_up(message);
    if (!parent)
        start_remote(message->host, message->value);
}

/* Frees `why`. */
static void abandon(struct branch *branch, char *why)
{
    list_remove(&branch->link);
    struct control_message message = {CONTROL_LOST, .bytes = why, .length = strlen(why), .host = branch->first_host};
    if (parent && !branch->has_answered && branch != &forked) {
        message.kind = CONTROL_UNREACHED;
        message.value = branch->end_host;
        give_back(&message);
    }
    for (; message.host < branch->end_host; message.host++)
        if (carrier_for(message.host) == branch) {
            pass_up(&message);
            message.length = 0;
        }
    free(why);
}

static char *explain_loss(struct branch *branch, const char *why, int status)
{
    const char *name = launch_host_name(launch, branch->first_host),
               *stderr_tail = text_trim(branch->process.stderr_tail);
    if (branch->channel.other_version)
        return format_text("cannot start the job on %s: its %s is of Tutti %s, and this is " WIRE_VERSION_TEXT
                           "\nInstall the same version there, or say where it is with --prefix",
                           name, launch->mpiexec, branch->channel.other_version);
    if (!branch->channel.greeted)
        return remote_diagnosis(launch, branch->first_host, status, stderr_tail);
    if (!*stderr_tail)
        stderr_tail = step_errors();
    return format_text("lost %s and its ranks: the host or its network is down, or its agent %s%s%s", name, why,
                       *stderr_tail ? ". The remote command said: " : "", stderr_tail);
}

static void on_lost(struct channel *channel, const char *why)
{
    struct branch *branch = CONTAINER_OF(channel, struct branch, channel);
    hang_up(branch);
    if (branch == &forked) {
        await_forked_agent();
        abandon(branch, format_text("the agent on %s %s, and its ranks with it",
                                    launch_host_name(launch, branch->first_host), why));
    } else {
        int status = branch->process.pid ? subprocess_end(&branch->process, subprocess_deadline()) : 0;
        abandon(branch, explain_loss(branch, why, status));
    }
}

static void on_deadline(void *argument)
{
    struct branch *branch = argument;
    hang_up(branch);
    subprocess_end(&branch->process, 0);
    const char *stderr_tail = text_trim(branch->process.stderr_tail);
    abandon(branch, format_text("cannot start the job on %s: no agent has answered within %d s%s%s\nCheck that the "
                                "shell's start-up files there neither wait nor read input, or raise launch_timeout",
                                launch_host_name(launch, branch->first_host), launch->time_left,
                                *stderr_tail ? ": " : "", stderr_tail));
}

bool branches_take_card(struct channel *from, const struct control_message *message)
{
    if (message->kind == CONTROL_CARD) {
        card_table_put(&known_cards, message);
    } else if (message->kind == CONTROL_CARD_WANTED && card_table_want(&known_cards, message, channel_deliver, from)) {
        if (carrier_for(message->host) || !parent)
            branches_send(*message);
        else
            channel_send(parent, *message);
    }
    return message->kind == CONTROL_CARD || message->kind == CONTROL_CARD_WANTED;
}

static bool was_to_start(const struct branch *branch, int first_host, int end_host)
{
    return branch->first_host < first_host && first_host < end_host && end_host <= branch->end_host &&
           *route_to(first_host) == branch;
}

static void on_message(struct channel *channel, const struct control_message *message)
{
    struct branch *branch = CONTAINER_OF(channel, struct branch, channel);
    if (!branch->has_answered && branch->process.deadline)
        event_del(branch->process.deadline);
    branch->has_answered = true;
    if (message->kind == CONTROL_JOIN) {
        branch->process.is_left_running = true; /* the host is to outlive this relay */
    } else if (message->kind != CONTROL_UNREACHED) {
        if (!branches_take_card(channel, message))
            pass_up(message);
    } else if (was_to_start(branch, message->host, message->value)) {
        give_back(message);
    }
}

/* A host may be heard later than those that it has started, and takes over only what its own relay had. */
static void on_join(struct channel *channel, const struct control_message *message)
{
    struct branch *branch = CONTAINER_OF(channel, struct branch, channel), *former = *route_to(message->host);
    if (message->kind != CONTROL_JOIN || !former || !was_to_start(former, message->host, message->value)) {
        shutdown(branch->process.input, SHUT_RDWR);
        return;
    }
    branch->first_host = message->host;
    branch->end_host = message->value;
    for (int host = branch->first_host; host < branch->end_host; host++)
        if (*route_to(host) == former)
            *route_to(host) = branch;
    list_append(&branches, &branch->link);
    channel->receive = on_message;
    channel->lose = on_lost;
}

static void on_caller_lost(struct channel *channel, const char *why UNUSED)
{
    hang_up(CONTAINER_OF(channel, struct branch, channel));
}

static void admit_caller(struct control_stream caller)
{
    struct branch *branch = allocate_zeroed(1, sizeof *branch);
    branch->process.input = caller.socket;
    branch->channel = (struct channel){.receive = on_join, .lose = on_caller_lost};
    channel_move(&branch->channel, caller);
}

static void open_branch(struct branch *branch, int first_host, int end_host)
{
    branch->first_host = first_host;
    branch->end_host = end_host;
    for (int host = first_host; host < end_host; host++)
        *route_to(host) = branch;
    list_append(&branches, &branch->link);
    branch->channel = (struct channel){.receive = on_message, .lose = on_lost};
    channel_open(&branch->channel, branch->process.input, branch->process.output);

    if (launch->is_fault_tolerant && !parent && end_host - first_host > 1)
        direct_listen(&root_address, launch->host_count, admit_caller);
    struct launch request = *launch;
    request.root = root_address;
    request.calls_root = branch->calls_root = launch->is_fault_tolerant && parent && branch != &forked;
    struct blob part = launch_encode(&request, first_host, end_host);
    channel_send(&branch->channel,
                 (struct control_message){CONTROL_LAUNCH, .bytes = part.bytes, .length = part.length});
    free(part.bytes);
}

static void log_command(int host, char **words)
{
    char *line = format_text("starting %s:", launch_host_name(launch, host));
    for (; *words; words++)
        append_text(&line, " %s", *words);
    pass_up(&(struct control_message){CONTROL_LOG, 0, LOG_STEP, line, strlen(line), host});
    free(line);
}

/* A branch is never freed, since cards may still be owed to its channel. */
static void start_remote(int first_host, int end_host)
{
    struct branch *branch = allocate_zeroed(1, sizeof *branch);
    char **words = remote_command_line(launch, first_host, end_host - first_host > 1 ? RELAY_OPTION : AGENT_OPTION);
    if (subprocess_start(&branch->process, launch->time_left, on_deadline, branch) == 0)
        remote_execute(words);
    if (launch_host(launch, first_host)->task)
        step_send_keys(&branch->process);
    open_branch(branch, first_host, end_host);
    if (launch->verbosity >= LOG_STEP)
        log_command(first_host, words);
    for (char **word = words; *word; word++)
        free(*word);
    free(words);
}

/* Divides the range evenly. */
static void start_range(int first_host, int end_host, int64_t parts)
{
    for (parts = min64(parts, end_host - first_host); parts > 0; parts--) {
        int count = (int)((end_host - first_host + parts - 1) / parts);
        start_remote(first_host, first_host + count);
        first_host += count;
    }
}

static void start_ranges(void)
{
    int first = launch->first_host, end = launch->end_host, own = forked_host;
    if (own < 0) {
        start_range(first, end, launch->fan_out);
        return;
    }
    /* Each side of this host gets its share of the fan-out, and at least one branch. */
    int64_t before = own > first ? max64((int64_t)launch->fan_out * (own - first) / (end - first - 1), 1) : 0;
    start_range(first, own, before);
    start_range(own + 1, end, max64(launch->fan_out - before, 1));
}

void branches_open(const struct launch *request, int own_host, struct channel *above,
                   void (*listener)(const struct control_message *message))
{
    launch = request;
    root_address = request->root;
    parent = above;
    pass_up = listener;
    forked_host = own_host;
    routes = allocate_zeroed((size_t)(launch->end_host - launch->first_host), sizeof(struct branch *));
    if (own_host >= 0)
        open_branch(&forked, own_host, own_host + 1);
    if (!parent && launch->host_count > (own_host >= 0) && allocation_uses_step())
        step_start(launch, own_host, pass_up, start_ranges);
    else
        start_ranges();
}

void branches_send(struct control_message message)
{
    if (message.kind == CONTROL_START)
        direct_stop_listening();
    if (message.host == EVERY_HOST) {
        LIST_FOR_EACH(link, &branches)
            if (!CONTAINER_OF(link, struct branch, link)->calls_root)
                channel_send(&CONTAINER_OF(link, struct branch, link)->channel, message);
    } else if (carrier_for(message.host)) {
        channel_send(&carrier_for(message.host)->channel, message);
    }
}

void branches_close(void)
{
    direct_stop_listening();
    LIST_FOR_EACH(link, &branches)
        hang_up(CONTAINER_OF(link, struct branch, link));
    int64_t deadline = subprocess_deadline();
    LIST_FOR_EACH(link, &branches) {
        struct branch *branch = CONTAINER_OF(link, struct branch, link);
        if (branch == &forked)
            await_forked_agent();
        else if (branch->process.pid)
            subprocess_await(&branch->process, branch->channel.greeted ? deadline : 0);
    }
    step_close();
}
