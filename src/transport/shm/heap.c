/* A rank's shared heap is one memfd, made at its first use. A peer opens it through /proc, and maps it once. The heap
 * is bounded, since the child of a fork needs a copy of it. */
#include "transport/shm/heap.h"

#include "base/diagnostic.h"
#include "base/memory.h"
#include "base/process.h"
#include "base/settings.h"
#include "transport/shm/shm.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    UNIT = 64 << 10,        /* a multiple of every size of page */
    HEAD = 4096,            /* of a block's first unit, which the program does not get */
    LEAST_BLOCK = 16 << 10, /* smaller ones are left to malloc, which packs them better */
    KEPT_LIMIT = 32 << 20,  /* of freed memory, so that a loop does not fault it in again; malloc keeps as much */
    SHARE_OF_MEMORY = 4     /* the heaps of a host take at most a quarter of it */
};

enum { UNIT_FREE, UNIT_FIRST, UNIT_FURTHER };

/* A mapping of a whole heap. Only the start is accessible, since valgrind, mlockall and core dumps touch all that is.
 */
struct heap_view {
    char *start;
    size_t bytes, accessible;
    bool has_failed;
    int loans; /* to windows */
    int file;  /* of a peer's heap with loans: kept for a checkpoint, or -1 */
};

static struct {
    pthread_mutex_t mutex;
    _Atomic(char *) start; /* that of `own`, for a look without the mutex */
    struct heap_view own, *peers;
    struct heap_view *former; /* of peers before a checkpoint, while they have loans */
    int former_count;
    int file;                   /* -1 once the heap takes no new blocks */
    bool is_private;            /* since a restart: the file is no longer what is mapped, and gives no new blocks */
    char *units, *kept, *blank; /* for each unit: its state; whether it is free but may have pages; zero */
    size_t first_free, kept_count, blocks;
    char *snapshot; /* during a fork */
} heap = {.mutex = PTHREAD_MUTEX_INITIALIZER, .file = -1};

/* Under a limit on the address space, that is better left to the program. */
static bool map_view(struct heap_view *view, int file, size_t bytes)
{
    if (sizeof(void *) < 8 || process_limit(RLIMIT_AS).rlim_cur != RLIM_INFINITY)
        return false;
    char *start = mmap(NULL, bytes, PROT_NONE, MAP_SHARED | MAP_NORESERVE, file, 0);
    if (start == MAP_FAILED)
        return false;
    if (madvise(start, bytes, MADV_DONTFORK) != 0) {
        munmap(start, bytes);
        return false;
    }
    (void)madvise(start, bytes, MADV_DONTDUMP);
    *view = (struct heap_view){.start = start, .bytes = bytes};
    return true;
}

static bool extend_view(struct heap_view *view, size_t end)
{
    end = (size_t)round_up((int64_t)end, UNIT);
    if (end <= view->accessible)
        return true;
    if (mprotect(view->start + view->accessible, end - view->accessible, PROT_READ | PROT_WRITE) != 0)
        return false;
    if (view == &heap.own)
        (void)madvise(view->start + view->accessible, end - view->accessible, MADV_DODUMP);
    view->accessible = end;
    return true;
}

/* Reading a hole would give it pages. */
static void copy_data(char *to)
{
    for (off_t at = 0, end = (off_t)heap.own.accessible; at < end;) {
        off_t data = heap.is_private ? -1 : lseek(heap.file, at, SEEK_DATA);
        if (data < 0 && !heap.is_private && errno == ENXIO)
            break;
        off_t hole = data < 0 ? -1 : lseek(heap.file, data, SEEK_HOLE);
        data = max64(data, at);
        at = hole < 0 ? end : min64(hole, end);
        if (data < at)
            memcpy(to + data, heap.own.start + data, (size_t)(at - data));
    }
}

