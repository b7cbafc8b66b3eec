/* The policy for a job's end. A rank may run several MPI programs in turn; the k-th of every rank form round k. */
#include "job/verdict.h"

#include "base/memory.h"
#include "job/job.h"

#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* Bounds the notices that one exit causes, whatever round a rank claims to be in. */
enum { ROUNDS_APART_MAX = 100 };

void verdict_fail(struct verdict *verdict, int status, char *message)
{
    if (verdict->fatal) {
        free(message);
        return;
    }
    free(verdict->message);
    verdict->status = status;
    verdict->message = message;
    verdict->culprit = NULL;
    verdict->fatal = true;
}

/* Starts a message with the rank's name and the separator, and returns its length so far. */
static size_t name_rank(const struct verdict *verdict, const struct verdict_rank *rank, const char *separator,
                        char text[static DIAGNOSTIC_MAX])
{
    if (verdict->group && rank->rank < 0)
        (void)snprintf(text, DIAGNOSTIC_MAX, "the first member of the group '%s'%s", verdict->group, separator);
    else if (verdict->group)
        (void)snprintf(text, DIAGNOSTIC_MAX, "rank %d of the group '%s' (pid %d on %s)%s", rank->rank, verdict->group,
                       rank->pid, rank->host, separator);
    else if (rank->host)
        (void)snprintf(text, DIAGNOSTIC_MAX, "rank %d on %s%s", rank->rank, rank->host, separator);
    else
        *text = '\0';
    return strlen(text);
}

void verdict_describe_abort(const struct verdict *verdict, const struct verdict_rank *rank,
                            const struct control_message *abort, char text[static DIAGNOSTIC_MAX])
{
    size_t length = name_rank(verdict, rank, verdict->is_of_mpiexec ? " ended the job: " : ": ", text);
    (void)snprintf(text + length, DIAGNOSTIC_MAX - length, "%.*s", (int)abort->length, abort->bytes);
}

static bool outlasts_deaths(const struct verdict *verdict)
{
    return verdict->on_death && !verdict->fatal && !verdict->interrupt;
}

/* A round hears of each rank once. */
static void tell(const struct verdict *verdict, struct verdict_rank *rank, int round, const char *why)
{
    if (round <= rank->told_round || !verdict->on_death || verdict->fatal)
        return;
    rank->told_round = round;
    verdict->on_death(rank, round, why, NULL);
}

static void name_dead(struct verdict *verdict, struct verdict_rank *rank, int status, const char *line)
{
    if (rank->is_dead)
        return;
    rank->is_dead = true;
    verdict->has_heirs = false;
    verdict->survivors -= rank->has_exited;
    verdict->death_status = verdict->death_status ? verdict->death_status : status;
    if (verdict->culprit == rank) { /* Its exit had seemed to concern no other rank. */
        free(verdict->message);
        verdict->message = NULL;
        verdict->culprit = NULL;
        verdict->status = 0;
    }
    verdict->on_death(rank, 0, NULL, line);
}

/* Every death of a rank comes here. It is a failure in the latest round that the rank has started but not finalized, or
 * is absent from. */
PRINTF_LIKE(4)
static void on_death(struct verdict *verdict, struct verdict_rank *rank, int status, const char *format, ...)
{
    char text[DIAGNOSTIC_MAX];
    size_t length = name_rank(verdict, rank, " ", text);
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text + length, sizeof text - length, format, arguments);
    va_end(arguments);
    if (outlasts_deaths(verdict)) {
        const char *why = rank->is_condemned ? "was ended by an abort" : text + length;
        tell(verdict, rank, rank->round ? rank->round : 1, rank->active || !rank->round ? why : NULL);
        name_dead(verdict, rank, status, text);
    } else if (!verdict->fatal && !(rank->is_dead && verdict->on_death)) {
        verdict_fail(verdict, status, duplicate_text(text));
        verdict->culprit = rank;
    }
}

static void on_vanished(struct verdict *verdict, struct verdict_rank *rank)
{
    on_death(verdict, rank, 1, "ran an MPI program that crashed or ended without calling MPI_Finalize");
}

/* The script around it goes on. The news may come after that of the script's next program. */
static void on_program_ended(struct verdict *verdict, struct verdict_rank *rank, int round)
{
    if (verdict->on_death && round > rank->round) /* It has not got far enough to say that it is active. */
        verdict_on_active(verdict, rank, round);
    if (!verdict->on_death || (round == rank->round && rank->active))
        on_vanished(verdict, rank);
    else
        tell(verdict, rank, round, NULL);
    if (verdict->on_death && round == rank->round)
        verdict_on_active(verdict, rank, 0);
}

