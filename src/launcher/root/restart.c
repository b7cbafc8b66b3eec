/* Turns a checkpoint and a command line into the plan of a restarted job. */
#include "launcher/root/restart.h"

#include "base/diagnostic.h"
#include "base/reason.h"
#include "base/settings.h"
#include "base/text.h"
#include "base/tree.h"
#include "checkpoint/checkpoint.h"
#include "launcher/agent/restore.h"
#include "launcher/plan/planner.h"
#include "launcher/plan/regroup.h"
#include "launcher/root/checkpoint.h"
#include "launcher/root/saved_job.h"
#include "launcher/tree/branches.h"
#include "launcher/wire/loop.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/file.h>
#include <time.h>
#include <unistd.h>

/* From mpiexec to itself, before the user's words: the count of restarts, the position in the input, the lost hosts. */
#define AGAIN_OPTION "--restarted"
enum { AGAIN_WORDS = 4 };

/* The agent of a killed mpiexec keeps the folder until its ranks have gone. */
enum { CLAIM_WAIT_MS = 3000, CLAIM_LOOK_MS = 50 };

static char **first_command, **first_environment, **user_words;
static int64_t restarts, input_start_position;
static const char *lost_hosts = "";
static bool is_by_command; /* of `tutti restart`, as opposed to the job's own command line */
static struct checkpoint checkpoint;
static char *source_folder; /* outlasts `checkpoint` */
static struct saved_job saved;
static struct former_placement former;

static void die_if(const char *problem)
{
    if (problem)
        die("%s", problem);
}

static _Noreturn void become(const char *mpiexec, char **command)
{
    execve(mpiexec, command, first_environment);
    die("cannot run %s: %s", mpiexec, reason_of(errno));
}

static void require_sound(bool is_sound)
{
    if (!is_sound)
        die("the checkpoint in '%s' is damaged: its description of the job makes no sense", checkpoint.folder);
}

static int find_leader(int rank)
{
    while (former.leaders[rank] != rank)
        rank = former.leaders[rank] = former.leaders[former.leaders[rank]];
    return rank;
}

/* The record has, for each rank, its number, a count of bytes, and in those the ranks that it must stay with. */
static void read_leaders(void)
{
    int size = former.map.size;
    former.leaders = allocate((size_t)size, sizeof *former.leaders);
    for (int rank = 0; rank < size; rank++)
        former.leaders[rank] = rank;
    struct blob record;
    die_if(checkpoint_get(checkpoint.generation, PARKED_RECORD, &record));
    const int32_t *word = (int32_t *)(void *)record.bytes, *end = word + record.length / sizeof *word;
    while (word < end) {
        require_sound(end - word >= 2 && (uint32_t)word[1] / sizeof *word <= (size_t)(end - word - 2));
        int rank = word[0];
        const int32_t *next = word + 2 + (uint32_t)word[1] / sizeof *word;
        for (word += 2; word < next; word++) {
            require_sound(rank >= 0 && rank < size && *word >= 0 && *word < size);
            int a = find_leader(rank), b = find_leader(*word);
            former.leaders[max64(a, b)] = (int)min64(a, b);
        }
    }
    for (int rank = 0; rank < size; rank++)
        former.leaders[rank] = find_leader(rank);
    free(record.bytes);
}

static void read_placement(void)
{
    const struct launch *launch = &saved.launch;
    int64_t size = 0;
    for (int i = 0; i < launch->program_count; i++)
        size += launch->programs[i].rank_count ? launch->programs[i].rank_count : INT_MAX;
    require_sound(size == launch->map.size && size <= RANKS_MAX);
    former.map = launch->map;
    former.host_count = launch->host_count;
    former.hosts = allocate((size_t)launch->host_count, sizeof *former.hosts);
    former.cpus = allocate((size_t)launch->map.size, sizeof *former.cpus);
    for (int host = 0; host < launch->host_count; host++)
        former.hosts[host] = launch->hosts[host].login;
    for (int rank = 0; rank < launch->map.size; rank++) {
        int host = map_host_of(&launch->map, rank), local_rank = former.hosts[host].rank_count++;
        former.cpus[rank] = launch->hosts[host].cpus ? launch->hosts[host].cpus[local_rank] : "";
        require_sound(former.cpus[rank]);
    }
    read_leaders();
    if (*lost_hosts)
        die_if(hosts_parse_list(&former.lost, lost_hosts, &(struct hosts){0}));
}

