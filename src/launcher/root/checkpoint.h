/* The root's part in checkpoints: it serves one request at a time, and leads the agents through its steps. */
#pragma once

#include "job/verdict.h"
#include "launcher/wire/launch.h"

/* Of a job that a checkpoint has stopped: EX_TEMPFAIL. */
enum { STATUS_STOPPED = 75 };

/* How long a checkpoint waits for ranks that are not ready, unless it is told otherwise. */
enum { SAVE_WAIT_SECONDS = 60 };

/* The generation's record of all CONTROL_PARKED: for each its rank and its length as int32_t, and then its bytes. */
#define PARKED_RECORD "parked"

struct save_request {
    const char *folder; /* absolute; NULL for a dry run */
    bool stops;
    bool replaces;    /* another job's checkpoint */
    int wait_seconds; /* or 0 */
    void (*progress)(void *owner, const char *line);
    void (*done)(void *owner, const char *failure); /* is always called, from the loop; with NULL after a commit */
    void *owner;
};

/* Names the job through all its restarts. It is drawn when first needed, unless a restart has set it. */
extern uint64_t save_lineage;

/* `changed` is called when the verdict, or save_is_busy, has changed. */
void save_open(const struct launch *launch, struct verdict *verdict, void (*changed)(void));
void save_on_message(const struct control_message *message);
void save_on_verdict(void);
void save_close(void);

/* It copies the folder's name. */
void save_begin(struct save_request request);

/* The owner has gone. Its `done` is still called. */
void save_cancel(const void *owner);

/* In a restarted job: leads the ranks through their barriers, once the agents have released them. */
void save_expect_rejoin(void);

bool save_is_busy(void);
