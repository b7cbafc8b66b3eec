/* Counts the signals between survivors: those on sockets by link, and rings by looking at the sleepers. */
#include "transport/survivor_counts.h"

#include "base/settings.h"
#include "job/job.h"
#include "transport/shm/shm.h"
#include "transport/transport.h"

static bool has_ended(const struct link *link)
{
    return link->is_dead || link->has_departed;
}

/* Whoever has rung a sleeper comes here afterwards, and finds its count changed. */
static bool is_a_sleeper_rung(void)
{
    for (int local_rank = 0; local_rank < job.local_size; local_rank++) {
        int rank = job_rank_of_local(local_rank), member = transports_shm_member(rank);
        uint64_t slept_on = member < 0 ? 0 : shm_host.queues[member].rings_slept_on;
        if (slept_on && slept_on != shm_host.queues[member].rings + 1 && !has_ended(transports.client->link_of(rank)))
            return true;
    }
    return false;
}

bool survivor_counts_fill(struct wait_report *wait_report)
{
    if (!settings.fault_tolerance)
        return true;
    uint64_t balance = 0;
    for (const struct link *link = transports.client->first_link_from(0); link && link->peer < job.size;
         link = transports.client->first_link_from(link->peer + 1)) {
        wait_report->known_ends += has_ended(link);
        balance += has_ended(link) ? 0 : link->signal_balance;
    }
    if (!wait_report->known_ends)
        return true;
    /* A ring before this store shows in the comparison below, and a later one to its ringer. */
    shm_host.own->rings_slept_on = shm_host.own->rings + 1;
    bool is_quiet = wait_report->signals_received == transports_signals_received() && !is_a_sleeper_rung();
    wait_report->signals_sent = balance;
    wait_report->signals_received = 0;
    return is_quiet;
}

void survivor_counts_note_awake(void)
{
    if (settings.fault_tolerance)
        shm_host.own->rings_slept_on = 0;
}
