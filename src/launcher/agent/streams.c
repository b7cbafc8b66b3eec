/* The agent's ends of its ranks' standard streams. Output leaves in whole lines, and only while the root has given
 * credit; without it the pipes fill up, and the ranks wait. */
#include "launcher/agent/streams.h"

#include "base/clock.h"
#include "base/diagnostic.h"
#include "base/list.h"
#include "base/memory.h"
#include "launcher/wire/loop.h"

#include <errno.h>
#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum {
    WINDOW = 256 << 10,     /* output that may be on its way from one host */
    JOB_WINDOW = 8 << 20,   /* and from all of them, apart from one last piece of each */
    READ_SIZE = 64 << 10,   /* all that a pipe holds */
    LONGEST_LINE = 1 << 20, /* longer ones leave in pieces */
    UNFINISHED_MS = 100,    /* the age at which a line leaves unfinished, as a prompt or a progress bar must */
    STDIO_BLOCK = 4096,     /* a full stdio buffer goes to a pipe in multiples of this, wherever the lines end */
};

/* Waking for each line of a flood would cost the writer and the agent more than the line does. So after some small
 * reads within a short time, the agent lets lines gather in the pipes, for less time than a pipe takes to fill. */
enum { FLOOD_READS = 16, FLOOD_MS = 10, GATHER_MICROSECONDS = 150 };

/* Where several ranks read the input, so much of it waits for one that is behind, or that does not read at all. */
enum { INPUT_LEAD = 64 << 20 };

struct input {
    struct list link;
    struct bufferevent *stream;
    int rank;
    int pipe; /* once it is in `written`: a path to the pipe, which is neither a reader nor a writer */
};

struct output {
    struct list link; /* in `reading` or in `waiting` */
    struct event *readable, *overdue;
    struct evbuffer *line; /* unfinished */
    size_t burst;          /* bytes since the writer last stopped at the end of a line or a prompt */
    int rank, stream;
};

static struct channel *root;
static void (*report_closed)(void);
static struct list reading = LIST_EMPTY(reading), waiting = LIST_EMPTY(waiting);
static int64_t window, credit, sent;
static bool finishing;
static struct event *gathering;
static const struct launch *launch;
static struct list inputs = LIST_EMPTY(inputs);
static struct list written = LIST_EMPTY(written); /* inputs that have ended, and whose rest lies in the pipe */
static bool is_input_pending, has_input_ended;

static void gather(int descriptor UNUSED, short what UNUSED, void *argument UNUSED)
{
    usleep(GATHER_MICROSECONDS); /* the loop's timers count whole milliseconds */
}

static void count_small_read(void)
{
    static int64_t period_end, reads;
    int64_t now = clock_nanoseconds();
    if (now >= period_end) {
        period_end = now + (int64_t)FLOOD_MS * MILLISECOND;
        reads = 0;
    }
    if (++reads > FLOOD_READS)
        event_active(gathering, EV_TIMEOUT, 0); /* once, after the other pipes that are ready */
}

void streams_open(struct channel *channel, const struct launch *job_launch, void (*closed)(void))
{
    launch = job_launch;
    credit = window = min64(WINDOW, JOB_WINDOW / launch->host_count);
    root = channel;
    gathering = evtimer_new(loop, gather, NULL);
    report_closed = closed;
}

static void send_line(struct output *output)
{
    size_t length = evbuffer_get_length(output->line);
    event_del(output->overdue);
    if (!length)
        return;
    const char *bytes = (char *)evbuffer_pullup(output->line, -1);
    channel_send(root, (struct control_message){CONTROL_OUTPUT, output->rank, output->stream, bytes, .length = length});
    evbuffer_drain(output->line, length);
    credit -= (int64_t)length;
    sent += (int64_t)length;
}

/* Returns whether the bytes have ended a line. */
static bool take(struct output *output, const char *bytes, size_t length)
{
    const char *newline = memrchr(bytes, '\n', length);
    size_t whole = newline ? (size_t)(newline + 1 - bytes) : 0;
    evbuffer_add(output->line, bytes, whole);
    if (whole || evbuffer_get_length(output->line) >= LONGEST_LINE)
        send_line(output);
    evbuffer_add(output->line, bytes + whole, length - whole);
    output->burst = whole == length ? 0 : output->burst + length;
    return whole;
}

