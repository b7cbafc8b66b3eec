/* Finds out whether this host can make checkpoints, by saving and restoring a small process. */
#include "base/reason.h"
#include "base/settings.h"
#include "cli/doctor/probe/probe.h"
#include "launcher/image/image.h"
#include "launcher/wire/loop.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#define TOPIC "checkpoints"
#define SETCAP "setcap cap_checkpoint_restore+eip"

static char *folder;
static pid_t sleeper;

static char *prepare(struct words *command, const void *dumped)
{
    image_add_action(command, folder, *(const pid_t *)dumped);
    return NULL;
}

static char *run(pid_t dumped, const struct pid_space *space)
{
    struct criu_run criu = {.space = space};
    int status = 0;
    char *failure = criu_start(&criu, prepare, &dumped);
    if (failure)
        return failure;
    waitpid(criu.pid, &status, 0);
    return criu_finish(&criu, status);
}

static int start_sleeper(void)
{
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    posix_spawn_file_actions_init(&actions);
    for (int stream = 0; stream < 3; stream++)
        posix_spawn_file_actions_addopen(&actions, stream, "/dev/null", O_RDWR, 0);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
    int error =
        posix_spawn(&sleeper, "/bin/sleep", &actions, &attributes, (char *[]){"sleep", "60", NULL}, (char *[]){NULL});
    posix_spawn_file_actions_destroy(&actions);
    return error;
}

static void end_child(pid_t pid)
{
    kill(pid, SIGKILL);
    waitpid(pid, NULL, 0);
}

static char *save_and_restore(bool *has_space)
{
    int error = start_sleeper();
    if (error)
        return format_text("cannot run /bin/sleep, to try CRIU on it: %s", reason_of_start(error));
    char *failure = run(sleeper, NULL);
    end_child(sleeper);
    if (failure)
        return failure;
    struct pid_space space;
    *has_space = pid_space_open(
        &space, &(struct pid_space_needs){&sleeper, 1, .may_enter_user_namespace = !pid_space_would_hide_groups()});
    failure = run(0, &space);
    if (*has_space)
        kill(space.keeper, SIGKILL);
    else if (!failure)
        kill(sleeper, SIGKILL);
    while (wait(NULL) > 0)
        continue;
    return failure;
}

static void try_criu(void)
{
    bool is_privileged = criu_has_privilege(), has_space = false;
    if (!is_privileged && !pid_space_enter_user_namespace()) {
        answer(GRADE_NOTE, TOPIC,
               "impossible for this user, who may not make a user namespace (%s). Root can allow those, or run: " SETCAP
               " %s",
               strerror(errno), criu_path());
        return;
    }
    char *failure = save_and_restore(&has_space);
    if (failure)
        answer(GRADE_WARNING, TOPIC, "%s does not work: %s", criu_path(), failure);
    else if (!is_privileged)
        answer(GRADE_OK, TOPIC, "work for jobs of mpiexec --checkpoint. For any job, root can run: " SETCAP " %s",
               criu_path());
    else if (!has_space)
        answer(GRADE_NOTE, TOPIC,
               "work, but a restart needs the old pids to be free. It does not if user namespaces are allowed, and the "
               "job is one of mpiexec --checkpoint");
    else
        answer(GRADE_OK, TOPIC, "work, with %s", criu_path());
    free(failure);
}

static int remove_entry(const char *path, const struct stat *file UNUSED, int type UNUSED, struct FTW *place UNUSED)
{
    return remove(path);
}

void check_imaging(void)
{
#ifdef WITHOUT_CHECKPOINTS
    answer(GRADE_NOTE, TOPIC, "this is a minimal build of Tutti, which has none; use a full one");
    return;
#endif
    settings_load();
    if (!criu_path()) {
        answer(criu_is_named() ? GRADE_WARNING : GRADE_NOTE, TOPIC, "this host %s", criu_absence());
        return;
    }
    folder = format_text("%s/tutti-doctor-XXXXXX", criu_temporary_folder());
    if (mkdtemp(folder)) {
        loop_close_inherited();
        try_criu();
        nftw(folder, remove_entry, 2, FTW_DEPTH | FTW_PHYS);
    } else {
        answer(GRADE_WARNING, TOPIC, "not tried: cannot make %s: %s; set TMPDIR", folder, reason_of(errno));
    }
    free(folder);
}
