/* MPI_Comm_join: connects two processes over a socket that the program provides. */
#pragma once

#include "object/comm.h"

int comm_join(int socket, struct comm **created);
