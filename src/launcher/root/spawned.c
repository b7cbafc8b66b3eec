/* The root of a spawned job: its request, what it inherits from the parents' agent, and whom it tells of a failure. */
#include "launcher/root/spawned.h"

#include "base/diagnostic.h"
#include "base/memory.h"
#include "base/reason.h"
#include "base/text.h"
#include "job/link.h"
#include "job/spawn_request.h"
#include "launcher/plan/mca_compatibility.h"
#include "launcher/plan/spawn_context.h"
#include "launcher/root/slot_ledger.h"
#include "launcher/tree/branches.h"
#include "launcher/wire/launch.h"
#include "launcher/wire/loop.h"
#include "net/local_socket.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static int parent = -1, agent = -1, parent_rank;
static void (*on_parents_failed)(void);
static const struct options *own_options;
static const struct rank_map *map;
static struct spawn_request request;
static struct hosts added;

static bool parent_takes(const char *why)
{
    char answer;
    return parent >= 0 && send(parent, why, strlen(why), MSG_NOSIGNAL) > 0 && recv(parent, &answer, 1, 0) == 1;
}

bool spawned_fail(int status, const char *why)
{
    if (why && parent_takes(why))
        return true;
    if (agent >= 0)
        link_send(agent, (struct control_message){CONTROL_SPAWN_FAILED, parent_rank, .value = status}, -1);
    return false;
}

bool spawned_tell_parents(struct control_message message, int descriptor)
{
    message.rank = parent_rank;
    if (agent >= 0)
        link_send(agent, message, descriptor);
    return agent >= 0;
}

static void on_fatal_error(const char *why)
{
    if (!spawned_fail(EXIT_FAILURE, why))
        report("%s", why);
    _exit(EXIT_FAILURE);
}

static void read_request(struct options *options)
{
    char header[CONTROL_HEADER_BYTES];
    struct control_message message = {0};
    if (fread(header, sizeof header, 1, stdin) == 1)
        control_parse(header, sizeof header, CONTROL_LONG_BYTES_LIMIT, &message);
    if (message.kind == CONTROL_SPAWNED && message.value != WIRE_VERSION)
        die("the spawning process has another version of Tutti's library (protocol %d) than this "
            "mpiexec's, " WIRE_VERSION_TEXT,
            message.value);
    char *bytes = allocate(message.length, 1);
    words_add(&options->owned, bytes);
    if (!deserialize(pass_spawn_request, &request, bytes, fread(bytes, 1, message.length, stdin)))
        die(SPAWN_OPTION " is for MPI_Comm_spawn, whose request has not arrived");
    options->parent_port = request.port;
    options->taken_slots = request.taken_slots;
    options->universe_size = request.universe_size;
    options->programs = allocate((size_t)request.program_count, sizeof *options->programs);
    for (const struct child_program *child = request.programs; options->program_count < request.program_count;
         child++) {
        options->programs[options->program_count++] =
            (struct program_options){child->ranks,
                                     child->directory,
                                     child->host_file,
                                     child->host_list,
                                     .assignments = words_copy(child->assignments),
                                     .command = child->command};
        free(child->assignments);
    }
}

static void tell_ledger(enum slot_verb verb, struct blob payload)
{
    struct blob all = slot_route_join("", payload);
    slot_route_send(agent, (struct control_message){CONTROL_SLOTS, .value = verb, all.bytes, .length = all.length});
    free(all.bytes);
    free(payload.bytes);
}

static struct blob decimal(int64_t number)
{
    char *text = format_text("%d", (int)min64(number, INT_MAX));
    return (struct blob){text, strlen(text) + 1};
}

static void read_spawn_context(struct options *options)
{
    int64_t wanted = 0;
    for (int i = 0; i < options->program_count; i++)
        wanted += options->programs[i].ranks;
    tell_ledger(SLOTS_WANTED, decimal(wanted));
    struct control_buffer answer;
    int file;
    if (!link_receive(agent, &answer, &file))
        die("cannot join the parents' job: %s", reason_of_start(errno));
    if (answer.message.kind == CONTROL_KILL) /* the parents' job has failed, and says why */
        _exit(EXIT_FAILURE);
    struct blob offer = slot_route_receive(&answer.message, file);
    words_add(&options->owned, offer.bytes);
    job_check_intact(offer.length && spawn_context_apply((struct blob){offer.bytes + 1, offer.length - 1}, options));
}

/* The children go to the added hosts, unless they have been given others. */
static char *add_hosts(struct options *options, struct program_options *program, const char *value, bool is_file)
{
    struct hosts hosts = {0}, *pool = &options->parents_hosts;
    char *problem = (is_file ? hosts_read_file : hosts_parse_list)(&hosts, value, pool);
    for (int i = 0; agent >= 0 && i < hosts.count; i++) {
        struct host *host = hosts_intern(pool, hosts_intern(&added, hosts.items[i]));
        host->slots = hosts.items[i]->slots;
        host->counted |= hosts.items[i]->counted;
        host->excluded = false;
    }
    hosts_clear(&hosts);
    if (!program->host_list && !program->host_file)
        *(is_file ? &program->host_file : &program->host_list) = value;
    return problem;
}

