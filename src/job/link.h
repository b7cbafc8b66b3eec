/* The link between a rank and its agent: packets on an abstract Unix socket. The rank asks, and the agent answers.
 * A packet is a `struct link_packet`, cut after the end of its text, and may carry one descriptor. */
#pragma once

#include "base/diagnostic.h"
#include "base/profile.h"
#include "job/cards.h"
#include "job/job.h"
#include "job/wait_report.h"
#include "names/names.h"

#include <sys/socket.h>
#include <sys/un.h>

/* Holds "NAME:RANK": the agent's socket, and the rank that this process stands for. */
#define LINK_VARIABLE "TUTTI_AGENT"

/* Raise it when anything in this file or in `struct job` changes. */
enum { LINK_VERSION = 4 };

/* Raise it when ranks no longer fit earlier ones in one job, as when their shared memory changes. Unlike the other, it
 * leaves statically linked programs able to run under a later mpiexec. */
enum { WIRE_VERSION = 6 };

enum link_kind {
    LINK_JOIN,         /* value: WIRE_VERSION. Answered by LINK_WELCOME or LINK_OCCUPIED */
    LINK_ABORT,        /* value: the status; text: why. The answer is the end of the job */
    LINK_ACTIVE,       /* value: whether MPI is in use; no answer */
    LINK_MAP,          /* answered by the same: a file of `value` stripes */
    LINK_PUBLISH,      /* `card`; no answer */
    LINK_ANSWER_HERE,  /* the descriptor of a stream that takes a `struct rank_card` for each request */
    LINK_REQUEST,      /* value: the rank whose card is wanted */
    LINK_NAME,         /* value: a name_verb; text: the service; `port`. Answered by the same, with a bool */
    LINK_SPAWNED,      /* from a spawned job's root, which may add an abort; answered by the same: a file of hosts */
    LINK_WAIT_REPORT,  /* `standing`; no answer */
    LINK_CALL_PROFILE, /* `call_profile`; no answer */
    LINK_RANK_PROFILE, /* `rank_profile`; no answer */
    LINK_WELCOME,      /* `job`, and the descriptor of the host's segment */
    LINK_OCCUPIED,     /* a running process has joined as that rank, so the asker is its child, and alone */
    LINK_NEEDS,        /* value: a rank that must start MPI; no answer */
};

struct rank_card {
    int32_t rank;
    uint32_t length;
    char bytes[CARD_BYTES_LIMIT];
};

struct link_packet {
    uint32_t version, kind;
    int32_t rank, value;
    union {
        struct job job;
        struct rank_card card;
        char port[NAME_BYTES];
        struct wait_report wait_report;
        struct call_profile call_profile;
        struct rank_profile rank_profile;
    };
    char text[DIAGNOSTIC_MAX];
};

/* Return false with errno set. A descriptor of -1 is none. A closed link is ECONNRESET, another version is EPROTO. */
bool link_send(int link, struct link_packet *packet, int descriptor);
bool link_receive(int link, struct link_packet *packet, int *descriptor);

/* What agent.c offers. job_send sends on this rank's link. */
bool job_send(struct link_packet *packet, int descriptor);
bool job_has_agent(void);
/* Sends the packet, and overwrites it with the answer. */
bool job_ask(struct link_packet *packet);

/* Returns a new link and the rank that this process stands for; or -1 with errno set, to 0 if it has no launcher. */
int job_connect_to_agent(int *claimed);

/* The process at the other end, or -1 if it belongs to another user. */
pid_t link_peer(int link);
