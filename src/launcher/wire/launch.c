/* Makes the launch from the plan, and describes its fields to the serializer. */
#include "launcher/wire/launch.h"

#include "base/memory.h"
#include "base/settings.h"
#include "base/tree.h"
#include "job/job.h"
#include "launcher/plan/allocation.h"

#include <limits.h>
#include <stdio.h>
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

static bool has_command(const char *prefix, const char *name)
{
    char *path = format_text("%s/bin/%s", prefix, name);
    bool exists = access(path, X_OK) == 0;
    free(path);
    return exists;
}

/* In a script written for Open MPI, --prefix names that installation. */
static char *remote_mpiexec(const char *prefix)
{
    bool is_ours = prefix && (has_command(prefix, "tutti") || !has_command(prefix, "ompi_info"));
    return is_ours ? format_text("%s/bin/mpiexec", prefix) : tree_path("bin/mpiexec");
}

int launch_family = -1;

static struct job_id draw_id(void)
{
    struct job_id id = job_id_draw();
    if (launch_family >= 0)
        id.high ^= (uint64_t)(job_id_family(id) ^ launch_family) << FAMILY_SHIFT;
    return id;
}

struct launch launch_of_plan(const struct plan *plan)
{
    struct launch launch = {.id = draw_id(),
                            .map = map_of_plan(plan),
                            .host_count = plan->host_count,
                            .universe_size = plan->universe_size,
                            .input_rank = plan->output.input_rank,
                            .input_ranks = plan->output.input_ranks,
                            .merges_errors = plan->output.merges_errors,
                            .binding = plan->binding,
                            .environment = environ,
                            .programs = plan->programs,
                            .program_count = plan->program_count,
                            .parent_port = plan->parent_port,
                            .root_host = own_name,
                            .root_pid = getpid(),
                            .checkpoints = plan->supervision.checkpoints,
                            .checkpoint_signal = plan->supervision.checkpoint_signal,
                            .restored = plan->restored,
                            .former_map = plan->former_map,
                            .changed_settings = plan->changed_settings,
                            .accepts_changed_files = plan->supervision.accepts_changed_files,
                            .remote_command = allocation_remote_command(),
                            .remote_arguments = *settings.remote_arguments ? settings.remote_arguments : NULL,
                            .is_fault_tolerant = settings.fault_tolerance,
                            .has_page = plan->supervision.page_file,
                            .is_traced = plan->supervision.trace_file && !plan->restored,
                            .fan_out = (int)min64(max64(settings.fan_out, 1), INT_MAX),
                            .time_left = (int)min64(settings.launch_timeout, INT_MAX),
                            .verbosity = plan->verbosity,
                            .end_host = plan->host_count,
                            .hosts = hosts_of_plan(plan)};
    if (plan->host_count > 1 || !plan->hosts[0].local) {
        launch.directory = get_current_dir_name();
        launch.mpiexec = remote_mpiexec(plan->prefix);
    }
    return launch;
}

bool launch_reads_input(const struct launch *launch, int rank)
{
    return launch->input_rank == PLAN_INPUT_SEVERAL ? rank_list_has(launch->input_ranks, rank)
                                                    : rank == launch->input_rank;
}

int launch_program_of(const struct launch *launch, int rank)
{
    int program = 0;
    while (program + 1 < launch->program_count && rank >= launch->programs[program].rank_count)
        rank -= launch->programs[program++].rank_count;
    return program;
}

void launch_list_for_ps(const struct launch *launch, enum ps_record_role role, const char *socket)
{
    struct ps_record record = {.role = role,
                               .size = launch->map.size,
                               .host_count = launch->host_count,
                               .root_pid = launch->root_pid,
                               .tag = ps_record_tag_of(launch->id),
                               .is_spawned = launch->parent_port};
    snprintf(record.socket, sizeof record.socket, "%s", socket);
    snprintf(record.root_host, sizeof record.root_host, "%s", launch->root_host);
    size_t used = 0;
    for (int i = 0; i < launch->program_count; i++) {
        char **command = launch->programs[i].command;
        for (char **word = command; *word && used < sizeof record.command; word++) {
            const char *gap = word > command ? " " : i ? " : " : "";
            used += (size_t)snprintf(record.command + used, sizeof record.command - used, "%s%s", gap, *word);
        }
    }
    ps_record_publish(&record);
}

static void pass_stripe(struct serial *serial, void *object)
{
    struct stripe *stripe = object;
    pass_int(serial, &stripe->first_rank, 0, INT_MAX);
    pass_int(serial, &stripe->first_host, 0, INT_MAX);
    pass_int(serial, &stripe->hosts, 1, INT_MAX);
    pass_int(serial, &stripe->width, 1, INT_MAX);
}

