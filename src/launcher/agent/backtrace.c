/* Keeps the frames that crashing ranks send, and describes one rank's, here where its program and libraries are. */
#include "launcher/agent/backtrace.h"

#include "base/memory.h"
#include "job/link.h"
#include "launcher/program/source_line.h"

#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

/* The text leaves room for the message that it follows. A C++ name can fill a page. */
enum { TEXT_MAX = DIAGNOSTIC_MAX * 3 / 4, FUNCTION_MAX = 160 };

static struct kept_frame {
    struct stack_frame frame;
    int rank;
    char *text;
    bool is_main;
} * kept;
static int kept_count, chosen = -1;

void backtrace_add(const struct control_message *message)
{
    struct kept_frame one = {.rank = message->rank};
    if (chosen >= 0 || !deserialize(pass_stack_frame, &one.frame, message->bytes, message->length))
        return;
    kept = reallocate(kept, (size_t)kept_count + 1, sizeof *kept);
    kept[kept_count++] = one;
}

void backtrace_choose(int rank)
{
    int count = 0;
    for (int i = 0; i < kept_count && count < FRAMES_MAX && chosen < 0; i++)
        if (kept[i].rank == rank)
            kept[count++] = kept[i];
    if (count) {
        kept_count = count;
        chosen = rank;
    }
}

static void describe(void *frames, int index, const char *function, const char *line)
{
    struct kept_frame *one = ((struct kept_frame **)frames)[index];
    append_text(&one->text, "\n  #%d %.*s", one->frame.depth, FUNCTION_MAX, function ? function : "??");
    if (line)
        append_text(&one->text, " at %s", line);
    else
        append_text(&one->text, " in %s+0x%" PRIx64, *one->frame.file ? one->frame.file : "??", one->frame.offset);
    one->is_main = function && strcmp(function, "main") == 0;
}

/* With all later frames in its file, since reading the debug information takes the time. */
static void describe_from(struct kept_frame *first)
{
    struct kept_frame *frames[FRAMES_MAX];
    uint64_t offsets[FRAMES_MAX];
    int count = 0;
    for (struct kept_frame *one = first; one < kept + kept_count; one++)
        if (strcmp(one->frame.file, first->frame.file) == 0) {
            frames[count] = one;
            offsets[count++] = one->frame.offset;
        }
    struct stat file; /* A rank in a container may see another file at that path. */
    bool is_same = stat(first->frame.file, &file) == 0 && file.st_size == first->frame.file_size;
    source_lines_find(is_same ? first->frame.file : "", offsets, count, describe, frames);
}

void backtrace_send(struct channel *root)
{
    if (chosen < 0)
        return;
    char *text = duplicate_text("");
    for (int i = 0; i < kept_count && strlen(text) < TEXT_MAX && !(i && kept[i - 1].is_main); i++) {
        if (i && kept[i].frame.depth - 1 > kept[i - 1].frame.depth)
            append_text(&text, "\n  ... %d more of the same", kept[i].frame.depth - 1 - kept[i - 1].frame.depth);
        if (!kept[i].text)
            describe_from(&kept[i]);
        append_text(&text, "%s", kept[i].text);
    }
    channel_send(root, (struct control_message){CONTROL_BACKTRACE, chosen, .bytes = text, .length = strlen(text)});
    free(text);
}
