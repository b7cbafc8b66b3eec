/* Keeps the segment of each round that some rank has yet to join. */
#include "launcher/agent/rounds.h"

#include "base/list.h"
#include "base/memory.h"
#include "base/shared_file.h"
#include "job/link.h"
#include "launcher/wire/slot_route.h"

#include <stdio.h>
#include <unistd.h>

struct round {
    struct list link;
    int number, segment, unjoined;
};

static const struct launch *launch;
static const struct local_ranks *locals;
static struct job shared_job;
static struct list rounds = LIST_EMPTY(rounds);

static struct round *find_round(int number)
{
    LIST_FOR_EACH(link, &rounds)
        if (CONTAINER_OF(link, struct round, link)->number == number)
            return CONTAINER_OF(link, struct round, link);
    struct round *round = allocate(1, sizeof *round);
    *round = (struct round){.number = number, .unjoined = shared_job.local_size};
    round->segment = or_die(shared_file_create("tutti"), "make shared memory");
    list_append(&rounds, &round->link);
    return round;
}

struct blob rounds_describe(int number, int local_rank, int *segment)
{
    *segment = find_round(number)->segment;
    struct job description = shared_job;
    description.id = job_id_of_round(launch->id, number);
    description.rank = locals->ranks[local_rank];
    description.local_rank = local_rank;
    description.appnum = launch_program_of(launch, description.rank);
    if (launch->parent_port && number == 1)
        (void)snprintf(description.parent_port, sizeof description.parent_port, "%s", launch->parent_port);
    return serialize(pass_job, &description);
}

void rounds_join(int number)
{
    struct round *round = find_round(number);
    if (--round->unjoined > 0)
        return;
    close(round->segment);
    list_remove(&round->link);
    free(round);
}

void rounds_tell_rejoin(struct channel *root, int rank, int number)
{
    channel_send(root, (struct control_message){CONTROL_ACTIVE, .rank = rank});
    channel_send(root, (struct control_message){CONTROL_ACTIVE, rank, .value = number});
}

void rounds_tell_missed(struct channel *root, int rank, int number)
{
    static const char why[] = "has died during a checkpoint";
    rounds_join(number);
    channel_send(root, (struct control_message){CONTROL_VANISHED, rank, number, why, .length = sizeof why - 1});
}

int rounds_map_file(void)
{
    static int file = -1;
    if (file < 0)
        file = share_bytes(launch->map.stripes, (size_t)launch->map.stripe_count * sizeof *launch->map.stripes);
    return file;
}

void rounds_set_oversubscribed(bool oversubscribed)
{
    shared_job.oversubscribed = oversubscribed;
}

void rounds_open(const struct launch *request, const struct local_ranks *ranks)
{
    launch = request;
    locals = ranks;
    shared_job = (struct job){.id = launch->id,
                              .size = launch->map.size,
                              .local_size = ranks->count,
                              .host_count = launch->host_count,
                              .universe_size = launch->universe_size,
                              .launched = true};
    process_host_name(shared_job.host);
}
