/* Keeps the frames that crashing ranks send, and describes one rank's, here where its program and libraries are. */
#include "launcher/agent/backtrace.h"

#include "base/memory.h"
#include "base/source_line.h"
#include "job/link.h"

#include <inttypes.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>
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
static bool keeps_all;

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
    for (int i = 0; i < kept_count && count < FRAMES_MAX && chosen < 0 && !keeps_all; i++)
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

/* Once only one rank's frames are kept. */
static char *describe_kept(void)
{
    char *text = duplicate_text("");
    for (int i = 0; i < kept_count && strlen(text) < TEXT_MAX && !(i && kept[i - 1].is_main); i++) {
        if (i && kept[i].frame.depth - 1 > kept[i - 1].frame.depth)
            append_text(&text, "\n  ... %d more of the same", kept[i].frame.depth - 1 - kept[i - 1].frame.depth);
        if (!kept[i].text)
            describe_from(&kept[i]);
        append_text(&text, "%s", kept[i].text);
    }
    return text;
}

void backtrace_send(struct channel *root)
{
    if (chosen < 0)
        return;
    char *text = describe_kept();
    channel_send(root, (struct control_message){CONTROL_BACKTRACE, chosen, .bytes = text, .length = strlen(text)});
    free(text);
}

void backtrace_provoke(pid_t pid)
{
    keeps_all = true;
    prlimit(pid, RLIMIT_CORE, &(struct rlimit){0}, NULL);
    kill(pid, SIGABRT);
}

static int compare_frames(const void *left, const void *right)
{
    const struct kept_frame *a = left, *b = right;
    return a->rank != b->rank ? a->rank - b->rank : a->frame.depth - b->frame.depth;
}

/* Whether the frames from `other` on are one rank's, and at the places of those that are kept. */
static bool repeats_kept(const struct kept_frame *other, const struct kept_frame *end)
{
    for (int i = 0; i < kept_count; i++)
        if (other + i == end || other[i].rank != other->rank || other[i].frame.offset != kept[i].frame.offset ||
            strcmp(other[i].frame.file, kept[i].frame.file) != 0)
            return false;
    return other + kept_count == end || other[kept_count].rank != other->rank;
}

void backtrace_log_all(const char *host, void (*log)(int level, char *text))
{
    if (!kept_count)
        return;
    qsort(kept, (size_t)kept_count, sizeof *kept, compare_frames);
    for (struct kept_frame *next = kept, *end = kept + kept_count; next < end;) {
        for (kept = next; next < end && next->rank == kept->rank;)
            next++;
        kept_count = (int)min64(next - kept, FRAMES_MAX);
        char *others = duplicate_text(""), *frames = describe_kept();
        for (; repeats_kept(next, end); next += kept_count)
            append_text(&others, ",%d", next->rank);
        log(LOG_ALWAYS,
            format_text("rank%s %d%s on %s at the timeout:%s", *others ? "s" : "", kept->rank, others, host, frames));
        free(others);
        free(frames);
    }
}
