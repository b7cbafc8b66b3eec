/* The values of the options, variables and spawn keys that map, number and bind ranks. Where Open MPI and Hydra share
 * an option, their forms are taken side by side. */
#include "launcher/plan/policy.h"

#include "base/diagnostic.h"
#include "base/text.h"
#include "base/words.h"
#include "job/map.h"
#include "launcher/plan/core_list.h"
#include "launcher/plan/pinning.h"

#include <string.h>

#define PARTS "package, numa, l3cache, l2cache, l1cache, core or hwthread"
#define DEVICE_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-:"
#define NEAR_ADAPTER "/sys/class/infiniband/%s/device/local_cpulist"

/* Policies are copied freely, so their texts last until the process ends. */
static char *keep(const char *text)
{
    static struct words kept;
    words_add(&kept, text);
    return (char *)text;
}

/* Open MPI lets a word be cut short. Returns the only one of `words` that starts with it, or else the word itself. */
static const char *spelt_out(const char *word, const char *words)
{
    const char *found = NULL;
    if (!*word || text_is_among(word, words))
        return word;
    for (; *words; words += strcspn(words, " "), words += strspn(words, " "))
        if (strncasecmp(words, word, strlen(word)) == 0) {
            if (found)
                return word;
            found = words;
        }
    return found ? keep(format_text("%.*s", (int)strcspn(found, " "), found)) : word;
}

#define PART_WORDS "none package socket numa l3cache l2cache l1cache core hwthread"

static bool take_width(struct policy *policy, char *text)
{
    policy->binding.width_level = LEVEL_UNSET;
    return take_count(text, &policy->binding.width);
}

static bool take_cpu_set(struct policy *policy, char *text)
{
    return core_list_is_valid(policy->binding.cpu_set = text);
}

static bool take_adapter(struct policy *policy, char *name)
{
    if (policy->binding.order == ORDER_NEAR_DEVICE)
        policy->binding.devices = keep(format_text(NEAR_ADAPTER, text_is_among(name, "auto") ? "*" : name));
    return *name && !name[strspn(name, DEVICE_LETTERS)];
}

static bool take_default_slots(struct policy *policy, char *text)
{
    return text_is_among(text, "cores hwthreads sockets numas") || take_count(text, &policy->mapping.default_slots);
}

static bool take_qualifier(struct policy *policy, char *value)
{
    const char *key = spelt_out(strsep(&value, "="),
                                "pe pe-list file device default-slots span oversubscribe nooversubscribe nolocal "
                                "hwtcpus corecpus inherit noinherit ordered");
    if (value && text_is_among(key, "file"))
        return *(policy->file = value);
    if (value)
        return text_is_among(key, "pe")              ? take_width(policy, value)
               : text_is_among(key, "pe-list")       ? take_cpu_set(policy, value)
               : text_is_among(key, "default-slots") ? take_default_slots(policy, value)
                                                     : text_is_among(key, "device") && take_adapter(policy, value);
    if (text_is_among(key, "hwtcpus corecpus"))
        policy->binding.use_threads = text_is_among(key, "hwtcpus");
    else if (text_is_among(key, "oversubscribe nooversubscribe"))
        policy->mapping.within_slots = text_is_among(key, "nooversubscribe");
    else if (text_is_among(key, "inherit noinherit"))
        policy->is_inherited = text_is_among(key, "inherit");
    else if (text_is_among(key, "nolocal"))
        policy->mapping.not_here = true;
    else if (text_is_among(key, "ordered"))
        policy->is_ordered = true;
    else if (text_is_among(key, "span"))
        policy->mapping.by_host = policy->mapping.spans = true;
    else
        return text_is_among(key, "overload-allowed if-supported");
    return true;
}

/* N:PART, and what follows is left in `rest`. */
static bool take_pattern(struct policy *policy, char **rest)
{
    int count;
    if (!take_count(strsep(rest, ":"), &count) || !*rest)
        return false;
    enum topology_level level = level_named(spelt_out(strsep(rest, ":,"), PART_WORDS " node"));
    policy->mapping.per_host = level == LEVEL_HOST ? count : 0;
    policy->binding.per_object = level == LEVEL_HOST ? 0 : count;
    policy->binding.map_by = level == LEVEL_HOST ? LEVEL_UNSET : level;
    return level >= LEVEL_HOST;
}

