/* The remote command: its command line, its start, and what its failure means. */
#include "launcher/wire/remote.h"

#include "base/diagnostic.h"
#include "base/lines.h"
#include "base/memory.h"
#include "base/reason.h"
#include "base/text.h"
#include "base/tree.h"
#include "base/words.h"
#include "launcher/program/program.h"
#include "launcher/wire/loop.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define SHELL_SAFE "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/._-"

/* A command is known by the name of its file. The last row is for all others. */
static const struct dialect {
    const char *name, *options, *before_host;
    bool of_scheduler; /* it takes no user and no port */
    bool lacks_shell, lacks_streams;
} dialects[] = {
    /* No terminal and no question. ssh gives up after 20 s of silence, and goes on asking while mpiexec is stopped. Of
     * two values it takes the first, so the user's own options hold. */
    {"ssh", "-T -oBatchMode=yes -oConnectTimeout=10 -oServerAliveInterval=5 -oServerAliveCountMax=3",
     .before_host = "--"},
    {"srun", "", "", .of_scheduler = true}, /* see srun.c */
    {"qrsh", "-inherit", "", .of_scheduler = true},
    {"pbs_tmrsh", "", "", .of_scheduler = true, .lacks_shell = true, .lacks_streams = true},
    {"pbsdsh", "", "-h", .of_scheduler = true, .lacks_shell = true, .lacks_streams = true},
    /* Its manual does not promise streams that are unchanged and unbuffered. */
    {"blaunch", "-n", "", .of_scheduler = true, .lacks_streams = true},
    {NULL, "", .before_host = ""},
};

/* Each has one %s, for the host. */
static const struct {
    const char *symptom, *advice;
} remedies[] = {
    {"HOST IDENTIFICATION HAS CHANGED", "Its host key has changed; if you know why, run: ssh-keygen -R %s"},
    {"Host key verification failed", "Its host key is not known; check and accept it once, with: ssh %s true"},
    {"Permission denied (", "It must accept your key without a question; use ssh-add, or: ssh-copy-id %s"},
    {"Too many authentication", "It must accept your key without a question; use ssh-add, or: ssh-copy-id %s"},
    {"Could not resolve", "Check the spelling of %s, or enter it in /etc/hosts or ~/.ssh/config"},
    {"Connection refused", "Start sshd on %s, or give the port that it listens on"},
    {"timed out", "Check that %s is up and that no firewall drops ssh, or take it off the list of hosts"},
    {"No route to host", "Check that %s is up and that no firewall drops ssh, or take it off the list of hosts"},
    {"Network is unreachable", "Check the address of %s and the route to it, or take it off the list of hosts"},
    {"_exchange_identification", "See sshd's log on %s; if many jobs start at once, raise its MaxStartups"},
    {"Connection closed by", "See sshd's log on %s; if many jobs start at once, raise its MaxStartups"},
};

char *quote_for_shell(const char *text)
{
    if (*text && !text[strspn(text, SHELL_SAFE)])
        return duplicate_text(text);
    char *quoted = allocate(4 * strlen(text) + 3, 1), *end = stpcpy(quoted, "'");
    for (; *text; text++)
        end = stpcpy(end, *text == '\'' ? "'\\''" : (char[]){*text, '\0'});
    stpcpy(end, "'");
    return quoted;
}

static const char *command_of(const struct launch *launch)
{
    const char *command = launch->remote_command + strspn(launch->remote_command, " \t");
    return *command ? command : "ssh";
}

static const struct dialect *dialect_of(const struct launch *launch)
{
    char *path = format_text("%.*s", (int)strcspn(command_of(launch), " \t"), command_of(launch));
    const struct dialect *dialect = dialects;
    while (dialect->name && strcmp(dialect->name, basename(path)) != 0)
        dialect++;
    free(path);
    return dialect;
}

bool remote_is_scheduler(const struct launch *launch)
{
    return dialect_of(launch)->of_scheduler;
}

bool remote_is_ssh(const struct launch *launch)
{
    return dialect_of(launch) == dialects;
}

static void add_arguments(struct words *words, const char *text)
{
    struct words split = {0};
    char *copy = duplicate_text(text);
    if (!lines_split(copy, &split))
        die("a quote is not closed in the arguments for the remote command: %s", text);
    for (int i = 0; i < split.count; i++)
        words_add(words, duplicate_text(split.items[i]));
    free(split.items);
    free(copy);
}

