/* The observers, and each thread's stack of calls. */
#include "base/call.h"

#include "base/lock.h"
#include "base/memory.h"
#include "base/quick_clock.h"

struct observer *call_observers;
static bool wants_times;
static struct call first;           /* MPI_Init needs one even if nothing observes, and leaves none on the heap. */
static struct call *spare = &first; /* linked by `outer` */
static _Thread_local struct call *current;

void calls_observe(struct observer *observer)
{
    struct observer **end = &call_observers;
    for (; *end; end = &(*end)->next)
        if (*end == observer)
            return;
    __atomic_store_n(end, observer, __ATOMIC_RELAXED);
    wants_times |= observer->wants_times;
    lock_divert_calls();
    if (current && current->function->flags & CALL_INITIALIZES && observer->before)
        observer->before(current);
}

struct call *call_current(void)
{
    return call_observers ? current : NULL;
}

site_id call_site(struct call *call)
{
    if (call->site == NO_SITE)
        call->site = call_site_number(call->name, &call->origin);
    return call->site;
}

site_id call_current_site(void)
{
    struct call *call = call_current();
    return call ? call_site(call) : NO_SITE;
}

struct call *call_push(const struct function *function, const char *name)
{
    struct call *call = spare ? spare : allocate_zeroed(1, sizeof *call);
    spare = call->outer;
    call->function = function;
    call->name = name;
    call->outer = current;
    call->error = 0;
    call->site = NO_SITE;
    return current = call;
}

void call_begin(struct call *call)
{
    if (wants_times || call->function->flags & CALL_INITIALIZES)
        call->began_at = quick_clock_nanoseconds();
    for (const struct observer *each = call_observers; each; each = each->next)
        if (each->before)
            each->before(call);
}

void call_begin_named(const char *name)
{
    static const struct function unknown;
    struct call *call = call_push(&unknown, name);
    call->origin = (struct call_origin){0};
    call->roles = 0;
    call_begin(call);
}

void call_finish(int error)
{
    struct call **innermost = &current;
    __asm__("" : "+r"(innermost)); /* or it is looked up twice */
    struct call *call = *innermost;
    if (!call) /* it began before the first observer did */
        return;
    call->error = error;
    if (wants_times)
        call->ended_at = quick_clock_nanoseconds();
    for (const struct observer *each = call_observers; each; each = each->next)
        if (each->after)
            each->after(call);
    *innermost = call->outer;
    call->outer = spare;
    spare = call;
}
