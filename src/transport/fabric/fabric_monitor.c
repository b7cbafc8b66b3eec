/* A userfaultfd reports each munmap, mremap, brk and madvise that takes pages from a watched mapping, and holds up the
 * caller until the report has been read. It is asked to catch writes to protected pages, of which there are none, so
 * it sees no fault, and any user may have one. What cannot be watched is not cached.
 *
 * The caller may hold the allocator's lock, and libfabric allocates under its own. So the thread that reads reports
 * only marks ranges, nobody allocates under `mutex`, and a second thread tells libfabric. */
#include "transport/fabric/fabric_monitor.h"

#include "base/compiler.h"
#include "base/process.h"
#include "base/text.h"
#include "transport/shm/heap.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

/* A process that is beyond the limit is exempt from it. */
bool pinned_memory_is_scarce(void)
{
    rlim_t limit = process_limit(RLIMIT_MEMLOCK).rlim_cur;
    rlim_t pinned = limit == RLIM_INFINITY ? 0 : (rlim_t)max64(process_status(0, "VmPin:"), 0) * 1024;
    return pinned > limit / 4 * 3 && pinned <= limit;
}

#if HAS_MONITOR
#include <rdma/fi_ext.h>

enum { RANGE_LIMIT = 1024 }; /* as many as libfabric caches by default */

static struct {
    struct fid_mem_monitor exported;
    pthread_mutex_t mutex, sweep_mutex;
    sem_t has_stale;
    pthread_t reader, sweeper;
    _Atomic int reports; /* -1 while nothing can be watched */
    int stop_request;
    /* The oldest first. A stale one stays until libfabric has been told, and meanwhile voids all that it overlaps. */
    struct watched_range {
        uint64_t start, end;
        bool is_stale;
    } * ranges;
    int count;
} monitor = {.mutex = PTHREAD_MUTEX_INITIALIZER, .sweep_mutex = PTHREAD_MUTEX_INITIALIZER, .reports = -1};

static void mark_stale(uint64_t start, uint64_t end)
{
    for (struct watched_range *range = monitor.ranges; range < monitor.ranges + monitor.count; range++) {
        if (!range->is_stale && range->start < end && start < range->end) {
            range->is_stale = true;
            sem_post(&monitor.has_stale);
        }
    }
}

/* Closing the userfaultfd ends every watch, and lets go whoever waits for a report to be read. */
static void close_reports(void)
{
    int reports = monitor.reports;
    monitor.reports = -1;
    if (reports >= 0)
        close(reports);
}

/* The read lets the caller go on, so the mutex must be held by then. The thread's own end may unmap watched memory. */
static void *read_reports(void *unused)
{
    struct pollfd waits[] = {{monitor.reports, POLLIN, 0}, {monitor.stop_request, POLLIN, 0}};
    while (poll(waits, 2, -1) < 0 || !(waits[0].revents & POLLNVAL || waits[1].revents)) {
        struct uffd_msg report;
        pthread_mutex_lock(&monitor.mutex);
        if (read(waits[0].fd, &report, sizeof report) == sizeof report) {
            if (report.event == UFFD_EVENT_REMAP)
                mark_stale(report.arg.remap.from, report.arg.remap.from + report.arg.remap.len);
            else
                mark_stale(report.arg.remove.start, report.arg.remove.end);
        }
        pthread_mutex_unlock(&monitor.mutex);
    }
    close_reports();
    return unused;
}

/* Only a sweep removes ranges, so an index holds while the mutex is dropped. */
void monitor_sweep(void)
{
    pthread_mutex_lock(&monitor.sweep_mutex);
    pthread_mutex_lock(&monitor.mutex);
    int kept = 0;
    for (int i = 0; i < monitor.count; i++) {
        struct watched_range range = monitor.ranges[i];
        if (range.is_stale) {
            pthread_mutex_unlock(&monitor.mutex);
            monitor.exported.import_ops->notify(&monitor.exported, (void *)(uintptr_t)range.start,
                                                (size_t)(range.end - range.start));
            pthread_mutex_lock(&monitor.mutex);
        }
        monitor.ranges[i] = (struct watched_range){0};
        if (!range.is_stale)
            monitor.ranges[kept++] = range;
    }
    monitor.count = kept;
    pthread_mutex_unlock(&monitor.mutex);
    pthread_mutex_unlock(&monitor.sweep_mutex);
}

