/* The stand-in's streams, events and copies. A copy reads its source and writes its destination at its very end. */
#include "standin.h"

#include <pthread.h>
#include <signal.h>
#include <time.h>
#include <unistd.h>

struct end {
    struct allocation *allocation; /* null for pageable memory */
    char *bytes;
    size_t pitch;
};

/* A copy, or else a host function. */
struct work {
    struct work *next;
    struct end to, from;
    size_t width, height;
    void (*function)(void *), *argument, *snapshot;
    int queries; /* that will still find it unfinished */
    int64_t due;
};

/* Streams and events are never freed, so that a stale handle is always known for one. */
struct cuda_stream {
    struct cuda_stream *next;
    CUcontext context; /* null once it is destroyed */
    unsigned flags;
    struct work *first, **last;
    uint64_t queued, finished, last_function;
};

struct cuda_event {
    struct cuda_event *next;
    CUcontext context;
    CUstream stream;
    uint64_t position;
};

static CUstream streams;
static CUevent events;
static bool has_helper;

static int64_t microseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000000) + now.tv_nsec / 1000;
}

static int draw(int limit)
{
    static uint64_t state;
    if (!state)
        state = (uint64_t)number_in("SEED", 1) * 2 + 1;
    state = state * 6364136223846793005U + 1442695040888963407U;
    return (int)((state >> 33) % limit);
}

static void add_copies(const struct work *work, int number)
{
    count_up(COPIES_IN_FLIGHT, number);
    if (work->to.allocation)
        work->to.allocation->copies += number;
    if (work->from.allocation)
        work->from.allocation->copies += number;
}

static void finish_first(CUstream stream)
{
    struct work *work = stream->first;
    if (work->function) {
        is_in_host_function = true;
        work->function(work->argument);
        is_in_host_function = false;
    } else {
        check_still_exported(work->to.allocation);
        check_still_exported(work->from.allocation);
        for (size_t row = 0; row < work->height; row++)
            memcpy(work->to.bytes + row * work->to.pitch, work->from.bytes + row * work->from.pitch, work->width);
        add_copies(work, -1);
    }
    stream->first = work->next;
    if (!stream->first)
        stream->last = &stream->first;
    stream->finished++;
    free(work->snapshot);
    free(work);
}

static bool is_due(const struct work *work)
{
    return !work->due || microseconds() >= work->due;
}

static CUresult query(CUstream stream, uint64_t position)
{
    while (stream->finished < position && is_due(stream->first) && stream->first->queries-- <= 0)
        finish_first(stream);
    return stream->finished < position ? CUDA_ERROR_NOT_READY : CUDA_SUCCESS;
}

static CUresult wait_for(CUstream stream, uint64_t position)
{
    while (stream->finished < position)
        if (is_due(stream->first)) {
            finish_first(stream);
        } else {
            unlock();
            usleep(200);
            lock();
        }
    return CUDA_SUCCESS;
}

void finish_default_stream(CUcontext context)
{
    wait_for(context->default_stream, context->default_stream->queued);
}

/* The default stream and the blocking ones of its context wait for each other. */
static void order_with_default_stream(CUstream stream)
{
    CUcontext context = stream->context;
    if (stream == context->default_stream) {
        for (CUstream other = streams; other; other = other->next)
            if (other != stream && other->context == context && !other->flags)
                wait_for(other, other->queued);
    } else if (!stream->flags) {
        finish_default_stream(context);
    }
}

static void enqueue(CUstream stream, struct work work)
{
    order_with_default_stream(stream);
    work.queries = draw(4) ? draw(3) : draw(12);
    work.due = least_delay && !calls_are_own && !work.function ? microseconds() + least_delay : 0;
    *stream->last = memcpy(zeroed(sizeof work), &work, sizeof work);
    stream->last = &(*stream->last)->next;
    stream->queued++;
    /* Now and then a copy is over before anybody asks. */
    if (!work.function && !calls_are_own && draw(8) == 0)
        query(stream, stream->queued);
}

CUstream new_stream(CUcontext context, unsigned flags)
{
    CUstream stream = zeroed(sizeof *stream);
    *stream = (struct cuda_stream){streams, context, flags, .last = &stream->first};
    return streams = stream;
}

void destroy_streams_of(CUcontext context)
{
    for (CUstream stream = streams; stream; stream = stream->next)
        if (stream->context == context) {
            wait_for(stream, stream->queued);
            stream->context = NULL;
        }
    for (CUevent event = events; event; event = event->next)
        if (event->context == context)
            event->context = NULL;
}

