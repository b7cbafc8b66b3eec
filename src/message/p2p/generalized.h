/* Generalized requests, whose work the program does itself. */
#pragma once

#include "message/core/request.h"

void generalized_start(MPI_Grequest_query_function *query, MPI_Grequest_free_function *release,
                       MPI_Grequest_cancel_function *cancel, void *extra_state, struct request **request);
int generalized_complete(struct request *request);
