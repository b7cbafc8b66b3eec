/* Where the ranks' output goes, and in which form. A file is open only for one write, so any number of them will do.
 * A pipe stays open, since its reader would leave, and is written through the console, since it may be full. */
#include "launcher/root/output.h"

#include "base/diagnostic.h"
#include "base/memory.h"
#include "base/reason.h"
#include "base/text.h"
#include "launcher/root/console.h"
#include "launcher/root/merge.h"

#include <errno.h>
#include <event2/buffer.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

/* How long to wait for the reader of a named pipe, which may be starting together with mpiexec. */
enum { READER_GRACE_MS = 2000, READER_LOOK_MS = 10 };

static const struct plan *plan;
static time_t start_time;
static void (*report_failure)(char *why);
static int (*pipes)[2]; /* for each rank and stream; 0 for none */

static struct destination {
    struct merge *merges[2]; /* for each stream; the same if both lead to one place, and none for a rank's own file */
    bool (*mid_line)[2];     /* for each rank and stream */
} console, files;

static int open_pipe(const char *path)
{
    int file, waited_ms = 0;
    while ((file = open(path, O_WRONLY | O_NONBLOCK | O_CLOEXEC)) < 0 && errno == ENXIO) {
        if ((waited_ms += READER_LOOK_MS) > READER_GRACE_MS)
            die("the output file '%s' is a pipe that nobody reads; start its reader first, or name a plain file", path);
        usleep(READER_LOOK_MS * 1000);
    }
    if (file < 0)
        die("cannot open the output pipe '%s': %s", path, reason_of(errno));
    return file;
}

static bool leads_to(int descriptor, const struct stat *file)
{
    struct stat own;
    return fstat(descriptor, &own) == 0 && own.st_dev == file->st_dev && own.st_ino == file->st_ino;
}

/* Returns the descriptor of a pipe, or 0. Ranks in a row that name the same pipe share one. */
static int make_file(char *path, int latest_pipe)
{
    for (char *slash = path; (slash = strchr(slash, '/')); *slash++ = '/') {
        *slash = '\0';
        mkdir(path, 0777);
    }
    struct stat named;
    if (stat(path, &named) == 0 && S_ISFIFO(named.st_mode))
        return latest_pipe && leads_to(latest_pipe, &named) ? latest_pipe : open_pipe(path);
    FILE *file = fopen(path, plan->restored ? "ae" : "we");
    if (!file)
        die("cannot make the output file '%s': %s", path, reason_of(errno));
    (void)fclose(file);
    return 0;
}

static bool is_tagged(void)
{
    return *plan->output.tag || plan->output.is_stamped || plan->output.is_xml;
}

/* What goes before each line of the message. The caller frees it. */
static char *tag_of(const struct control_message *message)
{
    const struct plan_output *form = &plan->output;
    char now[64] = "";
    if (form->is_stamped)
        (void)strftime(now, sizeof now, form->is_xml ? " timestamp=\"%c\"" : "[%c]",
                       localtime_r(&(time_t){time(NULL)}, &(struct tm){0}));
    const char *pattern = *form->tag ? form->tag : "<%s>:";
    char *tag = plan_expand(plan, form->is_xml ? "<%s rank=\"%r\"" : pattern, message->rank, message->value,
                            (int)(time(NULL) - start_time));
    char *whole = form->is_xml ? format_text("%s%s>", tag, now) : format_text("%s%s", now, tag);
    free(tag);
    return whole;
}

/* An unfinished line is an element too, so that the text is well formed wherever it ends. */
static void add_as_xml(struct evbuffer *text, const char *line, const char *end, int descriptor)
{
    for (; line < end; line++)
        if ((unsigned char)*line >= ' ' && !strchr("&<>", *line))
            evbuffer_add(text, line, 1);
        else if (*line && strchr("&<>\t\n\r", *line))
            evbuffer_add_printf(text, "&#%03d;", *line);
        else
            evbuffer_add_printf(text, "&#xfffd;"); /* XML has no form for other control characters */
    evbuffer_add_printf(text, "</%s>\n", descriptor == STDOUT_FILENO ? "stdout" : "stderr");
}

