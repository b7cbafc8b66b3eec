/* The bootstrap method of a rank that mpiexec started, and all else that the rank sends to the agent on its host. */
#include "base/clock.h"
#include "base/profile.h"
#include "base/reason.h"
#include "base/settings.h"
#include "base/text.h"
#include "job/bootstrap_method.h"
#include "job/checkpoint_steps.h"
#include "job/details.h"
#include "job/finding_wire.h"
#include "job/link.h"
#include "net/local_socket.h"

#include <errno.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static atomic_int agent = -1; /* An abort or a crash uses it without the lock. */
static int claimed_rank;
static bool is_traced, is_profiling, is_savable, is_detailed;
static char address[sizeof(struct sockaddr_un) + 16]; /* the value of LINK_VARIABLE, which a program may unset */
static struct mapped_stripes {
    struct stripe *stripes;
    size_t bytes;
} first_map, later_map; /* The second is that since the last checkpoint. */

/* While a checkpoint has closed the link. */
static struct {
    _Atomic(void *) thread; /* that is to rejoin; or null */
    char pid_namespace[sizeof(struct sockaddr_un)];
} absence;

bool job_is_away(void)
{
    return absence.thread;
}

/* After a restart the program's threads run at once, and may abort or crash before the rank has rejoined. Before the
 * image they do not wait, so that the checkpoint fails. */
static void await_rejoin(void)
{
    char name[sizeof absence.pid_namespace];
    if (!job_is_away() || absence.thread == __builtin_thread_pointer() || !link_name_of_namespace(0, name) ||
        strcmp(name, absence.pid_namespace) == 0)
        return;
    for (int waited_ms = 0; job_is_away() && waited_ms < LAUNCHER_HEAD_START_SECONDS * 1000; waited_ms++)
        usleep(1000);
}