static void *keep_sweeping(void *unused)
{
    for (; monitor.reports >= 0; monitor_sweep())
        sem_wait(&monitor.has_stale);
    return unused;
}

/* On some kernels and cards, the parent's next write after a fork goes to a new page. */
static void void_all(void)
{
    pthread_mutex_lock(&monitor.mutex);
    mark_stale(0, UINT64_MAX);
    pthread_mutex_unlock(&monitor.mutex);
}

/* A child's descriptor is about its parent's memory. */
static void leave_to_parent(void)
{
    if (monitor.reports >= 0)
        close(monitor.stop_request);
    close_reports();
    monitor.count = 0;
    monitor.mutex = monitor.sweep_mutex = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
}

/* libfabric calls this when its last domain with a cache has closed. Threads that stayed would pass for the program's,
 * so that no deadlock would be reported, and a checkpoint cannot hold a userfaultfd. */
static void stop(struct fid_mem_monitor *exported UNUSED)
{
    if (monitor.reports < 0)
        return;
    eventfd_write(monitor.stop_request, 1);
    pthread_join(monitor.reader, NULL);
    close(monitor.stop_request);
    sem_post(&monitor.has_stale);
    pthread_join(monitor.sweeper, NULL);
    void_all();
}

/* The threads' name is that of the provider's. */
static bool start_threads(void)
{
    if (process_try_thread(&monitor.sweeper, keep_sweeping, NULL, "tutti-fabric") != 0)
        return false;
    if (process_try_thread(&monitor.reader, read_reports, NULL, "tutti-fabric") == 0)
        return true;
    close_reports();
    sem_post(&monitor.has_stale);
    pthread_join(monitor.sweeper, NULL);
    return false;
}

/* It succeeds in any case: a provider might otherwise try another monitor. libfabric calls it under its lock. */
static int start(struct fid_mem_monitor *exported UNUSED)
{
    static struct watched_range ranges[RANGE_LIMIT];
    struct uffdio_api api = {
        .api = UFFD_API, .features = UFFD_FEATURE_EVENT_UNMAP | UFFD_FEATURE_EVENT_REMOVE | UFFD_FEATURE_EVENT_REMAP};
    if (!monitor.ranges && sem_init(&monitor.has_stale, 0, 0) == 0 &&
        pthread_atfork(void_all, NULL, leave_to_parent) == 0)
        monitor.ranges = ranges;
    if (!monitor.ranges || monitor.reports >= 0 || (monitor.stop_request = eventfd(0, EFD_CLOEXEC)) < 0)
        return 0;
    monitor.reports = (int)syscall(SYS_userfaultfd, O_CLOEXEC | O_NONBLOCK | UFFD_USER_MODE_ONLY);
    if (ioctl(monitor.reports, UFFDIO_API, &api) != 0 || !start_threads()) {
        close_reports();
        close(monitor.stop_request);
    }
    return 0;
}

/* Of a line of /proc/self/maps. Gives what follows the addresses, or null for another line of smaps. */
static const char *read_addresses(const char *line, uint64_t *from, uint64_t *to)
{
    char *rest;
    *from = strtoull(line, &rest, 16);
    if (*rest != '-')
        return NULL;
    *to = strtoull(rest + 1, &rest, 16);
    return rest;
}

/* Whole mappings, since mremap refuses one that a watch has split. Only the shared heap and private memory with no
 * file are watched: other kinds can lose their pages with no report, as by ftruncate or shmdt. */
static bool watch_mappings(uint64_t start, uint64_t end, bool is_in_heap)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    uint64_t first = start, covered = start, from, to;
    char *line = NULL;
    for (size_t room = 0; maps && covered < end && getline(&line, &room, maps) > 0;) {
        const char *rest = read_addresses(line, &from, &to);
        if (!rest || to <= covered)
            continue;
        if (from > covered || !(is_in_heap || strstr(rest, "p 00000000 00:00 0 ") == rest + strlen(" rw-")))
            break;
        first = from < first ? from : first;
        covered = to;
    }
    if (maps)
        fclose(maps);
    free(line);
    struct uffdio_register watch = {.range = {first, covered - first}, .mode = UFFDIO_REGISTER_MODE_WP};
    return covered >= end && ioctl(monitor.reports, UFFDIO_REGISTER, &watch) == 0;
}

