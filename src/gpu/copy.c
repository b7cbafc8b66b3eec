/* Copies. A batch is a stretch of one stream, and an event that is recorded at its first test marks its end. */
#include "gpu/cuda.h"

#include "base/activity.h"
#include "base/memory.h"
#include "object/error.h"

#include <sched.h>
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
    int result =
        !batch->queue || cuda_lasts(context, batch->epoch) ? cuda_enter(context, &call) : CUDA_CONTEXT_IS_DESTROYED;
    int error = call ? cuda_check(result, call) : MPI_SUCCESS;
    if (!error && batch->queue && batch->epoch != context->epoch) {
        if (result == CUDA_OK)
            cuda_leave();
        error = fail(MPI_ERR_OTHER, "the CUDA context of device %d was reset while MPI was copying a buffer in it",
                     context->place.device);
    }
    if (error) {
        if (batch->queue && batch->epoch == context->epoch && result != CUDA_CONTEXT_IS_DESTROYED &&
            result != CUDA_INVALID_CONTEXT)
            (void)CUDA_TRY(cuStreamSynchronize, batch->queue->stream);
        end(batch);
        pthread_mutex_unlock(&cuda_mutex);
    }
    return error;
}

/* Marks the batch's end. Returns the driver's result, and the name of its call. */
static int record(struct gpu_batch *batch, const char **call)
{
    struct cuda_context *context = batch->queue->context;
    void *event = context->spare_count ? context->spare_events[--context->spare_count] : NULL;
    *call = "cuEventCreate";
    int result = event ? CUDA_OK : CUDA_TRY(cuEventCreate, &event, CUDA_EVENT_DISABLE_TIMING);
    if (result != CUDA_OK)
        return result;
    batch->event = event;
    *call = "cuEventRecord";
    return CUDA_TRY(cuEventRecord, event, batch->queue->stream);
}

/* A wait that fails has not waited, and a copy that is left would write into a piece that another message has by then.
 */
static COLD void drain(struct gpu_batch *batch)
{
    if (CUDA_TRY(cuStreamSynchronize, batch->queue->stream) == CUDA_OK)
        return;
    drop_event(batch);
    if (record(batch, &(const char *){NULL}) == CUDA_OK)
        while (CUDA_TRY(cuEventQuery, batch->event) == CUDA_NOT_READY)
            sched_yield();
}

