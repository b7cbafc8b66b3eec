/* Wrapping a request, so that a language's bindings are told of its progress. */
#pragma once

#include "message/core/request.h"
#include "message/p2p/wrap_events.h"

/* Replaces the request behind `handle` by one that stands for it. Only a persistent one has REQUEST_STARTS. */
int request_wrap(MPI_Request *handle, request_watcher *watcher, void *state);
