/* Control messages: all that is said about a job, as opposed to its MPI traffic. They pass between a rank and its
 * agent, the nodes of mpiexec's tree, a group's members and its leader, the failure detectors of ranks under another
 * launcher, and a name server and its clients. This file has their kinds and their framing, and owns no socket. */
#pragma once

#include "base/compiler.h"
#include "net/wire_version.h"

/* A round is the count of MPI programs that a rank has started, which is more than 1 if the rank is a script. The agent
 * fills it in when it forwards a rank's message. */
enum control_kind {
    /* Joining. The first keeps its number, so that another version can be recognized. */
    CONTROL_JOIN = 1, /* value: WIRE_VERSION; bytes: a group_request to a leader, or the host to a failure detector */
    CONTROL_WELCOME,  /* bytes: an agent's `struct job`, with the host's segment and in `value` WELCOME_ bits; or a
                         leader's job id */
    CONTROL_OCCUPIED, /* a running process has joined as that rank, so the sender is its child, and alone */
    CONTROL_MAP,      /* asks an agent, which answers with a file of `value` stripes; from a leader, the next stripes */
    CONTROL_SPAWNED,  /* a spawn_request to mpiexec; from there, joins the parent's agent, which names its host */
    CONTROL_SOCKET,   /* carries a stream socket: to an agent, the one on which the rank wants its cards */

    /* Cards. rank: the card's owner; value: the round. */
    CONTROL_CARD_WANTED,  /* goes toward the owner's host, until it meets a node that has the card or waits for it */
    CONTROL_CARD,         /* bytes: the card, or none if its owner has ended without one */
    CONTROL_CARD_COPY,    /* a card to keep for when the group's leader has gone */
    CONTROL_CARDS_COPIED, /* follows the last of those, and is answered by the same */

    /* Published names. */
    CONTROL_NAME,        /* value: a name_verb; bytes: the service, a zero, and the port */
    CONTROL_NAME_ANSWER, /* value: the result; bytes: the port, or the cause of a failure */

    /* Fault tolerance. bytes: a notice. */
    CONTROL_DEATH,     /* for every rank; a rank gets it among its cards */
    CONTROL_CONDEMNED, /* an abort is to end that process; one for EVERY_RANK follows the last */
    CONTROL_WILL,      /* from a spawned root, or with no bytes when it has gone; value: its number at the agent */

    /* Fault tolerance without mpiexec; see bootstrap/survival/. rank: the sender. */
    CONTROL_DIRECTORY, /* from a group's leader; bytes: the next part of it */
    CONTROL_ROSTER,    /* bytes: pairs of a rank and its state */
    CONTROL_CONFIRMED, /* bytes: the digest of a roster */

    /* Checkpoints, between a rank and its agent: see job/checkpoint_steps.h. */
    CONTROL_CHECKPOINT_SOCKET,
    CONTROL_HOLD,
    CONTROL_VOTE,
    CONTROL_OUTCOME,
    CONTROL_PARKED,
    CONTROL_RESUMED,

    /* The timeline: see job/trace_records.h. */
    CONTROL_TRACE_FILE,  /* asks an agent, which answers with the file of its rings */
    CONTROL_TRACE_DRAIN, /* to an agent: a ring is filling */
    CONTROL_TRACE,       /* to the root; bytes: a rank's records; value: whether its program has then ended */
    CONTROL_TRACE_TAKEN, /* value: so many bytes, which is the agent's credit for more */

    /* To the next node only. */
    CONTROL_BEAT,   /* is dropped: it only makes the kernel send something */
    CONTROL_ENDING, /* between failure detectors: the cause of the job's end has been printed */

    /* Away from the root, to the message's host. */
    CONTROL_LAUNCH,         /* bytes: a launch */
    CONTROL_START,          /* every host is ready, so the ranks are to start; value: whether they are held */
    CONTROL_RELEASE,        /* ranks that were held in MPI_Init for a debugger may go on */
    CONTROL_INPUT,          /* bytes for the ranks that read, or none at the end; one message is under way at a time */
    CONTROL_OUTPUT_TAKEN,   /* value: how many bytes have left the root, which is the agent's credit for more */
    CONTROL_SIGNAL,         /* value: the signal for every rank */
    CONTROL_SLOTS_OFFERED,  /* see launcher/wire/slot_route.h */
    CONTROL_KILL,           /* value: whether the ranks are to give their backtraces */
    CONTROL_KILL_RANK,      /* only that one is to end */
    CONTROL_DETACH,         /* the job has ended well, so detached processes may live on; asks for a CONTROL_DONE */
    CONTROL_SWEEP,          /* asks for all that the ranks have said so far, and then a CONTROL_SWEPT */
    CONTROL_CENSUS,         /* asks for a CONTROL_USAGE of each rank */
    CONTROL_LIVENESS_PROBE, /* asks for a CONTROL_PRESENT */
    CONTROL_CLOCK,          /* bytes: a clock_reading */
    CONTROL_RESTORE,        /* value: a restore_step; asks for a CONTROL_READY */
    CONTROL_SAVE_ORDER,     /* see launcher/wire/save_steps.h */

