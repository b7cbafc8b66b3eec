/* The steps in which an agent verifies its part of a checkpoint, and has its ranks restored. */
#include "launcher/agent/restore.h"

#include "base/diagnostic.h"
#include "base/memory.h"
#include "checkpoint/checkpoint.h"
#include "launcher/agent/checkpoint.h"
#include "launcher/agent/checkpoint_parts.h"
#include "launcher/agent/imaging.h"
#include "launcher/agent/streams.h"
#include "launcher/agent/window_memory.h"
#include "launcher/wire/task.h"

#include <string.h>
#include <unistd.h>

static struct channel *root;
static const struct launch *launch;
static const struct local_ranks *locals;
static int awaited; /* parts, or ranks */
static char *notes;

static void finish_step(void *argument UNUSED, char *problem)
{
    if (problem)
        die("%s", problem);
    for (char *rest = notes, *line; (line = strsep(&rest, "\n"));)
        channel_send(root, (struct control_message){CONTROL_LOG, .value = LOG_ALWAYS, .bytes = line,
                                                    .length = strlen(line), .host = launch->first_host});
    free(notes);
    notes = NULL;
    channel_send(root, (struct control_message){CONTROL_READY, .host = launch->first_host});
}

static char *check_ranks(void *argument UNUSED)
{
    char *problem =
        checkpoint_check_ranks(launch->restored, locals->ranks, locals->count, launch->accepts_changed_files, &notes);
    for (int i = 0; i < locals->count && !problem; i++)
        problem = window_memory_load(launch->restored, map_host_of(&launch->former_map, locals->ranks[i]));
    return problem;
}

static char *verify_part(void *part)
{
    return checkpoint_verify(part);
}

static void on_verified(void *part, char *problem)
{
    free(part);
    if (problem)
        die("%s", problem);
    if (--awaited == 0)
        task_run(check_ranks, finish_step, NULL);
}

static void verify(const char *kind, int number)
{
    awaited++;
    task_run(verify_part, on_verified, checkpoint_part(launch->restored, kind, number));
}

void restore_open(struct channel *channel, const struct launch *job_launch, const struct local_ranks *local_ranks)
{
    root = channel;
    launch = job_launch;
    locals = local_ranks;
    if (imaging_obstacle())
        die("cannot restart the job: this host %s", imaging_obstacle());
    for (int i = 0; i < locals->count; i++)
        verify("rank", locals->ranks[i]);
}

static char *cut_files(void *argument UNUSED)
{
    return checkpoint_cut_files(launch->restored, locals->ranks, locals->count, &notes);
}

void restore_files(void)
{
    task_run(cut_files, finish_step, NULL);
}

static void on_restored(int local_rank, const char *failure)
{
    if (failure)
        die("rank %d %s", locals->ranks[local_rank], failure);
    if (--awaited)
        return;
    parts_return_windows(true);
    finish_step(NULL, NULL);
}

void restore_rank(int local_rank, const int streams[3], const struct cpu_mask *share)
{
    int rank = locals->ranks[local_rank], wake_pipe = checkpoint_make_pipe(local_rank);
    struct blob unread;
    char *part = checkpoint_part(launch->restored, "rank", rank);
    char *problem = checkpoint_get(part, UNREAD_INPUT_RECORD, &unread);
    if (problem)
        die("%s", problem);
    streams_restore_input(rank, unread);
    free(unread.bytes);
    free(part);
    imaging_add_restore(launch->restored, rank, map_host_of(&launch->former_map, rank), wake_pipe, streams, share);
    close(wake_pipe);
    if (++awaited == locals->count)
        imaging_restore_all(on_restored);
}

void restore_release(void)
{
    for (char **assignment = launch->changed_settings; *assignment; assignment++)
        checkpoint_change_setting(*assignment);
    checkpoint_release();
}
