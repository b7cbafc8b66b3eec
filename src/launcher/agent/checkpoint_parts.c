/* Has the ranks of this host imaged, and their parts of a generation made, filled and sealed. */
#include "launcher/agent/checkpoint_parts.h"

#include "base/diagnostic.h"
#include "base/memory.h"
#include "checkpoint/checkpoint.h"
#include "launcher/agent/dump_watch.h"
#include "launcher/agent/imaging.h"
#include "launcher/agent/ranks.h"
#include "launcher/agent/streams.h"
#include "launcher/agent/window_memory.h"
#include "launcher/wire/task.h"

#include <sys/stat.h>

/* A thread stops only once its read or write of a file has ended. A dry run waits in the loop, and can do without. */
enum { STOP_SECONDS = 60, DRY_STOP_SECONDS = 1 };

static struct rank_part {
    char *path;
    struct blob input; /* that the rank had not read when it was imaged */
    bool is_busy;
} * parts;
static pid_t *pids; /* of the ranks when they were imaged */
static int own_host, host_tasks, dump_patience;

static const struct local_ranks *locals;
static const int *pipes;
static void (*on_change)(int local_rank, const char *failure);
static char *generation;

bool parts_is_busy(int local_rank)
{
    return host_tasks || parts[local_rank].is_busy;
}

static void on_task_done(void *part, char *failure)
{
    if (part)
        ((struct rank_part *)part)->is_busy = false;
    else
        host_tasks--;
    on_change(-1, failure);
    free(failure);
}

/* With a null part, it is for the whole host. */
static void start_task(char *(*work)(void *part), struct rank_part *part)
{
    if (part)
        part->is_busy = true;
    else
        host_tasks++;
    task_run(work, on_task_done, part);
}

static char *make_parts(void *part UNUSED)
{
    char *failure = NULL;
    for (int i = 0; i < locals->count && !failure; i++)
        failure = checkpoint_make_part(parts[i].path);
    return failure;
}

static void prepare(const char *path, size_t length)
{
    free(generation);
    generation = format_text("%.*s", (int)length, path);
    for (int i = 0; i < locals->count; i++) {
        free(parts[i].path);
        parts[i].path = checkpoint_part(generation, "rank", locals->ranks[i]);
    }
    start_task(make_parts, NULL);
}

static void on_imaged(int local_rank, const char *failure)
{
    parts[local_rank].is_busy = false;
    char *stall = failure ? dump_watch_failure(local_rank) : NULL;
    on_change(local_rank, stall ? stall : failure);
    free(stall);
}

static struct parked_ranks parked_ranks(void)
{
    for (int i = 0; i < locals->count; i++)
        pids[i] = ranks_pid(i);
    return (struct parked_ranks){locals->count, locals->ranks, pids, pipes};
}

char *parts_take_windows(void)
{
    window_memory_stop(parked_ranks());
    char *laggard = window_memory_await_stop(locals->ranks, DRY_STOP_SECONDS);
    char *failure = laggard ? NULL : window_memory_take(parked_ranks(), own_host);
    free(laggard);
    return failure;
}

static char *await_stop(void *part UNUSED)
{
    return window_memory_await_stop(locals->ranks, STOP_SECONDS);
}

static char *save_windows(void *part UNUSED)
{
    return window_memory_save(generation);
}

static char *seal_windows(void *part UNUSED)
{
    return window_memory_seal(generation);
}

void parts_return_windows(bool is_restart)
{
    char *failure = is_restart ? window_memory_restore(parked_ranks()) : window_memory_return(parked_ranks());
    if (failure)
        die("%s", failure);
}

static void dump_ranks(void)
{
    start_task(save_windows, NULL);
    for (int i = 0; i < locals->count; i++) {
        struct stat pipe;
        or_die(fstat(pipes[i], &pipe), "name a rank's pipe");
        char *pipe_name = format_text("pipe:[%ju]", (uintmax_t)pipe.st_ino);
        free(parts[i].input.bytes);
        parts[i].input = streams_hold_input(locals->ranks[i]);
        parts[i].is_busy = true;
        imaging_dump(i, parts[i].path, pipe_name, on_imaged);
        free(pipe_name);
    }
    dump_watch_start(generation, locals, dump_patience);
}

/* A rank that has died meanwhile has no pipe, and has failed the step already. */
static void on_stopped(void *part, char *failure)
{
    bool are_all_alive = true;
    for (int i = 0; i < locals->count; i++)
        are_all_alive &= pipes[i] >= 0;
    if (are_all_alive && !failure && !(failure = window_memory_take(parked_ranks(), own_host)))
        dump_ranks();
    on_task_done(part, failure);
}

static void image(int patience_seconds)
{
    dump_patience = patience_seconds;
    window_memory_stop(parked_ranks());
    host_tasks++;
    task_run(await_stop, on_stopped, NULL);
}

static char *note_ranks(void *part UNUSED)
{
    char *failure = NULL;
    for (int i = 0; i < locals->count && !failure; i++)
        failure = checkpoint_put(parts[i].path, UNREAD_INPUT_RECORD, parts[i].input);
    return failure ? failure : checkpoint_note_ranks(generation, locals->ranks, pids, locals->count);
}

static char *seal_part(void *part)
{
    return checkpoint_seal(((struct rank_part *)part)->path);
}

static void seal(void)
{
    start_task(seal_windows, NULL);
    for (int i = 0; i < locals->count; i++)
        start_task(seal_part, &parts[i]);
}

void parts_start(const struct control_message *order)
{
    int step = order->value;
    if (step == SAVE_PREPARE)
        prepare(order->bytes, order->length);
    else if (!generation)
        die("the root has sent step %d of a checkpoint out of turn", step);
    else if (step == SAVE_IMAGE)
        image(order->rank);
    else if (step == SAVE_NOTE)
        start_task(note_ranks, NULL);
    else
        seal();
}

void parts_open(int host, const struct local_ranks *ranks, const int *wake_pipes,
                void (*changed)(int local_rank, const char *failure))
{
    own_host = host;
    locals = ranks;
    pipes = wake_pipes;
    on_change = changed;
    parts = allocate_zeroed((size_t)locals->count, sizeof *parts);
    pids = allocate_zeroed((size_t)locals->count, sizeof *pids);
}
