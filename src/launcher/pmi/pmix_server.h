/* A PMIx server, by which a rank that runs on Open MPI's own library learns its job. It is the system's libpmix, which
 * is loaded when the first such rank calls. That serves one MPI program for each rank. */
#pragma once

#include "base/serial.h"
#include "launcher/wire/launch.h"

/* These are called from the event loop. */
struct pmix_handlers {
    void (*finalize)(int rank);
    void (*abort)(int rank, int status);
    /* All of this host's ranks have entered a fence. pmix_server_fenced takes the data of every host, joined together.
     */
    void (*fence)(struct blob data);
};

/* Returns the library's own port on the loopback device, or dies. */
uint16_t pmix_server_start(const struct launch *launch, const struct local_ranks *locals, const char *namespace,
                           const struct pmix_handlers *listener);

/* False if no fence of PMIx is under way. */
bool pmix_server_fenced(const char *data, size_t length);

/* Once the ranks have ended: removes their files, if the server has run. */
void pmix_server_stop(void);
