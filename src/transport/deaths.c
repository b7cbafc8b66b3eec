/* Takes notices from the control plane to the links that they concern. */
#include "transport/deaths.h"

#include "base/memory.h"
#include "job/notice.h"
#include "transport/shm/shm.h"
#include "transport/tcp/tcp.h"
#include "transport/transport.h"

/* Enough to empty a full queue, but a flood cannot hold up the news. */
enum { TURNS_BEFORE_LOSS = 2 * SHM_SLOTS };

static struct {
    int foreign_count;
    struct foreign_end {
        struct identity subject;
        char *why; /* null if it had finalized */
    } * foreign;
} deaths;

/* What a process has sent before its death is still worth having. */
static void take_last_frames(void)
{
    for (int turn = 0; turn < TURNS_BEFORE_LOSS; turn++)
        if (!transports_poll() && !transports_poll_sockets() && !transports.client->work())
            return;
}

static void end_link(struct link *link, const char *why)
{
    int peer = link->peer;
    if (link->is_dead || link->has_departed)
        return;
    if (transports_shm_member(peer) >= 0) /* One that had finalized may have ended in the middle of an answer. */
        shm_note_death(transports_shm_member(peer));
    tcp_drop(link);
    if (why && peer < job.size)
        transports.last_dead = link;
    if (why)
        link_declare_dead(link, duplicate_text(why));
    else
        link_declare_departed(link);
}

static bool concerns(struct identity subject, struct identity process)
{
    return job_id_equals(subject.job, process.job) && (subject.rank == EVERY_RANK || subject.rank == process.rank);
}

static void on_foreign_notice(struct identity subject, const char *why)
{
    deaths.foreign = reallocate(deaths.foreign, (size_t)deaths.foreign_count + 1, sizeof *deaths.foreign);
    deaths.foreign[deaths.foreign_count++] = (struct foreign_end){subject, why ? duplicate_text(why) : NULL};
    int peer = job.size;
    for (struct link *link; (link = transports.client->first_link_from(peer)); peer++)
        if (concerns(subject, identity_of(peer = link->peer)))
            end_link(link, why);
}

static void on_notice(const struct notice *notice)
{
    const char *why = notice->has_finalized ? NULL : notice->why;
    int64_t rank = notice->subject.rank;
    take_last_frames();
    if (!job_id_equals(notice->subject.job, job.id))
        on_foreign_notice(notice->subject, why);
    else if (rank >= 0 && rank < job.size && rank != job.rank)
        end_link(transports.client->link_of((int)rank), why);
    /* Whatever the wake bit says: the dead may have cleared it without ringing, or the polls above taken the ring. */
    if (transports.has_sleeper)
        shm_ring(&shm_host, shm_host.own_member);
}

void deaths_look_up(int peer)
{
    for (int i = 0; i < deaths.foreign_count; i++)
        if (concerns(deaths.foreign[i].subject, identity_of(peer)))
            end_link(transports.client->first_link_from(peer), deaths.foreign[i].why);
}

void deaths_start(void)
{
    job_observe_deaths(on_notice);
}

void deaths_stop(void)
{
    while (deaths.foreign_count)
        free(deaths.foreign[--deaths.foreign_count].why);
    free(deaths.foreign);
    deaths.foreign = NULL;
    transports.last_dead = NULL;
}
