/* Passes messages between the roots of spawned jobs and this job's. */
#include "launcher/agent/spawned_jobs.h"

#include "base/diagnostic.h"
#include "base/reason.h"
#include "job/link.h"
#include "launcher/wire/slot_route.h"

#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <string.h>

static struct list jobs = LIST_EMPTY(jobs);
static struct channel *root;
static const struct launch *launch;
static void (*on_end)(void);

static struct spawned_root *job_at(struct list *link)
{
    return CONTAINER_OF(link, struct spawned_root, link);
}

static void tell(const struct spawned_root *self, struct control_message message)
{
    if (!link_send(self->socket, message, -1) && errno != EPIPE && errno != ECONNRESET)
        die("cannot reach a spawned job: %s", reason_of(errno));
}

void spawned_jobs_open(struct channel *channel, const struct launch *request, void (*ended)(void))
{
    root = channel;
    launch = request;
    on_end = ended;
}

void spawned_job_welcome(struct spawned_root *self)
{
    static int count;
    self->number = count = count % INT_MAX + 1;
    list_append(&jobs, &self->link);
    const char *host = launch->hosts->login.name;
    int family = launch->is_fault_tolerant ? job_id_family(launch->id) : -1;
    tell(self, (struct control_message){CONTROL_SPAWNED, .value = family, host, .length = strlen(host)});
}

void spawned_job_on_message(const struct spawned_root *self, const struct control_message *message, int descriptor)
{
    if (message->kind == CONTROL_SLOTS)
        slot_route_up(root, self->parent_rank, self->number, message, descriptor);
    else if (message->kind == CONTROL_WILL)
        channel_send(root, (struct control_message){CONTROL_WILL, 0, self->number, message->bytes, message->length,
                                                    launch->first_host});
    else if (message->kind == CONTROL_SPAWN_FAILED || message->kind == CONTROL_DEATH ||
             message->kind == CONTROL_CONDEMNED)
        channel_send(root, *message);
}

void spawned_job_on_end(struct spawned_root *self)
{
    slot_route_up(root, self->parent_rank, self->number,
                  &(struct control_message){.value = SLOTS_ENDED, "", .length = 1}, -1);
    channel_send(root, (struct control_message){CONTROL_WILL, .value = self->number, .host = launch->first_host});
    list_remove(&self->link);
    on_end();
}

bool spawned_jobs_are_running(void)
{
    return !list_is_empty(&jobs);
}

bool spawned_jobs_have_root(pid_t pid)
{
    LIST_FOR_EACH(link, &jobs)
        if (job_at(link)->pid == pid)
            return true;
    return false;
}

void spawned_jobs_offer_slots(struct control_message offer)
{
    int number = slot_route_step(&offer, &offer.rank);
    LIST_FOR_EACH(link, &jobs)
        if (job_at(link)->number == number)
            slot_route_send(job_at(link)->socket, offer);
}

void spawned_jobs_signal(int signal)
{
    LIST_FOR_EACH(link, &jobs)
        if (job_at(link)->pid > 0) /* a root stops its ranks, and then itself */
            kill(job_at(link)->pid, signal == SIGSTOP ? SIGTSTP : signal);
}

void spawned_jobs_end(void)
{
    LIST_FOR_EACH(link, &jobs)
        tell(job_at(link), (struct control_message){.kind = CONTROL_KILL});
}