/* The others have gone on to that round in a checkpoint. It is the same death, so the user hears of it once. */
static void on_round_missed(struct verdict *verdict, struct verdict_rank *rank, const struct control_message *news)
{
    if (news->value <= rank->round)
        return;
    on_program_ended(verdict, rank, news->value - 1);
    rank->round = news->value;
    char *why = format_text("%.*s", (int)news->length, news->bytes);
    tell(verdict, rank, rank->round, why);
    free(why);
}

/* With sessions, a rank that no communicator has need never start MPI. But where the job outlasts deaths, nobody can
 * be relied on to count on it. */
static void check_needed(struct verdict *verdict, struct verdict_rank *rank)
{
    const char *which = rank->round ? " in a further program" : "";
    int status = rank->status ? rank->status : 1;
    if (rank->has_exited && outlasts_deaths(verdict)) {
        if (rank->round < verdict->furthest_round)
            on_death(verdict, rank, status, "exited with status %d without calling MPI_Init%s", rank->status, which);
        rank->told_round = (int)max64(rank->told_round, verdict->furthest_round - ROUNDS_APART_MAX);
        while (rank->told_round < verdict->furthest_round)
            tell(verdict, rank, rank->told_round + 1, "has ended without calling MPI_Init");
    } else if (rank->has_exited && rank->round < rank->needed_round) {
        on_death(verdict, rank, status,
                 "exited without calling MPI_Init%s, while other ranks share a communicator with it and would wait for "
                 "it forever",
                 which);
    }
}

void verdict_on_active(struct verdict *verdict, struct verdict_rank *rank, int round)
{
    if (round && rank->active && rank->round != round)
        on_vanished(verdict, rank);
    rank->is_dead &= round <= rank->round || rank->is_condemned;
    verdict->active_count += (round != 0) - rank->active;
    rank->active = round;
    rank->round = round ? round : rank->round;
    verdict->furthest_round = (int)max64(verdict->furthest_round, round);
}

static void on_gone(struct verdict *verdict, struct verdict_rank *rank)
{
    tell(verdict, rank, rank->round, NULL);
    if (outlasts_deaths(verdict))
        verdict_on_active(verdict, rank, 0);
    verdict->survivors += !rank->is_dead && !rank->has_exited;
    rank->has_exited = true;
    check_needed(verdict, rank);
}

void verdict_on_disconnect(struct verdict *verdict, struct verdict_rank *rank)
{
    if (rank->active)
        on_death(verdict, rank, 1, "has died, exited without MPI_Finalize, or lost its connection");
    verdict_on_active(verdict, rank, 0);
    if (outlasts_deaths(verdict) && rank->round)
        on_gone(verdict, rank);
}

void verdict_on_lost(struct verdict *verdict, struct verdict_rank *rank)
{
    if (rank->has_exited)
        return;
    on_death(verdict, rank, 1, "was lost with its host");
    on_gone(verdict, rank);
}

static void on_exited(struct verdict *verdict, struct verdict_rank *rank, int status)
{
    rank->status = status;
    bool is_a_failure = status && !rank->is_dead;
    if (rank->active) {
        on_death(verdict, rank, status ? status : 1, "exited with status %d without calling MPI_Finalize", status);
    } else if (is_a_failure && !verdict->outlasts_failures && !outlasts_deaths(verdict) &&
               rank->round < max64(verdict->furthest_round, 1)) {
        on_death(verdict, rank, status, "exited with status %d", status);
    } else if (is_a_failure && !verdict->status && !verdict->fatal) {
        /* Nobody waits for it any more, and the others may still be writing their results. */
        char name[DIAGNOSTIC_MAX];
        name_rank(verdict, rank, " ", name);
        verdict->status = status;
        verdict->culprit = rank;
        verdict->message =
            format_text("%sexited with status %d%s", name, status, rank->round ? " after MPI_Finalize" : "");
    }
    on_gone(verdict, rank);
}

bool verdict_condemn(struct verdict *verdict, struct verdict_rank *rank, int status, const char *why)
{
    if (rank->has_exited || rank->is_condemned)
        return false;
    char text[DIAGNOSTIC_MAX];
    size_t length = name_rank(verdict, rank, " ", text);
    (void)snprintf(text + length, sizeof text - length, "%s", why);
    if (!outlasts_deaths(verdict)) { /* as after an interrupt; the caller of the abort still waits to be killed */
        verdict_fail(verdict, status, duplicate_text(text));
        return false;
    }
    rank->is_condemned = true;
    name_dead(verdict, rank, status, text);
    verdict->death_status = status;
    if (verdict->outlasts_failures && !verdict->status)
        verdict->status = status;
    return true;
}

