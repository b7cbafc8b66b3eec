/* From a program to spawn and its info keys to its part of job/spawn_request.h. */
#pragma once

#include "job/spawn_request.h"
#include "object/info.h"

struct spawn_program {
    const char *command;
    char **arguments;        /* may be null */
    const struct info *info; /* likewise */
    int most;
    int granted;         /* less than `most` where the key `soft` says so */
    struct info *merged; /* `info` and the keys of its file, if it names one */
};

/* Also sets `granted` and `merged`. The description must be freed, even after an error. */
int spawn_describe_program(struct spawn_program *program, struct child_program *child);
void spawn_free_description(struct spawn_program *program, struct child_program *child);
