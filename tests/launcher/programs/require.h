/* How a test program gives up on a wrong result. The scripts know its status. */
#pragma once

#include <errno.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

static int rank;

static void require(bool condition, const char *complaint)
{
    if (condition)
        return;
    fprintf(stderr, "%s %d: %s\n", program_invocation_short_name, rank, complaint);
    exit(99);
}
