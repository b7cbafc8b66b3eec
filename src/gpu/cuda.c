/* The driver's functions and contexts, and the place of an address. The program loads and initializes the driver. */
#include "gpu/cuda.h"

#include "base/memory.h"
#include "object/error.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdatomic.h>

struct cuda_functions cuda;
pthread_mutex_t cuda_mutex = PTHREAD_MUTEX_INITIALIZER;

static atomic_bool has_driver;
static struct cuda_context *contexts;

bool gpu_has_driver(void)
{
    return atomic_load_explicit(&has_driver, memory_order_acquire); /* pairs with cuda_adopt(), which has set `cuda` */
}

static COLD int explain(int result, const char *call)
{
    if (result == CUDA_MISSING)
        return fail(MPI_ERR_OTHER, "the CUDA driver has no function %s: install a newer driver", call);
    const char *name = NULL;
    (void)CUDA_TRY(cuGetErrorName, result, &name);
    return fail(MPI_ERR_OTHER, "the CUDA driver's %s has failed with error %d (%s)", call, result,
                name ? name : "no name");
}

int cuda_check(int result, const char *call)
{
    return result == CUDA_OK ? MPI_SUCCESS : explain(result, call);
}

/* Begins a new epoch, and destroys nothing. */
static void forget_context(struct cuda_context *context)
{
    context->epoch++;
    context->witness = NULL;
    context->has_tried_witness = false;
    for (int direction = 0; direction < GPU_DIRECTIONS; direction++)
        context->queues[direction] = (struct gpu_queue){.context = context};
    free(context->spare_events);
    context->spare_events = NULL;
    context->spare_count = 0;
}

/* Nothing of the driver's is inherited. A fork does not wait for the mutex, whose holder may be inside the driver. */
static void in_child(void)
{
    for (struct cuda_context *context = contexts; context; context = context->next) {
        context->spare_events = NULL; /* which that thread may have been moving */
        forget_context(context);
        context->retains = 0;
    }
    cuda_forget_pool();
    cuda_forget_tickets();
    cuda_forget_copies();
    pthread_mutex_init(&cuda_mutex, NULL);
}

void cuda_adopt(const char *library)
{
    void *handle = dlopen(library, RTLD_LAZY | RTLD_NOLOAD); /* kept, so that the driver stays loaded */
    if (!handle)
        return;
#define FIND(name, suffix, ...) .name = (int (*)(__VA_ARGS__))dlsym(handle, #name suffix),
    struct cuda_functions found = {CUDA_FUNCTIONS(FIND)};
    (void)dlerror();
    unsigned type;
    if (!found.cuPointerGetAttributes ||
        found.cuPointerGetAttributes(1, (int[]){CUDA_POINTER_MEMORY_TYPE}, (void *[]){&type}, (uintptr_t)&type) ==
            CUDA_STUB_LIBRARY) {
        dlclose(handle);
        return;
    }
    pthread_mutex_lock(&cuda_mutex);
    bool is_first = !has_driver;
    if (is_first) {
        cuda = found;
        atomic_store_explicit(&has_driver, true, memory_order_release);
    }
    pthread_mutex_unlock(&cuda_mutex);
    if (is_first)
        pthread_atfork(NULL, NULL, in_child);
}

static _Thread_local struct {
    int depth, capture_mode;
} entered;

/* Unless this thread's mode is relaxed, a query or wait would spoil a graph that any thread is capturing. */
static int make_current(void *context)
{
    int result = CUDA_TRY(cuCtxPushCurrent, context);
    if (result == CUDA_OK && entered.depth++ == 0) {
        entered.capture_mode = CUDA_CAPTURE_RELAXED;
        (void)CUDA_TRY(cuThreadExchangeStreamCaptureMode, &entered.capture_mode);
    }
    return result;
}

void cuda_leave(void)
{
    if (--entered.depth == 0)
        (void)CUDA_TRY(cuThreadExchangeStreamCaptureMode, &entered.capture_mode);
    (void)CUDA_TRY(cuCtxPopCurrent, &(void *){NULL});
}