/* Hydra's KIND, KIND0, KIND:COUNT and pci:ADDRESS. False if `word` is no kind of device, or `rest` does not suit it. */
static bool take_device(struct binding *binding, const char *word, const char *rest)
{
    static const char *const kinds[][2] = {{"gpu", "/sys/bus/pci/drivers/{nvidia,amdgpu,xe,i915}/*:*/local_cpulist"},
                                           {"ib", "/sys/class/infiniband/*/device/local_cpulist"},
                                           {"hfi", "/sys/class/infiniband/hfi*/device/local_cpulist"},
                                           {"hsn", "/sys/class/net/hsn*/device/local_cpulist"},
                                           {"eth", "/sys/class/net/{en,eth}*/device/local_cpulist"},
                                           {"en", "/sys/class/net/{en,eth}*/device/local_cpulist"}};
    if (text_is_among(word, "pci") && rest && *rest && !rest[strspn(rest, "0123456789abcdef:.")]) {
        binding->devices = keep(format_text("/sys/bus/pci/devices/*%s/local_cpulist", rest));
        return true;
    }
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        size_t length = strlen(kinds[i][0]);
        int64_t number = -1;
        if (strncasecmp(word, kinds[i][0], length) != 0 ||
            (word[length] && !text_to_integer(word + length, 0, CPU_NUMBERS, &number)))
            continue;
        binding->devices = kinds[i][1];
        binding->device_number = (int)number + 1;
        return !rest || take_count(rest, &binding->map_count);
    }
    return false;
}

static size_t key_named(const char *name);

static bool is_given(const struct policy *policy, const char *name)
{
    return policy->given >> key_named(name) & 1;
}

/* That of an earlier program or job, except for what has an option of its own. */
static void forget_mapping(struct policy *policy)
{
    policy->is_carried = policy->mapping.by_host = policy->mapping.spans = policy->mapping.is_sequential = false;
    policy->file = NULL;
    if (!is_given(policy, "per_host"))
        policy->mapping.per_host = 0;
    if (!is_given(policy, "per_package"))
        policy->binding.map_by = policy->binding.map_count = policy->binding.per_object = 0;
    if (!is_given(policy, "width") && !policy->binding.width_level)
        policy->binding.width = 0;
}

static bool map_by(struct policy *policy, char *text)
{
    struct binding *binding = &policy->binding;
    struct mapping *mapping = &policy->mapping;
    char *first = strsep(&text, ":");
    const char *word = spelt_out(first, PART_WORDS " slot node sequential ppr rankfile distance");
    if (*word && policy->is_carried)
        forget_mapping(policy);
    enum topology_level level = level_named(word);
    bool valid = true;
    if (take_device(binding, word, text))
        return true;
    if (text_is_among(word, "ppr")) {
        valid = take_pattern(policy, &text);
    } else if (text_is_among(word, "sequential")) {
        mapping->is_sequential = true;
    } else if (text_is_among(word, "rankfile")) {
        policy->wants_rank_file = true;
    } else if (text_is_among(word, "distance")) {
        binding->order = ORDER_NEAR_DEVICE;
        binding->devices = keep(format_text(NEAR_ADAPTER, "*"));
    } else if (text_is_among(word, "node")) {
        mapping->by_host = true;
    } else if (level > LEVEL_HOST) {
        binding->map_by = level;
    } else if (*word && !level && !text_is_among(word, "slot")) {
        valid = take_qualifier(policy, first);
    }
    if (text && level > LEVEL_HOST && take_count(text, &binding->map_count))
        return true;
    while (valid && text)
        valid = take_qualifier(
            policy, strsep(&text, strncasecmp(text, "pe-l", 4) == 0 || strncasecmp(text, "file", 4) == 0 ? ":" : ":,"));
    return valid;
}

static bool rank_by(struct policy *policy, char *text)
{
    const char *word = spelt_out(strsep(&text, ":"), PART_WORDS " slot node fill span");
    bool spans = text_is_among(word, "span") || (text && text_is_among(text, "span"));
    bool fills = text_is_among(word, "fill") || (text && text_is_among(text, "fill"));
    enum topology_level level = fills ? LEVEL_CORE : level_named(word);
    policy->mapping.numbering = spans || text_is_among(word, "node") ? NUMBER_IN_TURNS : NUMBER_IN_BLOCKS;
    policy->mapping.span_level = !spans ? LEVEL_UNSET : level ? level : LEVEL_NONE;
    policy->binding.rank_by = level == LEVEL_HOST ? LEVEL_UNSET : level;
    return (level_named(word) >= LEVEL_HOST || text_is_among(word, "slot fill span")) &&
           (!text || text_is_among(text, "span fill"));
}

