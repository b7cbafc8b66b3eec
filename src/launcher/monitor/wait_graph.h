/* The wait graph: who waits for whom, on about one screen however many ranks there are. */
#pragma once

#include "launcher/monitor/wait_table.h"

struct wait_graph_sources {
    const char *(*host_of)(int rank);
    /* "file:line" for a place in a program, which the caller frees; or null. */
    char *(*locate)(const char *program, uint64_t offset);
};

/* Lines that each start with a line break. The caller frees them. */
char *wait_graph_draw(const struct wait_table *table, const struct wait_graph_sources *sources, int64_t now);
