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
#include "launcher/wire/loop.h"
#include "net/local_socket.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static int parent = -1, agent = -1, parent_rank;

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
    struct spawn_request request = {0};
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
    free(request.programs);
}

/* `own_host` is the name by which the parents' job knows this host. */
static void read_spawn_context(int file, const char *own_host, struct options *options)
{
    struct blob context = {.length = (size_t)or_die((int)lseek(file, 0, SEEK_END), "read the list of hosts")};
    context.bytes = allocate(context.length, 1);
    context.length = (size_t)or_die((int)pread(file, context.bytes, context.length, 0), "read the list of hosts");
    close(file);
    words_add(&options->owned, context.bytes);
    words_add(&options->owned, own_host);
    own_names_add(own_host);
    job_check_intact(spawn_context_apply(context, options));
}

static void join_agent(struct options *options)
{
    agent = job_connect_to_agent(&parent_rank);
    if (agent < 0 && errno == 0)
        return;
    or_die(agent, "reach the parents' mpiexec");
    setpgid(0, 0); /* from now on the agent passes on signals, also once the spawning rank has ended */
    struct control_message request = {CONTROL_SPAWNED, parent_rank, .value = WIRE_VERSION};
    struct control_buffer answer;
    int file = -1;
    if (!link_send(agent, request, -1) || !link_receive(agent, &answer, &file))
        die("cannot join the parents' job: %s", reason_of_start(errno));
    read_spawn_context(file, duplicate_text(answer.message.bytes), options);
    /* The spawning rank may be bound, but its agent has all the CPUs of the job. */
    struct cpu_mask cpus;
    if (sched_getaffinity(local_peer(agent), sizeof cpus, cpus.sets) == 0)
        sched_setaffinity(0, sizeof cpus, cpus.sets);
}

/* A copy of one of the program's pipes or sockets would keep it open. close_range would need Linux 5.9. */
static void close_inherited(void)
{
    DIR *list = opendir("/proc/self/fd");
    if (!list)
        return;
    int64_t descriptor;
    for (const struct dirent *entry; (entry = readdir(list));)
        if (text_to_integer(entry->d_name, STDERR_FILENO + 1, INT_MAX, &descriptor) && descriptor != dirfd(list))
            close((int)descriptor);
    closedir(list);
}

void spawned_read_options(struct options *options)
{
    close_inherited();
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
}

/* The agents of this job end their ranks when they lose their root. */
static void on_agent_lost(int descriptor UNUSED, short what UNUSED, void *argument UNUSED)
{
    _exit(EXIT_FAILURE);
}

void spawned_watch_agent(void)
{
    if (agent >= 0)
        loop_watch(agent, EV_READ, on_agent_lost, NULL);
}
