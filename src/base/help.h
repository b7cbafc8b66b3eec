/* How the tutti command and its subcommands are asked for their help. */
#pragma once

#include <stdbool.h>
#include <string.h>

/* `argument` is NULL past the last one. */
static inline bool asks_for_help(const char *argument)
{
    return argument && (strcmp(argument, "--help") == 0 || strcmp(argument, "-h") == 0);
}
