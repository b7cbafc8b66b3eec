/* The bootstrap method of a rank that mpiexec started, and all else that the rank sends to the agent on its host. */
#include "base/profile.h"
#include "base/reason.h"
#include "base/settings.h"
#include "base/text.h"
#include "job/bootstrap_method.h"
#include "job/link.h"
#include "net/local_socket.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static int agent = -1;
static int claimed_rank;
static bool is_profiling;
static struct stripe *stripes;
static size_t stripe_bytes;

int job_connect_to_agent(int *claimed)
{
    const char *variable = getenv(LINK_VARIABLE);
    errno = 0;
    if (!variable)
        return -1;
    char name[sizeof(struct sockaddr_un)];
    int64_t rank;
    const char *colon = strchr(variable, ':');
    if (!colon || !text_to_integer(colon + 1, 0, INT_MAX, &rank)) {
        errno = EINVAL;
        return -1;
    }
    *claimed = (int)rank;
    (void)snprintf(name, sizeof name, "%.*s", (int)(colon - variable), variable);
    return local_dial(name, SOCK_SEQPACKET, 0);
}

bool job_has_agent(void)
{
    return agent >= 0;
}

bool job_ask(struct control_message question, struct control_buffer *answer, int *descriptor)
{
    question.rank = claimed_rank;
    return link_send(agent, question, -1) && link_receive(agent, answer, descriptor);
}

static void send_object(enum control_kind kind, pass_function *pass, const void *object)
{
    struct blob blob = serialize(pass, object);
    link_send(agent, (struct control_message){kind, .bytes = blob.bytes, .length = blob.length}, -1);
    free(blob.bytes);
}

void job_send_wait_report(const struct wait_report *wait_report)
{
    if (job_has_agent())
        send_object(CONTROL_WAIT_REPORT, pass_wait_report, wait_report);
}

void job_send_stack_frame(struct stack_frame *frame)
{
    char room[2 * sizeof *frame];
    struct serial serial = {.blob.bytes = room, .room = sizeof room};
    pass_stack_frame(&serial, frame);
    link_send(agent, (struct control_message){CONTROL_STACK_FRAME, .bytes = room, .length = serial.blob.length}, -1);
}

void job_start_profile(void)
{
    if (is_profiling || !settings.report || !job_has_agent())
        return;
    is_profiling = true;
    profile_start();
}

static void send_call_profile(const struct call_profile *call)
{
    send_object(CONTROL_CALL_PROFILE, pass_call_profile, call);
}

void job_send_profile(void)
{
    if (!is_profiling)
        return;
    is_profiling = false;
    struct rank_profile totals = profile_stop(send_call_profile);
    send_object(CONTROL_RANK_PROFILE, pass_rank_profile, &totals);
}

void job_count_on(int peer)
{
    static int latest = -1;
    if (!job_has_agent() || peer == job.rank || peer >= job.size || peer == latest)
        return;
    latest = peer;
    link_send(agent, (struct control_message){CONTROL_NEEDED, .rank = peer}, -1);
}

static void ask_agent(enum control_kind kind, struct control_buffer *answer, int *descriptor)
{
    if (!job_ask((struct control_message){kind, .value = WIRE_VERSION}, answer, descriptor))
        die("cannot join the job: %s", reason_of(errno));
}

/* The map comes as a file, so that the ranks of a host share its pages. */
static void fetch_map(void)
{
    struct control_buffer answer;
    int file;
    ask_agent(CONTROL_MAP, &answer, &file);
    job_check_intact(answer.message.value > 0 &&
                     lseek(file, 0, SEEK_END) == answer.message.value * (off_t)sizeof *stripes);
    stripe_bytes = (size_t)answer.message.value * sizeof *stripes;
    stripes = mmap(NULL, stripe_bytes, PROT_READ, MAP_SHARED, file, 0);
    if (stripes == MAP_FAILED)
        die("cannot map the list of the job's hosts: %s", reason_of(errno));
    close(file);
    job_take_map(stripes, answer.message.value);
}

static void leave(void)
{
    close(agent);
    agent = -1;
    if (stripes)
        munmap(stripes, stripe_bytes);
}

static bool join_agent(void)
{
    if (pmi_has_launcher())
        return false;
    agent = job_connect_to_agent(&claimed_rank);
    if (agent < 0 && errno == 0)
        return false;
    if (agent < 0)
        die("cannot reach the mpiexec that %s=%s names: %s. A rank must run as the same user and in the same network "
            "namespace as its mpiexec, with descriptors to spare (ulimit -n). To run alone, unset the variable",
            LINK_VARIABLE, getenv(LINK_VARIABLE), reason_of(errno));

    struct control_buffer answer;
    int segment = -1;
    ask_agent(CONTROL_JOIN, &answer, &segment);
    if (answer.message.kind == CONTROL_OCCUPIED) {
        leave();
        return false;
    }
    job_check_intact(deserialize(pass_job, &job, answer.message.bytes, answer.message.length));
    job_validate();
    /* Whatever a script or this host's files say, all ranks must agree with mpiexec. */
    settings_load();
    settings.fault_tolerance = answer.message.value;
    job_take_segment(segment);
    if (job.host_count > 1)
        fetch_map();
    /* The agent's own children have named it before exec, and keep whatever the program has named since. */
    pid_t ancestor = local_peer(agent);
    if (ancestor != getppid())
        job_take_ancestor(ancestor);
    return true;
}

static void set_active(bool active)
{
    link_send(agent, (struct control_message){CONTROL_ACTIVE, .value = active}, -1);
}

/* Waits to be killed, so that a script around this program does not go on. The agent answers only if this process is a
 * rank's child, which then ends alone. */
static void abort_through_agent(int status, const char *why)
{
    if (agent < 0)
        agent = job_connect_to_agent(&claimed_rank);
    struct control_buffer answer;
    struct control_message message = {CONTROL_ABORT, claimed_rank, status, why, .length = strlen(why)};
    if (agent >= 0 && link_send(agent, message, -1) && !link_receive(agent, &answer, NULL))
        _exit(job_exit_status(status));
}

static void condemn(const struct notice *notice)
{
    struct notice_room room;
    struct control_buffer answer;
    link_send(agent, notice_encode(CONTROL_CONDEMNED, *notice, &room), -1);
    if (notice->subject.rank != EVERY_RANK)
        return;
    link_receive(agent, &answer, NULL); /* It waits to be killed. */
    _exit(notice->status);
}

static void send_to_agent(struct control_message message, int descriptor)
{
    if (!link_send(agent, message, descriptor))
        die("cannot exchange addresses through mpiexec: %s", reason_of(errno));
}

static void publish_card(const void *card, size_t bytes)
{
    send_to_agent((struct control_message){CONTROL_CARD, .bytes = card, .length = bytes}, -1);
}

static void answer_cards_at(int socket)
{
    send_to_agent((struct control_message){.kind = CONTROL_SOCKET}, socket);
    close(socket);
}

static void request_card(int rank)
{
    send_to_agent((struct control_message){CONTROL_CARD_WANTED, .rank = rank}, -1);
}

const struct bootstrap_method agent_bootstrap = {join_agent,   leave,           set_active,   abort_through_agent,
                                                 publish_card, answer_cards_at, request_card, .condemn = condemn};
