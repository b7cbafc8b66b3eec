/* A launch travels as a row of texts, each ending in a zero byte, so byte order and word size do not matter. One
 * description of its fields serves both writing and reading. */
#include "launcher/wire/launch.h"

#include "base/memory.h"
#include "base/settings.h"
#include "base/text.h"
#include "base/tree.h"
#include "job/job.h"
#include "launcher/plan/allocation.h"

#include <event2/buffer.h>
#include <inttypes.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

static char own_name[sizeof job.host]; /* "localhost" would say nothing in the log of a batch job */

static struct rank_map map_of_plan(const struct plan *plan)
{
    int *hosts = allocate((size_t)plan->size, sizeof *hosts);
    for (const struct plan_run *run = plan->runs; run < plan->runs + plan->run_count; run++)
        for (int i = 0; i < run->count; i++)
            hosts[run->first_rank + i] = run->host;
    struct rank_map map = map_compress(hosts, plan->size);
    free(hosts);
    return map;
}

static struct launch_host *hosts_of_plan(const struct plan *plan)
{
    struct launch_host *hosts = allocate_zeroed((size_t)plan->host_count, sizeof *hosts);
    int *listed = allocate_zeroed((size_t)plan->host_count, sizeof *listed);
    process_host_name(own_name);
    for (int i = 0; i < plan->host_count; i++) {
        hosts[i].login = plan->hosts[i];
        if (plan->hosts[i].local)
            hosts[i].login.name = own_name;
    }
    for (const struct plan_run *run = plan->runs; run < plan->runs + plan->run_count; run++)
        if (*run->cpus && !hosts[run->host].cpus)
            hosts[run->host].cpus = allocate_zeroed((size_t)plan->hosts[run->host].rank_count + 1, sizeof(char *));
    for (const struct plan_run *run = plan->runs; run < plan->runs + plan->run_count; run++)
        for (int i = 0; i < run->count && hosts[run->host].cpus; i++)
            hosts[run->host].cpus[listed[run->host]++] = (char *)run->cpus;
    free(listed);
    return hosts;
}

struct launch launch_of_plan(const struct plan *plan)
{
    struct launch launch = {.id = job_id_draw(),
                            .map = map_of_plan(plan),
                            .host_count = plan->host_count,
                            .universe_size = plan->universe_size,
                            .input_rank = plan->output.input_rank,
                            .binding = plan->binding,
                            .environment = environ,
                            .programs = plan->programs,
                            .program_count = plan->program_count,
                            .spawn_context = plan->spawn_context,
                            .parent_port = plan->parent_port,
                            .root_host = own_name,
                            .root_pid = getpid(),
                            .remote_command = allocation_remote_command(),
                            .fan_out = (int)min64(max64(settings.fan_out, 1), INT_MAX),
                            .time_left = (int)min64(settings.launch_timeout, INT_MAX),
                            .verbosity = plan->verbosity,
                            .end_host = plan->host_count,
                            .hosts = hosts_of_plan(plan)};
    if (plan->host_count > 1 || !plan->hosts[0].local) {
        launch.directory = get_current_dir_name();
        launch.mpiexec = plan->prefix ? format_text("%s/bin/mpiexec", plan->prefix) : tree_path("bin/mpiexec");
    }
    return launch;
}

int launch_program_of(const struct launch *launch, int rank)
{
    int program = 0;
    while (program + 1 < launch->program_count && rank >= launch->programs[program].rank_count)
        rank -= launch->programs[program++].rank_count;
    return program;
}

struct wire {
    struct evbuffer *output; /* NULL while reading */
    char *next, *end;
    bool failed;
};

static void pass_text(struct wire *wire, const char **text)
{
    if (wire->output) {
        evbuffer_add(wire->output, *text, strlen(*text) + 1);
        return;
    }
    // NOLINTNEXTLINE(clang-analyzer-core.NonNullParamChecker): a wire without an output has bytes to read
    char *zero = memchr(wire->next, 0, (size_t)(wire->end - wire->next));
    wire->failed |= !zero;
    *text = zero ? wire->next : "";
    wire->next = zero ? zero + 1 : wire->end;
}

static int64_t pass_number(struct wire *wire, int64_t number, int64_t least, int64_t most)
{
    if (wire->output) {
        evbuffer_add_printf(wire->output, "%" PRId64 "%c", number, 0);
        return number;
    }
    const char *text;
    pass_text(wire, &text);
    if (!wire->failed && text_to_integer(text, least, most, &number))
        return number;
    wire->failed = true;
    return least;
}

static void pass_int(struct wire *wire, int *number, int least)
{
    *number = (int)pass_number(wire, *number, least, INT_MAX);
}

static bool pass_flag(struct wire *wire, bool flag)
{
    return pass_number(wire, flag, 0, 1);
}

static void pass_optional_text(struct wire *wire, const char **text)
{
    if (pass_flag(wire, *text))
        pass_text(wire, text);
}

/* Passes the count, and returns the array. A reader gets a new one, with a zeroed element after its end. */
static void *pass_array(struct wire *wire, void *array, int *count, int least, size_t size)
{
    int64_t most = wire->output ? INT_MAX : min64(wire->end - wire->next, RANKS_MAX);
    *count = (int)pass_number(wire, *count, least, most);
    return wire->output ? array : allocate_zeroed((size_t)*count + 1, size);
}

