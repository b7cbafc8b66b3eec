/* Making sure that no child goes on whose parents know nothing of it. */
#include "dynamic/spawn_outcome.h"

#include "base/clock.h"
#include "base/diagnostic.h"
#include "base/memory.h"
#include "base/settings.h"
#include "collective/collective.h"
#include "dynamic/port_wire.h"
#include "message/core/loss.h"
#include "object/error.h"

#include <stdio.h>
#include <unistd.h>

/* A parent does not answer while it is in doubt itself, so the question is repeated. */
enum { FIRST_QUESTION = 500 * MILLISECOND, NEXT_QUESTION = 50 * MILLISECOND };

static struct {
    uint64_t *contexts; /* of the spawns that have succeeded here; the program may have freed their communicators */
    size_t count;
    int under_way;
} spawns;

static struct {
    struct comm *parents;
    bool *has_confirmed;
    struct timer timer;
} child;

void spawn_outcome_await(void)
{
    port_listen();
    spawns.under_way++;
}

void spawn_outcome_record(const struct comm *children)
{
    spawns.under_way--;
    if (!children || !settings.fault_tolerance)
        return;
    spawns.contexts = reallocate(spawns.contexts, spawns.count + 1, sizeof *spawns.contexts);
    spawns.contexts[spawns.count++] = children->context;
}

int spawn_outcome_greet_children(struct comm *children)
{
    int error = collective_barrier(children, FORM_INTERNAL, NULL);
    return settings.fault_tolerance && loss_is_class(error) ? MPI_SUCCESS : error;
}

/* An abort would count as a failure of the parents' job too. */
static _Noreturn void leave(const char *why)
{
    report("a spawned process ends, since its MPI_Comm_spawn has failed: %s", why);
    (void)fflush(NULL);
    _exit(EXIT_FAILURE);
}

static bool is_in_doubt(int rank)
{
    return !child.has_confirmed[rank] && !peer_get(group_peer(child.parents->peers, rank))->loss;
}

static void ask_parents(struct timer *timer)
{
    for (int rank = 0; rank < child.parents->peer_count; rank++)
        if (is_in_doubt(rank))
            port_send((struct connect_id){group_peer(child.parents->peers, rank), child.parents->context},
                      PORT_SPAWN_QUESTION, NULL, 0);
    timer_set(timer, NEXT_QUESTION);
}

static bool all_have_confirmed(void *unused UNUSED)
{
    for (int rank = 0; rank < child.parents->peer_count; rank++)
        if (is_in_doubt(rank))
            return false;
    return true;
}

int spawn_outcome_greet_parents(int error, struct comm *parents)
{
    if (!settings.fault_tolerance)
        return error ? error : collective_barrier(parents, FORM_INTERNAL, NULL);
    if (error)
        leave(error_explanation());
    child.parents = parents;
    child.has_confirmed = allocate_zeroed((size_t)parents->peer_count, sizeof *child.has_confirmed);
    child.timer.ring = ask_parents;
    port_listen();
    timer_set(&child.timer, FIRST_QUESTION);
    if (collective_barrier(parents, FORM_INTERNAL, NULL)) {
        ask_parents(&child.timer);
        progress_wait(all_have_confirmed, NULL);
    }
    timer_cancel(&child.timer);
    free(child.has_confirmed);
    child.parents = NULL;
    return MPI_SUCCESS;
}

void spawn_outcome_on_message(const struct active_message *message)
{
    if (message->argument == PORT_SPAWN_QUESTION) {
        bool is_known = false;
        for (size_t i = 0; i < spawns.count; i++)
            is_known |= spawns.contexts[i] == message->subject;
        if (is_known || !spawns.under_way)
            port_send((struct connect_id){message->peer, message->subject},
                      is_known ? PORT_SPAWN_SUCCEEDED : PORT_SPAWN_FAILED, NULL, 0);
        return;
    }
    int rank = child.parents ? group_rank_of(child.parents->peers, message->peer) : MPI_UNDEFINED;
    if (rank == MPI_UNDEFINED)
        return;
    if (message->argument != PORT_SPAWN_SUCCEEDED)
        leave("a death or a revoke has kept a parent from meeting the children");
    child.has_confirmed[rank] = true;
}
