/* Reads standard input, and counts the hosts that have yet to take the latest piece. */
#include "launcher/root/input.h"

#include "base/clock.h"
#include "base/diagnostic.h"
#include "base/memory.h"
#include "checkpoint/checksum.h"
#include "launcher/tree/branches.h"
#include "launcher/wire/loop.h"

#include <errno.h>
#include <event2/buffer.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

enum { PIECE_BYTES = 64 << 10, BACKGROUND_RETRY_MS = 200 };
/* A checkpoint reads so far ahead, and gives a writer that has filled the pipe this time to go on. */
enum { AHEAD_BYTES = 16 << 20, WRITER_GRACE_MS = 200 };

static const struct launch *launch;
static enum reader_state { NOT_READING, HAS_TAKEN, IS_TAKING } * readers; /* for each host */
static int awaited, destination;
static struct event *readable;
static struct evbuffer *ahead;     /* read, and not yet sent */
static int64_t position, repeated; /* the latter bytes are to come, but the job has had them before its restart */
static bool is_wanted, is_held, has_ended, is_restored;
static uint64_t fingerprint;

static void advance(void)
{
    size_t length = (size_t)min64((int64_t)evbuffer_get_length(ahead), PIECE_BYTES);
    if (!is_wanted || is_held)
        return;
    if (!length && !has_ended) {
        event_add(readable, NULL);
        return;
    }
    is_wanted = false;
    branches_send((struct control_message){CONTROL_INPUT, .bytes = (char *)evbuffer_pullup(ahead, (ssize_t)length),
                                           .length = length, .host = destination});
    evbuffer_drain(ahead, length);
}

/* False if there is nothing just now. With SIGTTIN blocked, a job in the background gets EIO from its terminal. */
static bool read_ahead(void)
{
    static char bytes[PIECE_BYTES];
    ssize_t length = read(STDIN_FILENO, bytes, sizeof bytes);
    if (length < 0 && (errno == EAGAIN || (errno == EIO && isatty(STDIN_FILENO))))
        return false;
    has_ended = length <= 0;
    if (has_ended)
        return true;
    int64_t old = min64(repeated, length);
    evbuffer_add(ahead, bytes + old, (size_t)(length - old));
    repeated -= old;
    if (!isatty(STDIN_FILENO)) /* What was typed never comes again. */
        position += length - old;
    return true;
}

static void on_retry(int descriptor UNUSED, short what UNUSED, void *argument UNUSED)
{
    advance();
}

static void on_readable(int descriptor UNUSED, short what UNUSED, void *argument UNUSED)
{
    if (read_ahead())
        advance();
    else
        loop_call_after(BACKGROUND_RETRY_MS, on_retry, NULL);
}

static void want_piece(void)
{
    for (int host = 0; host < launch->host_count; host++)
        if (readers[host] == HAS_TAKEN) {
            readers[host] = IS_TAKING;
            awaited++;
        }
    is_wanted = awaited;
    advance();
}

void input_start(const struct launch *job_launch)
{
    launch = job_launch;
    if (launch->input_rank == PLAN_INPUT_NONE)
        return;
    ahead = ahead ? ahead : evbuffer_new();
    readable = event_new(loop, STDIN_FILENO, EV_READ, on_readable, NULL);
    destination = launch->input_rank == PLAN_INPUT_SEVERAL ? EVERY_HOST : map_host_of(&launch->map, launch->input_rank);
    readers = allocate_zeroed((size_t)launch->host_count, sizeof *readers);
    for (int host = 0; host < launch->host_count; host++)
        readers[host] = destination == EVERY_HOST || host == destination ? HAS_TAKEN : NOT_READING;
    want_piece();
}

void input_on_message(const struct control_message *message)
{
    if (!readers || (message->kind != CONTROL_INPUT_TAKEN && message->kind != CONTROL_LOST))
        return;
    enum reader_state *reader = &readers[message->host];
    bool was_awaited = *reader == IS_TAKING;
    if (message->kind == CONTROL_LOST)
        *reader = NOT_READING;
    else if (was_awaited)
        *reader = HAS_TAKEN;
    if (was_awaited && --awaited == 0)
        want_piece();
}

