/* How a job ends. A rank may run several MPI programs in turn; the k-th of every rank form round k. */
#include "job/verdict.h"

#include "base/memory.h"
#include "job/job.h"

#include <signal.h>
#include <string.h>

struct rank_record {
    const char *host;
    int round;        /* the last one that it took part in; 0 for none */
    int needed_round; /* the last one in which another rank counts on it */
    int status;
    bool active, has_exited;
};

void verdict_init(struct verdict *verdict, int size)
{
    *verdict = (struct verdict){.ranks = allocate_zeroed((size_t)size, sizeof *verdict->ranks)};
}

void verdict_free(struct verdict *verdict)
{
    free(verdict->ranks);
    free(verdict->message);
}

void verdict_fail(struct verdict *verdict, int status, char *message)
{
    if (verdict->fatal) {
        free(message);
        return;
    }
    free(verdict->message);
    verdict->status = status;
    verdict->message = message;
    verdict->fatal = true;
}

/* Frees `deed`. */
static char *about(const struct verdict *verdict, int rank, char *deed)
{
    char *message = format_text("rank %d on %s %s", rank, verdict->ranks[rank].host, deed);
    free(deed);
    return message;
}

static void blame(struct verdict *verdict, int rank, int status, char *deed)
{
    verdict_fail(verdict, status, about(verdict, rank, deed));
}

static void hear_vanished(struct verdict *verdict, int rank)
{
    blame(verdict, rank, 1, format_text("ran an MPI program that crashed or ended without calling MPI_Finalize"));
}

/* With sessions, a rank that no communicator has need never start MPI. */
static void check_attendance(struct verdict *verdict, int rank)
{
    const struct rank_record *record = &verdict->ranks[rank];
    if (record->has_exited && record->round < record->needed_round)
        blame(verdict, rank, record->status ? record->status : 1,
              format_text("exited without calling MPI_Init%s, while other ranks share a communicator with it and would "
                          "wait for it forever",
                          record->round ? " in a further program" : ""));
}

static void hear_active(struct verdict *verdict, int rank, int round)
{
    struct rank_record *record = &verdict->ranks[rank];
    if (record->active && record->round != round)
        hear_vanished(verdict, rank);
    record->active = true;
    record->round = round;
    verdict->furthest_round = (int)max64(verdict->furthest_round, round);
}

static void hear_exit(struct verdict *verdict, int rank, int status)
{
    struct rank_record *record = &verdict->ranks[rank];
    record->status = status;
    if (record->active) {
        blame(verdict, rank, status ? status : 1,
              format_text("exited with status %d without calling MPI_Finalize", status));
    } else if (status && record->round < max64(verdict->furthest_round, 1)) {
        blame(verdict, rank, status, format_text("exited with status %d", status));
    } else if (status && !verdict->status) {
        /* Nobody waits for it any more, and the others may still be writing their results. */
        verdict->status = status;
        verdict->message = about(verdict, rank, format_text("exited with status %d after MPI_Finalize", status));
    }
    record->has_exited = true;
    check_attendance(verdict, rank);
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

static void hear_signal(struct verdict *verdict, int rank, int signal)
{
    if (signal == verdict->interrupt)
        verdict_fail(verdict, 128 + signal,
                     format_text("the job was ended by signal %d (%s) to mpiexec", signal, strsignal(signal)));
    else
        blame(verdict, rank, 128 + signal,
              format_text("was killed by signal %d (%s)%s", signal, strsignal(signal), advice_on(signal)));
}

/* Hosts behind a cut end their own ranks, and a peer may notice that before the remote command gives up. */
static void hear_loss(struct verdict *verdict, const struct control_message *message)
{
    if (verdict->may_be_echo)
        append_text(&verdict->message, "\nThe cause may be this: %.*s", (int)message->length, message->bytes);
    else
        verdict_fail(verdict, 1, format_text("%.*s", (int)message->length, message->bytes));
    verdict->may_be_echo = false;
}

void verdict_on_message(struct verdict *verdict, const char *host, const struct control_message *message)
{
    if (message->kind == CONTROL_LOST)
        hear_loss(verdict, message);
    if (verdict->fatal)
        return;
    int rank = message->rank;
    if (message->kind == CONTROL_FAILED) {
        verdict_fail(verdict, message->value, format_text("on %s: %.*s", host, (int)message->length, message->bytes));
        return;
    }
    verdict->ranks[rank].host = host;
    switch (message->kind) {
    case CONTROL_ACTIVE:
        if (message->value)
            hear_active(verdict, rank, message->value);
        else
            verdict->ranks[rank].active = false;
        break;
    case CONTROL_NEEDED:
        verdict->ranks[rank].needed_round = (int)max64(verdict->ranks[rank].needed_round, message->value);
        check_attendance(verdict, rank);
        break;
    case CONTROL_VANISHED:
        hear_vanished(verdict, rank);
        break;
    case CONTROL_ABORT:
        blame(verdict, rank, job_exit_status(message->value),
              format_text("ended the job: %.*s", (int)message->length, message->bytes));
        verdict->may_be_echo = true;
        break;
    case CONTROL_SPAWN_FAILED: /* which has said why; parents that depend on it find out through MPI */
        verdict->status = verdict->status ? verdict->status : message->value;
        break;
    case CONTROL_EXITED:
        hear_exit(verdict, rank, message->value);
        break;
    case CONTROL_SIGNALED:
        hear_signal(verdict, rank, message->value);
        break;
    default:
        break;
    }
}