static int device_handle(int ordinal)
{
    int device;
    return CUDA_TRY(cuDeviceGet, &device, ordinal) == CUDA_OK ? device : ordinal;
}

static struct cuda_context *context_with(void *handle, int device)
{
    struct cuda_context *context = contexts;
    while (context && (context->handle != handle || context->place.device != device))
        context = context->next;
    if (context)
        return context;
    context = allocate(1, sizeof *context);
    *context = (struct cuda_context){
        .place = {.device = device, .index = contexts ? contexts->place.index + 1 : 0},
        .next = contexts,
        .handle = handle,
    };
    forget_context(context);
    if (CUDA_TRY(cuDeviceGetAttribute, &context->max_pitch, CUDA_DEVICE_MAX_PITCH, device_handle(device)) != CUDA_OK)
        context->max_pitch = INT_MAX;
    return contexts = context;
}

/* For pool and VMM memory, which has no context. */
static int primary_context(int device, struct cuda_context **found)
{
    for (*found = contexts; *found; *found = (*found)->next)
        if ((*found)->retains && (*found)->place.device == device)
            return MPI_SUCCESS;
    void *handle = NULL;
    int error = CUDA_CALL(cuDevicePrimaryCtxRetain, &handle, device_handle(device));
    if (!error) {
        *found = context_with(handle, device);
        (*found)->retains++;
    }
    return error;
}

/* A program's cudaMemcpy or cudaMemset may return before the bytes are on the device, and no stream of ours waits for
 * them. Setting this attribute does, and makes later ones synchronous. VMM memory refuses it. */
static void await_synchronous_copies(void *context, uintptr_t address)
{
    unsigned is_set = 0;
    (void)cuda.cuPointerGetAttributes(1, (int[]){CUDA_POINTER_SYNC_MEMOPS}, (void *[]){&is_set}, address);
    if (is_set || make_current(context) != CUDA_OK)
        return;
    (void)CUDA_TRY(cuPointerSetAttribute, &(unsigned){1}, CUDA_POINTER_SYNC_MEMOPS, address);
    cuda_leave();
}

int cuda_locate(const void *address, struct gpu_place **place)
{
    void *handle = NULL;
    unsigned type = 0, is_managed = 0;
    int device = 0;
    int attributes[] = {CUDA_POINTER_CONTEXT, CUDA_POINTER_MEMORY_TYPE, CUDA_POINTER_IS_MANAGED,
                        CUDA_POINTER_DEVICE_ORDINAL};
    int result = cuda.cuPointerGetAttributes(COUNT_OF(attributes), attributes,
                                             (void *[]){&handle, &type, &is_managed, &device}, (uintptr_t)address);
    if (result == CUDA_NOT_INITIALIZED || result == CUDA_DEINITIALIZED || result == CUDA_NO_DEVICE ||
        result == CUDA_INVALID_CONTEXT) /* There is no device memory, or this is none. */
        return MPI_SUCCESS;
    if (result != CUDA_OK)
        return explain(result, "cuPointerGetAttributes");
    if (type != CUDA_MEMORY_DEVICE && !is_managed)
        return MPI_SUCCESS;

    device = device < 0 ? 0 : device; /* managed memory need not belong to a device */
    pthread_mutex_lock(&cuda_mutex);
    struct cuda_context *context = handle ? context_with(handle, device) : NULL;
    int error = context ? MPI_SUCCESS : primary_context(device, &context);
    handle = error ? NULL : context->handle;
    pthread_mutex_unlock(&cuda_mutex);
    if (error)
        return error;
    await_synchronous_copies(handle, (uintptr_t)address);
    *place = &context->place;
    return MPI_SUCCESS;
}

/* The id is zero if the address is in no allocation. Ids are never used again. */
static int allocation_id(const void *address, unsigned long long *id)
{
    *id = 0;
    return cuda.cuPointerGetAttributes(1, (int[]){CUDA_POINTER_BUFFER_ID}, (void *[]){id}, (uintptr_t)address);
}

static bool means_no_context(int result)
{
    return result == CUDA_CONTEXT_IS_DESTROYED || result == CUDA_INVALID_CONTEXT;
}