static void close_output(struct output *output)
{
    send_line(output);
    int descriptor = event_get_fd(output->readable);
    event_free(output->readable);
    event_free(output->overdue);
    close(descriptor);
    evbuffer_free(output->line);
    list_remove(&output->link);
    free(output);
    if (streams_are_closed())
        report_closed();
}

/* Unless a full buffer has cut it. A writer counts its blocks from its last flush, which may have been the end of the
 * last line. */
static bool has_flushed_unfinished_line(const struct output *output)
{
    return output->burst % STDIO_BLOCK && evbuffer_get_length(output->line) % STDIO_BLOCK;
}

static void watch(struct output *output)
{
    if (finishing)
        event_active(output->readable, EV_READ, 0);
    else if (!has_flushed_unfinished_line(output))
        event_del(output->overdue);
    else if (!evtimer_pending(output->overdue, NULL))
        loop_set_timer(output->overdue, UNFINISHED_MS);
}

/* Also when the line is overdue, since its end may have arrived meanwhile. */
static void on_output(int unused UNUSED, short what, void *argument)
{
    static char bytes[READ_SIZE];
    struct output *output = argument;
    if (credit <= 0) {
        event_del(output->readable);
        event_del(output->overdue);
        list_remove(&output->link);
        list_append(&waiting, &output->link);
        return;
    }
    ssize_t length = read(event_get_fd(output->readable), bytes, sizeof bytes);
    if (length == 0 || (length < 0 && (errno != EAGAIN || finishing))) {
        close_output(output);
        return;
    }
    bool has_ended_line = length > 0 && take(output, bytes, (size_t)length);
    if (length > 0 && length < STDIO_BLOCK)
        count_small_read();
    if ((what & EV_TIMEOUT) && !has_ended_line && has_flushed_unfinished_line(output)) {
        send_line(output);
        output->burst = 0;
    }
    watch(output);
}

static int open_output(int rank, int stream)
{
    int ends[2];
    or_die(pipe2(ends, O_CLOEXEC), "make a pipe for a rank's output");
    fcntl(ends[0], F_SETFL, O_NONBLOCK);
    struct output *output = allocate(1, sizeof *output);
    *output = (struct output){.line = evbuffer_new(), .rank = rank, .stream = stream};
    output->readable = loop_watch(ends[0], EV_READ, on_output, output);
    output->overdue = evtimer_new(loop, on_output, output);
    list_append(&reading, &output->link);
    return ends[1];
}

static size_t input_lead(void)
{
    return launch->input_rank == PLAN_INPUT_SEVERAL ? INPUT_LEAD : 0;
}

static void close_input(struct input *input)
{
    bufferevent_free(input->stream);
    list_remove(&input->link);
    free(input);
}

static int open_again(int descriptor, int flags)
{
    char path[32];
    (void)snprintf(path, sizeof path, "/proc/self/fd/%d", descriptor);
    return open(path, flags | O_NONBLOCK | O_CLOEXEC);
}

/* A checkpoint may yet have to take back what the pipe holds. */
static void end_input(struct input *input)
{
    int unread = 0, end = bufferevent_getfd(input->stream);
    if (ioctl(end, FIONREAD, &unread) == 0 && unread) {
        struct input *rest = allocate(1, sizeof *rest);
        *rest = (struct input){.rank = input->rank, .pipe = open_again(end, O_PATH)};
        list_append(&written, &rest->link);
    }
    close_input(input);
}

/* If the only reader closes its input, the piece is never taken, and the root reads no further. */
static void advance_input(struct bufferevent *stream UNUSED, void *argument UNUSED)
{
    bool has_room = input_lead() || !list_is_empty(&inputs);
    LIST_FOR_EACH(link, &inputs) {
        struct input *input = CONTAINER_OF(link, struct input, link);
        size_t unread = evbuffer_get_length(bufferevent_get_output(input->stream));
        has_room &= unread <= input_lead();
        if (has_input_ended && !unread)
            end_input(input);
    }
    if (is_input_pending && has_room)
        channel_send(root, (struct control_message){CONTROL_INPUT_TAKEN, .host = launch->first_host});
    is_input_pending &= !has_room;
}

static void on_input_refused(struct bufferevent *stream UNUSED, short what UNUSED, void *input)
{
    close_input(input);
    advance_input(NULL, NULL);
}