static bool bind_to(struct policy *policy, char *text)
{
    if (!*text)
        return false;
    struct binding *binding = &policy->binding;
    const char *word = spelt_out(strsep(&text, ":"), PART_WORDS);
    enum topology_level level = text_is_among(word, "slot") ? LEVEL_CORE
                                : text_is_among(word, "rr") ? LEVEL_THREAD
                                                            : level_named(word);
    binding->bind_to = level;
    binding->listed = NULL;
    if (text && text_is_among(word, "user"))
        return pinning_user(binding, text);
    if (take_device(binding, word, text))
        return true;
    if (text_is_among(word, "rr"))
        binding->order = ORDER_KERNEL;
    if (text && level > LEVEL_HOST && take_count(text, &binding->width)) {
        binding->width_level = level;
        binding->overload = OVERLOAD_ALLOWED;
        return true;
    }
    while (text) {
        const char *key = spelt_out(strsep(&text, ":,"), "overload-allowed no-overload if-supported ordered report");
        if (text_is_among(key, "overload-allowed no-overload"))
            binding->overload = text_is_among(key, "no-overload") ? OVERLOAD_REFUSED : OVERLOAD_ALLOWED;
        else if (text_is_among(key, "if-supported"))
            binding->is_optional = true;
        else if (text_is_among(key, "ordered"))
            policy->is_ordered = true;
        else if (text_is_among(key, "report"))
            binding->report = true;
        else if (!text_is_among(key, "oversubscribe"))
            return false;
    }
    return level || !*word || text_is_among(word, "cpu-list cpulist");
}

static bool take_memory(struct policy *policy, char *text)
{
    const char *word = strsep(&text, ":");
    policy->binding.interleaves = text_is_among(word, "interleave");
    policy->binding.memory_nodes = text;
    return text ? text_is_among(word, "bind interleave") && cpu_list_parse(text, &(struct cpu_mask){0})
                : text_is_among(word, "none firsttouch nexttouch"); /* Linux has only the first touch */
}

static bool take_per_host(struct policy *policy, char *text)
{
    if (!text_is_among(text, "all allcores"))
        return take_count(text, &policy->mapping.per_host);
    policy->binding.per_object = 1;
    policy->binding.map_by = text_is_among(text, "all") ? LEVEL_THREAD : LEVEL_CORE;
    return true;
}

static bool take_per_package(struct policy *policy, char *text)
{
    policy->binding.map_by = LEVEL_PACKAGE;
    return take_count(text, &policy->binding.per_object);
}

static bool take_ppr(struct policy *policy, char *text)
{
    return map_by(policy, keep(format_text("ppr:%s", text)));
}

static bool take_rank_file(struct policy *policy, char *text)
{
    return *(policy->rank_file = text);
}

static bool take_excluded(struct policy *policy, char *text)
{
    return cpu_list_parse(policy->binding.excluded = text, &(struct cpu_mask){0});
}

/* MVAPICH's bunch is what Intel MPI calls compact, and its hybrid policies give each rank a share. */
static bool take_cpu_policy(struct policy *policy, char *text)
{
    if (text_is_among(text, "bunch scatter") && !policy->binding.bind_to)
        policy->binding.bind_to = LEVEL_CORE;
    if (text_is_among(text, "scatter"))
        policy->binding.map_by = LEVEL_PACKAGE;
    return text_is_among(text, "bunch scatter hybrid");
}

static bool take_cpu_level(struct policy *policy, char *text)
{
    policy->binding.map_by = LEVEL_CORE;
    return (policy->binding.bind_to = level_named(text)) > LEVEL_HOST;
}

static bool take_binding(struct policy *policy, char *text);

#define SWITCH(member) \
    .flag = offsetof(struct policy, member), .is_number = sizeof(((struct policy *)0)->member) > 1, .form = "yes or no"

