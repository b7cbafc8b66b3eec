/* The root's standard streams. Other processes share them, so they stay blocking, and are used only as far as poll
 * promises; a pipe is opened anew, without blocking. Output and error are one queue, since they often lead to the same
 * place, where lines must not mix. */
#include "launcher/root/console.h"

#include "base/list.h"
#include "base/memory.h"
#include "launcher/tree/branches.h"
#include "launcher/wire/loop.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

struct output_piece {
    struct list link;
    int host, descriptor;
    size_t length, written, credit;
    char bytes[];
};

static struct list queue = LIST_EMPTY(queue);
static struct sink {
    struct event *writable;
    size_t most; /* the bytes that one write accepts without blocking */
    bool broken;
} * sinks; /* by descriptor */
static int sink_count;
static void (*report_failure)(int descriptor, int error);
static void (*report_drained)(void);
static bool has_written;

static struct output_piece *first_piece(void)
{
    return CONTAINER_OF(queue.next, struct output_piece, link);
}

static void give_credit(int host, size_t credit)
{
    if (credit)
        branches_send((struct control_message){CONTROL_OUTPUT_TAKEN, .value = (int)credit, .host = host});
}

static void on_writable(int descriptor, short what UNUSED, void *argument UNUSED)
{
    struct output_piece *piece = first_piece();
    struct sink *sink = &sinks[piece->descriptor];
    size_t rest = piece->length - piece->written;
    ssize_t count = sink->broken
                        ? (ssize_t)rest
                        : write(descriptor, piece->bytes + piece->written, rest < sink->most ? rest : sink->most);
    if (count < 0 && errno != EAGAIN && errno != EINTR) {
        sink->broken = true;
        report_failure(piece->descriptor, errno);
    }
    has_written |= count > 0;
    piece->written += (size_t)max64(count, 0);
    bool is_written = piece->written == piece->length;
    if (is_written) {
        give_credit(piece->host, piece->credit);
        list_remove(&piece->link);
    }
    if (console_is_drained())
        report_drained();
    else
        event_add(sinks[first_piece()->descriptor].writable, NULL);
    if (is_written)
        free(piece);
}

void console_open(void (*failed)(int descriptor, int error), void (*drained)(void))
{
    report_failure = failed;
    report_drained = drained;
}

static void open_sink(int descriptor)
{
    for (; sink_count <= descriptor; sink_count++) {
        sinks = reallocate(sinks, (size_t)sink_count + 1, sizeof *sinks);
        sinks[sink_count] = (struct sink){0};
    }
    struct stat file = {0};
    fstat(descriptor, &file);
    char path[32];
    (void)snprintf(path, sizeof path, "/proc/self/fd/%d", descriptor);
    int own =
        S_ISFIFO(file.st_mode) && descriptor <= STDERR_FILENO ? open(path, O_WRONLY | O_NONBLOCK | O_CLOEXEC) : -1;
    int used = own >= 0 ? own : descriptor;
    bool takes_all =
        (fcntl(used, F_GETFL) & O_NONBLOCK) || S_ISREG(file.st_mode) || (S_ISCHR(file.st_mode) && !isatty(used));
    sinks[descriptor] =
        (struct sink){event_new(loop, used, EV_WRITE, on_writable, NULL), .most = takes_all ? SSIZE_MAX : PIPE_BUF};
}

static struct output_piece *add_piece(int descriptor, size_t length)
{
    struct output_piece *piece = allocate(1, sizeof *piece + length);
    if (descriptor >= sink_count || !sinks[descriptor].writable)
        open_sink(descriptor);
    *piece = (struct output_piece){.descriptor = descriptor, .length = length};
    if (console_is_drained())
        event_add(sinks[descriptor].writable, NULL);
    list_append(&queue, &piece->link);
    return piece;
}

void console_write(const struct control_message *message)
{
    if (message->length)
        memcpy(add_piece(message->value, message->length)->bytes, message->bytes, message->length);
}

void console_return_credit(int host, size_t credit)
{
    if (console_is_drained()) {
        give_credit(host, credit);
        return;
    }
    struct output_piece *last = CONTAINER_OF(queue.previous, struct output_piece, link);
    if (last->credit)
        last = add_piece(last->descriptor, 0);
    last->host = host;
    last->credit = credit;
}

bool console_is_drained(void)
{
    return list_is_empty(&queue);
}

bool console_has_advanced(void)
{
    bool result = has_written;
    has_written = false;
    return result;
}

bool console_error_has_room(void)
{
    return poll(&(struct pollfd){.fd = STDERR_FILENO, .events = POLLOUT}, 1, 0) == 1;
}
