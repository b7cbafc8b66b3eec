/* The command line of srun for a job's step: one task on each host, with all that the job has there. */
#include "base/diagnostic.h"
#include "base/text.h"
#include "base/words.h"
#include "launcher/wire/remote.h"

#include <limits.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

/* The step runs beside any other, and the root decides what follows from the loss of a task or a node. */
#define STEP_OPTIONS                                                                                         \
    "--overlap --cpu-bind=none --mpi=none --kill-on-bad-exit=0 --wait=0 --no-kill --input=all --export=ALL " \
    "--job-name=mpiexec"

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

/* If srun cannot say, this process ends with its status. */
static bool has_external_launcher(char *srun)
{
    int file = or_die(memfd_create("version", MFD_CLOEXEC), "make a file"), status = 0;
    pid_t pid = or_die(fork(), "start a process");
    if (pid == 0) {
        dup2(file, STDOUT_FILENO);
        remote_execute((char *[]){srun, "--version", NULL});
    }
    waitpid(pid, &status, 0);
    if (status)
        _exit(remote_status(status));
    char text[PIPE_BUF] = ""; /* as in "slurm-wlm 22.05.8" */
    const char *line = pread(file, text, sizeof text - 1, 0) > 0 ? strstr(text, "slurm") : NULL;
    return line && strverscmp(line + strcspn(line, "0123456789"), "23.11") >= 0;
}

/* Whether the job's request for GPUs depends on its number of hosts or tasks. A value is as in "8" or "a100:8". */
static bool counts_gpus_over_job(void)
{
    static const char *const names[] = {"SLURM_GPUS", "SLURM_GPUS_PER_TASK", "SLURM_NTASKS_PER_GPU"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const char *value = getenv(names[i]);
        if (value && strpbrk(strchr(value, ':') ? strrchr(value, ':') : value, "123456789"))
            return true;
    }
    return false;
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
    const char *given = strstr(launch->remote_command, words.items[0]) + strlen(words.items[0]);
    bool needs_gpus = counts_gpus_over_job();
    drop_srun_options();

    /* Before 23.11 a step gets a copy of the job's request for GPUs, which gives it too many or too few. But asking by
     * the socket, which Slurm's gres_ctld.c does not count for steps, gives it all of the job's on each node. */
    if (!strstr(given, "gpu") && !strcasestr(given, "--gres=none")) {
        if (has_external_launcher(words.items[0]))
            words_add(&words, "--external-launcher");
        else if (needs_gpus)
            words_add(&words, "--gpus-per-socket=1");
    }
    words_add_each(&words, format_text("--nodes=%d --ntasks=%d " STEP_OPTIONS, hosts->count, hosts->count));
    words_add(&words, format_text("--nodelist=%s", list_hosts(hosts)));
    words_add(&words, launch->mpiexec);
    words_add(&words, TASK_OPTION);
    for (char **word = words.items; *word; word++)
        dprintf(STDOUT_FILENO, "%s%c", *word, word[1] ? ' ' : '\n');
    remote_execute(words.items);
}
