/* Numbers call sites. A return address that has been seen costs one look into a hash table. If it lies in one of MPI's
 * own wrappers, its entry says where on the stack the next one is, so that the stack is unwound only once for each
 * site. That needs frames of a fixed size: wrappers have no alloca and no arrays of variable length. */
#include "base/call_site.h"
#include "base/memory.h"

#include <limits.h>
#include <link.h>
#include <unistd.h>
#include <unwind.h>

struct frame {
    uintptr_t address;  /* to return to */
    const void *callee; /* the frame below, or the place in the entry point, or for a site the function's name */
    struct frame *next; /* in the hash table */
    site_id site;       /* NO_SITE in a wrapper */
    size_t distance;    /* in words, from the origin's stack to the next return address; 0 if unknown */
};

static struct frame **table;
static size_t table_size, frame_count;
static struct call_site *sites;
static site_id site_count;

static struct frame **bucket(uintptr_t address, const void *callee)
{
    uint64_t hash = (uint64_t)(address + 31 * (uintptr_t)callee) * 0x9e3779b97f4a7c15U;
    return &table[(hash >> 32) & (table_size - 1)];
}

static inline struct frame *find(uintptr_t address, const void *callee)
{
    struct frame *frame = table ? *bucket(address, callee) : NULL;
    while (frame && (frame->address != address || frame->callee != callee))
        frame = frame->next;
    return frame;
}

static void insert(struct frame *frame)
{
    struct frame **head = bucket(frame->address, frame->callee);
    frame->next = *head;
    *head = frame;
}

static COLD struct frame *add(uintptr_t address, const void *callee, site_id site)
{
    if (frame_count++ == table_size / 2) {
        struct frame **old = table;
        size_t old_size = table_size;
        table_size = old ? 2 * old_size : 256;
        table = allocate_zeroed(table_size, sizeof(struct frame *));
        for (size_t i = 0; old && i < old_size; i++) {
            for (struct frame *frame = old[i], *next; frame; frame = next) {
                next = frame->next;
                insert(frame);
            }
        }
        free(old);
    }
    struct frame *frame =
        duplicate(&(struct frame){.address = address, .callee = callee, .site = site}, 1, sizeof *frame);
    insert(frame);
    return frame;
}

/* Unlike dladdr, this does not wait for a thread that is in a constructor, which may be waiting for MPI. */
static COLD int locate(struct dl_phdr_info *object, size_t size UNUSED, void *argument)
{
    static char program[PATH_MAX];
    struct call_site *site = argument;
    for (const ElfW(Phdr) *segment = object->dlpi_phdr; segment < object->dlpi_phdr + object->dlpi_phnum; segment++) {
        if (segment->p_type != PT_LOAD || site->offset - object->dlpi_addr - segment->p_vaddr >= segment->p_memsz)
            continue;
        site->offset -= object->dlpi_addr;
        if (*object->dlpi_name)
            site->file = object->dlpi_name;
        else if (*program || readlink("/proc/self/exe", program, sizeof program - 1) > 0)
            site->file = program;
        return 1;
    }
    return 0;
}

static COLD struct frame *learn(const char *call, uintptr_t address, const void *callee)
{
    struct frame *frame = find(address, callee);
    if (frame)
        return frame;
    struct call_site site = {call, "", address - 1};
    dl_iterate_phdr(locate, &site);
    if (call_site_is_in_mpi(address - 1, site.file))
        return add(address, callee, NO_SITE);
    if (!(frame = find(address, call))) {
        if (!(site_count & (site_count - 1)))
            sites = reallocate(sites, 2 * (size_t)site_count + 1, sizeof *sites);
        site.file = duplicate_text(site.file);
        sites[site_count++] = site;
        frame = add(address, call, site_count);
    }
    return add(address, callee, frame->site);
}

struct ascent {
    const char *call;
    const struct call_origin *origin;
    struct frame *frame; /* null below the entry point's caller */
};

__attribute__((no_sanitize("address"))) static uintptr_t stack_word(const struct call_origin *origin, size_t distance)
{
    return ((const uintptr_t *)origin->stack)[distance];
}

static COLD _Unwind_Reason_Code climb(struct _Unwind_Context *context, void *argument)
{
    struct ascent *state = argument;
    const struct call_origin *origin = state->origin;
    uintptr_t address = _Unwind_GetIP(context);
    if (!state->frame && origin->stack && address / 2 != (uintptr_t)origin->return_address / 2) /* Thumb's bit */
        return _URC_NO_REASON;
    if (state->frame && origin->stack) {
        size_t distance = (_Unwind_GetCFA(context) - (uintptr_t)origin->stack) / sizeof address - 1;
        while (distance && stack_word(origin, distance) != address)
            distance--;
        state->frame->distance = distance;
    }
    state->frame = learn(state->call, address,
                         state->frame          ? state->frame
                         : origin->entry_point ? origin->entry_point
                                               : state->call);
    return state->frame->site ? _URC_END_OF_STACK : _URC_NO_REASON;
}

static COLD site_id unwind(const char *call, const struct call_origin *origin)
{
    struct frame *first = origin->stack ? learn(call, (uintptr_t)origin->return_address, origin->entry_point) : NULL;
    if (first && first->site)
        return first->site;
    struct ascent state = {call, origin, NULL};
    _Unwind_Backtrace(climb, &state);
    return state.frame ? state.frame->site : NO_SITE;
}

site_id call_site_number(const char *call, const struct call_origin *origin)
{
    const struct frame *frame = find((uintptr_t)origin->return_address, origin->entry_point);
    while (frame && !frame->site)
        frame = frame->distance ? find(stack_word(origin, frame->distance), frame) : NULL;
    return frame ? frame->site : unwind(call, origin);
}

bool call_site_is_wrapped(const struct call_origin *origin)
{
    const struct frame *frame = find((uintptr_t)origin->return_address, origin->entry_point);
    return frame && !frame->site;
}

struct call_site call_site_named(site_id site)
{
    return site == NO_SITE ? (struct call_site){UNKNOWN_CALL, "", 0} : sites[site - 1];
}

site_id call_site_count(void)
{
    return site_count;
}
