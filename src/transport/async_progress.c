/* What the service thread does in the place of a program that computes, and how it tells that it should. */
#include "transport/async_progress.h"

#include "base/lock.h"
#include "base/settings.h"
#include "transport/fabric/fabric.h"
#include "transport/shm/pair.h"
#include "transport/shm/shm.h"
#include "transport/tcp/tcp.h"
#include "transport/transport.h"

enum { ARMING_TRIES = 4 }; /* in a stream a frame often comes just then, and a nap would hold it up */

static bool overlaps; /* active requests are a reason to serve */

/* With fault tolerance, others may at any time need a revoke passed on, or an agreement finished. That is not counted
 * as demand, which would take receives off their short path. */
static bool is_demanded(void)
{
    return transports.demand || settings.fault_tolerance;
}

static bool has_pending_work(void)
{
    struct workload workload = transports.client->workload();
    return workload.has_backlog || (overlaps && workload.has_requests);
}

static bool arm(void)
{
    return shm_request_ring(&shm_host) && pairs_request_ring() && transports.client->watch_room() &&
           (!transports.fabric || transports.fabric->arm(0) == INT64_MAX);
}

/* A thread of the program that wants the lock back waits for no more than one batch. */
static enum async_progress take_turn(void)
{
    if (transports.has_sleeper) {
        /* Another thread may have left a batch since, which the sleeper is not woken for. */
        enum async_progress relieved = tcp_flush() ? ASYNC_PROGRESS_RELIEVED : ASYNC_PROGRESS_IDLE;
        return is_demanded() || !tcp_is_flushed() || (overlaps && has_pending_work()) ? relieved
                                                                                      : ASYNC_PROGRESS_UNNEEDED;
    }
    for (int tries = 0; tries < ARMING_TRIES && !lock_is_wanted();) {
        bool moved = shm_poll(&shm_host);
        moved |= shm_needs_mending(&shm_host) && shm_mend(&shm_host);
        moved |= pairs_poll();
        moved |= tcp_flush();
        moved |= transports.fabric && transports.fabric->poll();
        if (transports.sockets || !moved) /* also for the doorbell */
            moved |= events_dispatch(&foreground);
        moved |= transports.client->work();
        if (moved)
            tries = 0;
        else if (!is_demanded() && tcp_is_flushed() && !has_pending_work())
            return ASYNC_PROGRESS_UNNEEDED;
        else if (arm())
            return ASYNC_PROGRESS_ARMED;
        else
            tries += !transports.fabric || !transports.fabric->needs_polling();
    }
    return ASYNC_PROGRESS_SOON;
}

/* Sockets cannot be looked at from here, so they count as input. */
static UNSYNCHRONIZED struct service_glance glance(void)
{
    struct workload workload = transports.client->workload();
    uint64_t position = PEEK(shm_host.position);
    bool has_input = (shm_host.own->ticket & ~(uint64_t)SHM_WAKE_BIT) != position || PEEK(transports.sockets) ||
                     workload.has_channel_input;
    bool is_awaited = settings.fault_tolerance || (PEEK(overlaps) && workload.has_requests);
    bool can_move = workload.has_backlog || (is_awaited && (has_input || workload.has_tasks));
    return (struct service_glance){
        .progress = service_thread.program_turns + workload.flushes + (unsigned)(position >> SHM_SLOT_SHIFT),
        .is_in_mpi = lock_seems_held() || (workload.has_poller && !PEEK(transports.has_sleeper)),
        .has_work = PEEK(transports.demand) || PEEK(tcp_state.unflushed.next) != &tcp_state.unflushed ||
                    (can_move && !workload.has_poller && !lock_seems_held())};
}

const struct service_client async_progress_client = {glance, take_turn};

void transports_overlap(void)
{
    service_thread.is_reminded = true;
    if (!settings.async_progress || !service_try_start(&async_progress_client))
        return;
    overlaps = true;
    service_attend();
}

bool async_progress_end_overlap(void)
{
    bool overlapped = overlaps;
    overlaps = false;
    service_thread.is_reminded = false;
    return overlapped;
}
