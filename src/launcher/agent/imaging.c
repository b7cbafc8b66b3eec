/* Has CRIU save and restore the agent's ranks. Those that shared a pid namespace get a new one, in which their pids
 * cannot clash. They are the agent's children all the same, so only their orphans go to the namespace's keeper. */
#include "launcher/agent/imaging.h"

#include "base/children.h"
#include "base/diagnostic.h"
#include "base/reason.h"
#include "base/text.h"
#include "checkpoint/checkpoint.h"
#include "launcher/agent/ranks.h"
#include "launcher/image/image.h"
#include "launcher/wire/loop.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

enum { WATCH_MS = 500 };

/* What is given for a restore. */
struct image_origin {
    const char *generation;
    int rank, former_host, pipes[IMAGE_PIPES];
    struct cpu_mask *share;
    struct rank_image image;
};

static struct subject {
    struct criu_run run;
    struct pid_space own_space; /* the first of the ranks that share it has it */
    bool is_dismissed;          /* the keeper of that */
    struct pid_space *space;
    struct image_origin *origin; /* until it is restored */
    imaging_done *done;          /* until it is called */
    char *failure;
} * subjects;
static int subject_count, added;

const char *imaging_obstacle(void)
{
    return criu_path() ? NULL : criu_absence();
}

bool imaging_is_wanted(void)
{
    return criu_is_named() || criu_path();
}

void imaging_open(int rank_count, bool is_planned)
{
    /* CRIU can then do without privilege, and restore the ranks in a pid namespace. If this fails, it may have some. */
    if (is_planned && geteuid() != 0 && criu_path())
        pid_space_enter_user_namespace();
    subjects = allocate_zeroed((size_t)rank_count, sizeof *subjects);
    subject_count = rank_count;
}

static void on_done(int descriptor UNUSED, short what UNUSED, void *argument)
{
    struct subject *subject = argument;
    imaging_done *done = subject->done;
    char *failure = subject->failure;
    subject->done = NULL;
    subject->failure = NULL;
    done((int)(subject - subjects), failure);
    free(failure);
    kill(getpid(), SIGCHLD); /* the agent may have waited for this, as for a child */
}

/* Frees `cause`. */
static void conclude(struct subject *subject, char *cause)
{
    if (cause)
        subject->failure = format_text("cannot be %s: %s", subject->origin ? "restored" : "saved", cause);
    free(cause);
    if (subject->origin) {
        free(subject->origin->share);
        image_free(&subject->origin->image);
    }
    free(subject->origin);
    subject->origin = NULL;
    loop_call_after(0, on_done, subject);
}

/* A parent comes before its children, so that it can start no more of them once it is stopped. */
static void signal_tree(pid_t pid, int signal)
{
    if (pid <= 0)
        return;
    if (signal != SIGKILL)
        kill(pid, signal);
    size_t count;
    pid_t *children = children_of(pid, &count, NULL, NULL);
    if (signal == SIGKILL)
        kill(pid, signal);
    while (count)
        signal_tree(children[--count], signal);
    free(children);
}

void imaging_stop(int local_rank)
{
    ranks_hold(local_rank, true);
    signal_tree(ranks_pid(local_rank), SIGSTOP);
}

void imaging_continue(int local_rank)
{
    if (ranks_hold(local_rank, false))
        signal_tree(ranks_pid(local_rank), SIGCONT);
}

void imaging_dump(int local_rank, const char *part, const char *pipe_name, imaging_done *done)
{
    struct subject *subject = &subjects[local_rank];
    pid_t pid = ranks_pid(local_rank);
    struct rank_image image = {.pid = pid ? image_own_pid(pid) : 0};
    if (subject->space && subject->space->keeper)
        image.space = subject->space->keeper;
    memcpy(image.pipes, ranks_pipes(local_rank), sizeof image.pipes);
    image.pipes[IMAGE_PIPE_WAKE] = strtoll(pipe_name + strlen("pipe:["), NULL, 10);
    subject->done = done;
    subject->run = (struct criu_run){.space = subject->space};
    ranks_hold(local_rank, true);
    char *cause = !image.pid    ? duplicate_text("it has ended")
                  : criu_path() ? image_dump(&subject->run, &image, part)
                                : format_text("its host %s", criu_absence());
    if (cause)
        conclude(subject, cause);
}

bool imaging_kill_dump(int local_rank)
{
    pid_t pid = subjects[local_rank].run.pid;
    return pid && kill(-pid, SIGKILL) == 0;
}

void imaging_add_restore(const char *generation, int rank, int former_host, int wake_pipe, const int streams[3],
                         const struct cpu_mask *share)
{
    struct image_origin *origin = subjects[added++].origin = allocate(1, sizeof *origin);
    *origin = (struct image_origin){generation, rank, former_host,
                                    .share = share ? duplicate(share, 1, sizeof *share) : NULL};
    for (int i = 0; i <= IMAGE_PIPE_WAKE; i++)
        origin->pipes[i] =
            or_die(fcntl(i == IMAGE_PIPE_WAKE ? wake_pipe : streams[i], F_DUPFD_CLOEXEC, 0), "keep a rank's pipe");
    char *part = checkpoint_part(generation, "rank", rank), *failure = image_read(part, &origin->image);
    if (failure)
        die("%s", failure);
    free(part);
}