bool cuda_lasts(struct cuda_context *context, uint64_t epoch)
{
    if (context->witness) {
        unsigned long long id;
        int result = allocation_id(context->witness, &id);
        /* Any other error says nothing, and copies may still be in flight. */
        if (result == CUDA_OK ? id != context->witness_id : means_no_context(result) || result == CUDA_INVALID_VALUE)
            forget_context(context);
    }
    return context->epoch == epoch;
}

/* The context is current. Fails only if it turns out to be inactive. */
static int make_witness(struct cuda_context *context)
{
    void *witness = NULL;
    int result = CUDA_TRY(cuMemHostAlloc, &witness, 1, 0);
    if (means_no_context(result))
        return result;
    context->has_tried_witness = true;
    if (result == CUDA_OK && allocation_id(witness, &context->witness_id) == CUDA_OK && context->witness_id)
        context->witness = witness;
    else if (result == CUDA_OK)
        (void)CUDA_TRY(cuMemFreeHost, witness);
    return CUDA_OK;
}

static int push(struct cuda_context *context, const char **call)
{
    if (!context->witness) {
        unsigned long long id = 0;
        *call = "cuCtxGetId";
        int result = CUDA_TRY(cuCtxGetId, context->handle, &id);
        if (result != CUDA_OK && result != CUDA_MISSING) /* as before CUDA 12 */
            return result;
        if (id != context->id)
            forget_context(context);
        context->id = id;
    }
    *call = "cuCtxPushCurrent";
    int result = make_current(context->handle);
    if (result != CUDA_OK || context->has_tried_witness)
        return result;
    *call = "cuMemHostAlloc";
    if ((result = make_witness(context)) != CUDA_OK)
        cuda_leave();
    return result;
}

int cuda_enter(struct cuda_context *context, const char **call)
{
    (void)cuda_lasts(context, context->epoch);
    int result = push(context, call);
    if (!context->retains || !means_no_context(result))
        return result;
    /* Pool and VMM memory outlives a reset of the primary context, which stays inactive until it is retained again. */
    *call = "cuDevicePrimaryCtxRetain";
    result = cuda.cuDevicePrimaryCtxRetain(&context->handle, device_handle(context->place.device));
    if (result != CUDA_OK)
        return result;
    context->retains++;
    return push(context, call);
}

bool cuda_reenter(struct cuda_context *context, uint64_t epoch)
{
    if (!cuda_lasts(context, epoch) || push(context, &(const char *){NULL}) != CUDA_OK)
        return false;
    if (context->epoch != epoch)
        cuda_leave();
    return context->epoch == epoch;
}

static void stop_context(struct cuda_context *context)
{
    bool has_streams = false;
    for (int direction = 0; direction < GPU_DIRECTIONS; direction++)
        has_streams |= context->queues[direction].stream != NULL;
    if ((has_streams || context->witness) && cuda_reenter(context, context->epoch)) {
        for (size_t i = 0; i < context->spare_count; i++)
            (void)CUDA_TRY(cuEventDestroy, context->spare_events[i]);
        for (int direction = 0; direction < GPU_DIRECTIONS; direction++)
            if (context->queues[direction].stream)
                (void)CUDA_TRY(cuStreamDestroy, context->queues[direction].stream);
        if (context->witness)
            (void)CUDA_TRY(cuMemFreeHost, context->witness);
        cuda_leave();
    }
    forget_context(context);
    for (; context->retains > 0; context->retains--)
        (void)CUDA_TRY(cuDevicePrimaryCtxRelease, device_handle(context->place.device));
}

/* Errors are ignored: the program may have destroyed its contexts, and at exit the driver may have gone first. */
void gpu_stop(void)
{
    if (!gpu_has_driver())
        return;
    pthread_mutex_lock(&cuda_mutex);
    if (!gpu_is_copying()) { /* as for a request that the program has left unfinished */
        cuda_stop_imports();
        cuda_stop_pool();
        for (struct cuda_context *context = contexts; context; context = context->next)
            stop_context(context);
    }
    pthread_mutex_unlock(&cuda_mutex);
}