static void add_input(int rank, int end)
{
    struct input *input = allocate(1, sizeof *input);
    *input = (struct input){.stream = bufferevent_socket_new(loop, end, BEV_OPT_CLOSE_ON_FREE), .rank = rank};
    bufferevent_setcb(input->stream, NULL, advance_input, on_input_refused, input);
    bufferevent_setwatermark(input->stream, EV_WRITE, input_lead(), 0);
    list_append(&inputs, &input->link);
}

static int open_input(int rank)
{
    int ends[2];
    or_die(pipe2(ends, O_CLOEXEC), "make a pipe for a rank's input");
    fcntl(ends[1], F_SETFL, O_NONBLOCK);
    add_input(rank, ends[1]);
    return ends[0];
}

static struct input *find_input(struct list *list, int rank)
{
    LIST_FOR_EACH(link, list)
        if (CONTAINER_OF(link, struct input, link)->rank == rank)
            return CONTAINER_OF(link, struct input, link);
    return NULL;
}

struct blob streams_hold_input(int rank)
{
    struct input *input = find_input(&written, rank);
    if (input) {
        add_input(rank, or_die(open_again(input->pipe, O_WRONLY), "open a rank's input again"));
        close(input->pipe);
        list_remove(&input->link);
        free(input);
    }
    if (!(input = find_input(&inputs, rank)))
        return (struct blob){0};
    bufferevent_disable(input->stream, EV_WRITE);
    struct evbuffer *unwritten = bufferevent_get_output(input->stream);
    int end = or_die(open_again(bufferevent_getfd(input->stream), O_RDONLY), "take back a rank's input");
    size_t room = (size_t)or_die(fcntl(end, F_GETPIPE_SZ), "measure a pipe"), rest = evbuffer_get_length(unwritten);
    /* In one read: between two, the rank might take what belongs after the first. */
    char *bytes = allocate(room + rest, 1);
    size_t taken = (size_t)max64(read(end, bytes, room), 0);
    close(end);
    evbuffer_unfreeze(unwritten, true);
    evbuffer_copyout(unwritten, bytes + taken, rest);
    evbuffer_prepend(unwritten, bytes, taken);
    evbuffer_freeze(unwritten, true);
    return (struct blob){bytes, taken + rest};
}

void streams_resume_input(void)
{
    LIST_FOR_EACH(link, &inputs)
        bufferevent_enable(CONTAINER_OF(link, struct input, link)->stream, EV_WRITE);
    advance_input(NULL, NULL);
}

void streams_restore_input(int rank, struct blob unread)
{
    struct input *input = find_input(&inputs, rank);
    if (input)
        bufferevent_write(input->stream, unread.bytes, unread.length);
}

void streams_connect(int rank, int descriptors[3])
{
    descriptors[0] = launch_reads_input(launch, rank)
                         ? open_input(rank)
                         : or_die(open("/dev/null", O_RDONLY | O_CLOEXEC), "open /dev/null");
    descriptors[1] = open_output(rank, STDOUT_FILENO);
    descriptors[2] = launch->merges_errors ? or_die(fcntl(descriptors[1], F_DUPFD_CLOEXEC, 0), "merge a rank's output")
                                           : open_output(rank, STDERR_FILENO);
}

/* The readers share one copy. */
void streams_feed(const struct control_message *message)
{
    struct evbuffer *piece = evbuffer_new();
    evbuffer_add(piece, message->bytes, message->length);
    LIST_FOR_EACH(link, &inputs)
        evbuffer_add_buffer_reference(bufferevent_get_output(CONTAINER_OF(link, struct input, link)->stream), piece);
    evbuffer_free(piece);
    has_input_ended = !message->length;
    is_input_pending = message->length;
    advance_input(NULL, NULL);
}

void streams_add_credit(int bytes)
{
    credit += bytes;
    if (credit < window / 2) /* so that the outputs are woken for more than one read */
        return;
    LIST_FOR_EACH(link, &waiting) {
        struct output *output = CONTAINER_OF(link, struct output, link);
        list_remove(link);
        list_append(&reading, link);
        event_add(output->readable, NULL);
        event_active(output->readable, EV_READ, 0); /* in the order in which they have waited */
    }
}

void streams_finish(void)
{
    finishing = true;
    LIST_FOR_EACH(link, &reading)
        watch(CONTAINER_OF(link, struct output, link));
}

int64_t streams_sent(void)
{
    return sent;
}

bool streams_are_held_up(void)
{
    return !list_is_empty(&waiting);
}

bool streams_are_closed(void)
{
    return list_is_empty(&reading) && list_is_empty(&waiting);
}
