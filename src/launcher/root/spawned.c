/* The root of a spawned job: its request, what it inherits from the parents' agent, and whom it tells of a failure. */
#include "launcher/root/spawned.h"

#include "base/memory.h"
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
static struct words command; /* of the latest program */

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

static void on_death(const char *why)
{
    if (!spawned_fail(EXIT_FAILURE, why))
        report("%s", why);
    _exit(EXIT_FAILURE);
}

static void require(bool is_request)
{
    if (!is_request)
        die(SPAWN_OPTION " is for MPI_Comm_spawn, whose request has not arrived");
}

static int count_in(const char *text)
{
    int64_t count = 0;
    require(text_to_integer(text, 0, INT_MAX, &count));
    return (int)count;
}

static void describe_program(struct program_options *program, enum spawn_entry kind, const char *text)
{
    if (kind == SPAWN_WORD)
        words_add(&command, text);
    else if (kind == SPAWN_ASSIGNMENT)
        words_add(&program->assignments, text);
    else if (kind == SPAWN_DIRECTORY)
        program->directory = text;
    else if (kind == SPAWN_HOST_LIST)
        program->host_list = text;
    else if (kind == SPAWN_HOST_FILE)
        program->host_file = text;
    program->command = command.items;
}

static void take_entry(struct options *options, enum spawn_entry kind, const char *text)
{
    if (kind == SPAWN_PORT) {
        options->parent_port = text;
    } else if (kind == SPAWN_UNIVERSE_SIZE) {
        options->universe_size = count_in(text);
    } else if (kind == SPAWN_PROGRAM) {
        require(!options->program_count || command.count);
        options->programs = reallocate(options->programs, (size_t)options->program_count + 1, sizeof options->all);
        options->programs[options->program_count++] = (struct program_options){.ranks = count_in(text)};
        command = (struct words){0};
    } else if (options->program_count) {
        describe_program(&options->programs[options->program_count - 1], kind, text);
    }
}

static void read_request(struct options *options)
{
    char *entry = NULL;
    for (size_t room = 0; getdelim(&entry, &room, '\0', stdin) > 1; entry = NULL, room = 0) {
        words_add(&options->owned, entry);
        take_entry(options, (enum spawn_entry)entry[0], entry + 1);
    }
    free(entry);
    require(!feof(stdin) && options->parent_port && command.count);
}

static void join_agent(struct options *options)
{
    agent = job_connect_to_agent(&parent_rank);
    if (agent < 0 && errno == 0)
        return;
    checked(agent, "reach the parents' mpiexec");
    setpgid(0, 0); /* from now on the agent passes on signals, also once the spawning rank has ended */
    struct control_message request = {CONTROL_SPAWNED, parent_rank, .value = WIRE_VERSION};
    struct control_buffer answer;
    int file = -1;
    checked(link_send(agent, request, -1) && link_receive(agent, &answer, &file) ? 0 : -1, "join the parents' job");
    spawn_context_take(file, options);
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
    /* Binding would put the children on the cores that the parents were given. */
    *options = (struct options){.policy.binding = {.cpu_set = "", .bind_to = LEVEL_NONE},
                                .output = {.tag = "", .files = {"", ""}, .input_rank = PLAN_INPUT_NONE}};
    read_request(options);
    parent = checked(fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1), "keep the parent's socket");
    close(STDIN_FILENO);
    loop_fill_standard_streams();
    die_through(on_death);
    mca_take_environment();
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
