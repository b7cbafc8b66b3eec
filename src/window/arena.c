/* Making arenas, and allocating windows in them. Freed space is not reused. */
#include "window/arena.h"

#include "base/list.h"
#include "base/memory.h"
#include "base/random.h"
#include "base/reason.h"
#include "collective/collective.h"
#include "job/link.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

/* A new arena has room for one more such window per WINDOWS_PER_SPARE that rank 0 has, up to SPARE_LIMIT bytes. */
enum { WINDOWS_PER_SPARE = 16, SPARE_LIMIT = 32 << 20 };

struct arena {
    struct list link; /* in `pools` if it is for several windows, or else in `singles` */
    bool is_pool;
    uint64_t id, members;
    bool is_shared; /* it has several members */
    int file;       /* kept if a checkpoint may need it; else -1 */
    char *start;
    int64_t bytes, alignment;
    int64_t allotted; /* only its maker allocates from it; on other ranks this is `bytes` */
    int64_t windows;
};

/* Where rank 0 wants a window to be. */
struct placement {
    uint64_t id;
    int64_t offset; /* 0 in a new arena */
    int64_t bytes;  /* of a new one */
};

static struct list pools = LIST_EMPTY(pools); /* the newest first */
static struct list singles = LIST_EMPTY(singles);
static int64_t window_count;

static uint64_t digest_of_members(const struct comm *comm)
{
    uint64_t digest = 0;
    for (int rank = 0; rank < comm->size; rank++)
        digest += mix64((uint64_t)group_peer(comm->group, rank) + 1);
    return digest;
}

static struct arena *retain(struct arena *arena)
{
    arena->windows++;
    window_count++;
    return arena;
}

void arena_release(struct arena *arena)
{
    window_count--;
    if (--arena->windows)
        return;
    list_remove(&arena->link);
    munmap(arena->start, (size_t)arena->bytes);
    shared_file_give_up(arena->file);
    free(arena);
}

void arena_close(struct arena *arena)
{
    arena->allotted = arena->bytes;
}

void arenas_visit(void (*visit)(struct shared_mapping mapping))
{
    struct list *lists[] = {&pools, &singles};
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        LIST_FOR_EACH(link, lists[i]) {
            struct arena *arena = CONTAINER_OF(link, struct arena, link);
            if (arena->is_shared)
                visit((struct shared_mapping){arena->start, (size_t)arena->bytes, (size_t)arena->bytes, &arena->file});
        }
}

static bool is_in_one_of(struct list *arenas, const void *address)
{
    LIST_FOR_EACH(link, arenas) {
        const struct arena *arena = CONTAINER_OF(link, struct arena, link);
        if ((uintptr_t)address - (uintptr_t)arena->start < (uintptr_t)arena->bytes)
            return true;
    }
    return false;
}

bool arenas_hold(const void *address)
{
    return is_in_one_of(&pools, address) || is_in_one_of(&singles, address);
}

/* If MADV_REMOVE is not supported, the pages are freed with the arena. */
void arena_discard(const struct arena *arena, void *memory, int64_t bytes)
{
    if (arena->is_pool)
        (void)madvise(memory, (size_t)bytes, MADV_REMOVE);
}

static struct arena *find_room(uint64_t members, struct demand demand, struct placement *place)
{
    LIST_FOR_EACH(link, &pools) {
        struct arena *arena = CONTAINER_OF(link, struct arena, link);
        int64_t offset = round_up(arena->allotted, demand.alignment);
        if (arena->members == members && arena->alignment >= demand.alignment &&
            demand.bytes <= arena->bytes - offset) {
            arena->allotted = offset + demand.bytes;
            *place = (struct placement){.id = arena->id, .offset = offset};
            return retain(arena);
        }
    }
    return NULL;
}

static struct arena *find_placed(const struct placement *place)
{
    LIST_FOR_EACH(link, &pools)
        if (CONTAINER_OF(link, struct arena, link)->id == place->id)
            return retain(CONTAINER_OF(link, struct arena, link));
    return NULL;
}

