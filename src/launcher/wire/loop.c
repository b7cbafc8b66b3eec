/* The event loop of this process, which is the root, a relay or an agent. */
#include "launcher/wire/loop.h"

#include "base/diagnostic.h"
#include "base/memory.h"
#include "base/text.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <malloc.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <unistd.h>

struct event_base *loop;

static void (*handle_signal)(int signal);

void loop_fill_standard_streams(void)
{
    for (int descriptor = 0; descriptor <= STDERR_FILENO; descriptor++)
        if (fcntl(descriptor, F_GETFD) < 0)
            or_die(open("/dev/null", O_RDWR), "open /dev/null");
}

/* A signal that is blocked arrives although it is ignored, but one that is pending already is discarded. */
void loop_watch_and_ignore(int number, void (*handle)(int signal))
{
    sigset_t set = SIGNAL_SET(number), pending;
    loop_block_signals(&set);
    if (sigpending(&pending) == 0 && sigismember(&pending, number))
        handle(number);
    (void)signal(number, SIG_IGN);
    loop_watch_signals(&set, handle);
}

void loop_stop_process(void)
{
    sigset_t pending;
    sigpending(&pending);
    if (!sigismember(&pending, SIGCONT))
        (void)raise(SIGSTOP);
}

void loop_resume_when_orphaned(void)
{
    prctl(PR_SET_PDEATHSIG, SIGCONT);
}

static void *allocate_bytes(size_t bytes)
{
    return allocate(bytes, 1);
}

static void *reallocate_bytes(void *old, size_t bytes)
{
    return reallocate(old, bytes, 1);
}

/* After an error libevent would exit. Its warnings are of calls that fail, and those are checked. */
static void on_log(int severity, const char *message UNUSED)
{
    if (severity == EVENT_LOG_ERR)
        or_die(-1, "run an event loop");
}

/* Output passes through buffers of up to a few MiB. glibc would give each back to the kernel, and fault it in anew. */
static void keep_freed_memory(void)
{
#ifdef M_TRIM_THRESHOLD
    mallopt(M_MMAP_THRESHOLD, 8 << 20);
    mallopt(M_TRIM_THRESHOLD, 16 << 20);
#endif
}

void loop_open(int features)
{
    keep_freed_memory();
    event_set_log_callback(on_log);
    /* Otherwise a message or an event that finds no memory would be lost without a word. */
    event_set_mem_functions(allocate_bytes, reallocate_bytes, free);
    struct event_config *config = event_config_new();
    event_config_require_features(config, features);
    event_config_set_flag(config, EVENT_BASE_FLAG_IGNORE_ENV);
    loop = event_base_new_with_config(config);
    event_config_free(config);
    or_die(loop ? 0 : -1, "make an event loop");
}

struct event *loop_watch(int descriptor, short what, event_callback_fn callback, void *argument)
{
    struct event *event = event_new(loop, descriptor, (short)(what | EV_PERSIST), callback, argument);
    or_die(event ? event_add(event, NULL) : -1, "watch a descriptor");
    return event;
}

static struct timeval timeval_of(int milliseconds)
{
    return (struct timeval){milliseconds / 1000, milliseconds % 1000 * 1000L};
}

void loop_set_timer(struct event *timer, int milliseconds)
{
    struct timeval delay = timeval_of(milliseconds);
    evtimer_add(timer, &delay);
}

void loop_call_after(int milliseconds, event_callback_fn callback, void *argument)
{
    struct timeval delay = timeval_of(milliseconds);
    event_base_once(loop, -1, EV_TIMEOUT, callback, argument, &delay);
}

struct countdown {
    struct event *tick;
    int64_t ticks;
    void (*due)(void *argument);
    void *argument;
};

/* A stop of any length costs one tick. */
enum { TICK_MS = 250 };

static void on_tick(int descriptor UNUSED, short what UNUSED, void *argument)
{
    struct countdown *countdown = argument;
    if (--countdown->ticks == 0)
        countdown->due(countdown->argument);
    else
        loop_set_timer(countdown->tick, TICK_MS);
}

struct event *loop_count_down(int seconds, void (*due)(void *argument), void *argument)
{
    struct countdown *countdown = allocate(1, sizeof *countdown);
    *countdown =
        (struct countdown){evtimer_new(loop, on_tick, countdown), seconds * (int64_t)1000 / TICK_MS, due, argument};
    if (seconds)
        loop_set_timer(countdown->tick, TICK_MS);
    return countdown->tick;
}

sigset_t signal_set_of(const int *signals)
{
    sigset_t set;
    sigemptyset(&set);
    for (; *signals; signals++)
        sigaddset(&set, *signals);
    return set;
}

void loop_block_signals(const sigset_t *signals)
{
    sigset_t blocked = SIGNAL_SET(SIGPIPE, SIGXFSZ, SIGTTIN, SIGCHLD);
    sigorset(&blocked, &blocked, signals);
    sigprocmask(SIG_BLOCK, &blocked, NULL);
    (void)signal(SIGCHLD, SIG_DFL); /* while it is ignored, the kernel throws statuses away */
}

static void on_signal(int descriptor, short what UNUSED, void *argument UNUSED)
{
    struct signalfd_siginfo info;
    if (read(descriptor, &info, sizeof info) == sizeof info)
        handle_signal((int)info.ssi_signo);
}

void loop_watch_signals(const sigset_t *signals, void (*handle)(int signal))
{
    handle_signal = handle;
    int descriptor = or_die(signalfd(-1, signals, SFD_NONBLOCK | SFD_CLOEXEC), "watch for signals");
    loop_watch(descriptor, EV_READ, on_signal, NULL);
}

/* close_range would need Linux 5.9. */
void loop_close_inherited(void)
{
    DIR *list = opendir("/proc/self/fd");
    if (!list)
        return;
    int64_t descriptor;
    for (const struct dirent *entry; (entry = readdir(list));)
        if (text_to_integer(entry->d_name, STDERR_FILENO + 1, INT_MAX, &descriptor) && descriptor != dirfd(list))
            close((int)descriptor);
    closedir(list);
}
