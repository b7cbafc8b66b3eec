/* The names and addresses of this host. */
#pragma once

#include "base/compiler.h"

/* The variable in which Slurm gives its name for this host, to the processes that it has started. */
#define SLURM_OWN_NAME "SLURMD_NODENAME"

/* Whether `name` is `full` without its domain. */
bool name_is_short_for(const char *name, const char *full);
/* Whether `name` is localhost or a loopback address. */
bool name_is_loopback(const char *name);

bool own_names_have(const char *name);

/* Makes `name` another name of this host. Call it before any list is read. */
void own_names_add(const char *name);
/* Has `name` count as another host even if its address is one of this host's, as for a port that is forwarded. */
void own_names_keep_apart(const char *name);
/* From now on, the resolver is asked about a few of the names that /etc/hosts lacks. Call it before any list is
 * read. */
void own_names_allow_resolver(void);
