/* The values of the options, variables and spawn keys that map, number and bind ranks. */
#pragma once

#include "launcher/plan/binding.h"
#include "launcher/plan/mapping.h"

struct policy {
    struct mapping mapping;
    struct binding binding;
    const char *rank_file;
    const char *file; /* of --map-by's FILE= */
    bool wants_rank_file, is_ordered;
    bool is_inherited; /* by spawned jobs */
    bool is_carried;   /* the mapping is that of an earlier program */
    uint64_t given;    /* a bit for each key */
    int edition;       /* counts the changes */
};

/* `name` is a key of the table in policy.c. Returns NULL, or a message that names `typed`, which the caller frees. */
char *policy_set(struct policy *policy, const char *name, const char *typed, const char *value);

/* The same from a variable or a parameter, for policy_complete. The last for a key holds. */
void policy_suggest(const char *name, const char *typed, const char *value);

/* Returns the policy of a program whose options have all been set. It carries over to the next. */
struct policy policy_end_program(struct policy *policy);

/* Adds what was suggested and has not been set, if `with_suggestions`, and settles what depends on several keys.
 * `threads` is the ranks' OMP_NUM_THREADS, or NULL. Returns NULL, or a message that the caller frees. */
char *policy_complete(struct policy *policy, bool with_suggestions, const char *threads);
