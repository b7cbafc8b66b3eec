/* The names that the launcher keeps for a job on several hosts. */
#pragma once

#include "names/name_store.h"

bool job_has_names(void);

/* As server_ask, but it waits as long as the launcher takes, and dies if that has gone. */
enum name_result job_ask_names(enum name_verb verb, const char *service, char port[static NAME_BYTES]);
