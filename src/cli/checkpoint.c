/* tutti checkpoint: asks a job's root to save it, and shows how that goes. */
#include "cli/commands.h"

#include "base/clock.h"
#include "base/diagnostic.h"
#include "base/help.h"
#include "base/memory.h"
#include "base/reason.h"
#include "base/shared_file.h"
#include "base/text.h"
#include "cli/ps/ps_jobs.h"
#include "launcher/wire/save_call.h"
#include "net/local_socket.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

/* A root tells of its progress more often than this. */
enum { SILENCE_SECONDS = 15 };
/* After a stop it may still wait for the reader of its output, which is no concern of the caller's. */
enum { END_SECONDS = 5 };

static const char help[] =
    "Usage: tutti checkpoint [--stop] [--replace] [--wait SECONDS] JOB DIR\n"
    "       tutti checkpoint --dry-run [--wait SECONDS] JOB\n\n"
    "Saves a running job in the folder DIR, from which `tutti restart` continues it. JOB is as in `tutti ps`.\n\n"
    "  --stop          end the job once it is saved\n"
    "  --replace       replace the checkpoint of another job in DIR\n"
    "  --wait SECONDS  how long to wait for ranks that are not ready (60)\n"
    "  --dry-run       drain and reconnect the ranks, but save nothing";

struct checkpoint_options {
    const char *job, *folder;
    int wait_seconds;
    bool stops, replaces, is_dry_run;
};

static void take_wait(const char *text, struct checkpoint_options *options)
{
    char *problem = text_parse_number("--wait", text ? text : "", 1, INT_MAX, &options->wait_seconds);
    if (problem)
        die("%s", problem);
}

static char **take_option(char **word, struct checkpoint_options *options)
{
    if (strcmp(*word, "--stop") == 0)
        options->stops = true;
    else if (strcmp(*word, "--replace") == 0)
        options->replaces = true;
    else if (strcmp(*word, "--dry-run") == 0)
        options->is_dry_run = true;
    else if (strcmp(*word, "--wait") == 0)
        take_wait(*++word, options);
    else if (text_after(*word, "--wait="))
        take_wait(text_after(*word, "--wait="), options);
    else
        die("`tutti checkpoint` has no option '%s'; `tutti checkpoint --help` lists them", *word);
    return word;
}

/* False if the help is wanted. */
static bool parse(char **word, struct checkpoint_options *options)
{
    for (bool takes_options = true; *word; word++) {
        if (takes_options && asks_for_help(*word))
            return false;
        if (takes_options && strcmp(*word, "--") == 0)
            takes_options = false;
        else if (takes_options && **word == '-')
            word = take_option(word, options);
        else if (options->folder)
            die("`tutti checkpoint` takes one job and one folder, but not '%s'", *word);
        else
            *(options->job ? &options->folder : &options->job) = *word;
    }
    if (options->is_dry_run && (options->folder || options->stops || options->replaces))
        die("a dry run saves nothing, so it takes neither a folder, --stop nor --replace");
    if (!options->job || (!options->is_dry_run && (!options->folder || !*options->folder)))
        die("`tutti checkpoint JOB DIR` needs a job and a folder; `tutti ps` lists your jobs");
    return true;
}

/* The root of another version's job is not listed, but its pid leads there too. */
static int find_root(const char *name)
{
    int count;
    int64_t pid = 0;
    const struct listed_job *jobs = ps_find_jobs(&count), *listed = ps_job_named(jobs, count, name);
    if (!listed) {
        text_to_integer(name, 1, INT_MAX, &pid);
        return (int)pid;
    }
    const struct ps_record *record = &listed->processes->ps_record;
    if (record->role == ROLE_AGENT)
        die("the mpiexec of job %s runs on %s; run `tutti checkpoint` there, with the job %d", listed->name,
            record->root_host, record->root_pid);
    if (record->role == ROLE_RANK)
        die("job %s cannot be saved, since mpiexec has not started it; start it with Tutti's mpiexec", listed->name);
    return listed->processes->usage.pid;
}

