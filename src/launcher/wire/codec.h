/* The protocol between the nodes of the tree, on buffers. Each side sends a greeting, and then messages. */
#pragma once

#include "base/compiler.h"

struct evbuffer;

/* Raise the number when a message or a launch changes. */
#define WIRE_VERSION_TEXT TUTTI_VERSION " protocol 6"

enum control_kind {
    /* Away from the root, to the message's host. */
    CONTROL_LAUNCH,       /* bytes: a launch */
    CONTROL_START,        /* every host is ready, so the ranks are to start; value: whether they are held */
    CONTROL_RELEASE,      /* ranks that were held in MPI_Init for a debugger may go on */
    CONTROL_INPUT,        /* bytes for the rank that reads, or none at the end; one message is under way at a time */
    CONTROL_OUTPUT_TAKEN, /* value: how many bytes have left the root, which is the agent's credit for more */
    CONTROL_SIGNAL,       /* value: the signal for every rank */
    CONTROL_KILL,
    CONTROL_DETACH,         /* the job has ended well, so detached processes may live on; asks for another CONTROL_DONE */
    CONTROL_SWEEP,          /* asks for all that the ranks have said so far, and then a CONTROL_SWEPT */
    CONTROL_CENSUS,         /* asks for a CONTROL_USAGE of each rank */
    CONTROL_LIVENESS_PROBE, /* asks for a CONTROL_PRESENT */
    CONTROL_NAME_ANSWER,    /* for the rank; value: whether it succeeded; bytes: the port */

    /* Either way. value: the round. */
    CONTROL_CARD_WANTED, /* goes toward the rank's host, until it meets a node that has the card or waits for it */
    CONTROL_CARD,        /* bytes: the card, or none if the rank has ended without one */

    CONTROL_BEAT, /* to the next node, which drops it */

    /* To the root, about a rank. */
    CONTROL_INPUT_TAKEN,
    CONTROL_NAME,         /* value: a name_verb; bytes: the service, a zero, and the port */
    CONTROL_OUTPUT,       /* value: descriptor 1 or 2 */
    CONTROL_ACTIVE,       /* the rank uses MPI; value: in the how-manieth program that it has run */
    CONTROL_NEEDED,       /* another rank counts on it to use MPI; value: the round */
    CONTROL_WAIT_REPORT,  /* value: the round; bytes: a struct wait_report */
    CONTROL_CALL_PROFILE, /* bytes: a struct call_profile */
    CONTROL_RANK_PROFILE, /* bytes: a struct rank_profile */
    CONTROL_USAGE,        /* bytes: a struct usage */
    CONTROL_INACTIVE,     /* it has finalized */
    CONTROL_VANISHED,     /* its MPI program ended while active, and the script around that goes on */
    CONTROL_ABORT,      /* value: the code; bytes: why */
    CONTROL_SPAWN_FAILED, /* value: the status of a job that it has spawned */
    CONTROL_EXITED,       /* value: the status */
    CONTROL_SIGNALED,     /* value: the signal that killed it */

    /* To the root, about a host. */
    CONTROL_LOG,      /* bytes: a line for the user; value: its level */
    CONTROL_UNREACHED, /* a relay could not start it; value: the end of the hosts that were to follow; bytes: why */
    CONTROL_READY,     /* the programs and directories are there */
    CONTROL_PROCESSES, /* the ranks have started; bytes: see mpir.c */
    CONTROL_SWEPT,     /* value: whether a rank of the host is under a debugger */
    CONTROL_PRESENT,   /* value: how many of its ranks a signal has stopped; rank: the first of them */
    CONTROL_STOPPED,   /* answers a SIGSTOP */
    CONTROL_LEFTOVER,  /* bytes: a process that its ranks have left behind; value: a leftover_news */
    CONTROL_FAILED,    /* the agent gives up; value: the status; bytes: why */
    CONTROL_LOST,      /* bytes: why, for the first of the hosts that are lost together */
    CONTROL_DONE,      /* all output is sent, and the agent stays for its cards; value: whether processes are left */
};

/* A note is shown if the job's verbosity is at least its level. */
enum { LOG_ALWAYS, LOG_STEP, LOG_DETAIL };

enum { EVERY_HOST = -1 };

struct control_message {
    enum control_kind kind;
    int rank, value;
    const char *bytes;
    size_t length;
    int host;
};

enum parse_result { PARSE_MORE, PARSE_DONE, PARSE_WRONG };

void greeting_put(struct evbuffer *output);

/* Drops whatever comes before the greeting, such as the chatter of a login shell. Wrong means another version. */
enum parse_result greeting_take(struct evbuffer *input);

/* After a wrong greeting: the version that it names, as far as that has arrived. The caller frees it. */
char *greeting_version(struct evbuffer *input);

void control_put(struct evbuffer *output, const struct control_message *message);

/* The message's bytes lie in `input`, until control_drop. */
enum parse_result control_peek(struct evbuffer *input, struct control_message *message);
void control_drop(struct evbuffer *input, const struct control_message *message);