/* For the ranks from `first` on that were in one namespace with it. */
static void open_space(struct subject *first)
{
    struct pid_space_needs needs = {0};
    for (struct subject *subject = first; subject < subjects + added; subject++) {
        if (subject->origin->former_host != first->origin->former_host ||
            subject->origin->image.space != first->origin->image.space)
            continue;
        char *part = checkpoint_part(subject->origin->generation, "rank", subject->origin->rank);
        image_add_needs(&subject->origin->image, part, &needs);
        free(part);
        subject->space = &first->own_space;
    }
    struct pid_space *space = &first->own_space;
    bool may_do_without = criu_has_privilege(); /* if the old pids are free */
    if (pid_space_open(space, &needs))
        ranks_add_keeper(space->keeper);
    else if (!may_do_without)
        die("cannot make a pid namespace for the restored ranks: %s; see 'tutti doctor'", reason_of_start(errno));
    free(needs.pids);
}

static void watch_restore(int descriptor UNUSED, short what UNUSED, void *argument)
{
    struct subject *subject = argument;
    if (!subject->origin)
        return;
    criu_end_if_stuck(&subject->run);
    loop_call_after(WATCH_MS, watch_restore, subject);
}

static void start_restore(struct subject *subject)
{
    struct image_origin *origin = subject->origin;
    origin->pipes[IMAGE_PIPE_LIFELINE] =
        subject->space->keeper ? subject->space->lifeline : ranks_open_lifeline((int)(subject - subjects));
    for (int i = 0; i < IMAGE_PIPES; i++)
        ranks_pipes((int)(subject - subjects))[i] = image_pipe_inode(origin->pipes[i]);
    subject->run = (struct criu_run){.space = subject->space, .share = origin->share};
    char *cause = image_restore(&subject->run, &origin->image, origin->generation, origin->rank, origin->pipes);
    for (int i = 0; i <= IMAGE_PIPE_WAKE; i++)
        close(origin->pipes[i]);
    if (cause)
        conclude(subject, cause);
    else
        loop_call_after(WATCH_MS, watch_restore, subject);
}

void imaging_restore_all(imaging_done *done)
{
    if (!criu_path())
        die("this host %s", criu_absence());
    for (int i = 0; i < added; i++)
        if (!subjects[i].space)
            open_space(&subjects[i]);
    for (int i = 0; i < added; i++) {
        subjects[i].done = done;
        start_restore(&subjects[i]);
    }
}

/* The restored rank is the child in the session of its CRIU. */
static char *adopt(struct subject *subject, pid_t session)
{
    size_t count;
    pid_t *children = children_of_this_thread(&count), found = 0;
    for (size_t i = 0; i < count; i++)
        if (getsid(children[i]) == session && image_own_pid(children[i]) == subject->origin->image.pid)
            found = children[i];
    free(children);
    if (!found)
        return duplicate_text(
            "CRIU has left no child for mpiexec; if the setting criu names a script, that must start CRIU with exec");
    ranks_hold((int)(subject - subjects), true);
    ranks_adopt((int)(subject - subjects), found);
    return NULL;
}

void imaging_child_ended(pid_t pid, int wait_status)
{
    for (struct subject *subject = subjects; subject < subjects + subject_count; subject++) {
        if (subject->own_space.keeper == pid)
            pid_space_close(&subject->own_space);
        if (subject->run.pid != pid)
            continue;
        char *cause = criu_finish(&subject->run, wait_status);
        conclude(subject, !cause && subject->origin ? adopt(subject, pid) : cause);
    }
}

bool imaging_is_busy(void)
{
    for (int i = 0; i < subject_count; i++)
        if (subjects[i].done)
            return true;
    bool is_any_ending = false;
    for (int i = 0; i < added && !ranks_running(); i++) {
        if (!subjects[i].own_space.keeper)
            continue;
        size_t orphans;
        free(children_of(subjects[i].own_space.keeper, &orphans, NULL, NULL));
        is_any_ending |= !orphans;
        if (!subjects[i].is_dismissed)
            pid_space_order(&subjects[i].own_space, PID_SPACE_END_WHEN_EMPTY);
        subjects[i].is_dismissed = true;
    }
    return is_any_ending;
}

void imaging_kill_held(void)
{
    for (int i = 0; i < subject_count; i++) {
        if (ranks_hold(i, false))
            signal_tree(ranks_pid(i), SIGKILL);
        if (subjects[i].run.pid)
            kill(subjects[i].run.pid, SIGKILL);
        if (subjects[i].origin && subjects[i].space && subjects[i].space->keeper)
            kill(subjects[i].space->keeper, SIGKILL);
    }
}

void imaging_detach(void)
{
    for (int i = 0; i < added; i++)
        if (subjects[i].own_space.keeper)
            pid_space_order(&subjects[i].own_space, PID_SPACE_OUTLIVE);
}
