/* Copies. A batch is a stretch of one stream, and an event that is recorded at its first test marks its end. */
#include "gpu/cuda.h"

#include "base/activity.h"
#include "base/memory.h"
#include "object/error.h"

#include <stdatomic.h>
#include <string.h>

static atomic_int unfinished;

bool gpu_is_copying(void)
{
    return atomic_load_explicit(&unfinished, memory_order_relaxed) > 0;
}

void cuda_forget_copies(void)
{
    unfinished = 0;
}

static void drop_event(struct gpu_batch *batch)
{
    struct cuda_context *context = batch->queue->context;
    if (batch->event && batch->epoch == context->epoch) {
        context->spare_events = reallocate(context->spare_events, context->spare_count + 1, sizeof(void *));
        context->spare_events[context->spare_count++] = batch->event;
    }
    batch->event = NULL;
}

static void end(struct gpu_batch *batch)
{
    if (!batch->queue)
        return;
    drop_event(batch);
    unfinished--;
    *batch = (struct gpu_batch){0};
}

/* Takes the mutex and enters the context, or else ends the batch. */
static int enter(struct gpu_batch *batch, struct cuda_context *context)
{
    pthread_mutex_lock(&cuda_mutex);
    const char *call = NULL;
    int result = cuda_enter(context, &call), error = cuda_check(result, call);
    if (!error && batch->queue && batch->epoch != context->epoch) {
        cuda_leave();
        error = fail(MPI_ERR_OTHER, "the CUDA context of device %d was reset while MPI was copying a buffer in it",
                     context->place.device);
    }
    if (error) {
        if (batch->queue && batch->epoch == context->epoch && result != CUDA_CONTEXT_IS_DESTROYED &&
            cuda_reenter(context, batch->epoch)) {
            (void)CUDA_TRY(cuStreamSynchronize, batch->queue->stream);
            cuda_leave();
        }
        end(batch);
        pthread_mutex_unlock(&cuda_mutex);
    }
    return error;
}

/* After an error the caller may free the buffers, so the copies that have started are waited for. */
static int leave(struct gpu_batch *batch, int error)
{
    if (error && batch->queue) {
        (void)CUDA_TRY(cuStreamSynchronize, batch->queue->stream);
        end(batch);
    }
    cuda_leave();
    pthread_mutex_unlock(&cuda_mutex);
    return error;
}

static struct cuda_rows_side side_of(struct gpu_span span)
{
    struct cuda_rows_side side = {.memory_type = span.place ? CUDA_MEMORY_DEVICE : CUDA_MEMORY_HOST,
                                  .pitch = (size_t)span.pitch};
    if (span.place)
        side.device = (uintptr_t)span.address;
    else
        side.host = span.address;
    return side;
}

static int try_rows(const struct gpu_queue *queue, struct gpu_span to, struct gpu_span from, int64_t width,
                    int64_t rows)
{
    struct cuda_rows copy = {side_of(from), side_of(to), (size_t)width, (size_t)rows};
    return CUDA_TRY(cuMemcpy2DAsync, &copy, queue->stream);
}

/* Within a device the driver may refuse a pitch that it has not chosen itself. To and from the host it takes any. */
static int bounce_rows(const struct gpu_queue *queue, struct gpu_span to, struct gpu_span from, int64_t width,
                       int64_t rows)
{
    void *room = malloc(memory_size(width * rows));
    if (!room)
        return CUDA_INVALID_VALUE;
    struct gpu_span host = {NULL, room, width};
    int result = try_rows(queue, host, from, width, rows);
    if (result == CUDA_OK)
        result = CUDA_TRY(cuStreamSynchronize, queue->stream);
    if (result == CUDA_OK)
        result = try_rows(queue, to, host, width, rows);
    int waited = CUDA_TRY(cuStreamSynchronize, queue->stream);
    free(room);
    return result == CUDA_OK ? waited : result;
}

