/* What a job hands down to those that it spawns: its hosts with their free slots, and how to reach them. */
#pragma once

#include "launcher/plan/hosts.h"
#include "launcher/plan/options.h"

/* At the root: the text for the plan. It is never freed. */
char *spawn_context_describe(const struct options *options, const struct hosts *hosts);

/* At an agent: a file of that text and the name by which the job knows the agent's host. */
int spawn_context_file(const char *text, const char *own_host);

/* At the root of the spawned job, before the settings are loaded. Closes `file`. */
void spawn_context_take(int file, struct options *options);
