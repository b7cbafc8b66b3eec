/* Slurm's short forms of a list of hosts and of their counts. */
#pragma once

#include "launcher/plan/hosts.h"

/* Several times the largest cluster. */
enum { NODES_MAX = 1 << 18 };

/* Adds the hosts of `names`, as in "a[01-03,7],r[1-2]n[1-4]", with the slots of `counts`, as in "2(x3),1".
 * Returns NULL, or a message that the caller frees. */
char *node_list_parse(struct hosts *hosts, const char *names, const char *counts);
