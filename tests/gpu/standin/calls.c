/* What every call of the stand-in goes through: the lock, the counts and injected errors. */
#include "standin.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>

#define FUNCTION_NAME(name, ...) #name,
static const char *const names[] = {
    "calls",         "copies",          "pageable copies",       "copies in flight",
    "bytes to host", "bytes to device", "bytes between devices", CUDA_FUNCTIONS(FUNCTION_NAME)};
static int64_t counts[COUNTERS];
static struct fault {
    CUresult error;
    int skip, times;
} faults[COUNTERS];
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

_Thread_local bool calls_are_own, is_in_host_function;
long least_delay;

void undefined(const char *format, ...)
{
    char message[300];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    (void)fprintf(stderr, "stand-in driver: %s\n", message);
    abort();
}

void *zeroed(size_t bytes)
{
    void *memory = calloc(1, bytes);
    if (!memory)
        undefined("no memory for %zu bytes", bytes);
    return memory;
}

long number_in(const char *variable, long otherwise)
{
    const char *text = getenv(variable);
    return text && *text ? strtol(text, NULL, 10) : otherwise;
}

void lock(void)
{
    if (is_in_host_function)
        undefined("a host function has called the driver");
    pthread_mutex_lock(&mutex);
}

void unlock(void)
{
    pthread_mutex_unlock(&mutex);
}

void count_up(enum counter counter, int64_t amount)
{
    if (!calls_are_own || counter == COPIES_IN_FLIGHT)
        counts[counter] += amount;
}

static bool is_capturing;
static _Thread_local int capture_mode;

void standin_capture(bool is_now_capturing)
{
    lock();
    is_capturing = is_now_capturing;
    unlock();
}

CUresult cuThreadExchangeStreamCaptureMode(int *mode)
{
    ENTER(cuThreadExchangeStreamCaptureMode, INITIALIZED);
    int before = capture_mode;
    capture_mode = *mode;
    *mode = before;
    return CUDA_SUCCESS;
}

/* The documentation has no list of the "potentially unsafe" calls. These wait, ask or allocate. */
static bool spoils_captures(enum counter function)
{
    return function == COUNT_cuEventQuery || function == COUNT_cuEventSynchronize || function == COUNT_cuStreamQuery ||
           function == COUNT_cuStreamSynchronize || function == COUNT_cuMemHostAlloc ||
           function == COUNT_cuMemFreeHost || function == COUNT_cuMemHostRegister_v2 ||
           function == COUNT_cuMemHostUnregister;
}

CUresult enter(enum counter function, enum need need)
{
    lock();
    count_up(CALLS, 1);
    count_up(function, 1);
    struct fault *fault = &faults[faults[function].times ? function : CALLS];
    if (fault->times && !calls_are_own) {
        if (!fault->skip) {
            fault->times -= fault->times > 0;
            return fault->error;
        }
        fault->skip--;
    }
    if (need >= INITIALIZED && !is_initialized)
        return CUDA_ERROR_NOT_INITIALIZED;
    if (is_capturing && !capture_mode && spoils_captures(function))
        return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    if (need == CONTEXT && !current_context())
        return CUDA_ERROR_INVALID_CONTEXT;
    return need == CONTEXT && !current_context()->id ? CUDA_ERROR_CONTEXT_IS_DESTROYED : CUDA_SUCCESS;
}

void leave(const CUresult *refusal)
{
    (void)refusal;
    unlock();
}

static enum counter counter_named(const char *name)
{
    for (enum counter counter = 0; counter < COUNTERS; counter++)
        if (strcmp(names[counter], name) == 0)
            return counter;
    undefined("nothing is named %s", name);
}

int64_t standin_count(const char *name)
{
    lock();
    int64_t count = counts[counter_named(name)];
    unlock();
    return count;
}

void standin_fail(const char *function, CUresult error, int skip, int times)
{
    lock();
    faults[counter_named(function)] = (struct fault){error, skip, times};
    unlock();
}

void standin_delay(long microseconds)
{
    lock();
    least_delay = microseconds;
    unlock();
}

void standin_own_calls(bool are_own)
{
    calls_are_own = are_own;
}

CUresult cuGetErrorName(CUresult error, const char **text)
{
    ENTER(cuGetErrorName, NOTHING);
#define NAME_IF(name, value) error == (value) ? "CUDA_ERROR_" #name:
    *text = CUDA_RESULTS(NAME_IF) error ? NULL : "CUDA_SUCCESS";
    return *text ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetErrorString(CUresult error, const char **text)
{
    ENTER(cuGetErrorString, NOTHING);
#define TEXT_IF(name, value) error == (value) ? "the stand-in's error " #value:
    *text = CUDA_RESULTS(TEXT_IF) error ? NULL : "no error";
    return *text ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

__attribute__((constructor)) static void read_variables(void)
{
    least_delay = number_in("STANDIN_DELAY", 0);
    const char *wanted = getenv("STANDIN_FAIL");
    char *list = strdup(wanted ? wanted : "");
    for (char *rest = list, *item; (item = strsep(&rest, ",")) && *item;) {
        const char *name = strsep(&item, ":"), *error = strsep(&item, ":");
        if (!error)
            undefined("STANDIN_FAIL names no error for %s", name);
        standin_fail(name, (int)strtol(error, NULL, 10), item ? (int)strtol(item, NULL, 10) : 0, -1);
    }
    free(list);
}

__attribute__((destructor)) static void report(void)
{
    for (enum counter counter = 0; getenv("STANDIN_REPORT") && counter < COUNTERS; counter++)
        if (standin_count(names[counter]))
            (void)fprintf(stderr, "stand-in count: %s %lld\n", names[counter],
                          (long long)standin_count(names[counter]));
}
