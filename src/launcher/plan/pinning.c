/* Pinning in the words of Intel MPI and of MVAPICH, and lists of each rank's CPUs. */
#include "launcher/plan/pinning.h"

#include "base/memory.h"
#include "base/text.h"
#include "job/map.h"
#include "launcher/plan/core_list.h"

#include <ctype.h>
#include <string.h>

enum topology_level level_named(const char *word)
{
    static const char *const names[LEVEL_COUNT] = {
        [LEVEL_NONE] = "none",
        [LEVEL_HOST] = "node board machine",
        [LEVEL_PACKAGE] = "package socket sock sockets l4cache l4dcache l4ucache l5cache l5dcache l5ucache",
        [LEVEL_NUMA] = "numa numanode",
        [LEVEL_L3] = "l3cache l3 l3dcache l3icache l3ucache cache3 cache",
        [LEVEL_L2] = "l2cache l2 l2dcache l2icache l2ucache cache2",
        [LEVEL_L1] = "l1cache l1 l1dcache l1icache l1ucache cache1",
        [LEVEL_CORE] = "core cores",
        [LEVEL_THREAD] = "hwthread thread threads pu unit"};
    for (int level = LEVEL_NONE; word && level < LEVEL_COUNT; level++)
        if (text_is_among(word, names[level]))
            return level;
    return LEVEL_UNSET;
}

bool take_count(const char *text, int *count)
{
    int64_t number;
    if (!text || !text_to_integer(text, 1, RANKS_MAX, &number))
        return false;
    *count = (int)number;
    return true;
}

static bool set_list(struct binding *binding, char *listed, bool is_valid)
{
    binding->listed = listed;
    binding->by_number = true;
    binding->bind_to = binding->bind_to == LEVEL_CORE ? LEVEL_CORE : LEVEL_THREAD;
    return is_valid;
}

bool pinning_each(struct binding *binding, char *text)
{
    char *listed = NULL;
    int count = 0;
    bool is_valid = true;
    while (text && is_valid) {
        const char *range = text_trim(strsep(&text, ","));
        struct cpu_mask cpus = {0};
        if (strcmp(range, "-1") == 0)
            append_text(&listed, "- ");
        else
            is_valid = cpu_list_parse(range, &cpus);
        for (int cpu = 0; cpu < CPU_NUMBERS; cpu++)
            if (cpus_have(&cpus, cpu))
                append_text(&listed, "%d ", cpu);
        is_valid &= (count += (int)max64(cpus_count(&cpus), 1)) <= CPU_NUMBERS;
    }
    binding->listed = listed;
    return is_valid;
}

/* Lists with `between_ranks` after each rank's. A plus sign is a comma. */
static bool take_lists(struct binding *binding, char *text, const char *between_ranks)
{
    char *listed = NULL;
    bool is_valid = true;
    for (int count = 0; text && is_valid; count++) {
        char *list = text_trim(strsep(&text, between_ranks));
        for (char *plus; (plus = strchr(list, '+'));)
            *plus = ',';
        is_valid = count < CPU_NUMBERS && (strcmp(list, "-1") == 0 || cpu_list_parse(list, &(struct cpu_mask){0}));
        append_text(&listed, "%s ", list);
    }
    return set_list(binding, listed, is_valid);
}

bool pinning_user(struct binding *binding, char *text)
{
    return take_lists(binding, text, ",");
}

bool pinning_mapping(struct binding *binding, char *text)
{
    return take_lists(binding, text, ":");
}

/* [MASK,...], in hexadecimal. */
static bool take_masks(struct binding *binding, char *text)
{
    char *listed = NULL, *masks = strsep(&text, "]") + 1;
    bool is_valid = text && !*text;
    for (int count = 0; masks && is_valid; count++) {
        const char *mask = text_trim(strsep(&masks, ",")), *separator = "";
        mask += strncasecmp(mask, "0x", 2) == 0 ? 2 : 0;
        size_t digits = strspn(mask, "0123456789abcdefABCDEF");
        is_valid = count < CPU_NUMBERS && !mask[digits] && digits <= CPU_NUMBERS / 4 && mask[strspn(mask, "0")];
        for (size_t cpu = 0; is_valid && cpu < 4 * digits; cpu++)
            if (strtol((char[]){mask[digits - 1 - cpu / 4], 0}, NULL, 16) >> cpu % 4 & 1) {
                append_text(&listed, "%s%zu", separator, cpu);
                separator = ",";
            }
        append_text(&listed, " ");
    }
    return set_list(binding, listed, is_valid);
}

bool pinning_order(struct binding *binding, char *text)
{
    binding->spacing = text_is_among(text, "spread")    ? SPACING_SPREAD
                       : text_is_among(text, "bunch")   ? SPACING_BUNCH
                       : text_is_among(text, "scatter") ? SPACING_SCATTER
                                                        : SPACING_COMPACT;
    if (text_is_among(text, "range") && !binding->order)
        binding->order = ORDER_KERNEL_CORES;
    return binding->spacing || text_is_among(text, "compact range");
}

bool pinning_cell(struct binding *binding, char *text)
{
    enum topology_level level = level_named(text);
    /* It has no bearing on domains that have a size or a shape of their own. */
    if (binding->listed || (!binding->width && !binding->bind_to))
        binding->use_threads = level == LEVEL_THREAD;
    if (binding->listed && level == LEVEL_CORE)
        binding->bind_to = LEVEL_CORE;
    return level >= LEVEL_CORE;
}

bool pinning_domain(struct binding *binding, char *text)
{
    binding->overload = OVERLOAD_ALLOWED;
    if (*text == '[')
        return take_masks(binding, text);
    const char *size = strsep(&text, ":");
    binding->listed = NULL;
    binding->spacing = binding->spacing || text ? binding->spacing : SPACING_BUNCH;
    binding->bind_to = text_is_among(size, "cell") ? LEVEL_CORE : (int)level_named(size);
    if (binding->bind_to)
        return !text;
    if (text && !text_is_among(text, "compact")) {
        binding->order = text_is_among(text, "scatter") ? ORDER_SCATTER : ORDER_KERNEL;
        binding->use_threads = true;
    }
    if (text_is_among(size, "omp"))
        binding->width = WIDTH_OF_OPENMP;
    else if (!text_is_among(size, "auto") && !take_count(size, &binding->width))
        return false;
    binding->width_level = binding->width ? LEVEL_THREAD : LEVEL_UNSET;
    return !text || text_is_among(text, "compact scatter platform");
}

bool pinning_list(struct binding *binding, char *text)
{
    binding->overload = OVERLOAD_ALLOWED;
    if (*text == '[')
        return take_masks(binding, text);
    if (isdigit((unsigned char)*text) || *text == '-') {
        bool is_valid = pinning_each(binding, text);
        return set_list(binding, (char *)binding->listed, is_valid);
    }
    const char *set = strncasecmp(text, "all", 3) == 0 || *text == ':' ? strsep(&text, ":") : "";
    binding->bind_to = text_is_among(set, "all") || (!*set && binding->use_threads) ? LEVEL_THREAD
                       : text_is_among(set, "allsocks allsockets")                  ? LEVEL_PACKAGE
                                                                                    : LEVEL_CORE;
    if (text && !pinning_order(binding, text + (strncasecmp(text, "map=", 4) == 0 ? 4 : 0)))
        return false;
    if (binding->spacing == SPACING_SCATTER && binding->bind_to == LEVEL_THREAD)
        binding->order = ORDER_SCATTER;
    return !*set || text_is_among(set, "all allcores allsocks allsockets");
}