void pass_saved_input(struct serial *serial, void *object)
{
    struct saved_input *saved = object;
    pass_blob(serial, &saved->ahead);
    pass_flag(serial, &saved->has_ended);
    pass_uint64(serial, &saved->fingerprint);
    pass_optional_text(serial, &saved->path);
    int64_t *numbers[] = {&saved->position, &saved->offset, &saved->size, &saved->time};
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        pass_int64(serial, numbers[i]);
}

static uint64_t take_fingerprint(void)
{
    struct stat file;
    uint64_t sum;
    return fstat(STDIN_FILENO, &file) == 0 && S_ISREG(file.st_mode) && file.st_size &&
                   checksum_of_file(STDIN_FILENO, 0, min64(file.st_size, AHEAD_BYTES), false, &sum)
               ? sum + (uint64_t)file.st_size
               : 0;
}

bool input_is_another_file(const struct saved_input *saved)
{
    uint64_t own = saved->fingerprint ? take_fingerprint() : 0;
    return own && own != saved->fingerprint;
}

/* The writer of a pipe will not outlive the job. What is typed at a terminal may be meant for the shell. */
static void read_rest(bool is_file)
{
    struct pollfd input = {.fd = STDIN_FILENO, .events = POLLIN};
    int64_t first = position, deadline = clock_nanoseconds() + SECOND;
    while (!has_ended && !isatty(STDIN_FILENO) &&
           (is_file || (evbuffer_get_length(ahead) < AHEAD_BYTES && clock_nanoseconds() < deadline)) &&
           poll(&input, 1, position - first >= PIECE_BYTES / 2 ? WRITER_GRACE_MS : 0) == 1 && read_ahead())
        continue;
}

struct saved_input input_hold(void)
{
    static char *path;
    if (!readers)
        return (struct saved_input){.has_ended = true};
    is_held = true;
    event_del(readable);
    if (!fingerprint && !is_restored)
        fingerprint = take_fingerprint();
    struct stat file = {0};
    fstat(STDIN_FILENO, &file);
    int64_t offset = lseek(STDIN_FILENO, 0, SEEK_CUR);
    bool is_long = !has_ended && S_ISREG(file.st_mode) && file.st_size - offset > AHEAD_BYTES;
    free(path);
    path = is_long ? realpath("/proc/self/fd/0", NULL) : NULL;
    if (!path)
        read_rest(S_ISREG(file.st_mode));
    struct blob bytes = {(char *)evbuffer_pullup(ahead, -1), evbuffer_get_length(ahead)};
    return (struct saved_input){
        bytes, position, has_ended, path, offset, file.st_size, nanoseconds_of(file.st_mtim), fingerprint};
}

void input_resume(void)
{
    is_held = false;
    if (readers)
        advance();
}

int64_t input_position(void)
{
    return position - repeated;
}

static void reopen(const struct saved_input *saved)
{
    struct stat file;
    int descriptor = open(saved->path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fstat(descriptor, &file) != 0 || file.st_size != saved->size || nanoseconds_of(file.st_mtim) != saved->time)
        die("the job has yet to read the rest of its standard input, but the file '%s' %s since the checkpoint; put it "
            "back as it was, with its time",
            saved->path, descriptor < 0 ? "has gone" : "has changed");
    lseek(descriptor, saved->offset, SEEK_SET);
    dup2(descriptor, STDIN_FILENO);
    close(descriptor);
}

void input_restore(const struct saved_input *saved, int64_t start)
{
    ahead = evbuffer_new();
    evbuffer_add(ahead, saved->ahead.bytes, saved->ahead.length);
    position = saved->position;
    has_ended = saved->has_ended;
    fingerprint = saved->fingerprint;
    is_restored = true;
    if (saved->path)
        reopen(saved);
    else if (!has_ended && !isatty(STDIN_FILENO))
        repeated = position - start;
    if (repeated < 0)
        die("cannot restart the job: since the checkpoint it has read %" PRId64 " bytes of standard input from a pipe, "
            "which cannot give them again; give such a job its input in a file",
            -repeated);
}
