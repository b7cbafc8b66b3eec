/* What a scheduler has granted the job that this process is part of. */
#include "launcher/plan/allocation.h"

#include "base/lines.h"
#include "base/memory.h"
#include "base/settings.h"
#include "base/text.h"
#include "launcher/plan/plan.h"

#include <string.h>

#define BLANKS " \t\r\n"

static const char *variable(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

/* Prefixes a message, if there is one, with its source. Frees `problem`. */
static char *blame(const char *source, char *problem)
{
    char *message = problem ? format_text("%s: %s", source, problem) : NULL;
    free(problem);
    return message;
}

static char *add_counted(struct hosts *hosts, const char *name, const char *count)
{
    int64_t slots;
    if (!count || !text_to_integer(count, 0, RANKS_MAX, &slots))
        return format_text("'%.80s' must be followed by its slots, from 0 to %d", name, RANKS_MAX);
    return hosts_add_slots(hosts, name, (int)slots);
}

/* HOST SLOTS QUEUE BINDING */
static char *take_counted_line(char *line, void *hosts)
{
    const char *name = lines_next_word(&line, BLANKS);
    return name ? add_counted(hosts, name, lines_next_word(&line, BLANKS)) : NULL;
}

static char *take_slot_line(char *line, void *hosts)
{
    const char *name = text_trim(line);
    return *name ? hosts_add_slots(hosts, name, 1) : NULL;
}

static char *read_file(struct hosts *hosts, const char *name, char *(*take)(char *line, void *hosts))
{
    if (!variable(name))
        return format_text("%s is not set", name);
    char *problem = lines_read(variable(name), take, hosts);
    return blame(name, problem || hosts->count ? problem : format_text("%s names no host", variable(name)));
}

/* In a step, the counts are those of the step's hosts, unless it is salloc's interactive one. */
static char *read_slurm(struct hosts *hosts)
{
    const char *counts = variable("SLURM_TASKS_PER_NODE"), *of_step = variable("SLURM_STEP_NODELIST");
    if (!counts)
        return duplicate_text("SLURM_TASKS_PER_NODE is not set");
    char *problem = node_list_parse(hosts, variable("SLURM_JOB_NODELIST"), counts);
    if (!problem || !of_step)
        return blame("SLURM_JOB_NODELIST and SLURM_TASKS_PER_NODE", problem);
    free(problem);
    hosts_clear(hosts);
    return blame("SLURM_STEP_NODELIST and SLURM_TASKS_PER_NODE", node_list_parse(hosts, of_step, counts));
}

static char *read_grid_engine(struct hosts *hosts)
{
    return read_file(hosts, "PE_HOSTFILE", take_counted_line);
}

static char *read_pbs(struct hosts *hosts)
{
    return read_file(hosts, "PBS_NODEFILE", take_slot_line);
}

static char *read_lsf(struct hosts *hosts)
{
    if (!variable("LSB_MCPU_HOSTS"))
        return read_file(hosts, "LSB_DJOB_HOSTFILE", take_slot_line);
    char *copy = duplicate_text(variable("LSB_MCPU_HOSTS")), *rest = copy, *problem = NULL;
    for (const char *name; !problem && (name = lines_next_word(&rest, BLANKS));)
        problem = add_counted(hosts, name, lines_next_word(&rest, BLANKS));
    free(copy);
    return blame("LSB_MCPU_HOSTS", problem);
}

/* The first row whose two variables are set applies. Slurm comes first, since its plug-ins imitate the others. */
static const struct scheduler {
    const char *name, *job, *sign, *command;
    char *(*read)(struct hosts *hosts);
} schedulers[] = {
    {"Slurm", "SLURM_JOB_ID", "SLURM_JOB_NODELIST", "srun", read_slurm},
    {"Grid Engine", "JOB_ID", "PE_HOSTFILE", "qrsh", read_grid_engine},
    {"PBS", "PBS_JOBID", "PBS_NODEFILE", "pbs_tmrsh", read_pbs},
    {"LSF", "LSB_JOBID", "LSB_MCPU_HOSTS", "blaunch", read_lsf},
    {"LSF", "LSB_JOBID", "LSB_DJOB_HOSTFILE", "blaunch", read_lsf},
};

static const struct scheduler *find_scheduler(void)
{
    for (size_t i = 0; i < COUNT_OF(schedulers); i++)
        if (variable(schedulers[i].job) && variable(schedulers[i].sign))
            return &schedulers[i];
    return NULL;
}

char *allocation_read(struct hosts *hosts)
{
    const struct scheduler *scheduler = find_scheduler();
    char *problem = scheduler ? scheduler->read(hosts) : NULL;
    if (!problem)
        return NULL;
    char *message = format_text("cannot tell the hosts of this %s job: %s. To do without them, unset %s",
                                scheduler->name, problem, scheduler->job);
    free(problem);
    return message;
}

bool allocation_chooses_command(void)
{
    return text_is_among(settings.remote_command, "auto");
}

const char *allocation_remote_command(void)
{
    static char *qrsh;
    const struct scheduler *scheduler = find_scheduler();
    if (!allocation_chooses_command())
        return settings.remote_command;
    if (!scheduler)
        return "ssh";
    if (scheduler->read == read_pbs && variable("PBS_VERSION") && strstr(variable("PBS_VERSION"), "TORQUE"))
        return "pbsdsh";
    if (scheduler->read != read_grid_engine || !variable("SGE_ROOT") || !variable("ARC"))
        return scheduler->command;
    if (!qrsh) /* a job's PATH need not have it */
        qrsh = format_text("%s/bin/%s/qrsh", variable("SGE_ROOT"), variable("ARC"));
    return qrsh;
}

bool allocation_uses_step(void)
{
    const char *command = allocation_remote_command();
    command += strspn(command, BLANKS);
    char *path = format_text("%.*s", (int)strcspn(command, BLANKS), command);
    bool is_srun = strcmp(basename(path), "srun") == 0;
    free(path);
    return is_srun;
}

bool allocation_starts_own_host(int host_count)
{
    return allocation_uses_step() && (host_count > 1 || !variable(SLURM_OWN_NAME));
}
