/* What a job hands down to those that it spawns: its hosts with their free slots, and how to reach them. */
#pragma once

#include "launcher/plan/hosts.h"
#include "launcher/plan/options.h"

/* For the plan. It is never freed. */
struct blob spawn_context_encode(const struct options *options, const struct hosts *hosts);

/* At the root of the spawned job, before the settings are loaded. The bytes must last. False if they are damaged. */
bool spawn_context_apply(struct blob encoded, struct options *options);
