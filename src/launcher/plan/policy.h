/* The values of --map-by, --rank-by and --bind-to. */
#pragma once

#include "launcher/plan/binding.h"
#include "launcher/plan/mapping.h"

struct policy {
    struct mapping mapping;
    struct binding binding;
    const char *rank_file;
};

/* Each cuts up `text` and may keep a part of it. False if the text is none of the forms. */
bool policy_map_by(struct policy *policy, char *text);
bool policy_rank_by(struct policy *policy, char *text);
bool policy_bind_to(struct policy *policy, char *text);

#define POLICY_PARTS "package, numa, l3cache, l2cache, l1cache, core or hwthread"
