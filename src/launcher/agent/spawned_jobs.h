/* The jobs that this host's ranks have spawned, and that still run. The root of each has a link to this agent. */
#pragma once

#include "base/list.h"
#include "launcher/wire/channel.h"
#include "launcher/wire/launch.h"

struct spawned_root {
    struct list link;
    int number; /* from 1; 0 until it is welcomed */
    int parent_rank, socket;
    pid_t pid; /* of its root */
};

/* The end of each job calls `ended`. */
void spawned_jobs_open(struct channel *channel, const struct launch *request, void (*ended)(void));

/* The caller has filled in all but `link` and `number`, and keeps the socket. */
void spawned_job_welcome(struct spawned_root *self);
void spawned_job_on_message(const struct spawned_root *self, const struct control_message *message, int descriptor);
void spawned_job_on_end(struct spawned_root *self);

bool spawned_jobs_are_running(void);
bool spawned_jobs_have_root(pid_t pid);
void spawned_jobs_offer_slots(struct control_message offer);
void spawned_jobs_signal(int signal);
void spawned_jobs_end(void); /* as failed jobs end, but with no message */