void verdict_conclude(struct verdict *verdict)
{
    if (!verdict->survivors && !verdict->has_heirs && !verdict->status && verdict->death_status)
        verdict_fail(verdict, verdict->death_status, duplicate_text("no rank has survived"));
}

#define FOR_A_BACKTRACE \
    "; for a backtrace, run it as: mpiexec ... gdb -batch -ex run -ex 'thread apply all bt' --args PROGRAM"

static const char *advice_on(int signal)
{
    switch (signal) {
    case SIGKILL:
        return "; if nobody sent it, the host ran out of memory";
    case SIGXFSZ:
        return "; check ulimit -f";
    case SIGXCPU:
        return "; check ulimit -t";
    case SIGBUS:
        return ", as when a mapped file lies in a /dev/shm or on a disk that is full" FOR_A_BACKTRACE;
    case SIGSEGV:
    case SIGABRT:
    case SIGFPE:
    case SIGILL:
        return FOR_A_BACKTRACE;
    default:
        return "";
    }
}

static void on_signaled(struct verdict *verdict, struct verdict_rank *rank, int signal)
{
    if (signal == verdict->interrupt)
        verdict_fail(verdict, 128 + signal,
                     format_text("the job was ended by signal %d (%s) to mpiexec", signal, strsignal(signal)));
    else
        on_death(verdict, rank, 128 + signal, "was killed by signal %d (%s)%s", signal, strsignal(signal),
                 advice_on(signal));
    on_gone(verdict, rank);
}

static void add_backtrace(struct verdict *verdict, const struct control_message *backtrace)
{
    char *advice = strstr(verdict->message, FOR_A_BACKTRACE);
    if (advice)
        *advice = '\0';
    append_text(&verdict->message, "%.*s", (int)backtrace->length, backtrace->bytes);
    verdict->culprit = NULL;
}

/* An agent sends one, at the job's end. */
static void show_backtrace(const struct verdict *verdict, const struct verdict_rank *rank,
                           const struct control_message *backtrace)
{
    char *line =
        format_text("the first crash on %s was here:%.*s", rank->host, (int)backtrace->length, backtrace->bytes);
    verdict->on_death(rank, 0, NULL, line);
    free(line);
}

static void on_abort(struct verdict *verdict, const struct verdict_rank *rank, const struct control_message *abort)
{
    if (rank->is_condemned) /* Its error may come from the end of the others. */
        return;
    char text[DIAGNOSTIC_MAX];
    verdict_describe_abort(verdict, rank, abort, text);
    verdict->may_hide_cause |= !verdict->fatal;
    verdict_fail(verdict, job_exit_status(abort->value), duplicate_text(text));
}

void verdict_on_message(struct verdict *verdict, struct verdict_rank *rank, const struct control_message *message)
{
    switch (message->kind) {
    case CONTROL_ACTIVE:
        verdict_on_active(verdict, rank, message->value);
        break;
    case CONTROL_NEEDED:
        rank->needed_round = (int)max64(rank->needed_round, message->value);
        check_needed(verdict, rank);
        break;
    case CONTROL_VANISHED:
        if (message->length)
            on_round_missed(verdict, rank, message);
        else
            on_program_ended(verdict, rank, message->value);
        break;
    case CONTROL_ABORT:
        on_abort(verdict, rank, message);
        break;
    case CONTROL_SPAWN_FAILED: /* that job has printed why; parents that depend on it find out through MPI */
        if (!verdict->status && !verdict->fatal)
            verdict->status = message->value;
        verdict->has_heirs |= !message->value;
        break;
    case CONTROL_BACKTRACE:
        if (rank == verdict->culprit)
            add_backtrace(verdict, message);
        else if (rank->is_dead && verdict->on_death)
            show_backtrace(verdict, rank, message);
        break;
    case CONTROL_EXITED:
        on_exited(verdict, rank, message->value);
        break;
    case CONTROL_SIGNALED:
        on_signaled(verdict, rank, message->value);
        break;
    default:
        break;
    }
}

/* A host that is cut off ends its own ranks, and a peer may abort over that before the host is known to be lost. */
void verdict_on_host_message(struct verdict *verdict, const char *host, const struct control_message *message)
{
    int length = (int)message->length;
    if (message->kind == CONTROL_FAILED) {
        verdict_fail(verdict, message->value, format_text("on %s: %.*s", host, length, message->bytes));
    } else if (message->kind == CONTROL_LOST && verdict->may_hide_cause) {
        append_text(&verdict->message, "\nThe cause may be this: %.*s", length, message->bytes);
        verdict->may_hide_cause = false;
    } else if (message->kind == CONTROL_LOST) {
        verdict_fail(verdict, 1, format_text("%.*s", length, message->bytes));
    }
}