static int enqueue(const struct gpu_queue *queue, struct gpu_span to, struct gpu_span from, int64_t width, int64_t rows)
{
    if (to.pitch == width && from.pitch == width) {
        width *= rows;
        rows = 1;
    }
    if (rows > 1 && min64(to.pitch, from.pitch) >= width && max64(to.pitch, from.pitch) <= queue->context->max_pitch) {
        int result = try_rows(queue, to, from, width, rows);
        if (result == CUDA_INVALID_VALUE && to.place && from.place)
            result = bounce_rows(queue, to, from, width, rows);
        if (result != CUDA_INVALID_VALUE && result != CUDA_MISSING)
            return cuda_check(result, "cuMemcpy2DAsync");
    }
    int error = MPI_SUCCESS;
    for (int64_t row = 0; row < rows && !error; row++)
        error = CUDA_CALL(cuMemcpyAsync, (uintptr_t)displace(to.address, row * to.pitch),
                          (uintptr_t)displace(from.address, row * from.pitch), (size_t)width, queue->stream);
    return error;
}

int gpu_start_rows(struct gpu_batch *batch, struct gpu_span to, struct gpu_span from, int64_t width, int64_t rows)
{
    if (width <= 0 || rows <= 0)
        return MPI_SUCCESS;
    enum gpu_direction direction = !to.place ? GPU_TO_HOST : !from.place ? GPU_FROM_HOST : GPU_BETWEEN_DEVICES;
    struct gpu_queue *queue = batch->queue;
    if (!queue)
        queue = &cuda_context_of(to.place ? to.place : from.place)->queues[direction];
    int error = enter(batch, queue->context);
    if (error)
        return error;
    if (!queue->stream) {
        void *stream = NULL;
        if ((error = CUDA_CALL(cuStreamCreate, &stream, CUDA_STREAM_NON_BLOCKING)))
            return leave(batch, error);
        queue->stream = stream;
    }
    if (!batch->queue) {
        *batch = (struct gpu_batch){.queue = queue, .epoch = queue->context->epoch};
        unfinished++;
    }
    drop_event(batch);
    error = enqueue(queue, to, from, width, rows);
    if (!error)
        __atomic_fetch_add(direction == GPU_BETWEEN_DEVICES ? &activity.gpu_bytes_direct : &activity.gpu_bytes_staged,
                           width * rows, __ATOMIC_RELAXED);
    return leave(batch, error);
}

static int record(struct gpu_batch *batch)
{
    struct cuda_context *context = batch->queue->context;
    void *event = context->spare_count ? context->spare_events[--context->spare_count] : NULL;
    int error = event ? MPI_SUCCESS : CUDA_CALL(cuEventCreate, &event, CUDA_EVENT_DISABLE_TIMING);
    if (error)
        return error;
    batch->event = event;
    return CUDA_CALL(cuEventRecord, event, batch->queue->stream);
}

int gpu_test(struct gpu_batch *batch, bool *finished)
{
    *finished = true;
    if (!batch->queue)
        return MPI_SUCCESS;
    int error = enter(batch, batch->queue->context);
    if (error)
        return error;
    if (!batch->event && (error = record(batch)))
        return leave(batch, error);
    int result = CUDA_TRY(cuEventQuery, batch->event);
    if (result == CUDA_OK)
        end(batch);
    *finished = result != CUDA_NOT_READY;
    return leave(batch, *finished ? cuda_check(result, "cuEventQuery") : MPI_SUCCESS);
}

int gpu_wait(struct gpu_batch *batch)
{
    if (!batch->queue)
        return MPI_SUCCESS;
    int error = enter(batch, batch->queue->context);
    if (error)
        return error;
    void *stream = batch->queue->stream;
    pthread_mutex_unlock(&cuda_mutex);
    error = CUDA_CALL(cuStreamSynchronize, stream);
    pthread_mutex_lock(&cuda_mutex);
    if (!error)
        end(batch);
    return leave(batch, error);
}

int gpu_copy(struct gpu_place *to_place, void *to, struct gpu_place *from_place, const void *from, int64_t bytes)
{
    if (!to_place && !from_place) {
        if (bytes > 0)
            memcpy(to, from, (size_t)bytes);
        return MPI_SUCCESS;
    }
    struct gpu_batch batch = {0};
    int error = gpu_start(&batch, to_place, to, from_place, from, bytes);
    return error ? error : gpu_wait(&batch);
}
