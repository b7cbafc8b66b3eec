/* The file of mpiexec --trace, from the check of its path to what the user is told about it. */
#include "launcher/trace/timeline.h"

#include "base/clock.h"
#include "base/diagnostic.h"
#include "base/memory.h"
#include "base/reason.h"
#include "job/link.h"
#include "launcher/trace/replay.h"
#include "launcher/trace/spool.h"
#include "launcher/trace/trace_file.h"
#include "launcher/tree/branches.h"
#include "launcher/wire/loop.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* Once writing has taken so long, it says so, and heeds an interrupt. An earlier one was meant for the job. */
#define PATIENCE (2 * SECOND)

static const char *path;
static char *spool_folder;
static int file;
static bool is_new, is_regular, has_records, is_slow, is_interrupted;
static bool *is_recording; /* for each rank */
static int64_t opened_at, closing_since;

static int make_spool(const char *folder)
{
    free(spool_folder);
    spool_folder = duplicate_text(folder);
    char *name = format_text("%s/.tutti-trace-XXXXXX", folder);
    int spool = mkostemp(name, O_CLOEXEC); /* NFS has no O_TMPFILE. */
    if (spool >= 0)
        unlink(name);
    free(name);
    return spool;
}

/* The file's own disk is the one that the user expects to fill, and /tmp may be memory. */
static int open_spool(void)
{
    char *real = is_regular ? realpath(path, NULL) : NULL;
    int spool = real ? make_spool(dirname(real)) : -1;
    free(real);
    const char *temporary = getenv("TMPDIR");
    return spool >= 0 ? spool : make_spool(temporary && *temporary ? temporary : "/tmp");
}

void timeline_open(const struct plan *plan)
{
    /* The sends of the messages in flight would be missing, and later ones be paired wrongly. */
    if (plan->supervision.trace_file && plan->restored)
        report("a job that resumes from a checkpoint is not traced; '%s' stays as it is", plan->supervision.trace_file);
    if (!plan->supervision.trace_file || plan->restored)
        return;
    path = plan->supervision.trace_file;
    int ranks = plan->size;
    is_new = faccessat(AT_FDCWD, path, F_OK, AT_SYMLINK_NOFOLLOW) != 0;
    struct stat status;
    file = open(path, O_WRONLY | O_CREAT | O_CLOEXEC | O_NOCTTY, 0666);
    if (file < 0 || fstat(file, &status) != 0)
        die("cannot write the timeline to '%s': %s; give --trace another path", path, reason_of(errno));
    is_regular = S_ISREG(status.st_mode);
    int spool = open_spool(), error = errno;
    if (spool < 0 && is_new)
        unlink(path);
    if (spool < 0)
        die("cannot make a temporary file for --trace in '%s': %s; set TMPDIR", spool_folder, reason_of(error));
    spool_open(spool, ranks);
    is_recording = allocate_zeroed((size_t)ranks, sizeof *is_recording);
    opened_at = clock_nanoseconds();
}

void timeline_tell_clock(int host)
{
    struct clock_reading reading = clock_reading_take(0);
    struct blob blob = serialize(pass_clock_reading, &reading);
    branches_send((struct control_message){CONTROL_CLOCK, .bytes = blob.bytes, .length = blob.length, .host = host});
    free(blob.bytes);
}

void timeline_on_records(const struct control_message *message)
{
    branches_send((struct control_message){CONTROL_TRACE_TAKEN, .value = (int)message->length, .host = message->host});
    if (!path || spool_error)
        return;
    has_records = true;
    spool_append(message->rank, message->bytes, message->length);
    is_recording[message->rank] = !message->value;
}

void timeline_on_spawn(void)
{
    static bool has_told;
    if (path && !has_told)
        report("spawned jobs are not traced; '%s' will show only the ranks that mpiexec has started", path);
    has_told = true;
}

static bool take_interrupt(void)
{
    sigset_t interrupts = SIGNAL_SET(SIGINT, SIGTERM);
    bool has_come = false;
    while (sigtimedwait(&interrupts, NULL, &(struct timespec){0}) > 0)
        has_come = true;
    return has_come;
}

static bool must_stop(void)
{
    if (is_slow) {
        is_interrupted = take_interrupt();
    } else if (clock_nanoseconds() - closing_since > PATIENCE) {
        is_slow = true;
        take_interrupt();
        report("writing the timeline to '%s'; Ctrl-C cuts it short", path);
    }
    return is_interrupted || trace_file_error;
}

static void write_events(const struct launch *launch, int64_t end)
{
    spool_seal(); /* first, since it may have to make room */
    trace_file_open(file);
    for (int rank = 0; rank < launch->map.size; rank++) {
        char *name = format_text("rank %d on %.255s", rank, launch_host_name(launch, map_host_of(&launch->map, rank)));
        char *json = trace_file_quote(name);
        trace_file_name_process(rank, json);
        free(json);
        free(name);
    }
    replay(launch->map.size, opened_at, end, must_stop);
    spool_close();
    trace_file_close();
}

static void report_gaps(int ranks)
{
    int cut = 0, first_cut = 0;
    for (int rank = 0; rank < ranks; rank++)
        if (is_recording[rank] && !cut++)
            first_cut = rank;
    if (!has_records)
        report("the timeline in '%s' is empty, since no rank has started Tutti's MPI", path);
    else if (is_interrupted)
        report("the timeline in '%s' ends early, since its writing was interrupted", path);
    else if (cut)
        report("the timeline in '%s' may lack the last calls of rank %d%s, whose end mpiexec has not seen", path,
               first_cut, cut > 1 ? " and others" : "");
}

bool timeline_close(const struct launch *launch, bool has_failed)
{
    if (!path)
        return true;
    if (has_failed && !has_records) {
        if (is_new)
            unlink(path);
        return true;
    }
    closing_since = clock_nanoseconds();
    if (is_regular && ftruncate(file, 0) != 0)
        trace_file_error = errno;
    write_events(launch, closing_since);
    if (trace_file_error)
        report("cannot write all of the timeline to '%s': %s", path, reason_of(trace_file_error));
    else if (spool_error)
        report("the timeline in '%s' is incomplete: cannot keep the ranks' calls in '%s': %s", path, spool_folder,
               reason_of(spool_error));
    else
        report_gaps(launch->map.size);
    return !trace_file_error && !spool_error;
}
