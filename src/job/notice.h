/* Notices: with fault tolerance, what the control plane tells all ranks about the end of a process. */
#pragma once

#include "base/serial.h"
#include "job/peers.h"
#include "net/control.h"

enum { EVERY_RANK = -1, NOTICE_WHY_BYTES = 400 };

struct notice {
    struct identity subject;    /* its rank is EVERY_RANK if a whole other job has died */
    bool has_finalized;         /* then its end is no failure */
    int status;                 /* of an abort */
    char why[NOTICE_WHY_BYTES]; /* continues a sentence that begins with the process's name */
};

struct notice_room {
    char bytes[2 * sizeof(struct notice)];
};

/* The message's bytes lie in `room`. It allocates nothing, since MPI_Abort may be called from a signal handler. */
struct control_message notice_encode(enum control_kind kind, struct notice notice, struct notice_room *room);
bool notice_decode(const struct control_message *message, struct notice *notice);

/* `why` is null for a process that had finalized. */
struct notice notice_of(struct identity subject, const char *why);

/* Has job_read_cards pass each CONTROL_DEATH to `receive`. */
void job_observe_deaths(void (*receive)(const struct notice *notice));
