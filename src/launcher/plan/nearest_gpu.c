/* Lists NVIDIA's GPUs, narrows them down as CUDA would, and deals out the nearest ones. */
#include "launcher/plan/nearest_gpu.h"

#include "base/lines.h"
#include "base/text.h"

#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

struct host_gpu {
    char name[96], address[32], model[96];
    int minor, load;
    bool is_excluded;
};

struct host_gpus {
    struct host_gpu *items; /* those that the kernel lists, in PCI order; then those that only a variable names */
    int listed, count;
    bool models_differ;
};

static void add_gpu(struct host_gpus *gpus, struct host_gpu gpu)
{
    gpus->items = reallocate(gpus->items, (size_t)gpus->count + 1, sizeof gpu);
    gpus->items[gpus->count++] = gpu;
}

/* The UUID is all question marks until some program has used the GPU. */
static char *take_fact(char *line, void *context)
{
    struct host_gpu *gpu = context;
    const char *key = strsep(&line, ":"), *value = line ? text_trim(line) : "";
    int64_t minor;
    if (strcmp(key, "GPU UUID") == 0 && *value && !strchr(value, '?'))
        (void)snprintf(gpu->name, sizeof gpu->name, "%s", value);
    else if (strcmp(key, "Model") == 0)
        (void)snprintf(gpu->model, sizeof gpu->model, "%s", value);
    else if (strcmp(key, "Device Minor") == 0 && text_to_integer(value, 0, INT_MAX, &minor))
        gpu->minor = (int)minor;
    else if (strcmp(key, "GPU Excluded") == 0)
        gpu->is_excluded = text_is_true(value);
    return NULL;
}

/* CUDA neither shows nor counts a GPU that a container or a control group withholds. Opening one would start it up. */
static struct host_gpus list_gpus(const char *root)
{
    struct host_gpus gpus = {0};
    char *pattern = format_text("%s/proc/driver/nvidia/gpus/*/information", root);
    glob_t files = {0};
    glob(pattern, 0, NULL, &files);
    for (size_t i = 0; i < files.gl_pathc; i++) {
        struct host_gpu gpu = {.minor = -1};
        const char *address = files.gl_pathv[i] + strlen(pattern) - strlen("*/information");
        (void)snprintf(gpu.address, sizeof gpu.address, "%.*s", (int)strcspn(address, "/"), address);
        (void)snprintf(gpu.name, sizeof gpu.name, "%d", gpus.count);
        free(lines_read(files.gl_pathv[i], take_fact, &gpu));
        char *device = format_text("%s/dev/nvidia%d", root, gpu.minor);
        if (!gpu.is_excluded && access(device, R_OK | W_OK) == 0) {
            add_gpu(&gpus, gpu);
            gpus.models_differ |= strcmp(gpu.model, gpus.items->model) != 0;
        }
        free(device);
    }
    globfree(&files);
    free(pattern);
    gpus.listed = gpus.count;
    return gpus;
}

/* The GPU that an entry of CUDA_VISIBLE_DEVICES stands for, or -1 if it is invalid. One that cannot be matched with the
 * kernel's list keeps its spelling: a MIG instance, or a number where CUDA puts the fastest of several models first. */
static int find_gpu(struct host_gpus *gpus, const char *entry, const char *order)
{
    int64_t number;
    if (text_to_integer(entry, 0, INT_MAX, &number)) {
        if (gpus->listed && number >= gpus->listed)
            return -1;
        if (gpus->listed && (!gpus->models_differ || (order && strcmp(order, "PCI_BUS_ID") == 0)))
            return (int)number;
    } else if (!text_after(entry, "GPU-") && !text_after(entry, "MIG-")) {
        return -1;
    }
    int found = -1;
    for (int i = 0; i < gpus->listed && text_after(entry, "GPU-"); i++)
        if (text_after(gpus->items[i].name, entry)) {
            if (found >= 0)
                return -1;
            found = i;
        }
    for (int i = gpus->listed; i < gpus->count && found < 0; i++)
        if (strcmp(gpus->items[i].name, entry) == 0)
            found = i;
    struct host_gpu unlisted = {0};
    if (found >= 0 || snprintf(unlisted.name, sizeof unlisted.name, "%s", entry) >= (int)sizeof unlisted.name)
        return found;
    add_gpu(gpus, unlisted);
    return gpus->count - 1;
}