static void pass_map(struct serial *serial, struct rank_map *map)
{
    pass_int(serial, &map->size, 1, INT_MAX);
    map->stripes = pass_array(serial, map->stripes, &map->stripe_count, 1, sizeof *map->stripes, pass_stripe);
}

static void pass_program(struct serial *serial, void *object)
{
    struct plan_program *program = object;
    pass_list(serial, &program->command, 1);
    pass_text(serial, &program->directory);
    pass_int(serial, &program->rank_count, 0, INT_MAX);
    pass_optional_list(serial, &program->inherited);
    pass_list(serial, &program->assignments, 0);
    pass_optional_list(serial, &program->wrappers);
}

static void pass_host(struct serial *serial, void *object)
{
    struct launch_host *host = object;
    pass_text(serial, &host->login.name);
    pass_optional_text(serial, &host->login.user);
    pass_int(serial, &host->login.port, 0, INT_MAX);
    pass_flag(serial, &host->login.local);
    pass_optional_list(serial, &host->cpus);
    int *count = &host->login.binding_count;
    host->login.bindings = pass_array(serial, host->login.bindings, count, 0, sizeof(struct binding), pass_binding);
    pass_optional_text(serial, &host->task);
}

static void pass_launch(struct serial *serial, void *object)
{
    struct launch *launch = object;
    struct rank_map *map = &launch->map;
    pass_bytes(serial, &launch->id, sizeof launch->id);
    pass_map(serial, map);
    pass_int(serial, &launch->host_count, 1, INT_MAX);
    pass_int(serial, &launch->universe_size, 0, INT_MAX);
    pass_int(serial, &launch->input_rank, PLAN_INPUT_SEVERAL, map->size - 1);
    if (launch->input_rank == PLAN_INPUT_SEVERAL)
        pass_text(serial, &launch->input_ranks);
    pass_flag(serial, &launch->merges_errors);
    pass_flag(serial, &launch->is_fault_tolerant);
    pass_flag(serial, &launch->has_page);
    pass_flag(serial, &launch->is_traced);
    pass_binding(serial, &launch->binding);
    pass_optional_text(serial, &launch->directory);
    pass_list(serial, &launch->environment, 0);
    launch->programs =
        pass_array(serial, launch->programs, &launch->program_count, 1, sizeof *launch->programs, pass_program);

    pass_optional_text(serial, &launch->parent_port);
    pass_text(serial, &launch->root_host);
    pass_int(serial, &launch->root_pid, 0, INT_MAX);
    pass_optional_text(serial, &launch->checkpoints);
    pass_int(serial, &launch->checkpoint_signal, 0, NSIG - 1);
    pass_optional_text(serial, &launch->restored);
    if (launch->restored) {
        pass_map(serial, &launch->former_map);
        pass_list(serial, &launch->changed_settings, 0);
        pass_flag(serial, &launch->accepts_changed_files);
    }
    pass_text(serial, &launch->remote_command);
    pass_optional_text(serial, &launch->remote_arguments);
    pass_optional_text(serial, &launch->mpiexec);
    pass_int(serial, &launch->fan_out, 1, INT_MAX);
    pass_int(serial, &launch->time_left, 0, INT_MAX);
    pass_int(serial, &launch->verbosity, 0, INT_MAX);
    if (launch->is_fault_tolerant) {
        pass_flag(serial, &launch->calls_root);
        pass_rpc_address(serial, &launch->root.server);
        pass_chars(serial, launch->root.origin, sizeof launch->root.origin);
        pass_int(serial, &launch->root.encrypt, ENCRYPT_TRUE, ENCRYPT_REQUIRED);
    }

    int count = launch->end_host - launch->first_host;
    pass_int(serial, &launch->first_host, 0, RANKS_MAX);
    launch->hosts = pass_array(serial, launch->hosts, &count, 1, sizeof *launch->hosts, pass_host);
    launch->end_host = launch->first_host + count;
}

struct blob launch_encode(const struct launch *launch, int first_host, int end_host)
{
    struct launch part = *launch;
    part.hosts += first_host - launch->first_host;
    part.first_host = first_host;
    part.end_host = end_host;
    return serialize(pass_launch, &part);
}

bool launch_decode(const char *bytes, size_t length, struct launch *launch)
{
    *launch = (struct launch){0};
    return deserialize(pass_launch, launch, bytes, length) && map_is_sound(&launch->map, launch->host_count) &&
           launch->end_host <= launch->host_count && (launch->mpiexec || launch->host_count == 1) &&
           (!launch->restored ||
            (launch->former_map.size == launch->map.size && map_is_sound(&launch->former_map, launch->map.size)));
}
