/* The process's binding, as hwloc sees it at the time of the call. */
#include "comm/hardware.h"

#include "base/compiler.h"

#include <string.h>

#define PROVIDER "hwloc://"

/* hwloc's names for them. */
static const char *const types[RESOURCE_TYPES] = {
    PROVIDER "Machine", PROVIDER "Package", PROVIDER "Die",  PROVIDER "NUMANode", PROVIDER "L3Cache",
    PROVIDER "L2Cache", PROVIDER "L1Cache", PROVIDER "Core", PROVIDER "PU",
};

const char *hardware_type_name(int type)
{
    return types[type];
}

int hardware_type_named(const char *name)
{
    for (int type = 0; type < RESOURCE_TYPES; type++)
        if (info_text_is(name, types[type]) || info_text_is(name, &types[type][sizeof PROVIDER - 1]))
            return type;
    return info_text_is(name, "mpi_shared_memory") ? RESOURCE_HOST : -1;
}

#ifdef WITHOUT_HWLOC
static void locate(struct place *place UNUSED)
{
}
#else
#include "base/load_hwloc.h"

/* The instance of a resource type that contains `binding`, identified by its first CPU. */
static int instance_around(void *hwloc, hwloc_topology_t machine, const char *name, hwloc_const_bitmap_t binding)
{
    hwloc_obj_type_t type;
    HWLOC(type_sscanf)(name + strlen(PROVIDER), &type, NULL, 0);
    hwloc_obj_t first = HWLOC(get_obj_by_depth)(machine, HWLOC(get_type_depth)(machine, type), 0);
    for (hwloc_obj_t each = first; each; each = each->next_cousin)
        if (HWLOC(bitmap_isincluded)(binding, each->cpuset))
            return HWLOC(bitmap_first)(each->cpuset);
    return first ? PLACE_SPANS_SEVERAL : PLACE_UNKNOWN;
}

static void locate(struct place *place)
{
    void *hwloc = load_hwloc();
    hwloc_topology_t machine;
    if (!hwloc || HWLOC(topology_init)(&machine) != 0)
        return;
    /* Processes in different cgroups must see the same machine. */
    unsigned long flags = HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED | HWLOC_TOPOLOGY_FLAG_DONT_CHANGE_BINDING;
    HWLOC(topology_set_flags)(machine, flags);
    hwloc_bitmap_t binding = HWLOC(bitmap_alloc)();
    if (binding && HWLOC(topology_load)(machine) == 0 &&
        HWLOC(get_cpubind)(machine, binding, HWLOC_CPUBIND_PROCESS) == 0)
        for (int type = RESOURCE_HOST + 1; type < RESOURCE_TYPES; type++)
            place->instance[type] = instance_around(hwloc, machine, types[type], binding);
    HWLOC(bitmap_free)(binding);
    HWLOC(topology_destroy)(machine);
}
#endif

struct place hardware_place(void)
{
    struct place place = {0};
    for (int type = RESOURCE_HOST + 1; type < RESOURCE_TYPES; type++)
        place.instance[type] = PLACE_UNKNOWN;
    locate(&place);
    return place;
}

void hardware_describe(struct info **created)
{
    struct place place = hardware_place();
    info_create(created);
    for (int type = 0; type < RESOURCE_TYPES; type++)
        if (place.instance[type] != PLACE_UNKNOWN)
            info_set(*created, types[type], place.instance[type] >= 0 ? "true" : "false");
}