static void require_checkpoints(void)
{
#ifdef WITHOUT_CHECKPOINTS
    die("this is the minimal build of Tutti, which has no checkpoints; use the full one");
#endif
}

static void open_checkpoint(const char *folder)
{
    require_checkpoints();
    die_if(checkpoint_open(&checkpoint, folder));
    if (checkpoint.mpiexec) {
        char *kept = duplicate_text(checkpoint.mpiexec);
        checkpoint_close(&checkpoint);
        become(kept, first_command);
    }
    struct blob record;
    die_if(checkpoint_get(checkpoint.generation, SAVED_JOB_RECORD, &record));
    require_sound(saved_job_decode(record, &saved));
    read_placement();
    save_lineage = checkpoint.lineage;
    source_folder = duplicate_text(checkpoint.folder);
}

/* A path of the job's own options, for wherever the restart is. In a pattern, a % stands for more. */
static const char *anchored(const char *path, bool is_pattern)
{
    if (!path || !*path || *path == '/' || (!is_pattern && text_is_among(path, "- +")))
        return path;
    char *whole = NULL;
    for (const char *letter = saved.directory; *letter; letter++)
        append_text(&whole, *letter == '%' && is_pattern ? "%c%%" : "%c", *letter);
    append_text(&whole, "/%s", path);
    return whole;
}

/* What is given now holds, and else what the job was given. */
static void inherit_settings(void)
{
    for (char **assignment = saved.given_settings; *assignment; assignment++) {
        char *name = format_text("%.*s", (int)strcspn(*assignment, "="), *assignment);
        char *variable = setting_variable(&(struct setting){.name = name});
        const char *value = getenv(variable);
        if (!value || !*value)
            settings_export(*assignment);
        free(variable);
        free(name);
    }
}

static void take_saved_options(char **words, struct options *options)
{
    *options = (struct options){.policy.binding.cpu_set = "",
                                .output = saved.output,
                                .supervision = saved.supervision,
                                .prefix = saved.prefix,
                                .timeout = saved.timeout};
    for (int stream = 0; stream < 2; stream++)
        options->output.files[stream] = anchored(saved.output.files[stream], true);
    options->supervision.pid_file = anchored(saved.supervision.pid_file, false);
    options->supervision.process_file = anchored(saved.supervision.process_file, false);
    options->supervision.page_file = anchored(saved.supervision.page_file, false);
    if (saved.is_automatic) /* It may have been moved. */
        options->supervision.checkpoints = source_folder;
    struct program_options hosts = options_parse_restart(words, options);
    if (hosts.ranks && hosts.ranks != former.map.size)
        die("the saved job has %d ranks, and cannot go on with %d; leave out -n", former.map.size, hosts.ranks);

    options->program_count = saved.launch.program_count;
    options->programs = allocate_zeroed((size_t)options->program_count, sizeof *options->programs);
    options->programs[0] = hosts;
    for (int i = 0; i < options->program_count; i++) {
        options->programs[i].command = saved.launch.programs[i].command;
        options->programs[i].directory = saved.launch.programs[i].directory;
    }
    struct binding *binding = &options->policy.binding;
    former.keeps_binding = !binding_is_explicit(binding) && !binding->bind_to && !options->policy.rank_file &&
                           !binding->memory_nodes && !binding->use_threads;
    if (former.keeps_binding) {
        saved.launch.binding.report = binding->report;
        *binding = saved.launch.binding;
    }
    options->uses_former_hosts = !hosts.host_file && !hosts.host_list && !options->policy.rank_file;
    if (!options->supervision.checkpoints &&
        (options->supervision.checkpoint_interval || options->supervision.checkpoint_signal))
        options->supervision.checkpoints = source_folder;
}