/* Resolves the null stream and its two aliases. Work goes only to a stream of the current context. */
static CUresult resolve(CUstream *stream, bool gets_work)
{
    if ((uintptr_t)*stream <= 2) {
        if (!current_context() || !current_context()->id)
            return CUDA_ERROR_INVALID_CONTEXT;
        *stream = current_context()->default_stream;
    }
    if (!(*stream)->context)
        undefined("a stream is used after it, or its context, was destroyed");
    return gets_work && (*stream)->context != current_context() ? CUDA_ERROR_INVALID_HANDLE : CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags)
{
    ENTER(cuStreamCreate, CONTEXT);
    if (flags > CU_STREAM_NON_BLOCKING)
        return CUDA_ERROR_INVALID_VALUE;
    *stream = new_stream(current_context(), flags);
    return CUDA_SUCCESS;
}

CUresult cuStreamDestroy_v2(CUstream stream)
{
    ENTER(cuStreamDestroy_v2, INITIALIZED);
    if ((uintptr_t)stream <= 2 || resolve(&stream, false))
        return CUDA_ERROR_INVALID_HANDLE;
    wait_for(stream, stream->queued);
    stream->context = NULL;
    return CUDA_SUCCESS;
}

CUresult cuStreamQuery(CUstream stream)
{
    ENTER(cuStreamQuery, INITIALIZED);
    CUresult result = resolve(&stream, false);
    return result ? result : query(stream, stream->queued);
}

CUresult cuStreamSynchronize(CUstream stream)
{
    ENTER(cuStreamSynchronize, INITIALIZED);
    CUresult result = resolve(&stream, false);
    return result ? result : wait_for(stream, stream->queued);
}

CUresult cuCtxSynchronize(void)
{
    ENTER(cuCtxSynchronize, CONTEXT);
    for (CUstream stream = streams; stream; stream = stream->next)
        if (stream->context == current_context())
            wait_for(stream, stream->queued);
    return CUDA_SUCCESS;
}

static pthread_mutex_t bell_mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t bell = PTHREAD_COND_INITIALIZER;
static bool bell_has_rung;

/* Host functions run even if nobody asks, and so does the work before them. */
static void *run_host_functions(void *unused)
{
    for (bool is_behind = false;;) {
        pthread_mutex_lock(&bell_mutex);
        while (!is_behind && !bell_has_rung)
            pthread_cond_wait(&bell, &bell_mutex);
        bell_has_rung = is_behind = false;
        pthread_mutex_unlock(&bell_mutex);
        usleep(100);
        lock();
        for (CUstream stream = streams; stream; stream = stream->next) {
            while (stream->finished < stream->last_function && is_due(stream->first))
                finish_first(stream);
            is_behind |= stream->finished < stream->last_function;
        }
        unlock();
    }
    return unused;
}

CUresult cuLaunchHostFunc(CUstream stream, void (*function)(void *), void *argument)
{
    ENTER(cuLaunchHostFunc, CONTEXT);
    CUresult result = resolve(&stream, true);
    if (result)
        return result;
    enqueue(stream, (struct work){.function = function, .argument = argument});
    stream->last_function = stream->queued;
    if (!has_helper) {
        pthread_t thread;
        sigset_t all, before;
        sigfillset(&all);
        pthread_sigmask(SIG_SETMASK, &all, &before);
        if (pthread_create(&thread, NULL, run_host_functions, NULL))
            undefined("cannot start a thread");
        pthread_sigmask(SIG_SETMASK, &before, NULL);
        pthread_detach(thread);
        has_helper = true;
    }
    pthread_mutex_lock(&bell_mutex);
    bell_has_rung = true;
    pthread_cond_signal(&bell);
    pthread_mutex_unlock(&bell_mutex);
    return CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent *event, unsigned flags)
{
    ENTER(cuEventCreate, CONTEXT);
    if (flags > 7)
        return CUDA_ERROR_INVALID_VALUE;
    *event = zeroed(sizeof **event);
    **event = (struct cuda_event){.next = events, .context = current_context()};
    events = *event;
    return CUDA_SUCCESS;
}

static CUevent live(CUevent event)
{
    if (!event || !event->context)
        undefined("an event is used after it, or its context, was destroyed");
    return event;
}

CUresult cuEventDestroy_v2(CUevent event)
{
    ENTER(cuEventDestroy_v2, INITIALIZED);
    live(event)->context = NULL;
    return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream)
{
    ENTER(cuEventRecord, CONTEXT);
    if (resolve(&stream, true) || live(event)->context != stream->context)
        return CUDA_ERROR_INVALID_HANDLE;
    order_with_default_stream(stream);
    event->stream = stream;
    event->position = stream->queued;
    return CUDA_SUCCESS;
}

CUresult cuEventQuery(CUevent event)
{
    ENTER(cuEventQuery, INITIALIZED);
    return live(event)->stream ? query(event->stream, event->position) : CUDA_SUCCESS;
}

CUresult cuEventSynchronize(CUevent event)
{
    ENTER(cuEventSynchronize, INITIALIZED);
    return live(event)->stream ? wait_for(event->stream, event->position) : CUDA_SUCCESS;
}

