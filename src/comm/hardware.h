/* The hardware resources (package, cache, core) that this process is bound within. */
#pragma once

#include "object/info.h"

/* Types of resource are numbered from the whole host down to a hardware thread. */
enum { RESOURCE_HOST = 0, RESOURCE_TYPES = 9 };

/* For each type, a number for the one instance within which the process is bound. It is negative if there is none. */
struct place {
    int32_t instance[RESOURCE_TYPES];
};

enum { PLACE_SPANS_SEVERAL = -1, PLACE_UNKNOWN = -2 };

/* Without hwloc, only the host is known. */
struct place hardware_place(void);

/* Such as "hwloc://Core". */
const char *hardware_type_name(int type);

/* Takes a name with or without its provider, and gives -1 for an unknown one. */
int hardware_type_named(const char *name);

void hardware_describe(struct info **created);
