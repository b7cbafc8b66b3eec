/* The server's side of PMI 1.1 and 2.0, by which a rank that runs on MPICH's own library learns its job. It owns no
 * socket.
 *
 * `cmd=init` picks the version. In the first, a request is a line of `name=value` words, and the rank has named itself
 * before, with `cmd=initack pmiid=RANK`. In the second, it is six characters of length and fields that end with
 * semicolons, and the rank comes in `fullinit`. A put is seen on its own host at once, and elsewhere after a fence.
 *
 * A program that inherits its connection names no rank in version 1, so `cmd=inherit pmiid=RANK` is sent for it. */
#pragma once

#include "base/list.h"
#include "base/serial.h"
#include "job/map.h"

enum { PMI_SERVER_VALUE_LIMIT = 1024, PMI_SERVER_REQUEST_LIMIT = 4096 };

/* One host's part of a job. The caller sets the members before `values`, and zeroes the rest. */
struct pmi_job {
    int size, local_size, universe_size;
    const char *name, *mapping; /* the latter is from pmi_mapping */
    /* All of this host's ranks have entered a fence. pmi_job_fenced takes the puts of every host, joined together. */
    void (*fence)(struct pmi_job *job, struct blob puts);

    void *values;
    struct blob puts; /* since the last fence */
    struct list sessions;
    int fencing;
};

struct pmi_session;

struct pmi_handlers {
    void (*send)(struct pmi_session *session, const char *bytes, size_t length);
    /* Calls pmi_session_join, unless that rank is not on this host. */
    void (*greet)(struct pmi_session *session, int rank);
    void (*finalize)(struct pmi_session *session);
    /* The rank has aborted, or has sent what cannot be served. The session takes no further request. */
    void (*fail)(struct pmi_session *session, int status, const char *why);
};

/* The caller sets `handlers`, and zeroes the rest. */
struct pmi_session {
    const struct pmi_handlers *handlers;

    struct pmi_job *job;
    struct list link;
    int rank, appnum;
    bool is_inherited, is_version_2, is_fencing, has_failed;
    char *awaited; /* the key of an attribute that another rank of the host has yet to put */
};

/* The value of PMI_process_mapping, which the caller frees; NULL if that would be too long. */
char *pmi_mapping(const struct rank_map *map);

void pmi_job_fenced(struct pmi_job *job, const char *puts, size_t length);

/* Frees what the job holds and returns true, unless it still has a session. */
bool pmi_job_close(struct pmi_job *job);

void pmi_session_join(struct pmi_session *session, struct pmi_job *job, int rank, int appnum);
void pmi_session_close(struct pmi_session *session);

/* Serves the whole requests at the front of `bytes`, and returns how many bytes it has used. */
size_t pmi_session_take(struct pmi_session *session, const char *bytes, size_t length);
