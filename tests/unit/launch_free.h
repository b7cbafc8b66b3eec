/* mpiexec keeps a launch until it exits. Tests that decode many free each. */
#pragma once

#include "launcher/wire/launch.h"

#include <stdlib.h>

static inline void launch_free(struct launch *launch)
{
    for (int i = 0; i < launch->program_count; i++) {
        free(launch->programs[i].command);
        free(launch->programs[i].inherited);
        free(launch->programs[i].assignments);
    }
    for (int i = 0; i < launch->end_host - launch->first_host; i++) {
        free(launch->hosts[i].cpus);
        free(launch->hosts[i].login.bindings);
    }
    free(launch->hosts);
    free(launch->programs);
    free(launch->environment);
    free(launch->map.stripes);
    free(launch->former_map.stripes);
    free(launch->changed_settings);
}