static char *take_key(struct options *options, struct program_options *program, const char *key, const char *value)
{
    if (text_is_among(key, "add-host add-hostfile"))
        return add_hosts(options, program, value, text_is_among(key, "add-hostfile"));
    if (text_is_among(key, "map_by rank_by bind_to ppr"))
        return policy_set(&options->policy, key, key, value);
    if (text_is_among(key, "npernode"))
        return policy_set(&options->policy, "per_host", key, value);
    if (text_is_among(key, "pernode") && (text_is_true(value) || strtol(value, NULL, 10)))
        return policy_set(&options->policy, "per_host", key, "1");
    if (text_is_among(key, "mapper") && text_is_among(value, "seq"))
        return policy_set(&options->policy, "map_by", key, value);
    if (text_is_among(key, "ompi_prefix"))
        options->prefix = value;
    return NULL;
}

static void take_keys(struct options *options)
{
    for (int i = 0; i < options->program_count; i++) {
        for (char **key = request.programs[i].placement; key[0] && key[1]; key += 2) {
            char *problem = take_key(options, &options->programs[i], key[0], key[1]);
            if (problem)
                die("%s", problem);
        }
        options->programs[i].policy = policy_end_program(&options->policy);
    }
}

static void join_agent(struct options *options)
{
    agent = job_connect_to_agent(&parent_rank);
    if (agent < 0 && errno == 0)
        return;
    or_die(agent, "reach the parents' mpiexec");
    setpgid(0, 0); /* from now on the agent passes on signals, also once the spawning rank has ended */
    struct control_buffer answer;
    if (!link_send(agent, (struct control_message){CONTROL_SPAWNED, parent_rank, .value = WIRE_VERSION}, -1) ||
        !link_receive(agent, &answer, NULL))
        die("cannot join the parents' job: %s", reason_of_start(errno));
    own_names_add(answer.message.bytes); /* by which the parents' job knows this host */
    launch_family = answer.message.value;
    read_spawn_context(options);
    /* The spawning rank may be bound, but its agent has all the CPUs of the job. */
    struct cpu_mask cpus;
    if (sched_getaffinity(local_peer(agent), sizeof cpus, cpus.sets) == 0)
        sched_setaffinity(0, sizeof cpus, cpus.sets);
}

void spawned_read_options(struct options *options)
{
    loop_close_inherited(); /* a copy of one of the program's pipes or sockets would keep it open */
    *options = (struct options){.policy.binding = {.cpu_set = ""},
                                .output = {.tag = "", .files = {"", ""}, .input_rank = PLAN_INPUT_NONE}};
    read_request(options);
    parent = or_die(fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1), "keep the parent's socket");
    close(STDIN_FILENO);
    loop_fill_standard_streams();
    die_through(on_fatal_error);
    mca_take_environment();
    mca_resolve();
    join_agent(options);
    take_keys(options);
    own_options = options;
}

static void pass_offer_down(struct control_message offer)
{
    struct control_message rest = offer;
    if (slot_route_step(&rest, &offer.rank) < 0 || offer.rank < 0 || offer.rank >= map->size)
        return;
    offer.host = map_host_of(map, offer.rank);
    branches_send(offer);
}

static void on_agent_readable(int descriptor UNUSED, short what UNUSED, void *argument UNUSED)
{
    struct control_buffer buffer;
    int file;
    if (!link_receive(agent, &buffer, &file))
        _exit(EXIT_FAILURE); /* the agents of this job end their ranks when they lose their root */
    if (buffer.message.kind == CONTROL_KILL) {
        on_parents_failed();
        return;
    }
    struct blob offer = slot_route_receive(&buffer.message, file);
    pass_offer_down((struct control_message){CONTROL_SLOTS_OFFERED, .bytes = offer.bytes, .length = offer.length});
    free(offer.bytes);
}

static void tell_lone_parent(const struct plan *plan)
{
    char *list = duplicate_text("\t");
    for (const struct plan_host *host = plan->hosts; host < plan->hosts + plan->host_count; host++)
        append_text(&list, "[%s]:%d,", host->name, host->rank_count);
    list[strlen(list) - 1] = '\n';
    parent_takes(list);
    free(list);
}

void spawned_open(const struct plan *plan, const struct rank_map *own_map, void (*parents_failed)(void))
{
    on_parents_failed = parents_failed;
    map = own_map;
    if (agent < 0) {
        if (parent >= 0)
            tell_lone_parent(plan);
        slot_ledger_open(plan, pass_offer_down);
        return;
    }
    loop_watch(agent, EV_READ, on_agent_readable, NULL);
    struct hosts taken = {0};
    for (const struct plan_host *host = plan->hosts; host < plan->hosts + plan->host_count; host++) {
        const struct host *known = hosts_find(&own_options->parents_hosts, host->name);
        hosts_intern(&taken,
                     &(struct host){.name = known ? known->name : (char *)host->name, .used = host->rank_count});
    }
    tell_ledger(SLOTS_TAKEN, serialize(pass_hosts, &taken));
    hosts_clear(&taken);
}

void spawned_on_start(void)
{
    if (added.count) /* only now, since a host that cannot be reached would spoil later spawns */
        tell_ledger(SLOTS_ADDED, serialize(pass_hosts, &added));
}

void spawned_on_slots(const struct control_message *message)
{
    if (agent >= 0)
        slot_route_send(agent, *message);
    else
        slot_ledger_on_message(message);
}

void spawned_free_slot(int host)
{
    if (agent >= 0)
        tell_ledger(SLOT_FREED, decimal(host));
    else
        slot_ledger_free_own(host);
}
