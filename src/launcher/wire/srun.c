/* The command line of srun for a job's step: one task on each host, with all that the job has there. */
#include "base/diagnostic.h"
#include "base/lines.h"
#include "base/memory.h"
#include "base/settings.h"
#include "base/text.h"
#include "base/words.h"
#include "launcher/wire/remote.h"

#include <fnmatch.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

/* The step runs beside any other, and the root decides what follows from the loss of a task or a node. */
#define STEP_OPTIONS \
    "--overlap --cpu-bind=none --mpi=none --kill-on-bad-exit=0 --wait=0 --no-kill --input=all --job-name=mpiexec"

/* Slurm does not encrypt a task's environment. So it gets only what an agent, a prolog or a plugin may need, and
 * what ranks take from their own host (agent/setup.c). The rest of theirs comes with the launch. */
#define TASK_NEEDS                                                                                 \
    "@(LD_LIBRARY_PATH|HOME|USER|LOGNAME|SHELL|TMP|TMPDIR|HOST|HOSTNAME|KRB5CCNAME|XDG_*|SPANK_*|" \
    "SSH_@(AUTH_SOCK|CLIENT|CONNECTION|TTY)|*_VISIBLE_DEVICES)"

/* srun takes options from many variables, which are meant for the ranks: it would split CPUs or label the output. */
#define SRUN_NEEDS \
    "SLURM_JOB_ID SLURM_CONF SLURM_CONF_SERVER SLURM_CLUSTER_NAME SLURM_WORKING_CLUSTER SLURM_JWT SLURM_NETWORK"

enum { LISTED_HOSTS_MAX = 500 }; /* so many names fit the 128 KiB of an argument; more go in a file */

static void drop_srun_options(void)
{
    char **kept = environ;
    for (char **variable = environ; *variable; variable++) {
        char *name = format_text("%.*s", (int)strcspn(*variable, "="), *variable);
        bool of_slurm = text_after(name, "SLURM_") || text_after(name, "SRUN_");
        if (!of_slurm || text_is_among(name, SRUN_NEEDS))
            *kept++ = *variable;
        free(name);
    }
    *kept = NULL;
}

/* What a command of Slurm prints. If it fails, this process ends with its status. */
static char *ask(char **command)
{
    int file = or_die(memfd_create("answer", MFD_CLOEXEC), "make a file"), status = 0;
    pid_t pid = or_die(fork(), "start a process");
    if (pid == 0) {
        dup2(file, STDOUT_FILENO);
        remote_execute(command);
    }
    waitpid(pid, &status, 0);
    if (status)
        _exit(remote_status(status));
    size_t length = (size_t)lseek(file, 0, SEEK_END);
    char *text = allocate_zeroed(length + 1, 1);
    or_die((int)pread(file, text, length, 0), "read what Slurm has printed");
    return text;
}

static bool has_external_launcher(char *srun)
{
    const char *line = strstr(ask((char *[]){srun, "--version", NULL}), "slurm"); /* as in "slurm-wlm 22.05.8" */
    return line && strverscmp(line + strcspn(line, "0123456789"), "23.11") >= 0;
}

static bool asks_for_resources(char **options)
{
    for (; *options; options++)
        if (text_after(*options, "--gpus") || text_after(*options, "-G") || text_after(*options, "--ntasks-per-gpu") ||
            text_after(*options, "--gres=") || strcmp(*options, "--gres") == 0)
            return true;
    return false;
}

/* The job's record alone: for the leader of an array or of a heterogeneous job, the others are shown too. */
static char *describe_job(const char *srun, char *job_id)
{
    char *scontrol = format_text("%.*sscontrol", (int)(basename(srun) - srun), srun);
    char *all = format_text("\n%s", ask((char *[]){scontrol, "--details", "show", "job", job_id, NULL}));
    char *own = strstr(all, format_text("\nJobId=%s ", job_id)), *next = own ? strstr(own + 1, "\nJobId=") : NULL;
    if (next)
        *next = '\0';
    return own;
}