    /* From a rank. */
    CONTROL_ACTIVE,       /* value: the round (or 1) when it starts to use MPI, and 0 once it has finalized; bytes: its
                             protocol, if it runs on an MPI of its own */
    CONTROL_ABORT,        /* value: the status; bytes: why. The answer is the end of the job */
    CONTROL_NEEDED,       /* another rank counts on it to use MPI; value: the round */
    CONTROL_WAIT_REPORT,  /* value: the round; bytes: a wait_report */
    CONTROL_STACK_FRAME,  /* it is crashing; bytes: a stack_frame */
    CONTROL_FINDING,      /* bytes: a sent_finding */
    CONTROL_DETAILS,      /* of the profile; see job/details.h */
    CONTROL_CALL_PROFILE, /* bytes: a call_profile */
    CONTROL_RANK_PROFILE, /* bytes: a rank_profile */

    /* About a rank, from its agent. */
    CONTROL_INPUT_TAKEN,
    CONTROL_OUTPUT,   /* value: descriptor 1 or 2 */
    CONTROL_USAGE,    /* bytes: a usage */
    CONTROL_FENCE,    /* bytes: what the ranks of its host have put by PMI or PMIx; from the root, that of all hosts */
    CONTROL_VANISHED, /* its MPI program ended while active, or at all with fault tolerance, and the script around that
                         goes on; value: the round; bytes: why it misses that one, if it has died in the one before */
    CONTROL_SLOTS,    /* from a job that it has spawned: see launcher/wire/slot_route.h */
    CONTROL_SPAWN_FAILED, /* value: the status of a job that it has spawned; 0 if that one had survivors */
    CONTROL_BACKTRACE,    /* follows the news of its failure; bytes: lines that each start with a line break */
    CONTROL_EXITED,       /* value: the status */
    CONTROL_SIGNALED,     /* value: the signal that killed it */

    /* To the root, about a host. */
    CONTROL_LOG,          /* bytes: a line for the user; value: its level */
    CONTROL_UNREACHED,    /* a relay could not start it; value: the end of the hosts that were to follow; bytes: why */
    CONTROL_READY,        /* the programs and directories are there */
    CONTROL_PROCESSES,    /* the ranks have started; bytes: see mpir.c */
    CONTROL_SWEPT,        /* value: whether a rank of the host is under a debugger */
    CONTROL_PRESENT,      /* value: how many of its ranks a signal has stopped; rank: the first of them */
    CONTROL_STOPPED,      /* answers a SIGSTOP */
    CONTROL_LEFTOVER,     /* bytes: a process that its ranks have left behind; value: a leftover_event */
    CONTROL_CLOCK_WANTED, /* asks for a CONTROL_CLOCK; a rank asks its agent the same way */
    CONTROL_WARNED,       /* the agent has had the signal of --checkpoint-signal */
    CONTROL_SAVE_NEWS,    /* see launcher/wire/save_steps.h */
    CONTROL_FAILED,       /* the agent gives up; value: the status; bytes: why */
    CONTROL_LOST,         /* bytes: why, for the first of the hosts that are lost together */
    CONTROL_DONE,         /* all output is sent, and the agent stays for its cards; value: whether processes are left */
};

struct control_message {
    enum control_kind kind;
    int rank, value;
    const char *bytes;
    size_t length;
    int host;
};

enum {
    CONTROL_HEADER_BYTES = 20,
    CONTROL_BYTES_LIMIT = 4096, /* of a message in a control_buffer */
    /* Of one that mpiexec reads from its tree or from a spawning process. The largest is a launch: 6 MiB of arguments
     * and environment, and a few words for each host or rank. */
    CONTROL_LONG_BYTES_LIMIT = 256 << 20
};

enum parse_result { PARSE_MORE, PARSE_DONE, PARSE_WRONG };

/* The header is five 32-bit numbers in network order: kind, rank, value, length and host. The bytes follow it. */
void control_encode_header(const struct control_message *message, char header[static CONTROL_HEADER_BYTES]);

/* Parses the first message of `input`, into which its bytes then point. It is wrong if its kind is unknown or it has
 * more than `limit` bytes. While more is needed, `length` is 0 or, once the header is there, the whole length. */
enum parse_result control_parse(const char *input, size_t available, size_t limit, struct control_message *message);

/* Room for one short message. A zero follows the bytes of one that was received. */
struct control_buffer {
    struct control_message message;
    size_t filled; /* of a message that has partly arrived; 0 at first */
    char wire[CONTROL_HEADER_BYTES + CONTROL_BYTES_LIMIT + 1];
};

/* Returns how much of `buffer->wire` to send. Bytes past the limit are cut. */
size_t control_encode(struct control_message message, struct control_buffer *buffer);
