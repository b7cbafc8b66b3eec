/* While one rank's line is shown but unfinished, the output of the others is held back, for a limited time and up to a
 * limited size. After that it interrupts the line. A progress bar holds nothing back, since it may go on for hours. */
#include "launcher/root/merge.h"

#include "base/list.h"
#include "base/memory.h"
#include "launcher/wire/loop.h"

#include <event2/buffer.h>
#include <string.h>
#include <unistd.h>

enum {
    HOLD_MS = 1000,
    HELD_MAX = 1 << 20,
    TEXT_PIECE_MAX = 64 << 10, /* a longer piece of a line is not meant for a person to watch */
};

/* One stream of one rank. */
struct line_source {
    struct list link;      /* in `waiting`, while `held` is not null */
    struct evbuffer *held; /* output that is held back */
    bool is_mid_line;
    bool has_grown; /* its unfinished line has come in several pieces */
    bool yields;    /* that line is a progress bar, or has been interrupted before */
    bool is_data;   /* binary output, to which no newline may be added */
};

struct merge {
    void (*write)(const struct control_message *message);
    bool is_tagged;
    struct line_source *sources; /* two for each rank */
    struct line_source *open;    /* whose unfinished line the destination ends with; or NULL */
    struct list waiting;
    size_t held_bytes;
    bool holds_line; /* a whole line is held; unfinished ones can wait for as long as the open line grows */
    struct event *timer;
};

static void emit(const struct merge *merge, const struct line_source *source, const char *bytes, size_t length)
{
    int index = (int)(source - merge->sources);
    merge->write(
        &(struct control_message){CONTROL_OUTPUT, index / 2, STDOUT_FILENO + index % 2, bytes, .length = length});
}

void merge_end_line(struct merge *merge)
{
    if (merge->open)
        emit(merge, merge->open, "\n", 1);
    merge->open = NULL;
}

/* Without tags, the only byte ever added is a newline between text that is still growing and another's whole line. */
static void interrupt_line(struct merge *merge, bool by_whole_line)
{
    struct line_source *open = merge->open;
    bool is_growing_text = (open->has_grown || open->yields) && !open->is_data;
    open->yields = is_growing_text;
    if (merge->is_tagged || (is_growing_text && by_whole_line))
        merge_end_line(merge);
}

static void show(struct merge *merge, struct line_source *source, const char *bytes, size_t length)
{
    bool ends_line = bytes[length - 1] == '\n';
    source->is_data = source->is_data || (!ends_line && length > TEXT_PIECE_MAX) || memchr(bytes, '\0', length);
    if (merge->open && merge->open != source)
        interrupt_line(merge, ends_line && !source->is_mid_line && !source->is_data);
    emit(merge, source, bytes, length);
    source->has_grown = !ends_line && source->is_mid_line;
    source->yields = !ends_line && (source->yields || memchr(bytes, '\r', length));
    source->is_mid_line = !ends_line;
    merge->open = ends_line ? NULL : source;
}

static bool is_reserved(const struct merge *merge)
{
    return merge->open && !merge->open->yields;
}

static void show_held(struct merge *merge, struct line_source *source, size_t length)
{
    show(merge, source, (char *)evbuffer_pullup(source->held, -1), length);
    evbuffer_drain(source->held, length);
    merge->held_bytes -= length;
    if (!evbuffer_get_length(source->held)) {
        evbuffer_free(source->held);
        source->held = NULL;
        list_remove(&source->link);
    }
}

/* Shows the whole lines that are held, then the progress bars, and then one unfinished line. */
static void release(struct merge *merge)
{
    for (const char *mark = "\n\r"; *mark; mark++)
        LIST_FOR_EACH(link, &merge->waiting) {
            struct line_source *source = CONTAINER_OF(link, struct line_source, link);
            size_t length = evbuffer_get_length(source->held);
            const char *bytes = (char *)evbuffer_pullup(source->held, -1), *last = memrchr(bytes, *mark, length);
            if (last)
                show_held(merge, source, *mark == '\n' ? (size_t)(last + 1 - bytes) : length);
        }
    LIST_FOR_EACH(link, &merge->waiting) {
        struct line_source *source = CONTAINER_OF(link, struct line_source, link);
        show_held(merge, source, evbuffer_get_length(source->held));
        if (is_reserved(merge))
            break;
    }
    merge->holds_line = false;
    if (list_is_empty(&merge->waiting))
        event_del(merge->timer);
    else
        loop_set_timer(merge->timer, HOLD_MS);
}

static void on_hold_over(int descriptor UNUSED, short what UNUSED, void *merge)
{
    release(merge);
}

static void hold(struct merge *merge, struct line_source *source, const char *bytes, size_t length)
{
    if (!merge->timer)
        merge->timer = evtimer_new(loop, on_hold_over, merge);
    if (list_is_empty(&merge->waiting))
        loop_set_timer(merge->timer, HOLD_MS);
    if (!source->held) {
        source->held = evbuffer_new();
        list_append(&merge->waiting, &source->link);
    }
    evbuffer_add(source->held, bytes, length);
    merge->held_bytes += length;
    merge->holds_line = merge->holds_line || bytes[length - 1] == '\n' || memchr(bytes, '\r', length);
    while (merge->held_bytes > HELD_MAX)
        release(merge);
}

void merge_add(struct merge *merge, const struct control_message *message)
{
    struct line_source *source = &merge->sources[2 * message->rank + (message->value != STDOUT_FILENO)];
    if (!message->length)
        return;
    if (is_reserved(merge) && merge->open != source) {
        hold(merge, source, message->bytes, message->length);
        return;
    }
    show(merge, source, message->bytes, message->length);
    if (list_is_empty(&merge->waiting))
        return;
    if (!is_reserved(merge))
        release(merge);
    else if (!merge->holds_line)
        loop_set_timer(merge->timer, HOLD_MS);
}

void merge_flush(struct merge *merge)
{
    while (!list_is_empty(&merge->waiting))
        release(merge);
}

struct merge *merge_open(int ranks, bool is_tagged, void (*write)(const struct control_message *message))
{
    struct merge *merge = allocate(1, sizeof *merge);
    *merge = (struct merge){write, is_tagged, .sources = allocate_zeroed(2 * (size_t)ranks, sizeof *merge->sources)};
    list_init(&merge->waiting);
    return merge;
}