struct gpu_choices {
    int *numbers, count;
};

static void add_choice(struct gpu_choices *choices, int number)
{
    choices->numbers = reallocate(choices->numbers, (size_t)choices->count + 1, sizeof number);
    choices->numbers[choices->count++] = number;
}

/* As for CUDA, the list ends at its first invalid entry. */
static struct gpu_choices list_visible(struct host_gpus *gpus, const struct gpu_assignment *rank)
{
    struct gpu_choices choices = {0};
    for (int number = 0; !rank->visible && number < gpus->listed; number++)
        add_choice(&choices, number);
    char *copy = rank->visible ? duplicate_text(rank->visible) : NULL, *rest = copy;
    for (int number; rest && (number = find_gpu(gpus, text_trim(strsep(&rest, ",")), rank->order)) >= 0;)
        add_choice(&choices, number);
    free(copy);
    return choices;
}

/* A GPU at an unknown distance, which is 0, stays among them. */
static void keep_nearest(struct gpu_choices *choices, const char *root, const struct host_gpus *gpus,
                         const struct cpu_mask *cpus)
{
    int *distances = allocate_zeroed((size_t)choices->count + 1, sizeof *distances), least = INT_MAX, kept = 0;
    for (int i = 0; i < choices->count; i++) {
        char *folder = format_text("%s/sys/bus/pci/devices/%s", root, gpus->items[choices->numbers[i]].address);
        distances[i] = choices->numbers[i] < gpus->listed ? cpus_distance(root, cpus, folder) : 0;
        least = distances[i] && distances[i] < least ? distances[i] : least;
        free(folder);
    }
    for (int i = 0; i < choices->count; i++)
        if (distances[i] <= least)
            choices->numbers[kept++] = choices->numbers[i];
    choices->count = kept;
    free(distances);
}

static void give_least_used(struct gpu_assignment *rank, struct host_gpus *gpus, const struct gpu_choices *near)
{
    int best = near->numbers[0];
    for (int i = 1; i < near->count; i++)
        if (gpus->items[near->numbers[i]].load < gpus->items[best].load)
            best = near->numbers[i];
    struct host_gpu *gpu = &gpus->items[best];
    gpu->load++;
    memcpy(rank->name, gpu->name, sizeof rank->name);
    memcpy(rank->address, gpu->address, sizeof rank->address);
    rank->by_pci_order = best < gpus->listed && !text_after(gpu->name, "GPU-");
}

char *nearest_gpu_assign(const char *root, struct gpu_assignment *ranks, int count)
{
    struct host_gpus gpus = list_gpus(root);
    struct gpu_choices *near = allocate_zeroed((size_t)count, sizeof *near);
    char *problem = NULL;
    int most = 0;
    for (int i = 0; i < count && !problem; i++) {
        near[i] = list_visible(&gpus, &ranks[i]);
        keep_nearest(&near[i], root, &gpus, &ranks[i].cpus);
        most = (int)max64(most, near[i].count);
        if (!near[i].count && ranks[i].visible)
            problem = format_text("--gpu-bind finds no GPU in CUDA_VISIBLE_DEVICES='%.200s'; list one that "
                                  "`nvidia-smi -L` shows, or leave the option out",
                                  ranks[i].visible);
        else if (!near[i].count)
            problem = duplicate_text("--gpu-bind finds no NVIDIA GPU that the job may use; ask the scheduler for one, "
                                     "list them in CUDA_VISIBLE_DEVICES, or leave the option out");
    }
    /* Ranks with few GPUs to choose from go first, so that the others can even out the load. */
    for (int choices = 1; choices <= most && !problem; choices++)
        for (int i = 0; i < count; i++)
            if (near[i].count == choices)
                give_least_used(&ranks[i], &gpus, &near[i]);
    for (int i = 0; i < count; i++)
        free(near[i].numbers);
    free(near);
    free(gpus.items);
    return problem;
}
