/* The policy for a job's end. A rank may run several MPI programs in turn; the k-th of every rank form round k. */
#include "job/verdict.h"

#include "base/memory.h"
#include "job/job.h"

#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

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

/* Every death of a rank comes here, and ends the job. */
PRINTF_LIKE(4)
static void on_death(struct verdict *verdict, const struct verdict_rank *rank, int status, const char *format, ...)
{
    char text[DIAGNOSTIC_MAX];
    size_t length = name_rank(verdict, rank, " ", text);
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text + length, sizeof text - length, format, arguments);
    va_end(arguments);
    if (verdict->fatal)
        return;
    verdict_fail(verdict, status, duplicate_text(text));
    verdict->culprit = rank;
}

static void on_vanished(struct verdict *verdict, const struct verdict_rank *rank)
{
    on_death(verdict, rank, 1, "ran an MPI program that crashed or ended without calling MPI_Finalize");
}

/* With sessions, a rank that no communicator has need never start MPI. */
static void check_needed(struct verdict *verdict, const struct verdict_rank *rank)
{
    if (rank->has_exited && rank->round < rank->needed_round)
        on_death(verdict, rank, rank->status ? rank->status : 1,
                 "exited without calling MPI_Init%s, while other ranks share a communicator with it and would wait for "
                 "it forever",
                 rank->round ? " in a further program" : "");
}

void verdict_on_active(struct verdict *verdict, struct verdict_rank *rank, int round)
{
    if (round && rank->active && rank->round != round)
        on_vanished(verdict, rank);
    verdict->active_count += (round != 0) - rank->active;
    rank->active = round;
    rank->round = round ? round : rank->round;
    verdict->furthest_round = (int)max64(verdict->furthest_round, round);
}

void verdict_on_disconnect(struct verdict *verdict, struct verdict_rank *rank)
{
    if (rank->active)
        on_death(verdict, rank, 1, "has died, exited without MPI_Finalize, or lost its connection");
    verdict_on_active(verdict, rank, 0);
}

static void on_exited(struct verdict *verdict, struct verdict_rank *rank, int status)
{
    rank->status = status;
    if (rank->active) {
        on_death(verdict, rank, status ? status : 1, "exited with status %d without calling MPI_Finalize", status);
    } else if (status && !verdict->outlasts_failures && rank->round < max64(verdict->furthest_round, 1)) {
        on_death(verdict, rank, status, "exited with status %d", status);
    } else if (status && !verdict->status && !verdict->fatal) {
        /* Nobody waits for it any more, and the others may still be writing their results. */
        char name[DIAGNOSTIC_MAX];
        name_rank(verdict, rank, " ", name);
        verdict->status = status;
        verdict->culprit = rank;
        verdict->message =
            format_text("%sexited with status %d%s", name, status, rank->round ? " after MPI_Finalize" : "");
    }
    rank->has_exited = true;
    check_needed(verdict, rank);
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

static void on_signaled(struct verdict *verdict, const struct verdict_rank *rank, int signal)
{
    if (signal == verdict->interrupt)
        verdict_fail(verdict, 128 + signal,
                     format_text("the job was ended by signal %d (%s) to mpiexec", signal, strsignal(signal)));
    else
        on_death(verdict, rank, 128 + signal, "was killed by signal %d (%s)%s", signal, strsignal(signal),
                 advice_on(signal));
}

static void add_backtrace(struct verdict *verdict, const struct control_message *backtrace)
{
    char *advice = strstr(verdict->message, FOR_A_BACKTRACE);
    if (advice)
        *advice = '\0';
    append_text(&verdict->message, "%.*s", (int)backtrace->length, backtrace->bytes);
    verdict->culprit = NULL;
}

static void on_abort(struct verdict *verdict, const struct verdict_rank *rank, const struct control_message *abort)
{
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
        on_vanished(verdict, rank);
        break;
    case CONTROL_ABORT:
        on_abort(verdict, rank, message);
        break;
    case CONTROL_SPAWN_FAILED: /* that job has printed why; parents that depend on it find out through MPI */
        if (!verdict->status && !verdict->fatal)
            verdict->status = message->value;
        break;
    case CONTROL_BACKTRACE:
        if (rank == verdict->culprit)
            add_backtrace(verdict, message);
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