static void write_tagged(const struct control_message *message, const struct destination *destination,
                         void (*write)(const struct control_message *message))
{
    if (!is_tagged()) {
        write(message);
        return;
    }
    bool *mid_line = &destination->mid_line[message->rank][message->value != STDOUT_FILENO];
    char *tag = tag_of(message);
    struct evbuffer *tagged = evbuffer_new();
    for (const char *line = message->bytes, *end = line + message->length, *next; line < end; line = next) {
        const char *newline = memchr(line, '\n', (size_t)(end - line));
        next = newline ? newline + 1 : end;
        if (!*mid_line)
            evbuffer_add(tagged, tag, strlen(tag));
        if (plan->output.is_xml)
            add_as_xml(tagged, line, next, message->value);
        else
            evbuffer_add(tagged, line, (size_t)(next - line));
        *mid_line = !newline && !plan->output.is_xml;
    }
    write(&(struct control_message){CONTROL_OUTPUT, message->rank, message->value, (char *)evbuffer_pullup(tagged, -1),
                                    .length = evbuffer_get_length(tagged)});
    evbuffer_free(tagged);
    free(tag);
}

static void append_to_file(const struct control_message *message)
{
    int stream = message->value != STDOUT_FILENO, pipe = pipes[message->rank][stream];
    if (pipe) {
        console_write(&(struct control_message){CONTROL_OUTPUT, .value = pipe, .bytes = message->bytes,
                                                .length = message->length});
        return;
    }
    char *path = plan_expand(plan, plan->output.files[stream], message->rank, message->value, 0);
    FILE *file = fopen(path, "ae");
    bool written = file && fwrite(message->bytes, 1, message->length, file) == message->length;
    if ((file && fclose(file) != 0) || !written)
        report_failure(format_text("cannot write the output file '%s': %s", path, reason_of(errno)));
    free(path);
}

static void write_to_file(const struct control_message *message)
{
    write_tagged(message, &files, append_to_file);
}

static void write_to_console(const struct control_message *message)
{
    write_tagged(message, &console, console_write);
}

static void distribute(const struct control_message *message)
{
    int stream = message->value != STDOUT_FILENO;
    bool has_file = *plan->output.files[stream];
    if (files.merges[stream])
        merge_add(files.merges[stream], message);
    else if (has_file)
        write_to_file(message);
    if (!has_file || (plan->output.also_console && !plan->output.skips_console))
        merge_add(console.merges[stream], message);
}

void output_write(const struct control_message *message)
{
    if (!plan->output.shown_ranks || rank_list_has(plan->output.shown_ranks, message->rank))
        distribute(message);
    console_return_credit(message->host, message->length);
}

void output_flush(void)
{
    for (int stream = 0; stream < 2; stream++) {
        merge_flush(console.merges[stream]);
        if (files.merges[stream])
            merge_flush(files.merges[stream]);
    }
}

void output_end_line(void)
{
    merge_end_line(console.merges[1]);
}

void output_report(const char *place, char *text)
{
    if (text_is_among(place, "- +")) {
        int stream = *place == '+';
        merge_end_line(console.merges[stream]);
        console_write(&(struct control_message){CONTROL_OUTPUT, .value = STDOUT_FILENO + stream, .bytes = text,
                                                .length = strlen(text)});
    } else {
        FILE *file = fopen(place, "we");
        bool written = file && fputs(text, file) >= 0;
        if ((file && fclose(file) != 0) || !written)
            report_failure(format_text("cannot write the file '%s': %s", place, reason_of(errno)));
    }
    free(text);
}

static struct merge *open_merge(void (*write)(const struct control_message *message))
{
    return merge_open(plan->size, is_tagged(), write);
}

static void make_files(int stream)
{
    const char *pattern = plan->output.files[stream];
    for (int rank = 0; rank < plan->size; rank++) {
        char *path = plan_expand(plan, pattern, rank, STDOUT_FILENO + stream, 0);
        pipes[rank][stream] = make_file(path, rank ? pipes[rank - 1][stream] : 0);
        free(path);
    }
    if (stream && strcmp(pattern, plan->output.files[0]) == 0 && !strstr(pattern, "%s"))
        files.merges[stream] = files.merges[0];
    else if (!strstr(pattern, "%r"))
        files.merges[stream] = open_merge(write_to_file);
}

void output_open(const struct plan *job_plan, void (*failed)(char *why))
{
    plan = job_plan;
    start_time = time(NULL);
    report_failure = failed;
    pipes = allocate_zeroed((size_t)plan->size, sizeof *pipes);
    files.mid_line = allocate_zeroed((size_t)plan->size, sizeof *files.mid_line);
    console.mid_line = allocate_zeroed((size_t)plan->size, sizeof *console.mid_line);
    for (int stream = 0; stream < 2; stream++)
        if (*plan->output.files[stream])
            make_files(stream);

    struct stat output;
    bool is_one_place = fstat(STDOUT_FILENO, &output) == 0 && leads_to(STDERR_FILENO, &output);
    console.merges[0] = open_merge(write_to_console);
    console.merges[1] = is_one_place ? console.merges[0] : open_merge(write_to_console);
}
