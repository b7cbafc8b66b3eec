/* Tells a rank of another launcher from the MPI programs that it starts, which inherit the same variables. */
#pragma once

#include "bootstrap/pmi/pmi_client.h"

/* Whether a process that this one descends from has joined as the rank that the launcher's variables name. */
bool rank_claim_is_taken(const struct pmi_client *pmi);

void rank_claim_take(const struct pmi_client *pmi);
void rank_claim_leave(void);
