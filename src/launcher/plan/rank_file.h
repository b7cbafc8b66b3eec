/* Open MPI's rank files, whose lines read: rank N=HOST slot=CORES */
#pragma once

#include "launcher/plan/hosts.h"

struct rank_file {
    struct hosts hosts;
    struct rank_place {
        struct host *host;
        char *cpus; /* empty if the line has no slot= */
    } * places;     /* by rank, with none missing */
    int count;
};

/* Returns NULL, or a message that the caller frees. `pool` is what +n0 refers to. */
char *rank_file_read(struct rank_file *file, const char *path, const struct hosts *pool);