/* Suggestions are applied in this order, so that the stronger come later. */
static const struct policy_key {
    const char *name;
    bool (*take)(struct policy *policy, char *text);
    bool (*pin)(struct binding *binding, char *text);
    size_t flag; /* where a switch is, if there is no function */
    bool is_number;
    bool is_pinning; /* as a suggestion, it yields to any choice of CPUs */
    const char *form;
} keys[] = {
    {"map_by", map_by, .form = "slot, node, seq, ppr:N:PART or a PART (" PARTS "), and then perhaps :PE=N"},
    {"ppr", take_ppr, .form = "N:node, or N:PART with " PARTS},
    {"per_host", take_per_host, .form = "a number from 1 to 4194304, all or allcores"},
    {"per_package", take_per_package, .form = "a number from 1 to 4194304"},
    {"width", take_width, .form = "a number from 1 to 4194304"},
    {"default_slots", take_default_slots, .form = "a number from 1 to 4194304, or cores"},
    {"rank_by", rank_by, .form = "slot, node, fill, span, " PARTS},
    {"bind_to", bind_to, .form = "none, user:CPUS, gpu, ib, " PARTS},
    {"cpu_set", take_cpu_set, .form = CORE_LIST_FORM},
    {"rank_file", take_rank_file, .form = "a file"},
    {"device", take_adapter, .form = "the name of an adapter, such as mlx5_0"},
    {"membind", take_memory, .form = "firsttouch, bind:NODES or interleave:NODES, as in bind:0-1"},
    {"use_threads", SWITCH(binding.use_threads)},
    {"physical", SWITCH(binding.by_number)},
    {"report", SWITCH(binding.report)},
    {"no_local", SWITCH(mapping.not_here)},
    {"no_oversubscribe", SWITCH(mapping.within_slots)},
    {"by_line", SWITCH(mapping.by_line)},
    {"inherit", SWITCH(is_inherited)},
    {"binding", take_binding, .is_pinning = true,
     .form = "what --bind-to takes, or pin=, domain=, map=, cell= and order= with ';' between"},
    {"cpu_level", take_cpu_level, .is_pinning = true, .form = "core, socket or numanode"},
    {"cpu_policy", take_cpu_policy, .is_pinning = true, .form = "bunch, scatter or hybrid"},
    {"cpu_mapping", .pin = pinning_mapping, .is_pinning = true, .form = "the CPUs of each rank, as in 0:1,2:4-7"},
    {"pin_exclude", take_excluded, .is_pinning = true, .form = "CPUs, as in 0-3,8"},
    {"pin_list", .pin = pinning_list, .is_pinning = true,
     .form = "a CPU for each rank, as in 0,4-6, or all, allcores or allsocks, and then perhaps :map=bunch, scatter or "
             "spread; in place of grain, shift and offsets, list the CPUs"},
    {"pin_domain", .pin = pinning_domain, .is_pinning = true,
     .form = "core, socket, numa, node, cache, [MASK,...], or omp, auto or a number, and then perhaps :compact, "
             ":scatter or :platform"},
    {"pin_cell", .pin = pinning_cell, .is_pinning = true, .form = "unit or core"},
    {"pin_order", .pin = pinning_order, .is_pinning = true, .form = "range, compact, scatter, spread or bunch"},
    {"pin", .is_pinning = true, .form = "yes or no"},
};

static struct {
    const char *typed, *value;
} suggested[COUNT_OF(keys)];

static size_t key_named(const char *name)
{
    size_t key = 0;
    while (key < COUNT_OF(keys) && strcmp(keys[key].name, name) != 0)
        key++;
    if (key == COUNT_OF(keys))
        die("placement has no key '%s'", name);
    return key;
}

static bool apply(struct policy *policy, const struct policy_key *key, const char *value)
{
    char *text = text_trim(keep(duplicate_text(value)));
    const char *listed = policy->binding.listed;
    if (key->take || key->pin) {
        bool valid = key->take ? key->take(policy, text) : key->pin(&policy->binding, text);
        if (policy->binding.listed != listed)
            keep(policy->binding.listed);
        return valid;
    }
    bool is_on = text_is_true(text);
    if (key->is_number)
        *(int *)((char *)policy + key->flag) = is_on;
    else if (key->flag)
        *((bool *)policy + key->flag) = is_on;
    else if (!is_on)
        policy->binding.bind_to = LEVEL_NONE;
    return is_on || text_is_false(text);
}

