/* Draining the transports. Nothing is closed that a link cannot make again, so a checkpoint can still be called off. */
#include "transport/drain.h"

#include "transport/core/service.h"
#include "transport/fabric/fabric.h"
#include "transport/shm/shm.h"
#include "transport/tcp/tcp.h"

bool transports_serve(void)
{
    bool moved = transports_poll();
    moved |= transports_poll_sockets();
    return service_dispatch() || moved;
}

void transports_hold(void)
{
    transports.is_suspended = true;
    for (struct link *link = link_after(NULL); link; link = link_after(link))
        if (link->route)
            transports.fabric->announce_finalize(link);
}

/* A dial is never cancelled, since its peer may have accepted it and sent frames. */
bool transports_are_still(void)
{
    for (const struct link *link = link_after(NULL); link; link = link_after(link))
        if (link->dial)
            return false;
    return !transports.fabric || transports.fabric->is_flushed();
}

void transports_hang_up(void)
{
    for (struct link *link = link_after(NULL); link; link = link_after(link))
        if (link->tcp)
            tcp_hang_up(link);
}

bool transports_are_empty(void)
{
    return list_is_empty(&tcp_state.connections) && !shm_peek(&shm_host);
}

/* Whatever the wake bit says: a frame may have cleared it, and the doorbell that it rang may be gone. */
void transports_release(void)
{
    transports.is_suspended = false;
    if (transports.has_sleeper)
        shm_ring(&shm_host, shm_host.own_member);
    service_take_turn_now();
}
