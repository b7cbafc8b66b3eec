/* A rank's end of job/checkpoint_steps.h. */
#include "job/checkpoint.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/reason.h"
#include "base/settings.h"
#include "job/checkpoint_steps.h"
#include "job/link.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { BARRIER_NAP = 200 * MICROSECOND }; /* a few round trips of a network */

static struct {
    atomic_int socket; /* A fork reads it without the lock. */
    int pipe;
    bool is_called_off;
    enum readiness worst;
    char reason[256];
    int32_t *companions;
    size_t companion_count;
} saving = {.socket = -1, .pipe = -1};

static __attribute__((format(printf, 2, 0))) enum readiness keep_reason(enum readiness readiness, const char *format,
                                                                        va_list arguments)
{
    if (readiness > saving.worst) {
        saving.worst = readiness;
        (void)vsnprintf(saving.reason, sizeof saving.reason, format, arguments);
    }
    return readiness;
}

enum readiness checkpoint_put_off(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    enum readiness readiness = keep_reason(NOT_JUST_NOW, format, arguments);
    va_end(arguments);
    return readiness;
}

enum readiness checkpoint_refuse(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    enum readiness readiness = keep_reason(REFUSED, format, arguments);
    va_end(arguments);
    return readiness;
}

int checkpoint_open_socket(void)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return -1;
    job_offer_checkpoints(ends[1]);
    close(ends[1]);
    saving.socket = ends[0];
    return ends[0];
}

/* The agent is to see the end even if a fork of this process has the socket too. */
void checkpoint_close_socket(void)
{
    int socket = atomic_exchange(&saving.socket, -1);
    shutdown(socket, SHUT_RDWR);
    close(socket);
}

void checkpoint_forget_socket(void)
{
    if (saving.socket >= 0)
        close(atomic_exchange(&saving.socket, -1));
}

/* A null `limit` is none. */
static bool has_message(const struct timespec *limit)
{
    return ppoll(&(struct pollfd){saving.socket, POLLIN, 0}, 1, limit, NULL) > 0;
}

enum checkpoint_call checkpoint_take_call(void)
{
    struct control_buffer buffer;
    if (!has_message(&(struct timespec){0}))
        return CALL_NONE;
    saving.pipe = -1;
    if (!link_receive(saving.socket, &buffer, &saving.pipe) && errno != EMFILE)
        return CALL_HUNG_UP;
    if (buffer.message.kind != CONTROL_HOLD) /* late news of a checkpoint that is over */
        return CALL_NONE;
    saving.is_called_off = false;
    saving.worst = READY;
    (void)snprintf(saving.reason, sizeof saving.reason, "is busy");
    if (saving.pipe < 0)
        checkpoint_refuse("has no descriptor to spare; raise ulimit -n");
    return CALL_HOLD;
}

static enum checkpoint_vote read_outcome(void)
{
    struct control_buffer buffer;
    if (!link_receive(saving.socket, &buffer, NULL))
        die("the agent of mpiexec on this host has gone");
    job_check_intact(buffer.message.kind == CONTROL_OUTCOME);
    saving.is_called_off = buffer.message.value == VOTE_BROKEN;
    return (enum checkpoint_vote)buffer.message.value;
}

static bool pass_barrier(enum checkpoint_vote vote, const char *reason, bool (*meanwhile)(void))
{
    link_send(saving.socket, (struct control_message){CONTROL_VOTE, 0, (int)vote, reason, .length = strlen(reason)},
              -1);
    while (!has_message(meanwhile ? &(struct timespec){0, meanwhile() ? 0 : BARRIER_NAP} : NULL))
        continue;
    return read_outcome() == VOTE_YES;
}

bool checkpoint_vote(enum readiness readiness)
{
    static const enum checkpoint_vote votes[] = {[READY] = VOTE_YES, [NOT_JUST_NOW] = VOTE_LATER, [REFUSED] = VOTE_NO};
    enum checkpoint_vote vote = votes[max64(readiness, saving.worst)];
    return pass_barrier(vote, vote == VOTE_YES ? "" : saving.reason, NULL);
}

bool checkpoint_barrier(bool vote, bool (*meanwhile)(void))
{
    return !checkpoint_is_called_off() && pass_barrier(vote ? VOTE_YES : VOTE_LATER, "", meanwhile);
}