static void pass_list(struct wire *wire, char ***list, int least)
{
    int count = 0;
    while (*list && (*list)[count])
        count++;
    char **texts = pass_array(wire, *list, &count, least, sizeof *texts);
    for (int i = 0; i < count; i++)
        pass_text(wire, (const char **)&texts[i]);
    *list = texts;
}

static void pass_optional_list(struct wire *wire, char ***list)
{
    if (pass_flag(wire, *list))
        pass_list(wire, list, 0);
}

static void pass_map(struct wire *wire, struct rank_map *map)
{
    pass_int(wire, &map->size, 1);
    map->stripes = pass_array(wire, map->stripes, &map->stripe_count, 1, sizeof *map->stripes);
    for (struct stripe *stripe = map->stripes; stripe < map->stripes + map->stripe_count; stripe++) {
        pass_int(wire, &stripe->first_rank, 0);
        pass_int(wire, &stripe->first_host, 0);
        pass_int(wire, &stripe->hosts, 1);
        pass_int(wire, &stripe->width, 1);
    }
}

static void pass_binding(struct wire *wire, struct binding *binding)
{
    int *levels[] = {&binding->map_by, &binding->rank_by, &binding->bind_to};
    int *numbers[] = {&binding->per_object, &binding->width, &binding->use_threads, &binding->report};
    for (size_t i = 0; i < COUNT_OF(levels); i++)
        *levels[i] = (int)pass_number(wire, *levels[i], 0, LEVEL_COUNT - 1);
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        *numbers[i] = (int)pass_number(wire, *numbers[i], 0, RANKS_MAX);
    pass_text(wire, &binding->cpu_set);
}

static void pass_program(struct wire *wire, struct plan_program *program)
{
    pass_list(wire, &program->command, 1);
    pass_text(wire, &program->directory);
    pass_int(wire, &program->rank_count, 0);
    pass_optional_list(wire, &program->inherited);
    pass_list(wire, &program->assignments, 0);
}

static void pass_host(struct wire *wire, struct launch_host *host)
{
    pass_text(wire, &host->login.name);
    pass_optional_text(wire, &host->login.user);
    pass_int(wire, &host->login.port, 0);
    host->login.local = pass_flag(wire, host->login.local);
    pass_optional_list(wire, &host->cpus);
}

static void pass_launch(struct wire *wire, struct launch *launch)
{
    launch->id.high = (uint64_t)pass_number(wire, (int64_t)launch->id.high, INT64_MIN, INT64_MAX);
    launch->id.low = (uint64_t)pass_number(wire, (int64_t)launch->id.low, INT64_MIN, INT64_MAX);
    pass_map(wire, &launch->map);
    pass_int(wire, &launch->host_count, 1);
    pass_int(wire, &launch->universe_size, 0);
    pass_int(wire, &launch->input_rank, PLAN_INPUT_NONE);
    pass_binding(wire, &launch->binding);
    pass_optional_text(wire, &launch->directory);
    pass_list(wire, &launch->environment, 0);
    launch->programs = pass_array(wire, launch->programs, &launch->program_count, 1, sizeof *launch->programs);
    for (int i = 0; i < launch->program_count; i++)
        pass_program(wire, &launch->programs[i]);

    pass_optional_text(wire, &launch->spawn_context);
    pass_optional_text(wire, &launch->parent_port);
    pass_optional_text(wire, &launch->root_host);
    pass_int(wire, &launch->root_pid, 0);
    pass_optional_text(wire, &launch->remote_command);
    pass_optional_text(wire, &launch->mpiexec);
    pass_int(wire, &launch->fan_out, 1);
    pass_int(wire, &launch->time_left, 0);
    pass_int(wire, &launch->verbosity, 0);

    int count = launch->end_host - launch->first_host;
    launch->first_host = (int)pass_number(wire, launch->first_host, 0, RANKS_MAX);
    launch->hosts = pass_array(wire, launch->hosts, &count, 1, sizeof *launch->hosts);
    launch->end_host = launch->first_host + count;
    for (int i = 0; i < count; i++)
        pass_host(wire, &launch->hosts[i]);
}

void launch_encode(const struct launch *launch, int first_host, int end_host, struct evbuffer *bytes)
{
    struct launch part = *launch;
    part.hosts += first_host - launch->first_host;
    part.first_host = first_host;
    part.end_host = end_host;
    pass_launch(&(struct wire){.output = bytes}, &part);
}

static bool is_sound(const struct launch *launch)
{
    return map_is_sound(&launch->map, launch->host_count) && launch->end_host <= launch->host_count &&
           launch->input_rank < launch->map.size && launch->spawn_context && launch->root_host &&
           launch->remote_command && (launch->mpiexec || launch->host_count == 1);
}

bool launch_decode(char *bytes, size_t length, struct launch *launch)
{
    struct wire wire = {.next = bytes, .end = bytes + length};
    *launch = (struct launch){0};
    pass_launch(&wire, launch);
    return !wire.failed && wire.next == wire.end && is_sound(launch);
}

void launch_free(struct launch *launch)
{
    for (int i = 0; i < launch->program_count; i++) {
        free(launch->programs[i].command);
        free(launch->programs[i].inherited);
        free(launch->programs[i].assignments);
    }
    for (int i = 0; i < launch->end_host - launch->first_host; i++)
        free(launch->hosts[i].cpus);
    free(launch->hosts);
    free(launch->programs);
    free(launch->environment);
    free(launch->map.stripes);
}
