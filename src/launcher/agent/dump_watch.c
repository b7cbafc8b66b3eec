/* A thread measures the images, since it may be their file system that hangs. */
#include "launcher/agent/dump_watch.h"

#include "base/memory.h"
#include "checkpoint/checkpoint.h"
#include "launcher/agent/imaging.h"
#include "launcher/wire/loop.h"
#include "launcher/wire/task.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>

enum { TICKS_PER_SECOND = 2 };
/* At some moments CRIU's end would be the rank's too, so one that still works is left to finish. */
enum { HURRIED_SECONDS = 10 };

struct measurement {
    char *generation;
    int64_t bytes[];
};

static const struct local_ranks *locals;

static struct {
    struct event *tick;
    char *generation;
    struct watched_dump {
        int64_t bytes, still_ticks;
        bool is_killed;
    } * dumps;
    struct measurement *awaited;
    int patience_seconds;
    bool is_hurried;
} watch;

/* Without that flag, NFS would first write the file back. */
static char *measure(void *argument)
{
    struct measurement *measurement = argument;
    for (int i = 0; i < locals->count; i++) {
        char *part = checkpoint_part(measurement->generation, "rank", locals->ranks[i]);
        DIR *files = opendir(part);
        struct statx file;
        for (const struct dirent *entry; files && (entry = readdir(files));)
            if (*entry->d_name != '.' && statx(dirfd(files), entry->d_name, AT_STATX_DONT_SYNC, STATX_SIZE, &file) == 0)
                measurement->bytes[i] += (int64_t)file.stx_size;
        if (files)
            closedir(files);
        free(part);
    }
    return NULL;
}

static void on_measured(void *argument, char *result UNUSED)
{
    struct measurement *measurement = argument;
    if (measurement == watch.awaited) {
        watch.awaited = NULL;
        for (int i = 0; i < locals->count; i++)
            if (measurement->bytes[i] > watch.dumps[i].bytes && !watch.dumps[i].is_killed)
                watch.dumps[i] = (struct watched_dump){.bytes = measurement->bytes[i]};
    }
    free(measurement->generation);
    free(measurement);
}

static void on_tick(int descriptor UNUSED, short what UNUSED, void *argument UNUSED)
{
    int64_t seconds = watch.is_hurried ? HURRIED_SECONDS : watch.patience_seconds;
    for (int i = 0; i < locals->count; i++)
        if (++watch.dumps[i].still_ticks > seconds * TICKS_PER_SECOND)
            watch.dumps[i].is_killed |= imaging_kill_dump(i);
    if (watch.awaited)
        return;
    watch.awaited = allocate_zeroed(1, sizeof *watch.awaited + (size_t)locals->count * sizeof(int64_t));
    watch.awaited->generation = duplicate_text(watch.generation);
    task_run(measure, on_measured, watch.awaited);
}

void dump_watch_start(const char *generation, const struct local_ranks *ranks, int patience_seconds)
{
    if (!locals) /* A thread of an earlier checkpoint may still read it. */
        locals = ranks;
    watch.generation = duplicate_text(generation);
    watch.dumps = allocate_zeroed((size_t)locals->count, sizeof *watch.dumps);
    watch.patience_seconds = patience_seconds;
    watch.tick = event_new(loop, -1, EV_PERSIST, on_tick, NULL);
    loop_set_timer(watch.tick, 1000 / TICKS_PER_SECOND);
}

void dump_watch_hurry(void)
{
    watch.is_hurried = true;
}

void dump_watch_stop(void)
{
    if (watch.tick)
        event_free(watch.tick);
    free(watch.generation);
    free(watch.dumps);
    watch = (__typeof__(watch)){0};
}

int64_t dump_watch_bytes(void)
{
    int64_t bytes = 0;
    for (int i = 0; watch.dumps && i < locals->count; i++)
        bytes += watch.dumps[i].bytes;
    return bytes;
}

char *dump_watch_failure(int local_rank)
{
    if (!watch.dumps || !watch.dumps[local_rank].is_killed)
        return NULL;
    return format_text("cannot be saved: CRIU has written nothing for %d s, and was killed; check the folder's file "
                       "system and the rank's",
                       watch.is_hurried ? HURRIED_SECONDS : watch.patience_seconds);
}
