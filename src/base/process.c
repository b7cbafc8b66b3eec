/* The library's own threads, and the limits of its process. */
#include "base/process.h"

#include "base/diagnostic.h"
#include "base/reason.h"

#include <errno.h>
#include <fpu_control.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The usual ulimit -s. The actual one is for the program's own arrays, and may be more than the host can map twice. */
enum { THREAD_STACK_BYTES = 8 << 20 };

struct process_workers process_workers;

sigset_t process_block_signals(void)
{
    sigset_t all, usual;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &usual);
    return usual;
}

void process_restore_signals(const sigset_t *usual)
{
    pthread_sigmask(SIG_SETMASK, usual, NULL);
}

void process_accept_faults(void)
{
    static const int faults[] = {SIGSEGV, SIGBUS, SIGFPE};
    sigset_t signals;
    sigemptyset(&signals);
    for (size_t i = 0; i < COUNT_OF(faults); i++)
        sigaddset(&signals, faults[i]);
    pthread_sigmask(SIG_UNBLOCK, &signals, NULL);
}

/* fegetenv is in libm, which would slow each start. */
static struct {
    fpu_control_t control;
    unsigned sse;
} float_mode;

void process_note_float_mode(void)
{
    _FPU_GETCW(float_mode.control);
#ifdef __SSE__
    float_mode.sse = __builtin_ia32_stmxcsr();
#endif
}

void process_adopt_float_mode(void)
{
    _FPU_SETCW(float_mode.control);
#ifdef __SSE__
    __builtin_ia32_ldmxcsr(float_mode.sse);
#endif
}

static int add_thread_local_bytes(struct dl_phdr_info *object, size_t size UNUSED, void *total)
{
    for (int i = 0; i < object->dlpi_phnum; i++)
        if (object->dlpi_phdr[i].p_type == PT_TLS)
            *(size_t *)total += object->dlpi_phdr[i].p_memsz + object->dlpi_phdr[i].p_align;
    return 0;
}

int process_try_thread(pthread_t *thread, void *(*body)(void *), void *argument, const char *name)
{
    pthread_attr_t attributes;
    size_t stack_bytes = THREAD_STACK_BYTES;
    dl_iterate_phdr(add_thread_local_bytes, &stack_bytes); /* glibc takes static TLS out of the stack */
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, stack_bytes);
    sigset_t usual = process_block_signals();
    int error = pthread_create(thread, &attributes, body, argument);
    process_restore_signals(&usual);
    pthread_attr_destroy(&attributes);
    if (!error)
        pthread_setname_np(*thread, name);
    return error;
}

pthread_t process_start_thread(void *(*body)(void *), void *argument, const char *name)
{
    pthread_t thread;
    int error = process_try_thread(&thread, body, argument, name);
    if (error)
        die("cannot start the thread %s: %s; its stack also counts against ulimit -v", name, reason_of_start(error));
    return thread;
}

int process_status(pid_t pid, const char *label)
{
    char path[32] = "/proc/self/status", line[128];
    int number = -1;
    if (pid)
        snprintf(path, sizeof path, "/proc/%d/status", pid);
    FILE *status = fopen(path, "re");
    while (status && fgets(line, sizeof line, status))
        if (strncmp(line, label, strlen(label)) == 0)
            number = (int)strtol(line + strlen(label), NULL, 10);
    if (status)
        fclose(status);
    return number;
}

struct rlimit process_limit(int resource)
{
    struct rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};
    getrlimit(resource, &limit);
    return limit;
}

int process_allow_descriptors(int wanted)
{
    struct rlimit limit = process_limit(RLIMIT_NOFILE);
    rlim_t allowed = limit.rlim_max < (rlim_t)wanted ? limit.rlim_max : (rlim_t)wanted;
    if (limit.rlim_cur < allowed)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){allowed, limit.rlim_max});
    return (int)allowed;
}

bool more_descriptors(void)
{
    if (errno != EMFILE)
        return false;
    rlim_t before = process_limit(RLIMIT_NOFILE).rlim_cur;
    process_allow_descriptors(INT_MAX);
    return process_limit(RLIMIT_NOFILE).rlim_cur > before;
}

void process_host_name(char host[static HOST_NAME_BYTES])
{
    if (gethostname(host, HOST_NAME_BYTES) != 0)
        die("cannot read this host's name: %s", strerror(errno));
}

bool process_is_under_valgrind(void)
{
    const char *preloads = getenv("LD_PRELOAD");
    return preloads && strstr(preloads, "vgpreload");
}