/* Before 23.11 a step gets a copy of the job's request, which gives it too many GPUs or too few, and none of those that
 * come with --exclusive. Asking by the socket, which Slurm's gres_ctld.c does not count for steps, gives it all of the
 * job's on each node. But then each node must have one, and the job's other resources must be asked for again. */
static void ask_for_all_gpus(struct words *words, char *record)
{
    int gpu_lines = 0;
    char *others = NULL;
    for (char *line; (line = lines_next_word(&record, "\n"));) {
        line = text_trim(line);
        if (text_after(line, "Nodes=")) { /* as in "Nodes=h[1-2] CPU_IDs=0 Mem=9 GRES=gpu:a100:2(IDX:0-1)" */
            if (fnmatch("*[=,]gpu[:(]*IDX:[0-9]*", line, 0) != 0)
                return;
            gpu_lines++;
        } else if (text_after(line, "TresPerNode=")) { /* as in "gres:gpu:2,gres:nic:1" */
            line = strchr(line, '=') + 1;
            for (const char *item; (item = lines_next_word(&line, ","));) {
                item += fnmatch("gres[:/]*", item, 0) == 0 ? strlen("gres:") : 0;
                if (!text_after(item, "gpu:") && strcmp(item, "gpu") != 0)
                    append_text(&others, "%s%s", others ? "," : "--gres=", item);
            }
        }
    }
    if (gpu_lines)
        words_add(words, "--gpus-per-socket=1");
    if (gpu_lines && others)
        words_add(words, others);
}

static char *list_exports(void)
{
    char *option = duplicate_text("--export=PATH");
    for (char **variable = environ; *variable; variable++) {
        char *name = format_text("%.*s", (int)strcspn(*variable, "="), *variable);
        if (fnmatch(TASK_NEEDS, name, FNM_EXTMATCH) == 0)
            append_text(&option, ",%s", name);
        free(name);
    }
    for (const struct setting *setting = setting_table; setting->name; setting++) {
        char *variable = setting_variable(setting);
        if (getenv(variable) && setting->value != settings.server) /* which holds a key */
            append_text(&option, ",%s", variable);
        free(variable);
    }
    return option;
}

static char *list_hosts(const struct hosts *hosts)
{
    char *list = NULL;
    if (hosts->count <= LISTED_HOSTS_MAX) {
        for (int i = 0; i < hosts->count; i++)
            append_text(&list, "%s%s", i ? "," : "", hosts->items[i]->name);
        return list;
    }
    int file = or_die(memfd_create("hosts", 0), "make a file");
    for (int i = 0; i < hosts->count; i++)
        or_die(dprintf(file, "%s\n", hosts->items[i]->name), "list the hosts for srun");
    return format_text("/proc/self/fd/%d", file);
}

void srun_execute(const struct launch *launch, const struct hosts *hosts)
{
    die_through(NULL);
    struct words words = {0};
    words_add_each(&words, launch->remote_command);
    drop_srun_options();
    if (!asks_for_resources(words.items + 1)) {
        char *job_id = getenv("SLURM_JOB_ID"), *record;
        if (has_external_launcher(words.items[0]))
            words_add(&words, "--external-launcher");
        else if (job_id && (record = describe_job(words.items[0], job_id)))
            ask_for_all_gpus(&words, record);
    }
    if (!strstr(launch->remote_command, " --export"))
        words_add(&words, list_exports());
    words_add_each(&words, format_text("--nodes=%d --ntasks=%d " STEP_OPTIONS, hosts->count, hosts->count));
    words_add(&words, format_text("--nodelist=%s", list_hosts(hosts)));
    words_add(&words, launch->mpiexec);
    words_add(&words, TASK_OPTION);
    for (char **word = words.items; *word; word++)
        dprintf(STDOUT_FILENO, "%s%c", *word, word[1] ? ' ' : '\n');
    remote_execute(words.items);
}
