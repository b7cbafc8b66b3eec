/* Tells a rank of another launcher from the MPI programs that it starts, which inherit the same variables. */
#pragma once

#include "bootstrap/pmi/manager.h"

/* Whether a process that this one descends from has joined as the rank that the manager's variables name. */
bool seat_is_taken(const struct manager *manager);

void seat_take(const struct manager *manager);
void seat_leave(void);