char **remote_command_line(const struct launch *launch, int host, const char *option)
{
    const struct plan_host *login = &launch_host(launch, host)->login;
    const struct dialect *dialect = dialect_of(launch);
    struct words words = {0};
    if (launch_host(launch, host)->task) {
        words_add(&words, tree_path("bin/mpiexec"));
        words_add_each(&words, DIAL_OPTION);
        words_add_each(&words, option);
        words_add_each(&words, launch_host(launch, host)->task);
        return words.items;
    }
    if (dialect->lacks_streams) {
        words_add(&words, tree_path("bin/mpiexec"));
        words_add_each(&words, CALLBACK_OPTION);
    }
    words_add_each(&words, command_of(launch));
    if (launch->remote_arguments && !dialect->of_scheduler)
        add_arguments(&words, launch->remote_arguments);
    if (!text_is_among(dialect->options, command_of(launch))) /* the user may have given it, as in "qrsh -inherit" */
        words_add_each(&words, dialect->options);
    if (login->user && !dialect->of_scheduler) {
        words_add_each(&words, "-l");
        words_add(&words, duplicate_text(login->user));
    }
    if (login->port && !dialect->of_scheduler) {
        words_add_each(&words, "-p");
        words_add(&words, format_text("%d", login->port));
    }
    words_add_each(&words, dialect->before_host);
    words_add(&words, duplicate_text(login->name));
    words_add(&words, dialect->lacks_shell ? duplicate_text(launch->mpiexec) : quote_for_shell(launch->mpiexec));
    words_add_each(&words, option);
    return words.items;
}

void remote_outlast_cancellation(const struct launch *launch)
{
    sigset_t termination = SIGNAL_SET(SIGTERM);
    if (remote_is_scheduler(launch))
        sigprocmask(SIG_BLOCK, &termination, NULL);
}

void remote_execute(char **words)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    sigset_t signals = SIGNAL_SET(SCHEDULER_SIGNALS);
    sigprocmask(SIG_SETMASK, &signals, NULL);
    execvp(words[0], words);
    dprintf(STDERR_FILENO, "cannot run the remote command '%s': %s", words[0], reason_of(errno));
    _exit(REMOTE_NOT_RUN);
}

int remote_status(int wait_status)
{
    return WIFEXITED(wait_status) ? WEXITSTATUS(wait_status) : 128 + WTERMSIG(wait_status);
}

static char *advise(const struct launch *launch, int host, int status, const char *errors)
{
    const char *name = launch_host_name(launch, host);
    if (launch_host(launch, host)->task)
        return format_text("If a firewall is in the way, name the ports that it allows with --set ports=FIRST-LAST; "
                           "otherwise use --set remote_command=ssh");
    if (status == REMOTE_NOT_RUN)
        return format_text("Install it, or name another one with --set remote_command=COMMAND");
    if (status == STATUS_NOT_FOUND || status == STATUS_NOT_EXECUTABLE)
        return format_text("Install Tutti there so that %s can be run, or say where it is with --prefix; leave out one "
                           "that names another MPI",
                           launch->mpiexec);
    if (strstr(errors, AGENT_OPTION) || strstr(errors, RELAY_OPTION) || strstr(errors, TASK_OPTION))
        return format_text("Its %s is another version of Tutti, or another MPI's; install " TUTTI_VERSION " there",
                           launch->mpiexec);
    for (size_t i = 0; i < COUNT_OF(remedies) && !remote_is_scheduler(launch); i++)
        if (strstr(errors, remedies[i].symptom))
            return format_text(remedies[i].advice, name);
    if (dialect_of(launch)->lacks_streams)
        return format_text("The job's error file may say more. %s must share this host's home folder and be able to "
                           "connect to it; otherwise use --set remote_command=ssh",
                           name);
    if (remote_is_scheduler(launch))
        return format_text("The scheduler must let this job start tasks on %s, and %s must be there; otherwise use "
                           "--set remote_command=ssh",
                           name, launch->mpiexec);
    return format_text("This must work without a question: %s %s %s --version", launch->remote_command, name,
                       launch->mpiexec);
}

char *remote_diagnosis(const struct launch *launch, int host, int status, const char *errors)
{
    const char *name = launch_host_name(launch, host);
    char *advice = advise(launch, host, status, errors);
    char *message = *errors ? format_text("cannot start the job on %s: %s\n%s", name, errors, advice)
                            : format_text("cannot start the job on %s: %s ended with status %d\n%s", name,
                                          launch->remote_command, status, advice);
    free(advice);
    return message;
}
