/* What a job hands down to those that it spawns: its hosts with their free slots, and how to reach them. */
#pragma once

#include "launcher/plan/hosts.h"
#include "launcher/plan/options.h"

struct spawn_context {
    const char *remote_command, *prefix;
    int all_here;
    struct policy policy; /* only if it is inherited */
    struct hosts hosts;   /* those that are `excluded` have children, but are not the job's */
};

pass_function pass_spawn_context, pass_hosts;

/* For the plan. It is never freed. */
struct blob spawn_context_encode(const struct options *options, const struct policy *policy, const struct hosts *hosts);

/* At the root of the spawned job, before the settings are loaded. The bytes must last. False if they are damaged. */
bool spawn_context_apply(struct blob encoded, struct options *options);