/* Uses the kernel's overcommit check, which applies to a private mapping but not to a memfd. */
static bool could_be_held(int64_t bytes)
{
    void *trial = mmap(NULL, memory_size(bytes), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return trial != MAP_FAILED && munmap(trial, memory_size(bytes)) == 0;
}

/* Null with errno set if it fails. */
static char *map_aligned(int file, int64_t bytes, int64_t alignment)
{
    size_t length = memory_size(bytes), slack = (size_t)(alignment - getpagesize());
    char *room = slack ? mmap(NULL, length + slack, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) : NULL;
    if (room == MAP_FAILED)
        return NULL;
    size_t before = -(uintptr_t)room % (size_t)alignment;
    char *start =
        mmap(room ? room + before : NULL, length, PROT_READ | PROT_WRITE, MAP_SHARED | (room ? MAP_FIXED : 0), file, 0);
    int error = errno;
    if (room && start == MAP_FAILED) {
        munmap(room, length + slack);
    } else if (room) {
        if (before)
            munmap(room, before);
        if (before < slack)
            munmap(start + length, slack - before);
    }
    errno = error;
    return start == MAP_FAILED ? NULL : start;
}

static void fail_to_map(struct setup_error *failure, struct demand demand, int error)
{
    if (demand.bytes > DEMAND_LIMIT)
        setup_error_set(failure, MPI_ERR_NO_MEM, "cannot map the window, which is larger than the address space");
    else
        setup_error_set(failure, MPI_ERR_NO_MEM, "cannot map the window's %" PRId64 " bytes: %s", demand.bytes,
                        reason_of(error));
}

static int make_file(struct demand demand, int64_t bytes, struct setup_error *failure)
{
    if (demand.bytes > DEMAND_LIMIT || !could_be_held(demand.used)) {
        fail_to_map(failure, demand, errno);
        return -1;
    }
    int file = shared_file_of_size("tutti-window", (size_t)bytes);
    if (file < 0)
        setup_error_set(failure, MPI_ERR_RMA_SHARED, "cannot make a file for the window's %" PRId64 " bytes: %s",
                        demand.bytes, reason_of(errno));
    return file;
}

static int create(struct comm *comm, struct demand demand, struct placement place, struct arena **created,
                  struct setup_error *failure)
{
    int file = comm->rank == 0 ? make_file(demand, place.bytes, failure) : -1, error = MPI_SUCCESS, stalls = 0;
    char *start = NULL;
    for (bool all_have_it = false; !error && !all_have_it;) {
        if (comm->size > 1)
            error = handout_round(comm, &file, &stalls, failure);
        if (file >= 0 && !start && !(start = map_aligned(file, place.bytes, demand.alignment)))
            fail_to_map(failure, demand, errno);
        all_have_it = start;
        if (error || (error = setup_error_agree(comm, failure, &all_have_it)) || failure->error_class)
            break;
    }
    bool keeps_file = !error && !failure->error_class && comm->size > 1 && job_is_savable();
    if (file >= 0 && !keeps_file)
        close(file);
    if (error || failure->error_class) {
        if (start)
            munmap(start, (size_t)place.bytes);
        return error;
    }
    struct arena arena = {.is_pool = place.bytes > demand.bytes,
                          .id = place.id,
                          .members = digest_of_members(comm),
                          .is_shared = comm->size > 1,
                          .file = keeps_file ? shared_file_keep(file) : -1,
                          .start = start,
                          .bytes = place.bytes,
                          .alignment = demand.alignment,
                          .allotted = comm->rank == 0 ? demand.bytes : place.bytes};
    *created = retain(duplicate(&arena, 1, sizeof arena));
    list_append(arena.is_pool ? pools.next : &singles, &(*created)->link);
    return MPI_SUCCESS;
}

static struct placement plan_arena(struct demand demand)
{
    int64_t stride = round_up(demand.bytes, demand.alignment);
    struct placement place = {.bytes = demand.bytes +
                                       stride * min64(window_count / WINDOWS_PER_SPARE, SPARE_LIMIT / stride)};
    random_fill(&place.id, sizeof place.id);
    return place;
}

/* Leaves null in `arena` on all members if one of them no longer has it. */
static int join(struct comm *comm, const struct placement *place, struct arena **arena)
{
    if (comm->rank != 0)
        *arena = find_placed(place);
    bool all_have_it = *arena;
    int error = setup_error_agree(comm, &(struct setup_error){0}, &all_have_it);
    if (*arena && (error || !all_have_it)) {
        arena_close(*arena);
        arena_release(*arena);
        *arena = NULL;
    }
    return error;
}

int arena_take(struct comm *comm, struct demand demand, struct arena **arena, void **memory,
               struct setup_error *failure)
{
    demand.alignment = max64(demand.alignment, getpagesize());
    demand.bytes = round_up(demand.bytes, getpagesize());
    struct placement place = {0};
    *arena = comm->rank == 0 ? find_room(digest_of_members(comm), demand, &place) : NULL;
    if (comm->rank == 0 && !*arena)
        place = plan_arena(demand);
    int error = collective_bcast_bytes(&place, sizeof place, 0, comm);
    if (error && *arena) {
        arena_release(*arena);
        *arena = NULL;
    }
    if (!error)
        error = place.offset ? join(comm, &place, arena) : create(comm, demand, place, arena, failure);
    if (!error && !*arena && place.bytes != demand.bytes) {
        /* Retry without the spare room, which may be what exceeded a limit. */
        *failure = (struct setup_error){0};
        place = (struct placement){.bytes = demand.bytes};
        error = create(comm, demand, place, arena, failure);
    }
    *memory = !error && *arena ? (*arena)->start + place.offset : NULL;
    return error;
}
