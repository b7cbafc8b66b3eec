/* What happens to a wrapped request. The watcher runs under the library's lock, perhaps on another thread. */
#pragma once

enum request_event { REQUEST_STARTS, REQUEST_COMPLETES, REQUEST_IS_FREED };

typedef void request_watcher(void *state, enum request_event event);
