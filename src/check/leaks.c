/* Finds leaks: the objects to which the program still holds a handle whose origin is known. So the library's own are
 * none, and neither are the predefined ones. */
#include "check/handles.h"

#include "base/call.h"
#include "base/memory.h"
#include "file/file.h"
#include "message/inspect/inspect.h"
#include "message/p2p/receive.h"
#include "window/window.h"

#include <inttypes.h>
#include <pthread.h>
#include <search.h>
#include <stdio.h>

/* What the call at a site has leaked. MPI_Comm_idup makes two kinds. */
typedef int64_t tally[OBJECT_KINDS];

struct memory_block {
    uintptr_t start, end;
    site_id site;
};

static pthread_mutex_t blocks_mutex = PTHREAD_MUTEX_INITIALIZER;
static void *blocks;
static site_id latest_end;

/* Blocks that overlap are equal. */
static int compare_blocks(const void *one, const void *other)
{
    const struct memory_block *left = one, *right = other;
    return (left->start >= right->end) - (left->end <= right->start);
}

static struct memory_block *find_block(uintptr_t start, uintptr_t end)
{
    struct memory_block **node = tfind(&(struct memory_block){.start = start, .end = end}, &blocks, compare_blocks);
    return node ? *node : NULL;
}

static void remove_blocks(uintptr_t start, uintptr_t end)
{
    for (struct memory_block *block; (block = find_block(start, end)); free(block))
        tdelete(block, &blocks, compare_blocks);
}

void leaks_remove_memory(void *memory)
{
    pthread_mutex_lock(&blocks_mutex);
    remove_blocks((uintptr_t)memory, (uintptr_t)memory + 1);
    pthread_mutex_unlock(&blocks_mutex);
}

void leaks_add_memory(void *memory, int64_t size)
{
    struct memory_block block = {(uintptr_t)memory, (uintptr_t)memory + (uintptr_t)max64(size, 1), call_current_site()};
    pthread_mutex_lock(&blocks_mutex);
    remove_blocks(block.start, block.end); /* if the program has given former ones to free() */
    if (!tsearch(duplicate(&block, 1, sizeof block), &blocks, compare_blocks))
        die_of_memory("the origin of a block of memory");
    pthread_mutex_unlock(&blocks_mutex);
}

uintptr_t leaks_memory_end(uintptr_t address)
{
    pthread_mutex_lock(&blocks_mutex);
    const struct memory_block *block = find_block(address, address + 1);
    uintptr_t end = block ? block->end : 0;
    pthread_mutex_unlock(&blocks_mutex);
    return end;
}

static void report_block(void *block)
{
    finding_report((struct finding){FINDING_LEAK, {finding_call_at(((struct memory_block *)block)->site)}},
                   "memory was never given to MPI_Free_mem");
    free(block);
}

static bool ends_with(const struct object *object, const struct session *session)
{
    const struct comm *comm;
    switch (object->kind) {
    case OBJECT_GROUP:
        return ((const struct group *)object)->session == session;
    case OBJECT_COMM:
        comm = (const struct comm *)object;
        break;
    case OBJECT_WIN:
        comm = ((const struct win *)object)->comm;
        break;
    case OBJECT_FILE:
        comm = ((const struct file *)object)->comm;
        break;
    case OBJECT_MESSAGE:
        comm = ((const struct message *)object)->comm;
        break;
    case OBJECT_REQUEST:
        comm = ((const struct request *)object)->comm;
        break;
    default:
        return false;
    }
    return (comm ? comm->session : NULL) == session;
}

static void report_leak(struct finding finding, enum object_kind kind, int64_t count)
{
    static const char *const nouns[OBJECT_KINDS] = {
        [OBJECT_COMM] = "a communicator",
        [OBJECT_DATATYPE] = "a datatype",
        [OBJECT_ERRHANDLER] = "an error handler",
        [OBJECT_FILE] = "a file",
        [OBJECT_GROUP] = "a group",
        [OBJECT_INFO] = "an info object",
        [OBJECT_KEYVAL] = "an attribute key",
        [OBJECT_MESSAGE] = "a matched message",
        [OBJECT_OP] = "an op",
        [OBJECT_REQUEST] = "a persistent request",
        [OBJECT_WIN] = "a window",
    };
    char times[48] = "";
    if (count > 1)
        (void)snprintf(times, sizeof times, " (%" PRId64 " times)", count);
    finding_report(finding, "%s is leaked: it was never %s%s%s", nouns[kind],
                   kind == OBJECT_FILE      ? "closed"
                   : kind == OBJECT_MESSAGE ? "received"
                                            : "freed",
                   times, finding.calls[1].name ? ". Calls such as these have given out the same handle" : "");
}

static void examine(struct object *object, tally *tallies)
{
    const struct request *request = object->kind == OBJECT_REQUEST ? (struct request *)object : NULL;
    bool is_active = request && request->phase != REQUEST_INACTIVE;
    struct shared_origins *origins = origins_take(object);
    if (!origins)
        return;
    int64_t sum = 0;
    struct finding unsure = {.kind = FINDING_LEAK};
    for (int i = 0; i < origins->count; i++) {
        sum += origins->shares[i].count;
        if (i < FINDING_CALLS_MAX)
            unsure.calls[i] = finding_call_at(origins->shares[i].origin.site);
    }
    bool is_sure = sum == origins->held || origins->count == 1;
    if (!is_sure && is_active)
        finding_report(unsure, "a request from a call such as these is complete, but was never waited for");
    else if (!is_sure)
        report_leak(unsure, object->kind, origins->held);
    for (const struct origin_share *share = origins->shares; is_sure && share < origins->shares + origins->count;
         share++)
        if (is_active)
            leftover_report_request(request, share->origin.site);
        else
            tallies[share->origin.site][object->kind] += min64(share->count, origins->held);
    free(origins);
}

static void report_leaks(const struct session *session, bool is_last)
{
    site_id sites = call_site_count() + 1;
    tally *tallies = allocate_zeroed(sites, sizeof *tallies);
    for (size_t slot = FINISHED_SEND_SLOT; slot < object_table.size; slot++) {
        struct object *object = object_table.slots[slot];
        if (object && object->open_kind && (is_last || ends_with(object, session)))
            examine(object, tallies);
    }
    for (site_id site = 1; site < sites; site++)
        for (enum object_kind kind = OBJECT_COMM; kind < OBJECT_KINDS; kind++)
            if (tallies[site][kind])
                report_leak((struct finding){FINDING_LEAK, {finding_call_at(site)}}, kind, tallies[site][kind]);
    free(tallies);
}

void leaks_report(const struct session *session)
{
    latest_end = call_current_site();
    report_leaks(session, false);
}

void leaks_report_last(void)
{
    leftovers_report_messages(latest_end); /* Until now they might have been for a session yet to come. */
    report_leaks(NULL, true);
    tdestroy(blocks, report_block);
    blocks = NULL;
}