static int call_root(const char *job_name, int pid)
{
    char path[32], name[64] = "";
    snprintf(path, sizeof path, "/proc/%d/fd", pid);
    DIR *descriptors = opendir(path);
    struct stat owner;
    bool is_mine = descriptors && fstat(dirfd(descriptors), &owner) == 0 && owner.st_uid == geteuid();
    const char *number = is_mine ? shared_file_find(descriptors, SAVE_CALL_FILE) : NULL;
    int file = number ? openat(dirfd(descriptors), number, O_RDONLY | O_CLOEXEC) : -1;
    if (file < 0 || read(file, name, sizeof name - 1) <= 0)
        die("you have no job '%s' on this host that takes checkpoints; `tutti ps` lists your jobs, and only its owner "
            "can save one",
            job_name);
    close(file);
    closedir(descriptors);
    if (usage_of(pid).is_stopped)
        die("job %s is suspended, so its mpiexec cannot answer; resume it with `fg` or `kill -CONT %d`", job_name, pid);
    int root = local_dial(name, SOCK_SEQPACKET, SILENCE_SECONDS);
    if (root < 0)
        die("cannot reach the mpiexec of job %s: %s", job_name, reason_of(errno));
    return root;
}

/* `mpiexec &` takes a moment to become a job. */
static void await_start(int pid)
{
    enum { LOOKS = 150, LOOK_MS = 20, YOUNG_MS = LOOKS * LOOK_MS };
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/fd", pid);
    for (int look = 0; look < LOOKS && usage_of(pid).pid && usage_of(pid).age_ms < YOUNG_MS; look++) {
        DIR *descriptors = opendir(path);
        if (!descriptors)
            return;
        bool is_root = shared_file_find(descriptors, SAVE_CALL_FILE);
        closedir(descriptors);
        if (is_root)
            return;
        poll(NULL, 0, LOOK_MS);
    }
}

static void send_request(int root, const struct checkpoint_options *options)
{
    char *words =
        format_text(SAVE_WORD_WAIT "%d\n%s%s", options->wait_seconds, options->stops ? SAVE_WORD_STOP "\n" : "",
                    options->replaces ? SAVE_WORD_REPLACE "\n" : "");
    size_t flags = strlen(words);
    if (options->folder) {
        char *here = *options->folder == '/' ? duplicate_text("") : get_current_dir_name();
        if (!here)
            die("cannot find the working directory: %s; give the folder's whole path", reason_of(errno));
        append_text(&words, SAVE_WORD_FOLDER "%s%s%s", here, *here && here[1] ? "/" : "", options->folder);
        free(here);
    }
    size_t length = strlen(words);
    for (size_t i = 0; i < flags; i++)
        words[i] = words[i] == '\n' ? '\0' : words[i];
    if (length - flags > PATH_MAX)
        die("cannot use that folder: %s", reason_of(ENAMETOOLONG));
    if (send(root, words, length + (length > flags), MSG_NOSIGNAL) < 0)
        die("cannot reach the mpiexec of job %s: %s", options->job, reason_of(errno));
    free(words);
}

static bool await_packet(int root, int seconds)
{
    return poll(&(struct pollfd){root, POLLIN, 0}, 1, seconds * 1000) != 0;
}

static void await_success(int root, const char *job_name)
{
    char packet[SAVE_PACKET_BYTES + 1];
    do {
        while (!await_packet(root, SILENCE_SECONDS))
            report("waiting for the mpiexec of job %s, which does not answer; it may be suspended", job_name);
        ssize_t length = recv(root, packet, SAVE_PACKET_BYTES, 0);
        if (length <= 0)
            die("job %s has ended before it confirmed the checkpoint", job_name);
        packet[length] = '\0';
        if (*packet == SAVE_FAILURE)
            die("job %s was not saved: %s", job_name, packet + 1);
        if (*packet == SAVE_PROGRESS)
            report("%s", packet + 1);
    } while (*packet != SAVE_SUCCESS);
}

int checkpoint_run(char **arguments)
{
    struct checkpoint_options options = {0};
    if (!parse(arguments, &options)) {
        puts(help);
        return 0;
    }
    int64_t start = clock_nanoseconds();
    int pid = find_root(options.job);
    await_start(pid);
    int root = call_root(options.job, pid);
    send_request(root, &options);
    await_success(root, options.job);
    double seconds = (double)(clock_nanoseconds() - start) / SECOND;
    if (options.stops)
        await_packet(root, END_SECONDS);
    if (options.is_dry_run)
        printf("job %s was drained and reconnected in %.2f s\n", options.job, seconds);
    else
        printf("job %s was saved in %s in %.2f s%s\n", options.job, options.folder, seconds,
               options.stops ? ", and stopped" : "");
    return 0;
}
