/* Buffers and windows that reach beyond their memory. The library does not know the program's variables, but it knows
 * some places where one must end: with a mapping, a block from MPI_Alloc_mem, or a function's part of the stack. */
#include "check/bounds.h"

#include "check/handles.h"
#include "datatype/device.h"
#include "job/finding.h"
#include "observe/arguments.h"
#include "window/window.h"

#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>
#include <unwind.h>

enum {
    SPLIT_ARGUMENT = 16,   /* so many bytes of a struct can be passed in registers, and stored below the rest */
    KNOWN_STACK = 8 << 20, /* without ulimit -s, glibc counts all that is free below the stack, where the heap grows */
};

struct addresses {
    uintptr_t start, end;
};

static struct addresses thread_stack(void)
{
    static _Thread_local struct addresses stack;
    pthread_attr_t attributes;
    void *start;
    size_t size;
    if (stack.end)
        return stack;
    stack = (struct addresses){1, 1};
    if (pthread_getattr_np(pthread_self(), &attributes) == 0) {
        if (pthread_attr_getstack(&attributes, &start, &size) == 0)
            stack = (struct addresses){(uintptr_t)start + (size > KNOWN_STACK ? size - KNOWN_STACK : 0),
                                       (uintptr_t)start + size};
        pthread_attr_destroy(&attributes);
    }
    return stack;
}

static bool is_in(struct addresses span, uintptr_t address)
{
    return address - span.start < span.end - span.start;
}

/* The first frame whose stack pointer is above an address, or that a call returns to. */
struct frame_search {
    uintptr_t above, return_address, found;
};

static _Unwind_Reason_Code examine_frame(struct _Unwind_Context *context, void *argument)
{
    struct frame_search *search = argument;
    uintptr_t stack_pointer = _Unwind_GetCFA(context);
    if (stack_pointer <= search->above && _Unwind_GetIP(context) / 2 != search->return_address / 2) /* Thumb's bit */
        return _URC_NO_REASON;
    search->found = stack_pointer;
    return _URC_END_OF_STACK;
}

/* 0 if there is none on this thread's own stack. */
static uintptr_t find_frame(uintptr_t above, const void *return_address)
{
    struct frame_search search = {above, (uintptr_t)return_address, 0};
    _Unwind_Backtrace(examine_frame, &search);
    return is_in(thread_stack(), search.found) ? search.found : 0;
}

static bool is_unmapped(uintptr_t address)
{
    unsigned char is_resident;
    return mincore((void *)(address & -(uintptr_t)getpagesize()), 1, &is_resident) != 0 && errno == ENOMEM;
}

/* What ends before these bytes do, or null. Only an array is certain to lie in one variable. */
static const char *overrun(struct addresses bytes, bool is_array, bool may_hold_frames)
{
    uintptr_t end = is_array ? leaks_memory_end(bytes.start) : 0, inner = bytes.start + SPLIT_ARGUMENT;
    if (end)
        return bytes.end > end ? "its block from MPI_Alloc_mem" : NULL;
    if (is_array && !may_hold_frames && inner < bytes.end && is_in(thread_stack(), bytes.start) &&
        (end = find_frame(inner, NULL)) && end < bytes.end)
        return "its function's part of the stack";
    /* If the first page is missing too, the crash that follows says as much. */
    bool has_more_pages = (bytes.start ^ (bytes.end - 1)) >= (uintptr_t)getpagesize();
    return (has_more_pages || may_hold_frames) && is_unmapped(bytes.end - 1) ? "the process's memory" : NULL;
}

static struct finding finding_in(struct call *call, enum finding_kind kind)
{
    return (struct finding){kind, {finding_call_of(call)}};
}

static void check_block(struct call *call, struct call_block block, bool is_written)
{
    const struct datatype *type = block.type;
    int64_t length;
    if (!block.count || !type->size || type->extent < 0 ||
        __builtin_mul_overflow(block.count - 1, type->extent, &length) ||
        __builtin_add_overflow(length, type->true_extent, &length) || length != (intptr_t)length)
        return;
    uintptr_t start = (uintptr_t)displace(block.base, type->true_lb);
    const char *limit = overrun((struct addresses){start, start + (uintptr_t)length}, !type->has_addresses, false);
    if (limit && !datatype_locate(&block.type, block.base, block.count) && !datatype_is_twin(block.type))
        finding_report(finding_in(call, FINDING_BUFFER),
                       "a %s buffer runs past the end of %s: its count and datatype make it %" PRId64 " bytes long",
                       is_written ? "receive" : "send", limit, length);
}

static void check_window(struct call *call, const struct win *win)
{
    uintptr_t base = (uintptr_t)win->base;
    if (win->flavor == MPI_WIN_FLAVOR_CREATE && win->host_size && is_in(thread_stack(), base) &&
        base < find_frame(UINTPTR_MAX, call->origin.return_address))
        finding_report(finding_in(call, FINDING_WINDOW),
                       "a window's memory is a local variable of a function that has returned");
    if (call->function->id == FUNCTION_Win_fence && win->has_fence_operations &&
        call_number(call, ARG_ASSERTION, 0) & MPI_MODE_NOPRECEDE)
        finding_report(finding_in(call, FINDING_WINDOW),
                       "a fence has MPI_MODE_NOPRECEDE, but completes one-sided operations of this rank");
}

/* Before the call, which may crash. */
static void before(struct call *call)
{
    struct call_buffer buffers[MOST_CALL_BUFFERS];
    int count = call_buffers(call, buffers);
    for (int i = 0; i < count; i++)
        for (int block = 0; block < buffers[i].blocks; block++)
            check_block(call, call_block(&buffers[i], block), buffers[i].is_written);
    int id = call->function->id;
    bool ends_epoch = id == FUNCTION_Win_fence || id == FUNCTION_Win_wait || id == FUNCTION_Win_free;
    const struct win *win = ends_epoch ? call_object(call, ARG_WIN) : NULL;
    if (win)
        check_window(call, win);
}

static void after(struct call *call)
{
    const struct win *win =
        call->function->id == FUNCTION_Win_create && !call->error ? call_object(call, ARG_NEW) : NULL;
    if (!win || !win->host_size)
        return;
    /* A library for threads may make a window of their stacks. */
    const char *limit =
        overrun((struct addresses){(uintptr_t)win->base, (uintptr_t)win->base + (uintptr_t)win->size}, true, true);
    if (limit)
        finding_report(finding_in(call, FINDING_WINDOW), "a window of %" PRId64 " bytes runs past the end of %s",
                       win->host_size, limit);
}

void bounds_start(void)
{
    static struct observer observer = {.before = before, .after = after};
    calls_observe(&observer);
}
