/* Names what keeps a rank from being saved: the ties that this folder makes. */
#include "dynamic/readiness.h"

#include "dynamic/blocking.h"
#include "dynamic/names.h"
#include "dynamic/port.h"
#include "job/peers.h"
#include "names/server_client.h"

enum readiness dynamic_readiness(void)
{
    if (*job.parent_port)
        return checkpoint_refuse("was started by MPI_Comm_spawn, and a spawned job cannot be saved");
    if (external_peers_are_referenced())
        return checkpoint_refuse("is connected to another job, which cannot be saved; call MPI_Comm_disconnect, and "
                                 "free the groups that hold its processes, first");
    if (names_first_published())
        return checkpoint_refuse("has published the name '%.100s'; call MPI_Unpublish_name first",
                                 names_first_published());
    if (ports_are_open())
        return checkpoint_refuse("has a port open, or is spawning; call MPI_Close_port first");
    if (external_peers_exist())
        return checkpoint_put_off("is making or ending a connection to another job");
    if (blocking_is_running())
        return checkpoint_put_off("is waiting for a name server, or in MPI_Comm_join");
    server_disconnect(); /* The next question connects again. */
    return READY;
}
