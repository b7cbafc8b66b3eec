/* The policy for a job's end: which event ends the job, with which status, and the one message that says why.
 * mpiexec's root, a group's leader and members, and the failure detectors under PMI each keep a verdict, tell it what
 * happens to the ranks that they watch, and end the job once it is fatal. It owns no socket and no timer. */
#pragma once

#include "base/diagnostic.h"
#include "net/control.h"

#include <signal.h>

/* A watched rank. The caller owns it, and sets the first three members, by which messages name it. */
struct verdict_rank {
    int rank;         /* -1 for a group's leader, as a member sees it */
    int pid;          /* in a group */
    const char *host; /* null to leave the rank unnamed, in a message for job_abort */

    int round;        /* the last one that it took part in; 0 for none */
    int needed_round; /* the last one in which another rank counts on it */
    int told_round;   /* the last one for which `on_death` has been called */
    int status;
    bool active, has_exited;
    bool is_dead; /* it has been named, and how it ends says nothing more */
    bool is_condemned;
};

/* The caller sets the first five members, if they apply, and frees `message`. */
struct verdict {
    bool is_of_mpiexec;
    bool outlasts_failures; /* a status other than 0 is by itself no reason to end the others */
    const char *group;      /* its name */
    int interrupt;          /* the signal with which the user has asked the job to end, or 0 */
    /* If it is set, the job outlasts deaths. Unless `round` is 0, that round's ranks are to be told that this one has
     * ended: `why` continues a sentence about it, or is null if it had finalized. A `line` is for the user. */
    void (*on_death)(const struct verdict_rank *rank, int round, const char *why, const char *line);

    int status;
    char *message; /* null if there is nothing to say */
    bool fatal;    /* the remaining ranks must be ended; nothing changes the status after that */

    const struct verdict_rank *culprit; /* whose death the message tells of */

    int survivors;    /* ranks that have exited and not failed */
    bool has_heirs;   /* a spawned job with such ranks has ended since the last death */
    int death_status; /* the job's, if there are none */

    int active_count;    /* the ranks that have MPI in use */
    int furthest_round;  /* the most MPI programs that any rank has started */
    bool may_hide_cause; /* a rank has aborted, perhaps because of a lost host that has yet to be reported */
};

/* Whether, with this signal, the user asks the job to end. */
static inline bool signal_interrupts(int signal)
{
    return signal == SIGHUP || signal == SIGINT || signal == SIGQUIT || signal == SIGTERM;
}

/* Takes a CONTROL_ACTIVE, _NEEDED, _ABORT, _VANISHED, _SPAWN_FAILED, _BACKTRACE, _EXITED or _SIGNALED, and ignores
 * other kinds. */
void verdict_on_message(struct verdict *verdict, struct verdict_rank *rank, const struct control_message *message);

/* As a CONTROL_ACTIVE: the rank uses MPI in this round or, with 0, has finalized. */
void verdict_on_active(struct verdict *verdict, struct verdict_rank *rank, int round);

/* The connection to the rank has closed or timed out, and nobody knows its exit status. */
void verdict_on_disconnect(struct verdict *verdict, struct verdict_rank *rank);

/* With `on_death`: the rank has gone with its host. */
void verdict_on_lost(struct verdict *verdict, struct verdict_rank *rank);

/* With `on_death`: an abort that spares other ranks is to end this one. True if the caller is to have it killed. */
bool verdict_condemn(struct verdict *verdict, struct verdict_rank *rank, int status, const char *why);

/* Once all ranks have ended: a job that nobody has survived has failed. */
void verdict_conclude(struct verdict *verdict);

/* Takes a CONTROL_FAILED or _LOST, and ignores other kinds. */
void verdict_on_host_message(struct verdict *verdict, const char *host, const struct control_message *message);

/* Ends the job for another reason, or on another process's verdict. Takes over `message`, which may be null. */
void verdict_fail(struct verdict *verdict, int status, char *message);

/* Writes the message for a CONTROL_ABORT. It allocates nothing, as the cause may be that memory has run out. */
void verdict_describe_abort(const struct verdict *verdict, const struct verdict_rank *rank,
                            const struct control_message *abort, char text[static DIAGNOSTIC_MAX]);