/* Inside a barrier, the outcome must be left for that to read. */
bool checkpoint_is_called_off(void)
{
    char header[CONTROL_HEADER_BYTES];
    struct control_message message;
    if (saving.is_called_off)
        return true;
    ssize_t length = recv(saving.socket, header, sizeof header, MSG_PEEK | MSG_DONTWAIT);
    if (length == 0)
        read_outcome();
    return length > 0 && control_parse(header, (size_t)length, CONTROL_BYTES_LIMIT, &message) == PARSE_DONE &&
           message.value == VOTE_BROKEN;
}

void checkpoint_keep_with(int rank)
{
    for (size_t i = 0; i < saving.companion_count; i++)
        if (saving.companions[i] == rank)
            return;
    saving.companions = reallocate(saving.companions, saving.companion_count + 1, sizeof *saving.companions);
    saving.companions[saving.companion_count++] = rank;
}

static void let_go(void)
{
    if (saving.pipe >= 0)
        close(saving.pipe);
    free(saving.companions);
    saving.companions = NULL;
    saving.companion_count = 0;
    saving.pipe = -1;
    saving.is_called_off = false;
}

static void report_parked(void)
{
    size_t bytes = saving.companion_count * sizeof *saving.companions, sent = 0;
    do {
        size_t length = (size_t)min64((int64_t)(bytes - sent), CONTROL_BYTES_LIMIT);
        const char *part = length ? (const char *)saving.companions + sent : "";
        link_send(saving.socket, (struct control_message){CONTROL_PARKED, .bytes = part, .length = length}, -1);
        sent += length;
    } while (sent < bytes);
}

/* Byte by byte, since the agent may have written the next. */
static void read_record(char *record, size_t room)
{
    for (size_t length = 0; length == 0 || record[length - 1]; length++)
        if (length == room || TEMP_FAILURE_RETRY(read(saving.pipe, &record[length], 1)) != 1)
            _exit(EXIT_FAILURE); /* The agent has gone. */
}

static _Atomic pid_t puts_off_termination; /* the process that does, or 0 */
static atomic_bool was_terminated;

/* The program's threads run meanwhile, and may set a handler of their own at any moment. */
static bool replace_termination(void (*expected)(int), void (*handler)(int))
{
    struct sigaction found;
    if (sigaction(SIGTERM, NULL, &found) != 0 || found.sa_handler != expected)
        return false;
    sigaction(SIGTERM, &(struct sigaction){.sa_handler = handler, .sa_flags = SA_RESTART}, &found);
    if (found.sa_handler != expected)
        sigaction(SIGTERM, &found, NULL);
    return found.sa_handler == expected;
}

/* A fork may inherit this, and a program may put it back later as the default that it had found. */
static void note_termination(int signal)
{
    was_terminated = true;
    if (puts_off_termination != getpid() && replace_termination(note_termination, SIG_DFL))
        kill(getpid(), signal);
}

/* A scheduler's SIGTERM may be pending in the image, and would end every restart from it. */
static void put_off_termination(void)
{
    was_terminated = false;
    puts_off_termination = getpid();
    replace_termination(SIG_DFL, note_termination);
}

static void allow_termination(bool is_restart)
{
    bool has_discarded = is_restart && replace_termination(note_termination, SIG_IGN);
    replace_termination(has_discarded ? SIG_IGN : note_termination, SIG_DFL);
    puts_off_termination = 0;
    if (was_terminated && !is_restart)
        kill(getpid(), SIGTERM);
}

bool checkpoint_park(void (*obey)(const char *order))
{
    put_off_termination();
    job_suspend();
    report_parked();
    checkpoint_close_socket();
    char record[2 * PATH_MAX];
    for (read_record(record, sizeof record); *record == '!' || *record == '='; read_record(record, sizeof record))
        (*record == '!' ? obey : settings_assign)(record + 1);
    let_go();
    bool is_restart = job_change_agent(record);
    allow_termination(is_restart);
    return is_restart;
}

void checkpoint_finish(void)
{
    let_go();
    link_send(saving.socket, (struct control_message){.kind = CONTROL_RESUMED}, -1);
}
