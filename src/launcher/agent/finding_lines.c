/* Collects findings for a moment, and resolves their places together. */
#include "launcher/agent/finding_lines.h"

#include "base/memory.h"
#include "job/finding_wire.h"
#include "launcher/program/program.h"
#include "launcher/wire/loop.h"

#include <sys/stat.h>

enum { BATCH_MS = 50 };

static struct sent_finding *findings;
static struct control_message *messages; /* whose bytes those point into */
static int count;

static void on_due(int descriptor UNUSED, short what UNUSED, void *root)
{
    finding_lines_flush(root);
}

/* A rank does not know the file of a call that another of the job's programs has made. */
static void find_other_program(struct sent_call *call, const struct launch *launch)
{
    static char **paths;
    if (!paths) {
        paths = allocate_zeroed((size_t)launch->program_count, sizeof *paths);
        for (int i = 0; i < launch->program_count; i++) {
            char *path = program_find(launch->programs[i].command[0]);
            paths[i] = path ? realpath(path, NULL) : NULL;
            free(path);
        }
    }
    struct stat file;
    for (int i = 0; i < launch->program_count; i++)
        if (paths[i] && finding_file_digest(paths[i]) == call->file_digest && stat(paths[i], &file) == 0) {
            call->file = paths[i];
            call->file_size = file.st_size;
        }
}

void finding_lines_add(struct channel *root, const struct launch *launch, const struct control_message *message)
{
    char *bytes = duplicate(message->bytes, message->length + 1, 1);
    struct sent_finding finding = {0};
    if (!deserialize(pass_sent_finding, &finding, bytes, message->length)) {
        free(bytes);
        return;
    }
    for (struct sent_call *call = finding.calls; call < finding.calls + finding.call_count; call++)
        if (!*call->file && call->file_digest)
            find_other_program(call, launch);
    if (!count)
        loop_call_after(BATCH_MS, on_due, root);
    findings = reallocate(findings, (size_t)count + 1, sizeof *findings);
    messages = reallocate(messages, (size_t)count + 1, sizeof *messages);
    findings[count] = finding;
    messages[count] = *message;
    messages[count++].bytes = bytes;
}

void finding_lines_flush(struct channel *root)
{
    if (count)
        findings_resolve(findings, count);
    for (int i = 0; i < count; i++) {
        struct blob blob = serialize(pass_sent_finding, &findings[i]);
        free((char *)messages[i].bytes);
        messages[i].bytes = blob.bytes;
        messages[i].length = blob.length;
        channel_send(root, messages[i]);
        free(blob.bytes);
    }
    count = 0;
}