/* After ibv_fork_init, a child lacks whatever pages are registered, so those must not stay so. That call comes before
 * the first registration or never, so one look is enough. libfabric calls this under its lock. */
static bool is_kept_from_children(uint64_t address)
{
    static enum { UNKNOWN, INHERITED, KEPT } answer;
    FILE *maps = answer == UNKNOWN ? fopen("/proc/self/smaps", "re") : NULL;
    char *line = NULL;
    size_t room = 0;
    for (uint64_t from, to, end = 0; maps && answer == UNKNOWN && getline(&line, &room, maps) > 0;) {
        if (read_addresses(line, &from, &to))
            end = to;
        else if (address < end && text_after(line, "VmFlags:"))
            answer = strstr(line, " dc") ? KEPT : INHERITED;
    }
    if (maps)
        fclose(maps);
    free(line);
    return answer != INHERITED;
}

/* The memory has been registered, and is in use. If this fails, it is deregistered after that use. */
static int subscribe(struct fid_mem_monitor *exported UNUSED, const void *bytes, size_t length)
{
    struct watched_range range = {(uintptr_t)bytes, (uint64_t)(uintptr_t)bytes + length, false};
    bool is_in_heap = shared_heap_key(bytes, length); /* of which a child gets a copy */
    if (monitor.reports < 0 || (!is_in_heap && is_kept_from_children(range.start)))
        return -FI_ENOSYS;
    bool is_full = pinned_memory_is_scarce();
    if (!is_full && !watch_mappings(range.start, range.end, is_in_heap))
        return -FI_ENOSYS;
    pthread_mutex_lock(&monitor.mutex);
    is_full |= monitor.count == RANGE_LIMIT;
    if (is_full)
        mark_stale(0, UINT64_MAX);
    else
        monitor.ranges[monitor.count++] = range;
    pthread_mutex_unlock(&monitor.mutex);
    return is_full ? -FI_ENOMEM : 0;
}

/* Another domain may have the same range. */
static void unsubscribe(struct fid_mem_monitor *exported UNUSED, const void *bytes UNUSED, size_t length UNUSED)
{
}

/* An address is free before its unmapping is reported, so another thread may have mapped it again. From then until
 * the report has been read, the kernel answers EAGAIN before it looks at the argument. */
static bool is_valid(struct fid_mem_monitor *exported UNUSED, const void *bytes, size_t length)
{
    if (ioctl(monitor.reports, UFFDIO_WRITEPROTECT, &(struct uffdio_writeprotect){0}) == 0 || errno != EINVAL)
        return false;
    uint64_t start = (uintptr_t)bytes, end = start + length;
    bool is_stale = false;
    pthread_mutex_lock(&monitor.mutex);
    for (const struct watched_range *range = monitor.ranges; range < monitor.ranges + monitor.count; range++)
        is_stale |= range->is_stale && range->start < end && start < range->end;
    pthread_mutex_unlock(&monitor.mutex);
    return !is_stale;
}

/* libfabric refuses if the program has a monitor at work already. The user's choice of one stands too. */
void monitor_offer(void *library)
{
    static struct fi_ops_mem_monitor operations = {sizeof operations, start, stop, subscribe, unsubscribe, is_valid};
    __typeof__(fi_open) *open_service = dlvsym(library, "fi_open", "FABRIC_1.5");
    struct fid *cache;
    if (monitor.exported.import_ops || getenv("FI_MR_CACHE_MONITOR") || !open_service ||
        open_service(MONITOR_VERSION, "mr_cache", NULL, 0, 0, &cache, NULL) != 0)
        return;
    monitor.exported = (struct fid_mem_monitor){.fid.fclass = FI_CLASS_MEM_MONITOR, .export_ops = &operations};
    fi_import_fid(cache, &monitor.exported.fid, 0);
    fi_close(cache);
}
#else
void monitor_offer(void *library UNUSED)
{
}

void monitor_sweep(void)
{
}
#endif
