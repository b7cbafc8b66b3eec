/* Shows each rank one GPU, by CUDA's variables. */
#include "launcher/agent/gpus.h"

#include "base/diagnostic.h"
#include "base/text.h"
#include "base/words.h"
#include "launcher/plan/nearest_gpu.h"
#include "launcher/redirect/environment.h"

#include <stdio.h>

#define VISIBLE "CUDA_VISIBLE_DEVICES="
#define ORDER "CUDA_DEVICE_ORDER="

static struct gpu_assignment *assignments; /* by local rank; NULL without the option */

void gpus_assign(const struct launch *launch, const struct local_ranks *locals, const struct setup *setups,
                 const struct cpu_mask *(*share_of)(int local_rank, struct cpu_mask *room))
{
    if (!launch->binding.gives_gpus || launch->restored)
        return;
    assignments = allocate_zeroed((size_t)locals->count, sizeof *assignments);
    for (int i = 0; i < locals->count; i++) {
        char **environment = setups[launch_program_of(launch, locals->ranks[i])].environment;
        assignments[i].visible = environment_value(environment, VISIBLE);
        assignments[i].order = environment_value(environment, ORDER);
        if (!share_of(i, &assignments[i].cpus))
            assignments[i].cpus = cpus_allowed();
    }
    char *problem = nearest_gpu_assign("", assignments, locals->count);
    if (problem)
        die("%s", problem);
}

struct setup gpus_apply(struct setup setup, int local_rank)
{
    static char visible[sizeof VISIBLE + sizeof assignments->name];
    static struct words environment;
    if (!assignments)
        return setup;
    const struct gpu_assignment *gpu = &assignments[local_rank];
    environment.count = 0;
    for (char **variable = setup.environment; *variable; variable++)
        if (!text_after(*variable, VISIBLE) && !(gpu->by_pci_order && text_after(*variable, ORDER)))
            words_add(&environment, *variable);
    (void)snprintf(visible, sizeof visible, VISIBLE "%s", gpu->name);
    words_add(&environment, visible);
    if (gpu->by_pci_order)
        words_add(&environment, ORDER "PCI_BUS_ID");
    setup.environment = environment.items;
    return setup;
}

void gpus_describe(char **text, int local_rank)
{
    const struct gpu_assignment *gpu = assignments ? &assignments[local_rank] : NULL;
    if (gpu)
        append_text(text, "; GPU %s%s%s", gpu->name, *gpu->address ? " at " : "", gpu->address);
}
