/* The service thread's progress on all transports. */
#pragma once

#include "transport/core/service.h"

extern HIDDEN const struct service_client async_progress_client;

/* Undoes transports_overlap, and says whether there was anything to undo. The thread goes on. */
bool async_progress_end_overlap(void);
