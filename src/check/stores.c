/* A target's stores into its window. They show as changes that the epoch's operations do not explain. */
#include "base/call.h"
#include "base/memory.h"
#include "base/process.h"
#include "check/accesses.h"

#include <inttypes.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

enum { MOST_SAMPLES = 1024, UNTORN_BYTES = 8 };

uint64_t watch_sum(const char *bytes, int64_t length)
{
    uint64_t sum = 0;
    for (int64_t at = 0; at < length; at += 8) {
        uint64_t word = 0;
        memcpy(&word, bytes + at, (size_t)min64(8, length - at));
        sum = mix64(sum + word + 1);
    }
    return sum;
}

/* By the kernel, since a window need not be readable where no operation goes. */
static bool read_window(const struct win *win, void *to, int64_t bytes)
{
    struct iovec local = {to, (size_t)bytes}, remote = {win->base, (size_t)bytes};
    return process_vm_readv(getpid(), &local, 1, &remote, 1, 0) == bytes;
}

void watch_open(struct store_watch *watch, const struct win *win, bool is_passive, uint32_t phase)
{
    struct call *call = call_current();
    watch->is_passive = is_passive;
    watch->phase = phase;
    watch->opening = finding_call_of(call);
    watch->samples.count = 0;
    watch->state = WATCH_NONE;
    watch->bytes = min64(win->host_size, is_passive ? PASSIVE_WATCH_BYTES : WATCH_BYTES);
    /* Valgrind would complain of bytes that the program has never set. */
    if (!watch->bytes || process_is_under_valgrind())
        return;
    watch->images = reallocate(watch->images, 2, (size_t)watch->bytes);
    if (read_window(win, watch->images, watch->bytes))
        watch->state = WATCH_OPEN;
}

void watch_close(struct store_watch *watch, const struct win *win)
{
    if (watch->state == WATCH_OPEN)
        watch->state = read_window(win, watch->images + watch->bytes, watch->bytes) ? WATCH_CLOSED : WATCH_NONE;
}

bool watch_take_sample(struct store_watch *watch, const struct win *win, struct access_record sample)
{
    if (watch->state == WATCH_NONE || sample.start < 0 || sample.end > watch->bytes)
        return true;
    if (watch->samples.count == MOST_SAMPLES)
        return false;
    const char *memory = watch->state == WATCH_OPEN ? win->base : watch->images + watch->bytes;
    if (!(sample.flags & ACCESS_HAS_SUM))
        sample.site = watch_sum(memory + sample.start, sample.end - sample.start);
    access_log_add(&watch->samples, &sample);
    return true;
}

/* For the only operation that writes its bytes. Under a lock it may also come before or after the watched epoch. */
static bool is_overwritten(const struct store_watch *watch, const struct access_record *access)
{
    bool was_seen_after = false;
    for (size_t i = 0; i < watch->samples.count; i++) {
        const struct access_record *sample = &watch->samples.items[i];
        if (sample->origin != access->origin || sample->first_tick != access->first_tick)
            continue;
        const char *image = watch->images + (sample->kind == ACCESS_AFTER ? watch->bytes : 0);
        if (sample->site != watch_sum(image + access->start, access->end - access->start))
            return true;
        was_seen_after |= sample->kind == ACCESS_AFTER;
    }
    return watch->is_passive && !was_seen_after;
}

static bool meets_store(const struct store_watch *watch, const struct access_record *access, const uint8_t *writers)
{
    bool writes = access->flags & ACCESS_WRITES, has_changed = false;
    if (access->flags & (ACCESS_HAS_HEARD | ACCESS_HAS_TOLD | ACCESS_IS_UNSURE | ACCESS_IS_EXCLUSIVE) ||
        access->first_phase > watch->phase || (watch->is_passive && access->first_phase < watch->phase))
        return false;
    for (int64_t at = max64(access->start, 0); at < min64(access->end, watch->bytes); at++) {
        if (writes && writers[at] > 1)
            return false;
        has_changed |= writers[at] == writes && watch->images[at] != watch->images[watch->bytes + at];
    }
    if (!writes) /* atomic reads are how a rank waits for another's store */
        return has_changed && !(watch->is_passive && access->unit);
    if (watch->is_passive && (!has_changed || access->end - access->start > UNTORN_BYTES))
        return false;
    return access->flags & ACCESS_IS_SAMPLED && access->start >= 0 && access->end <= watch->bytes &&
           is_overwritten(watch, access);
}

static void count_writers(const struct store_watch *watch, const struct access_log *log, uint8_t *writers)
{
    for (size_t i = 0; i < log->count; i++) {
        const struct access_record *access = &log->items[i];
        if (access->flags & ACCESS_WRITES && access->kind == ACCESS_OPERATION)
            for (int64_t at = max64(access->start, 0); at < min64(access->end, watch->bytes); at++)
                writers[at] += writers[at] < 2;
    }
}

void stores_report(const struct win *win, const struct target_accesses *accesses)
{
    const struct store_watch *watch = &accesses->watch;
    const struct access_log *log = watch->is_passive ? &accesses->passive : &accesses->active;
    if (watch->state != WATCH_CLOSED || accesses->has_gaps || !log->count)
        return;
    uint8_t *writers = allocate_zeroed((size_t)watch->bytes, 1);
    count_writers(watch, &accesses->active, writers);
    count_writers(watch, &accesses->passive, writers);
    for (const struct access_record *access = log->items; access < log->items + log->count; access++)
        if (access->origin != win->comm->rank && meets_store(watch, access, writers))
            /* Under locks, a load or a file may have told either rank that the other's access is over. */
            finding_report((struct finding){watch->is_passive ? NOTE_WINDOW : FINDING_WINDOW,
                                            {access_call(win, access), watch->opening}},
                           "rank %d has changed its window within bytes %" PRId64 " to %" PRId64
                           " in an epoch in which a one-sided operation accesses them",
                           window_peer(win, win->comm->rank), access->start, access->end - 1);
    free(writers);
}
