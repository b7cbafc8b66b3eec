/* A bootstrap method: how a process learns its job and stays in touch with it. job.c tries each in turn. */
#pragma once

#include "job/link.h"
#include "job/map.h"
#include "job/notice.h"

struct bootstrap_method {
    /* False if the method does not apply. Otherwise fills in `job` and calls job_take_map and job_take_segment, or dies
     * with the cause. */
    bool (*join)(void);
    void (*leave)(void);
    void (*set_active)(bool active);
    /* Ends the job. If it returns, the caller prints `why` and exits. It can be called from within `join`. */
    void (*abort)(int status, const char *why);

    void (*publish_card)(const void *card, size_t bytes);
    /* Takes over a socket, to which it writes a CONTROL_CARD for each request. */
    void (*answer_cards_at)(int socket);
    void (*request_card)(int rank);
    /* In place of those two, where a card can be had without waiting for its owner. Returns its length. */
    size_t (*fetch_card)(int rank, char card[static CARD_BYTES_LIMIT]);

    /* For an abort that spares some ranks; may be null. It gets this process first, then the others, and last
     * EVERY_RANK, which it may leave to `abort` by returning. It allocates nothing. */
    void (*condemn)(const struct notice *notice);
};

extern HIDDEN const struct bootstrap_method agent_bootstrap, group_bootstrap, pmi_bootstrap;

/* Whether another launcher offers PMI or PMIx. mpiexec takes such variables from its ranks, so it is the nearer one. */
bool pmi_has_launcher(void);

/* Null in a process that is alone. */
extern HIDDEN const struct bootstrap_method *job_bootstrap;

/* Once `job` is filled in: requires its numbers to fit one another. */
void job_validate(void);

/* For a job on several hosts. Sets the local rank and size. The stripes must last until `leave`. */
void job_take_map(struct stripe *stripes, int count);

/* For job_admit_local_ranks: a process whose descendants are this host's ranks, and nothing outside the job; or 0. */
void job_take_ancestor(pid_t pid);

/* Takes over the file that the ranks of this host share. */
void job_take_segment(int file);