/* The copy is made before the fork, since the parent may write as soon as that returns. */
static void before_fork(void)
{
    pthread_mutex_lock(&heap.mutex);
    heap.snapshot = MAP_FAILED;
    if (heap.file < 0 || !heap.blocks)
        return;
    heap.snapshot = mmap(NULL, heap.own.accessible, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (heap.snapshot != MAP_FAILED)
        copy_data(heap.snapshot);
}

static void after_fork_in_parent(void)
{
    if (heap.snapshot != MAP_FAILED)
        munmap(heap.snapshot, heap.own.accessible);
    pthread_mutex_unlock(&heap.mutex);
}

/* Without memory for the copy, the child at least keeps its writes to itself. */
static void after_fork_in_child(void)
{
    size_t bytes = heap.own.accessible;
    if (heap.file >= 0) {
        if (!heap.blocks)
            heap.own.accessible = 0;
        else if (heap.snapshot == MAP_FAILED ||
                 mremap(heap.snapshot, bytes, bytes, MREMAP_MAYMOVE | MREMAP_FIXED, heap.own.start) == MAP_FAILED)
            (void)mmap(heap.own.start, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE,
                       heap.file, 0);
        close(heap.file);
    }
    heap.own.bytes = heap.own.accessible; /* malloc may get the addresses behind */
    heap.file = -1;
    pthread_mutex_unlock(&heap.mutex);
}

/* Peers read this only after a frame with a key. */
static void publish(const struct stat *status)
{
    shm_host.own->heap = (struct shm_heap){heap.file, status->st_dev, status->st_ino, heap.own.bytes};
}

static void create(void)
{
    int64_t share = (int64_t)sysconf(_SC_PHYS_PAGES) * getpagesize() / SHARE_OF_MEMORY / shm_host.members;
    size_t units = (size_t)(min64(settings.shared_heap, share) / UNIT);
    /* Not shared_file_create: a file in a folder that is full would crash the program. */
    int file = units ? memfd_create("tutti-heap", MFD_CLOEXEC) : -1;
    struct stat status;
    if (file < 0 || fstat(file, &status) != 0 || !map_view(&heap.own, file, units * UNIT)) {
        if (file >= 0)
            close(file);
        heap.own.has_failed = true;
        return;
    }
    heap.file = file;
    heap.units = allocate_zeroed(3, units);
    heap.kept = heap.units + units;
    heap.blank = heap.kept + units;
    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
    publish(&status);
    heap.start = heap.own.start;
}

/* Past ulimit -f, the kernel would raise SIGXFSZ. */
static bool grow(size_t end)
{
    return end <= heap.own.accessible || (end <= process_limit(RLIMIT_FSIZE).rlim_cur &&
                                          ftruncate(heap.file, (off_t)end) == 0 && extend_view(&heap.own, end));
}

static void *take_units(size_t count)
{
    size_t all = heap.own.bytes / UNIT;
    if (count > all)
        return NULL;
    char *found = memmem(heap.units + heap.first_free, all - heap.first_free, heap.blank, count);
    if (!found || !grow(((size_t)(found - heap.units) + count) * UNIT))
        return NULL;
    size_t first = (size_t)(found - heap.units);
    for (size_t unit = first; unit < first + count; unit++) {
        heap.units[unit] = unit == first ? UNIT_FIRST : UNIT_FURTHER;
        heap.kept_count -= (size_t)heap.kept[unit];
        heap.kept[unit] = false;
    }
    heap.first_free += first == heap.first_free ? count : 0;
    heap.blocks++;
    return heap.own.start + first * UNIT + HEAD;
}

void *shared_heap_allocate(int64_t bytes, int64_t alignment)
{
    if (bytes < LEAST_BLOCK || bytes > settings.shared_heap || alignment > HEAD ||
        !(settings.transports & TRANSPORT_SHM))
        return NULL;
    pthread_mutex_lock(&heap.mutex);
    if (!heap.own.start && !heap.own.has_failed && shm_host.members > 1)
        create();
    size_t *block = heap.file >= 0 && !heap.is_private ? take_units(((size_t)bytes + HEAD - 1) / UNIT + 1) : NULL;
    pthread_mutex_unlock(&heap.mutex);
    /* free and realloc look here for a size. They abort at 0, but could take other data for one. */
    if (block)
        block[-1] = 0;
    return block;
}

/* Not by fallocate, of which the fabric's cache of registrations would not hear. */
static void give_back_kept_units(void)
{
    for (size_t first = 0; heap.kept_count; first++) {
        size_t end = first;
        for (; end < heap.own.bytes / UNIT && heap.kept[end]; end++, heap.kept_count--)
            heap.kept[end] = false;
        if (end > first)
            (void)madvise(heap.own.start + first * UNIT, (end - first) * UNIT, MADV_REMOVE);
        first = end;
    }
}

bool shared_heap_free(void *block)
{
    uint64_t key = shared_heap_key(block, 1);
    if (!key)
        return false;
    size_t unit = (size_t)(key - 1) / UNIT;
    pthread_mutex_lock(&heap.mutex);
    if (heap.file >= 0) {
        if ((key - 1) % UNIT != HEAD || heap.units[unit] != UNIT_FIRST)
            die("MPI_Free_mem was given %p, which is not from MPI_Alloc_mem or has been freed already", block);
        heap.first_free = unit < heap.first_free ? unit : heap.first_free;
        heap.blocks--;
        do {
            heap.units[unit] = UNIT_FREE;
            heap.kept[unit] = true;
            heap.kept_count++;
        } while (++unit < heap.own.bytes / UNIT && heap.units[unit] == UNIT_FURTHER);
        if (heap.kept_count > KEPT_LIMIT / UNIT)
            give_back_kept_units();
    }
    pthread_mutex_unlock(&heap.mutex);
    return true;
}

static bool is_within(const struct heap_view *view, uint64_t offset, size_t length)
{
    return offset < view->bytes && length <= view->bytes - offset;
}

uint64_t shared_heap_key(const void *bytes, size_t length)
{
    uintptr_t start = (uintptr_t)atomic_load_explicit(&heap.start, memory_order_acquire);
    return start && is_within(&heap.own, (uintptr_t)bytes - start, length) ? (uintptr_t)bytes - start + 1 : 0;
}

static bool is_heap_of(const struct stat *status, const struct shm_queue *owner)
{
    return status->st_dev == owner->heap.device && status->st_ino == owner->heap.inode;
}

/* In another namespace the pid is some other process's, whose files must not even be opened. After the owner's death it
 * may become one at any moment. */
static int open_peer(const struct shm_queue *owner)
{
    char path[48];
    struct stat status;
    (void)snprintf(path, sizeof path, "/proc/%d/fd/%d", owner->pid, (int)owner->heap.file);
    if (stat(path, &status) != 0 || !is_heap_of(&status, owner))
        return -1;
    int file = open(path, O_RDWR | O_CLOEXEC);
    if (file < 0 || (fstat(file, &status) == 0 && is_heap_of(&status, owner)))
        return file;
    close(file);
    return -1;
}

static bool map_peer(struct heap_view *view, const struct shm_queue *owner)
{
    int file = open_peer(owner);
    if (file < 0)
        return false;
    bool is_mapped = map_view(view, file, (size_t)owner->heap.bytes);
    close(file);
    return is_mapped;
}

void *shared_heap_reach(int member, uint64_t key, size_t length)
{
    if (!key || member < 0)
        return NULL;
    if (member == shm_host.own_member)
        return heap.start && !heap.is_private && is_within(&heap.own, key - 1, length) ? heap.start + (key - 1) : NULL;
    pthread_mutex_lock(&heap.mutex);
    if (!heap.peers)
        heap.peers = allocate_zeroed((size_t)shm_host.members, sizeof *heap.peers);
    struct heap_view *view = &heap.peers[member];
    if (!view->start && !view->has_failed)
        view->has_failed = !map_peer(view, &shm_host.queues[member]);
    bool is_reached = is_within(view, key - 1, length) && extend_view(view, (size_t)(key - 1) + length);
    pthread_mutex_unlock(&heap.mutex);
    return is_reached ? view->start + (key - 1) : NULL;
}

void *shared_heap_borrow(int member, uint64_t key, size_t length, bool keeps_file)
{
    void *bytes = shared_heap_reach(member, key, length);
    if (!bytes)
        return NULL;
    struct heap_view *view = member == shm_host.own_member ? &heap.own : &heap.peers[member];
    if (view->loans++ == 0 && view != &heap.own) {
        int file = keeps_file ? open_peer(&shm_host.queues[member]) : -1;
        view->file = file < 0 ? -1 : shared_file_keep(file);
    }
    return bytes;
}

static bool has_lent(const struct heap_view *view, const void *bytes)
{
    return view->loans && is_within(view, (uintptr_t)bytes - (uintptr_t)view->start, 1);
}

void shared_heap_give_back(int member, const void *bytes)
{
    struct heap_view *view = heap.peers && member >= 0 ? &heap.peers[member] : NULL;
    if (has_lent(&heap.own, bytes))
        heap.own.loans--;
    else if (view && has_lent(view, bytes) && --view->loans == 0)
        shared_file_give_up(view->file);
    for (int i = 0; i < heap.former_count; i++) {
        view = &heap.former[i];
        if (has_lent(view, bytes) && --view->loans == 0) {
            shared_file_give_up(view->file);
            munmap(view->start, view->bytes);
            *view = heap.former[--heap.former_count];
        }
    }
    if (!heap.former_count) {
        free(heap.former);
        heap.former = NULL;
    }
}

static void visit_view(struct heap_view *view, int *file, void (*visit)(struct shared_mapping mapping))
{
    if (view->loans)
        visit((struct shared_mapping){view->start, view->bytes, view->accessible, file});
}

COLD void shared_heaps_visit(void (*visit)(struct shared_mapping mapping))
{
    visit_view(&heap.own, &heap.file, visit);
    for (int member = 0; heap.peers && member < shm_host.members; member++)
        visit_view(&heap.peers[member], &heap.peers[member].file, visit);
    for (int i = 0; i < heap.former_count; i++)
        visit_view(&heap.former[i], &heap.former[i].file, visit);
}

static void unmap_peers(void)
{
    for (int member = 0; heap.peers && member < shm_host.members; member++) {
        const struct heap_view *view = &heap.peers[member];
        if (view->loans) {
            heap.former = reallocate(heap.former, (size_t)heap.former_count + 1, sizeof *heap.former);
            heap.former[heap.former_count++] = *view;
        } else if (view->start) {
            munmap(view->start, view->bytes);
        }
    }
    free(heap.peers);
    heap.peers = NULL;
}

/* What lies beyond the file's end. With -1, its addresses are only kept free. */
static bool map_unused_part(int file)
{
    size_t used = heap.own.accessible;
    int flags = MAP_FIXED | MAP_NORESERVE | (file < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED);
    return used == heap.own.bytes || mmap(heap.own.start + used, heap.own.bytes - used, PROT_NONE, flags, file,
                                          file < 0 ? 0 : (off_t)used) != MAP_FAILED;
}

/* Without privilege, CRIU reads all of a shared mapping, and fails beyond the end. The agent keeps a heap with loans.
 */
COLD void shared_heap_suspend(void)
{
    pthread_mutex_lock(&heap.mutex);
    unmap_peers();
    if (heap.file >= 0 && !heap.own.loans)
        map_unused_part(-1);
}

/* An imager may have restored the mapping apart from the descriptor. The first word is none of the program's. */
static bool keep_file_if_mapped(void)
{
    uint64_t found = 0, *word = (uint64_t *)(void *)heap.own.start;
    if (!heap.own.accessible)
        return false;
    *word = shm_host.nonce | 1;
    if (pread(heap.file, &found, sizeof found, 0) != sizeof found)
        return false;
    if (found != *word)
        (void)!ftruncate(heap.file, 0); /* a second copy, which nothing uses */
    return found == *word;
}

/* As map_view and extend_view have left it, for one that has been mapped again. */
static void advise_again(struct shared_mapping mapping)
{
    size_t dumped = mapping.start == heap.own.start ? mapping.accessible : 0;
    (void)madvise(mapping.start, mapping.bytes, MADV_DONTFORK);
    (void)madvise(mapping.start + dumped, mapping.bytes - dumped, MADV_DONTDUMP);
}

/* A heap that is not published is private memory, whatever keys it gives. */
COLD void shared_heap_resume(void)
{
    struct stat status;
    if (heap.file >= 0) {
        heap.is_private |= !keep_file_if_mapped() || fstat(heap.file, &status) != 0 ||
                           (!heap.own.loans && !map_unused_part(heap.file));
        if (!heap.is_private)
            publish(&status);
        advise_again((struct shared_mapping){heap.own.start, heap.own.bytes, heap.own.accessible, &heap.file});
    }
    shared_heaps_visit(advise_again);
    pthread_mutex_unlock(&heap.mutex);
}

void shared_heap_stop(void)
{
    unmap_peers();
    if (heap.file < 0)
        return;
    if (!heap.blocks) {
        heap.start = NULL;
        munmap(heap.own.start, heap.own.bytes);
    }
    close(heap.file);
    heap.file = -1;
    free(heap.units);
}
