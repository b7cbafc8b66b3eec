/* How the members of a group find their leader: it is the first to take the group's name. */
#pragma once

#include "bootstrap/peer/leader.h"

/* A stream to the leader, on which the request has been made; or -1 with errno set, if it is worth another try. */
int election_hold(const struct group_request *request, bool *leads);