/* Intel MPI's NAME=VALUE;..., whose order does not count; or the older name of Hydra's -bind-to. */
static bool take_binding(struct policy *policy, char *text)
{
    static const char *const names[][2] = {
        {"map", "pin_list"}, {"domain", "pin_domain"}, {"cell", "pin_cell"}, {"order", "pin_order"}, {"pin", "pin"}};
    if (!strchr(text, '='))
        return bind_to(policy, text + (strncasecmp(text, "cpu:", 4) == 0 ? 4 : 0));
    const char *values[COUNT_OF(names)] = {0};
    while (text && *text) {
        char *value = strsep(&text, ";");
        const char *name = text_trim(strsep(&value, "="));
        size_t i = 0;
        while (i < COUNT_OF(names) && !text_is_among(name, names[i][0]))
            i++;
        if (i == COUNT_OF(names) || !value)
            return false;
        values[i] = value;
        if (text_is_among(name, "cell"))
            policy->binding.use_threads = text_is_among(value, "unit");
    }
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (values[i] && !apply(policy, &keys[key_named(names[i][1])], values[i]))
            return false;
    return true;
}

char *policy_set(struct policy *policy, const char *name, const char *typed, const char *value)
{
    size_t key = key_named(name);
    policy->edition++;
    policy->given |= (uint64_t)(*value != ':') << key; /* a mere qualifier leaves the choice open */
    return apply(policy, &keys[key], value) ? NULL
                                            : format_text("%s takes %s, not '%.200s'", typed, keys[key].form, value);
}

void policy_suggest(const char *name, const char *typed, const char *value)
{
    size_t key = key_named(name);
    suggested[key].typed = keep(duplicate_text(typed));
    suggested[key].value = *value ? keep(duplicate_text(value)) : NULL;
}

struct policy policy_end_program(struct policy *policy)
{
    policy->is_carried = true;
    return *policy;
}

static char *take_suggestions(struct policy *policy)
{
    const struct policy chosen = *policy;
    bool has_cpus = binding_is_explicit(&chosen.binding) || chosen.binding.bind_to || chosen.rank_file;
    char *problem = NULL;
    policy->is_carried = false;
    for (size_t key = 0; key < COUNT_OF(keys) && !problem; key++) {
        if (!suggested[key].value || chosen.given >> key & 1 || (keys[key].is_pinning && has_cpus))
            continue;
        /* A domain holds in place of a list, and a list in place of a policy. */
        if (keys[key].pin == pinning_list && suggested[key_named("pin_domain")].value)
            continue;
        const struct policy before = *policy;
        problem = policy_set(policy, keys[key].name, suggested[key].typed, suggested[key].value);
        if (problem && keys[key].is_pinning) { /* only speed depends on it, and it may be the site's */
            report("%s; it is ignored", problem);
            free(problem);
            suggested[key].value = problem = NULL;
            *policy = before;
        }
    }
    policy->edition = chosen.edition;
    policy->binding.is_optional |= !has_cpus; /* a site may set variables for every job */
    if (chosen.mapping.per_host || chosen.binding.per_object) {
        policy->mapping.per_host = chosen.mapping.per_host;
        policy->binding.per_object = chosen.binding.per_object;
    }
    if (chosen.binding.width)
        policy->binding.width = chosen.binding.width;
    return problem;
}

char *policy_complete(struct policy *policy, bool with_suggestions, const char *threads)
{
    struct binding *binding = &policy->binding;
    struct mapping *mapping = &policy->mapping;
    char *problem = with_suggestions ? take_suggestions(policy) : NULL;
    if (problem)
        return problem;
    if (binding->width == WIDTH_OF_OPENMP) { /* the first of a list is for the outermost level */
        binding->width = threads ? (int)min64(max64(strtol(threads, NULL, 10), 0), RANKS_MAX) : 0;
        binding->bind_to = binding->width ? binding->bind_to : LEVEL_NONE;
    }
    if (binding->order == ORDER_NEAR_DEVICE && !binding->bind_to && !binding->width) {
        binding->map_by = mapping->spans ? LEVEL_NUMA : LEVEL_CORE;
        binding->bind_to = LEVEL_NUMA;
    }
    if (mapping->spans && !mapping->span_level)
        mapping->span_level = binding->map_by;
    if (mapping->span_level == LEVEL_NONE) /* --rank-by span names no part */
        mapping->span_level = binding->rank_by = binding->map_by;
    if (policy->file && !mapping->is_sequential)
        policy->rank_file = policy->file;
    if (policy->wants_rank_file && !policy->rank_file)
        return duplicate_text("--map-by rankfile needs its file: --map-by rankfile:file=FILE");
    if (!policy->is_ordered)
        return NULL;
    bool is_plain = pinning_each(binding, keep(duplicate_text(binding->cpu_set)));
    keep(binding->listed);
    binding->cpu_set = "";
    return is_plain ? NULL
                    : duplicate_text("'ordered' needs a plain list of cores, as in --map-by pe-list=0,4-6:ordered");
}