static bool is_same_program(const struct program_options *given, const char *common_directory,
                            const struct plan_program *program)
{
    char **a = given->command, **b = program->command;
    while (*a && *b && strcmp(*a, *b) == 0)
        a++, b++;
    const char *directory = given->directory ? given->directory : common_directory ? common_directory : "";
    return !*a && !*b && strcmp(directory, program->directory) == 0 &&
           (!given->ranks || given->soft || given->ranks == program->rank_count);
}

static void require_same_job(const struct options *options)
{
    const struct launch *launch = &saved.launch;
    char *directory = getcwd(NULL, 0), *command = NULL;
    bool is_same = options->program_count == launch->program_count && directory && !strcmp(directory, saved.directory);
    for (int i = 0; i < launch->program_count; i++) {
        const struct plan_program *program = &launch->programs[i];
        is_same = is_same && is_same_program(&options->programs[i], options->all.directory, program);
        append_text(&command, "%s-n %d%s%s", i ? " : " : "", program->rank_count, *program->directory ? " -wdir " : "",
                    program->directory);
        for (char **word = program->command; *word; word++)
            append_text(&command, " %s", *word);
    }
    if (!is_same)
        die("'%s' holds a checkpoint of another job: `%.300s`, started in %s; name another folder, or remove this one. "
            "`tutti restart` continues that job",
            checkpoint.folder, command, saved.directory);
    if (!restarts && input_is_another_file(&saved.input))
        die("'%s' holds a checkpoint of this command with another standard input; give it the file as it was, name "
            "another folder, or remove this one",
            checkpoint.folder);
    free(directory);
    free(command);
}

