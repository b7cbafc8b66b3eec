/* The names that the launcher keeps for a job on several hosts. */
#pragma once

#include <stdbool.h>

enum { NAME_BYTES = 1024 }; /* of a service's name or a port's, with the final zero */
enum name_verb { NAME_PUBLISH, NAME_UNPUBLISH, NAME_LOOKUP };

bool job_has_names(void);

/* False if the name is taken, or is not there. A look-up writes `port`. It waits for the launcher. */
bool job_ask_names(enum name_verb verb, const char *service, char *port);