/* After an error the caller may free the buffers, so the copies that have started are waited for. */
static int leave(struct gpu_batch *batch, int error)
{
    if (error && batch->queue) {
        drain(batch);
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

/* Returns the driver's result, and the name of its call. */
static int enqueue(const struct gpu_queue *queue, struct gpu_span to, struct gpu_span from, int64_t width, int64_t rows,
                   const char **call)
{
    if (to.pitch == width && from.pitch == width) {
        width *= rows;
        rows = 1;
    }
    if (rows > 1 && cuda.cuMemcpy2DAsync && min64(to.pitch, from.pitch) >= width &&
        max64(to.pitch, from.pitch) <= queue->context->max_pitch) {
        struct cuda_rows copy = {side_of(from), side_of(to), (size_t)width, (size_t)rows};
        *call = "cuMemcpy2DAsync";
        return cuda.cuMemcpy2DAsync(&copy, queue->stream);
    }
    *call = "cuMemcpyAsync";
    int result = CUDA_OK;
    for (int64_t row = 0; row < rows && result == CUDA_OK; row++)
        result = CUDA_TRY(cuMemcpyAsync, (uintptr_t)displace(to.address, row * to.pitch),
                          (uintptr_t)displace(from.address, row * from.pitch), (size_t)width, queue->stream);
    return result;
}

static int open_and_enqueue(struct gpu_queue *queue, struct gpu_span to, struct gpu_span from, int64_t width,
                            int64_t rows, const char **call)
{
    if (!queue->stream) {
        void *stream = NULL;
        *call = "cuStreamCreate";
        int result = CUDA_TRY(cuStreamCreate, &stream, CUDA_STREAM_NON_BLOCKING);
        if (result != CUDA_OK)
            return result;
        queue->stream = stream;
    }
    return enqueue(queue, to, from, width, rows, call);
}

enum { REFUSED = -1 };

/* Returns REFUSED if the driver will not copy this from device to device, as for a pitch that it has not chosen. */
static int start_directly(struct gpu_batch *batch, struct gpu_span to, struct gpu_span from, int64_t width,
                          int64_t rows)
{
    enum gpu_direction direction = !to.place ? GPU_TO_HOST : !from.place ? GPU_FROM_HOST : GPU_BETWEEN_DEVICES;
    struct gpu_queue *queue = batch->queue;
    if (!queue)
        queue = &cuda_context_of(to.place ? to.place : from.place)->queues[direction];
    int error = enter(batch, queue->context);
    if (error)
        return error;
    const char *call = NULL;
    int result = open_and_enqueue(queue, to, from, width, rows, &call);
    if (!queue->stream)
        return leave(batch, cuda_check(result, call));
    if (!batch->queue) {
        *batch = (struct gpu_batch){.queue = queue, .epoch = queue->context->epoch};
        unfinished++;
    }
    if (result == CUDA_INVALID_VALUE && direction == GPU_BETWEEN_DEVICES)
        return leave(batch, REFUSED);
    if (result != CUDA_OK)
        return leave(batch, cuda_check(result, call));
    drop_event(batch); /* which marks an earlier end */
    __atomic_fetch_add(direction == GPU_BETWEEN_DEVICES ? &activity.gpu_bytes_direct : &activity.gpu_bytes_staged,
                       width * rows, __ATOMIC_RELAXED);
    return leave(batch, MPI_SUCCESS);
}

static int copy_directly(struct gpu_span to, struct gpu_span from, int64_t width, int64_t rows)
{
    struct gpu_batch batch = {0};
    int error = start_directly(&batch, to, from, width, rows);
    return error ? error : gpu_wait(&batch);
}

static struct gpu_span part_of(struct gpu_span span, int64_t row, int64_t column)
{
    return (struct gpu_span){span.place, displace(span.address, row * span.pitch + column), span.pitch};
}

static int copy_through_host(struct gpu_span to, struct gpu_span from, int64_t width, int64_t rows)
{
    void *piece = gpu_take_piece(to.place), *room = piece ? piece : allocate(GPU_PIECE_BYTES, 1);
    int64_t most_columns = min64(width, GPU_PIECE_BYTES), most_rows = GPU_PIECE_BYTES / most_columns;
    int error = MPI_SUCCESS;
    for (int64_t row = 0; !error && row < rows; row += most_rows) {
        for (int64_t column = 0; !error && column < width; column += most_columns) {
            int64_t columns = min64(width - column, most_columns), height = min64(rows - row, most_rows);
            struct gpu_span host = {NULL, room, columns};
            error = copy_directly(host, part_of(from, row, column), columns, height);
            if (!error)
                error = copy_directly(part_of(to, row, column), host, columns, height);
        }
    }
    if (piece)
        gpu_return_piece(piece);
    else
        free(room);
    return error;
}

/* Pool and VMM memory has none, and other devices reach it only if the program has let them. */
static bool has_context(struct gpu_span span)
{
    void *handle = NULL;
    (void)cuda.cuPointerGetAttributes(1, (int[]){CUDA_POINTER_CONTEXT}, (void *[]){&handle}, (uintptr_t)span.address);
    return handle != NULL;
}

int gpu_start_rows(struct gpu_batch *batch, struct gpu_span to, struct gpu_span from, int64_t width, int64_t rows)
{
    if (width <= 0 || rows <= 0 || (to.address == from.address && (rows == 1 || to.pitch == from.pitch)))
        return MPI_SUCCESS;
    bool is_out_of_reach =
        to.place && from.place && to.place->device != from.place->device && !(has_context(to) && has_context(from));
    int error = is_out_of_reach ? gpu_wait(batch) : start_directly(batch, to, from, width, rows);
    return error == REFUSED || (is_out_of_reach && !error) ? copy_through_host(to, from, width, rows) : error;
}

int gpu_test(struct gpu_batch *batch, bool *finished)
{
    *finished = true;
    if (!batch->queue)
        return MPI_SUCCESS;
    int error = enter(batch, batch->queue->context);
    if (error)
        return error;
    const char *call = NULL;
    int result = batch->event ? CUDA_OK : record(batch, &call);
    if (result != CUDA_OK)
        return leave(batch, cuda_check(result, call));
    result = CUDA_TRY(cuEventQuery, batch->event);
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
