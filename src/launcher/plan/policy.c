/* The values of --map-by, --rank-by and --bind-to. */
#include "launcher/plan/policy.h"

#include "base/text.h"
#include "launcher/plan/plan.h"

#include <string.h>

static enum topology_level level_named(const char *word)
{
    static const char *const names[LEVEL_COUNT] = {[LEVEL_NONE] = "none",
                                                   [LEVEL_HOST] = "node board machine",
                                                   [LEVEL_PACKAGE] = "package socket",
                                                   [LEVEL_NUMA] = "numa",
                                                   [LEVEL_L3] = "l3cache l3",
                                                   [LEVEL_L2] = "l2cache l2",
                                                   [LEVEL_L1] = "l1cache l1",
                                                   [LEVEL_CORE] = "core",
                                                   [LEVEL_THREAD] = "hwthread thread pu"};
    for (int level = LEVEL_NONE; word && level < LEVEL_COUNT; level++)
        if (text_is_among(word, names[level]))
            return level;
    return LEVEL_UNSET;
}

static bool take_count(const char *text, int *count)
{
    int64_t number;
    if (!text || !text_to_integer(text, 1, RANKS_MAX, &number))
        return false;
    *count = (int)number;
    return true;
}

/* These qualifiers ask for what Tutti does anyway. */
static bool has_no_effect(const char *qualifier)
{
    return text_is_among(qualifier, "oversubscribe overload-allowed if-supported corecpus inherit noinherit");
}

static bool take_qualifier(struct policy *policy, char *value)
{
    const char *key = strsep(&value, "=");
    if (text_is_among(key, "pe"))
        return take_count(value, &policy->binding.width);
    if (value && text_is_among(key, "pe-list"))
        return core_list_is_valid(policy->binding.cpu_set = value);
    if (value && text_is_among(key, "file"))
        policy->rank_file = value;
    else if (text_is_among(key, "hwtcpus"))
        policy->binding.use_threads = true;
    else if (text_is_among(key, "nooversubscribe"))
        policy->mapping.within_slots = true;
    else if (text_is_among(key, "span"))
        policy->mapping.by_host = true;
    else
        return has_no_effect(key);
    return true;
}

/* N:PART, after "ppr:". */
static bool take_pattern(struct policy *policy, char **rest)
{
    int count;
    if (!take_count(strsep(rest, ":"), &count))
        return false;
    enum topology_level level = level_named(strsep(rest, ":,"));
    policy->mapping.per_host = level == LEVEL_HOST ? count : 0;
    policy->binding.per_object = level == LEVEL_HOST ? 0 : count;
    policy->binding.map_by = level == LEVEL_HOST ? LEVEL_UNSET : level;
    return level >= LEVEL_HOST;
}

bool policy_map_by(struct policy *policy, char *text)
{
    char *word = strsep(&text, ":");
    enum topology_level level = level_named(word);
    bool valid = true;
    if (text_is_among(word, "ppr"))
        valid = take_pattern(policy, &text);
    else if (level == LEVEL_HOST)
        policy->mapping.by_host = true;
    else if (level > LEVEL_HOST)
        policy->binding.map_by = level;
    else if (*word && !text_is_among(word, "slot none rankfile"))
        valid = take_qualifier(policy, word);
    if (text && level >= LEVEL_CORE && take_count(text, &policy->binding.width))
        return true;
    while (valid && text)
        valid = take_qualifier(policy, strsep(&text, strncasecmp(text, "pe-list", 7) == 0 ? ":" : ":,"));
    return valid && (policy->rank_file || !text_is_among(word, "rankfile"));
}

bool policy_rank_by(struct policy *policy, char *text)
{
    const char *word = strsep(&text, ":");
    enum topology_level level = text_is_among(word, "slot fill") ? LEVEL_CORE : level_named(word);
    policy->mapping.numbering = level == LEVEL_HOST ? NUMBER_IN_TURNS : NUMBER_IN_BLOCKS;
    policy->binding.rank_by = level == LEVEL_HOST ? LEVEL_UNSET : level;
    return (level >= LEVEL_HOST || text_is_among(word, "span")) && !text;
}

bool policy_bind_to(struct policy *policy, char *text)
{
    enum topology_level level = level_named(strsep(&text, ":"));
    policy->binding.bind_to = level;
    if (text && level >= LEVEL_CORE && take_count(text, &policy->binding.width))
        return true;
    while (text)
        if (!has_no_effect(strsep(&text, ":,")))
            return false;
    return level != LEVEL_UNSET;
}
