/* What a program starts with on this host: its file, directory and environment. */
#include "launcher/agent/setup.h"

#include "base/diagnostic.h"
#include "base/lines.h"
#include "base/reason.h"
#include "base/settings.h"
#include "base/text.h"
#include "base/words.h"
#include "launcher/agent/pmi_port.h"
#include "launcher/plan/hosts.h"
#include "launcher/program/program.h"
#include "launcher/redirect/environment.h"
#include "launcher/wire/remote.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

/* These describe mpiexec's host or login, so another host keeps its own. */
static char *const login_variables[] = {
    "HOSTNAME",        "HOST",           "KRB5CCNAME",   "SSH_CLIENT", "SSH_CONNECTION", "SSH_TTY", "SSH_AUTH_SOCK",
    "XDG_RUNTIME_DIR", "XDG_SESSION_ID", SLURM_OWN_NAME, NULL};
/* A scheduler sets these for each host. */
static char *const scheduler_variables[] = {"SLURM_NODEID",
                                            "SLURM_CPUS_ON_NODE",
                                            "SLURM_GPUS_ON_NODE",
                                            "SLURM_JOB_GPUS",
                                            "SLURM_STEP_GPUS",
                                            "SLINGSHOT_VNIS",
                                            "SLINGSHOT_DEVICES",
                                            "SLINGSHOT_SVC_IDS",
                                            "SLINGSHOT_TCS",
                                            "PBS_NODENUM",
                                            "PBS_TASKNUM",
                                            "QUEUE",
                                            "SGE_BINDING",
                                            "TMPDIR",
                                            "TMP",
                                            "CUDA_VISIBLE_DEVICES",
                                            "ROCR_VISIBLE_DEVICES",
                                            "GPU_DEVICE_ORDINAL",
                                            "ZE_AFFINITY_MASK",
                                            NULL};

/* As the agent had them at first. */
static char **own_environment;
static int own_directory;

static bool is_among(const char *variable, char *const *names)
{
    size_t length = strcspn(variable, "=");
    for (; *names; names++)
        if (strncmp(variable, *names, length) == 0 && !(*names)[length])
            return true;
    return false;
}

static bool is_passed_on(const char *variable, const struct plan_program *program, bool local)
{
    if (program->inherited)
        return is_among(variable, program->inherited) || text_after(variable, "TUTTI_");
    return local || !is_among(variable, login_variables);
}

static bool has_variable(char *const *environment, const char *variable)
{
    for (; *environment; environment++)
        if (strncmp(*environment, variable, strcspn(variable, "=") + 1) == 0)
            return true;
    return false;
}

/* Whether mpiexec runs on this node of a Slurm job, as a batch script does. */
static bool is_beside_mpiexec(const struct launch *launch)
{
    const char *node = environment_value(launch->environment, SLURM_OWN_NAME "=");
    return node && strcmp(node, launch->hosts->login.name) == 0;
}

/* On its own host a script's choice of GPUs or folders holds, but not what describes its step. */
static bool is_set_by_scheduler(const struct launch *launch, const char *variable)
{
    return is_among(variable, scheduler_variables) && remote_is_scheduler(launch) &&
           has_variable(own_environment, variable) &&
           (text_after(variable, "SLURM_") || text_after(variable, "SLINGSHOT_") || !is_beside_mpiexec(launch));
}

/* What the agent has from its own host. srun has also given it all of mpiexec's variables. */
static char **login_environment(const struct launch *launch)
{
    struct words words = words_copy((char *[]){NULL});
    for (char **own = own_environment; *own && !launch->hosts->login.local; own++)
        if (!launch->hosts->task || text_after(*own, "SLURM_") || is_among(*own, scheduler_variables) ||
            is_among(*own, login_variables) || !has_variable(launch->environment, *own))
            words_add(&words, *own);
    return words.items;
}

/* On another host, mpiexec's variables go on top of those of the login there. */
static void enter_environment(const struct launch *launch, const struct plan_program *program, bool local)
{
    if (local && !program->inherited) {
        environ = words_copy(launch->environment).items;
    } else {
        environ = login_environment(launch);
        for (char **variable = launch->environment; *variable; variable++)
            if (is_passed_on(*variable, program, local) && (local || !is_set_by_scheduler(launch, *variable)))
                putenv(*variable);
    }
    for (char **assignment = program->assignments; *assignment; assignment++)
        putenv(*assignment);
}

static void enter(const char *directory, const char *advice)
{
    if (chdir(directory) != 0)
        die("cannot enter the directory '%s': %s%s", directory, reason_of(errno), advice);
}

static void enter_directory(const struct launch *launch, const char *wanted, bool local)
{
    if (local && launch->program_count > 1 && fchdir(own_directory) != 0 && *wanted != '/')
        die("cannot return to mpiexec's directory: %s", reason_of(errno));
    if (!local && *wanted != '/')
        enter(launch->directory ? launch->directory : "", "; make it on that host, or choose another with -wdir");
    if (*wanted)
        enter(wanted, "");
    char *directory = *wanted || !local ? get_current_dir_name() : NULL;
    if (directory)
        setenv("PWD", directory, 1);
    free(directory);
}

/* With one program, the agent stays where it is. */
static int hold_directory(const struct launch *launch)
{
    return launch->program_count > 1 ? open(".", O_PATH | O_CLOEXEC) : -1;
}

struct setup setup_make(const struct launch *launch, const struct plan_program *program, char **variables)
{
    if (!own_environment) {
        own_environment = words_copy(environ).items;
        own_directory = hold_directory(launch);
    }
    bool local = launch->hosts->login.local;
    enter_environment(launch, program, local);
    /* The library has stdio pass on each line at once. gfortran has buffers of its own. */
    setenv("GFORTRAN_UNBUFFERED_PRECONNECTED", "y", false);
    settings_load();
    if (launch->restored) /* The ranks have their own; the environment is CRIU's. */
        return (struct setup){program->command[0], program->command[0], program->command, .directory = -1};
    enter_directory(launch, program->directory, local);
    char *path = program_find(program->command[0]);
    bool uses_tutti = path && program_redirect(path, program->command);
    if (path && launch->map.size > 1)
        program_refuse_obstacles(path, program->command);
    for (; *variables; variables++)
        putenv(*variables);
    pmi_port_offer(!uses_tutti);
    return (struct setup){path,
                          path ? realpath(path, NULL) : NULL,
                          program->command,
                          words_copy(environ).items,
                          path ? program_as_script(path, program->command) : NULL,
                          hold_directory(launch)};
}

struct setup setup_wrap(struct setup setup, char **wrappers, int rank)
{
    struct words words = {0};
    for (; wrappers && wrappers[0] && wrappers[1]; wrappers += 2)
        if (rank_list_has(wrappers[0], rank))
            lines_split(duplicate_text(wrappers[1]), &words);
    if (!words.count)
        return setup;
    for (char **word = setup.command; *word; word++)
        words_add(&words, word == setup.command ? setup.path : *word);
    setup.command = words.items;
    if (!(setup.path = program_find(words.items[0])))
        die("cannot find '%s', through which rank %d is to be started", words.items[0], rank);
    setup.as_script = program_as_script(setup.path, setup.command);
    return setup;
}