static int dial_agent(const char *variable, int *claimed)
{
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

/* In a restored script, the variable names an agent that has gone, or that still runs the job that was saved. */
int job_connect_to_agent(int *claimed)
{
    int named = dial_agent(getenv(LINK_VARIABLE), claimed), error = errno;
    char name[sizeof(struct sockaddr_un)];
    bool may_be_former = named < 0 ? error == ECONNREFUSED || error == EACCES : local_peer(named) == 0;
    int restorer = may_be_former && link_name_of_namespace(0, name) ? local_dial(name, SOCK_SEQPACKET, 0) : -1;
    if (restorer >= 0 && named >= 0)
        close(named);
    errno = error;
    return restorer < 0 ? named : restorer;
}

/* Also while a checkpoint has closed the link. */
bool job_has_agent(void)
{
    return *address;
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
    await_rejoin();
    link_send(agent, (struct control_message){CONTROL_STACK_FRAME, .bytes = room, .length = serial.blob.length}, -1);
}

void job_send_finding(struct blob finding)
{
    link_send(agent, (struct control_message){CONTROL_FINDING, .bytes = finding.bytes, .length = finding.length}, -1);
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

bool job_wants_details(void)
{
    return is_detailed && is_profiling;
}

void job_send_details(const struct details *details)
{
    send_object(CONTROL_DETAILS, pass_details, details);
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

/* The round trip bounds the offset. A time namespace leaves the calendar alone, which then tells it exactly. */
struct clock_offsets job_clock_offsets(void)
{
    struct control_buffer answer;
    struct clock_reading own = clock_reading_take(0), agents = {0};
    ask_agent(CONTROL_CLOCK_WANTED, &answer, NULL);
    job_check_intact(deserialize(pass_clock_reading, &agents, answer.message.bytes, answer.message.length));
    int64_t least = agents.monotonic - clock_nanoseconds(), most = agents.monotonic - own.monotonic;
    int64_t offset = least <= 0 && most >= 0 ? 0 : min64(max64(most - (agents.calendar - own.calendar), least), most);
    return (struct clock_offsets){offset, offset + agents.to_root};
}

int job_fetch_trace_file(void)
{
    struct control_buffer answer;
    int file = -1;
    if (is_traced)
        ask_agent(CONTROL_TRACE_FILE, &answer, &file);
    return file;
}

bool job_call_for_drain(void)
{
    return link_send(agent, (struct control_message){.kind = CONTROL_TRACE_DRAIN}, -1);
}

/* The map comes as a file, so that the ranks of a host share its pages. */
static void fetch_map(struct mapped_stripes *map)
{
    struct control_buffer answer;
    int file;
    ask_agent(CONTROL_MAP, &answer, &file);
    job_check_intact(answer.message.value > 0 &&
                     lseek(file, 0, SEEK_END) == answer.message.value * (off_t)sizeof *map->stripes);
    map->bytes = (size_t)answer.message.value * sizeof *map->stripes;
    map->stripes = mmap(NULL, map->bytes, PROT_READ, MAP_SHARED, file, 0);
    if (map->stripes == MAP_FAILED)
        die("cannot map the list of the job's hosts: %s", reason_of(errno));
    close(file);
    job_take_map(map->stripes, answer.message.value);
}

static void unmap(struct mapped_stripes *map)
{
    if (map->stripes)
        munmap(map->stripes, map->bytes);
    map->stripes = NULL;
}

static void leave(void)
{
    close(agent);
    agent = -1;
    *address = '\0';
    unmap(&first_map);
    unmap(&later_map);
}

/* At a rejoin only the id and the placement change. Other threads may be reading the rest. */
static void take_welcome(const struct control_message *welcome, int segment, struct mapped_stripes *map)
{
    struct job described = job;
    job_check_intact(deserialize(pass_job, &described, welcome->bytes, welcome->length));
    job_check_intact(!job.rejoins || (described.rank == job.rank && described.size == job.size));
    if (job.rejoins) {
        job.id = described.id;
        job.local_rank = described.local_rank;
        job.local_size = described.local_size;
        job.host_count = described.host_count;
        job.oversubscribed = described.oversubscribed;
        if (strcmp(job.host, described.host) != 0)
            memcpy(job.host, described.host, sizeof job.host);
    } else {
        job = described;
    }
    job_validate();
    is_traced = welcome->value & WELCOME_TRACED;
    job_take_segment(segment);
    if (job.host_count > 1)
        fetch_map(map);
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
    (void)snprintf(address, sizeof address, "%s", getenv(LINK_VARIABLE));
    take_welcome(&answer.message, segment, &first_map);
    /* Whatever a script or this host's files say, all ranks must agree with mpiexec. */
    settings_load();
    settings.fault_tolerance = (answer.message.value & WELCOME_FAULT_TOLERANT) != 0;
    is_savable = answer.message.value & WELCOME_SAVABLE;
    is_detailed = answer.message.value & WELCOME_DETAILED;
    /* The agent's own children have named it before exec, and keep whatever the program has named since. */
    pid_t ancestor = local_peer(agent);
    if (ancestor != getppid())
        job_take_ancestor(ancestor);
    return true;
}

bool job_is_savable(void)
{
    return is_savable;
}

void job_offer_checkpoints(int socket)
{
    link_send(agent, (struct control_message){.kind = CONTROL_CHECKPOINT_SOCKET}, socket);
}

/* An image can hold no mapping of the agent's file. */
static void make_private(const struct mapped_stripes *map)
{
    if (!map->stripes)
        return;
    void *copy = mmap(NULL, map->bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (copy == MAP_FAILED || mremap(memcpy(copy, map->stripes, map->bytes), map->bytes, map->bytes,
                                     MREMAP_MAYMOVE | MREMAP_FIXED, map->stripes) == MAP_FAILED)
        die("cannot copy the list of the job's hosts: %s", reason_of(errno));
}

void job_leave_agent(void)
{
    link_name_of_namespace(0, absence.pid_namespace);
    absence.thread = __builtin_thread_pointer();
    int link = atomic_exchange(&agent, -1);
    shutdown(link, SHUT_RDWR); /* A fork of this process may have it too. */
    close(link);
    make_private(&first_map);
    make_private(&later_map);
}

bool job_change_agent(const char *variable)
{
    if (strcmp(variable, address) == 0)
        return false;
    (void)snprintf(address, sizeof address, "%s", variable);
    return true;
}

void job_rejoin_agent(void)
{
    agent = or_die(dial_agent(address, &claimed_rank), "reach mpiexec after a checkpoint");
    struct control_buffer answer;
    int segment = -1;
    ask_agent(CONTROL_JOIN, &answer, &segment);
    job_check_intact(answer.message.kind == CONTROL_WELCOME);
    unmap(&later_map);
    take_welcome(&answer.message, segment, &later_map);
    /* Only now, so that no child can join first. To add a variable would disturb a thread that reads another. */
    const char *variable = getenv(LINK_VARIABLE);
    if (variable && strcmp(variable, address) != 0)
        setenv(LINK_VARIABLE, address, true);
    absence.thread = NULL;
    findings_send_again();
}

static void set_active(bool active)
{
    link_send(agent, (struct control_message){CONTROL_ACTIVE, .value = active}, -1);
}

/* Waits to be killed, so that a script around this program does not go on. The agent answers only if this process is a
 * rank's child, which then ends alone. */
static void abort_through_agent(int status, const char *why)
{
    await_rejoin();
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
    await_rejoin();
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