/* An end of a copy lies within one allocation, or outside all of them. */
static bool find_end(struct end *end, const struct cuda_side *side, size_t width, size_t height)
{
    int type = side->MemoryType;
    CUdeviceptr address = type == CU_MEMORYTYPE_HOST ? (CUdeviceptr)side->Host : side->Device;
    address += side->Y * side->Pitch + side->XInBytes;
    size_t span = (height - 1) * side->Pitch + width;
    struct allocation *found = allocation_at(address);
    *end = (struct end){found, found ? found->contents + (address - found->address) : (char *)address, side->Pitch};
    if (type != CU_MEMORYTYPE_UNIFIED && type != (is_host_memory(found) ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE))
        return false;
    return found ? address - found->address + span <= found->accessible
                 : address && !overlaps_allocation(address, span);
}

static bool is_pageable(struct end end)
{
    const struct allocation *it = end.allocation;
    return !it || (it->kind == HOST_REGISTERED && !it->is_portable && it->context != current_context());
}

static bool is_of_current_context(struct end end)
{
    const struct allocation *it = end.allocation;
    return !is_host_memory(it) &&
           (it->context ? it->context == current_context() : it->device == current_context()->device);
}

/* Only its own device has been given access to VMM memory. */
static bool is_out_of_reach(struct end end)
{
    return end.allocation && end.allocation->kind == VMM && !is_of_current_context(end);
}

static CUresult start_copy(const CUDA_MEMCPY2D *copy, CUstream stream, bool is_synchronous)
{
    struct work work = {.width = copy->WidthInBytes, .height = copy->Height};
    CUresult result = resolve(&stream, true);
    if (result || !work.width || !work.height)
        return result;
    if (!find_end(&work.to, &copy->dst, work.width, work.height) ||
        !find_end(&work.from, &copy->src, work.width, work.height))
        return CUDA_ERROR_INVALID_VALUE;
    bool to_host = is_host_memory(work.to.allocation), from_host = is_host_memory(work.from.allocation);
    if (!(to_host && from_host) && !is_of_current_context(work.to) && !is_of_current_context(work.from))
        return CUDA_ERROR_INVALID_CONTEXT;
    if (is_out_of_reach(work.to) || is_out_of_reach(work.from))
        return CUDA_ERROR_INVALID_VALUE;
    if (work.height == 1 && work.to.bytes < work.from.bytes + work.width &&
        work.from.bytes < work.to.bytes + work.width)
        undefined("a copy's source and destination overlap");
    count_up(COPIES, 1);
    count_up(PAGEABLE_COPIES, is_pageable(work.to) || is_pageable(work.from));
    count_up(to_host     ? BYTES_TO_HOST
             : from_host ? BYTES_TO_DEVICE
                         : BYTES_BETWEEN_DEVICES,
             (int64_t)(work.width * work.height));
    /* A synchronous copy from pageable memory returns when it has read its source, and one between devices at once. */
    bool waits = is_synchronous && (to_host || (from_host && (calls_are_own || !is_pageable(work.from))));
    waits |= is_synchronous && ((work.to.allocation && work.to.allocation->sync_memops) ||
                                (work.from.allocation && work.from.allocation->sync_memops));
    if (is_synchronous && from_host && !waits)
        work.from = (struct end){.bytes = work.snapshot = memcpy(zeroed(work.width), work.from.bytes, work.width)};
    add_copies(&work, 1);
    enqueue(stream, work);
    return waits ? wait_for(stream, stream->queued) : CUDA_SUCCESS;
}

static CUDA_MEMCPY2D one_row(CUdeviceptr to, CUdeviceptr from, size_t bytes)
{
    return (CUDA_MEMCPY2D){{.MemoryType = CU_MEMORYTYPE_UNIFIED, .Device = from},
                           {.MemoryType = CU_MEMORYTYPE_UNIFIED, .Device = to},
                           bytes,
                           1};
}

CUresult cuMemcpy(CUdeviceptr to, CUdeviceptr from, size_t bytes)
{
    ENTER(cuMemcpy, CONTEXT);
    CUDA_MEMCPY2D copy = one_row(to, from, bytes);
    return start_copy(&copy, NULL, true);
}

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream)
{
    ENTER(cuMemcpyAsync, CONTEXT);
    CUDA_MEMCPY2D copy = one_row(to, from, bytes);
    return start_copy(&copy, stream, false);
}

static bool has_valid_pitch(const struct cuda_side *side, size_t width)
{
    return side->Pitch >= side->XInBytes + width && side->Pitch <= INT32_MAX;
}

CUresult cuMemcpy2DAsync_v2(const CUDA_MEMCPY2D *copy, CUstream stream)
{
    ENTER(cuMemcpy2DAsync_v2, CONTEXT);
    if (!has_valid_pitch(&copy->src, copy->WidthInBytes) || !has_valid_pitch(&copy->dst, copy->WidthInBytes))
        return CUDA_ERROR_INVALID_VALUE;
    return start_copy(copy, stream, false);
}