/* Where the file system has no locks on folders, as NFS between hosts, nothing is found out. */
bool restart_claim_folder(const char *folder, int wait_ms)
{
    static int claim = -1;
    if (claim >= 0 || (claim = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0)
        return true;
    for (; flock(claim, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK; usleep(CLAIM_LOOK_MS * 1000))
        if ((wait_ms -= CLAIM_LOOK_MS) < 0)
            return false;
    return true;
}

void restart_read_options(char **argv, struct options *options)
{
    first_command = words_copy(argv).items; /* parsing changes both */
    first_environment = words_copy(environ).items;
    loop_fill_standard_streams();
    char **words = argv + (*argv != NULL);
    if (*words && strcmp(*words, AGAIN_OPTION) == 0 && words[1] && words[2] && words[3] &&
        text_to_integer(words[1], 0, INT_MAX, &restarts) &&
        text_to_integer(words[2], 0, INT64_MAX, &input_start_position)) {
        lost_hosts = words[3];
        words += AGAIN_WORDS;
    }
    user_words = first_command + (words - argv);
    is_by_command = *words && strcmp(*words, RESTART_OPTION) == 0 && words[1];
    if (is_by_command) {
        open_checkpoint(words[1]);
        inherit_settings();
        take_saved_options(words + 2, options);
    } else {
        options_parse(words, options);
    }
    struct plan_supervision *supervision = &options->supervision;
    if (!supervision->checkpoints && (supervision->checkpoint_interval || supervision->checkpoint_signal ||
                                      (supervision->restarts && !is_by_command)))
        die("--checkpoint-interval, --checkpoint-signal and --restarts need a folder: --checkpoint DIR");
    if (supervision->checkpoints)
        require_checkpoints();
    if (supervision->checkpoints && *supervision->checkpoints != '/') {
        char *directory = getcwd(NULL, 0);
        supervision->checkpoints = format_text("%s/%s", directory ? directory : ".", supervision->checkpoints);
        free(directory);
    }
    if (supervision->checkpoints && !options->dry_run && !restart_claim_folder(supervision->checkpoints, CLAIM_WAIT_MS))
        die("a job that saves itself in '%s' is still running; end that one first, or name another folder with "
            "--checkpoint",
            supervision->checkpoints);
    if (!is_by_command && supervision->checkpoints && options->program_count &&
        (restarts || checkpoint_exists(supervision->checkpoints))) {
        open_checkpoint(supervision->checkpoints);
        require_same_job(options);
    }
}

/* Ranks have read their settings once. Returns those that have changed, and that they take over as they rejoin. */
static char **reconcile_settings(void)
{
    struct words changed = words_copy((char *[]){NULL});
    char **old = saved.settings;
    for (const struct setting *setting = setting_table; setting->name && *old; setting++, old++) {
        char *value = setting_value_text(setting), *now = format_text("%s=%s", setting->name, value);
        free(value);
        if (strcmp(now, *old) == 0 ||
            text_is_among(setting->name, "remote_command remote_arguments fan_out launch_timeout bind crowded deadlock "
                                         "stall_time criu")) {
            free(now);
        } else if (text_is_among(setting->name, "transports interfaces ports")) {
            words_add(&changed, now);
        } else {
            if (is_by_command && setting_origin(setting) == FROM_ENVIRONMENT)
                die("the saved ranks have the setting %s, and cannot go on with %s; leave out that option or variable",
                    *old, now);
            if (setting_origin(setting) == FROM_ENVIRONMENT)
                report("the ranks keep their setting %s", *old);
            settings_export(*old);
            free(now);
        }
    }
    return changed.items;
}

const struct plan *restart_make_plan(struct options *options)
{
    if (!checkpoint.generation)
        return planner_make(options);
    const struct launch *launch = &saved.launch;
    char **changed_settings = reconcile_settings(), *own_tree = tree_path("");
    for (int i = 0; i < options->program_count; i++) {
        options->programs[i].ranks = launch->programs[i].rank_count;
        options->programs[i].soft = NULL;
    }
    options->output.input_rank = launch->input_rank;
    options->output.input_ranks = launch->input_ranks;
    options->output.merges_errors = launch->merges_errors;
    options->universe_size = launch->universe_size;
    options->former = &former;
    if (text_after(own_tree, checkpoint.folder)) /* The other hosts must run the kept mpiexec too. */
        options->prefix = NULL;
    free(own_tree);

    static struct plan plan;
    plan = *planner_make(options);
    plan.restored = duplicate_text(checkpoint.generation);
    plan.directory = saved.directory;
    plan.former_map = former.map;
    plan.changed_settings = changed_settings;
    bool is_input_ignored = !restarts && input_is_another_file(&saved.input);
    input_restore(&saved.input, is_by_command && !restarts ? saved.input.position : input_start_position);

    char when[64], *changes = checkpoint_name_changes(&checkpoint);
    (void)strftime(when, sizeof when, "%F %T", localtime_r(&(time_t){(time_t)checkpoint.time}, &(struct tm){0}));
    if (!is_by_command && !restarts)
        report("resuming the job from its checkpoint of %s in '%s'", when, checkpoint.folder);
    if (is_by_command && is_input_ignored)
        report("standard input is not read: the job goes on with the rest of the file that it was started with");
    if (changes)
        report("%s", changes);
    free(changes);
    return &plan;
}

bool restart_advance(void)
{
    static int step = RESTORE_VERIFY;
    if (!source_folder)
        return false;
    if (step == RESTORE_RANKS) {
        checkpoint_close(&checkpoint);
        return false;
    }
    branches_send((struct control_message){CONTROL_RESTORE, .value = ++step, .host = EVERY_HOST});
    return true;
}

const char *restart_folder(void)
{
    return source_folder;
}

int restart_count(void)
{
    return (int)restarts;
}

void restart_again(const char *folder, const char *lost)
{
    char *mpiexec = tree_path("bin/mpiexec");
    struct words command = words_copy((char *[]){
        *first_command, AGAIN_OPTION, format_text("%" PRId64, restarts + 1), format_text("%" PRId64, input_position()),
        format_text("%s%s%s", lost_hosts, *lost_hosts && lost ? "," : "", lost ? lost : ""), NULL});
    for (char **word = user_words; *word; word++)
        words_add(&command, is_by_command && word == user_words + 1 ? folder : *word);
    become(mpiexec, command.items);
}
