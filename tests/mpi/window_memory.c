/* The memory of windows: its alignment in every member's view, windows that share a mapping, and reads past what is
 * attached.
 * ranks: 1 3
 * marks: portable
 */
#include "windows.h"

#define ALIGNMENT_KEY "mpi_minimum_memory_alignment"

enum { MOST_RANKS = 64, LIVE_WINDOWS = 80 };

static MPI_Info hints(const char *alignment, bool is_spaced)
{
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, ALIGNMENT_KEY, alignment);
    MPI_Info_set(info, "alloc_shared_noncontig", is_spaced ? "true" : "false");
    return info;
}

struct drawn {
    MPI_Win win;
    unsigned char *memory;
    MPI_Aint bytes;
    int mark;
};

static void check_filled(const unsigned char *memory, MPI_Aint bytes, int mark)
{
    for (MPI_Aint i = 0; i < bytes; i++)
        CHECK_EQUAL(memory[i], mark);
}

/* Each rank has a size and an alignment of its own. */
static struct drawn draw_window(MPI_Comm comm, bool may_share, int most_bits)
{
    MPI_Aint sizes[MOST_RANKS], alignments[MOST_RANKS], bytes;
    int rank, size;
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    for (int i = 0; i < MOST_RANKS; i++) {
        sizes[i] = random_below(4) ? 1 + random_below(9000) : 0;
        alignments[i] = (MPI_Aint)1 << random_below(most_bits + 1);
    }
    bool is_shared = random_below(2) && may_share, is_spaced = random_below(2) || !is_shared;
    char text[24], kept[24] = "";
    (void)snprintf(text, sizeof text, "%ld", (long)alignments[rank]);
    MPI_Info info = hints(text, is_spaced);
    struct drawn drawn = {.bytes = sizes[rank], .mark = 1 + random_below(250)};
    (is_shared ? MPI_Win_allocate_shared : MPI_Win_allocate)(drawn.bytes, 1, info, comm, &drawn.memory, &drawn.win);
    MPI_Info_free(&info);
    char *end = NULL, *base;
    for (int other = 0; other < size; other++) {
        MPI_Win_shared_query(drawn.win, other, &bytes, &(int){0}, &base);
        CHECK(other != rank || (bytes == drawn.bytes && base == (char *)drawn.memory), "another base");
        if (bytes && end && !is_spaced)
            CHECK(base == end, "rank %d's memory does not follow on", other);
        else if (bytes)
            CHECK_EQUAL((uintptr_t)base % (uintptr_t)alignments[other], 0);
        end = bytes ? base + bytes : end;
    }
    MPI_Win_get_info(drawn.win, &info);
    MPI_Info_get_string(info, ALIGNMENT_KEY, &(int){sizeof kept}, kept, &(int){0});
    CHECK(strcmp(kept, text) == 0, "the hint is %s", kept);
    MPI_Info_free(&info);
    if (drawn.bytes)
        memset(drawn.memory, drawn.mark, (size_t)drawn.bytes);
    return drawn;
}

static int check_when_freed(MPI_Win win, int key, void *value, void *state)
{
    (void)win, (void)key, (void)state;
    const struct drawn *drawn = value;
    check_filled(drawn->memory, drawn->bytes, drawn->mark);
    return MPI_SUCCESS;
}

/* So many at once share mappings. None may overlap another, or lose its bytes before its last member has freed it. */
static void windows_come_and_go(void)
{
    static struct drawn live[LIVE_WINDOWS];
    bool may_share = is_on_one_host();
    MPI_Comm comms[] = {MPI_COMM_WORLD, MPI_COMM_SELF, MPI_COMM_NULL, MPI_COMM_NULL};
    MPI_Comm_split(MPI_COMM_WORLD, 0, -world_rank, &comms[2]);
    MPI_Comm_split(MPI_COMM_WORLD, world_rank / 2, 0, &comms[3]);
    int key;
    MPI_Win_create_keyval(MPI_WIN_NULL_COPY_FN, check_when_freed, &key, NULL);
    for (int round = 0; round < LIVE_WINDOWS + scaled(LIVE_WINDOWS); round++) {
        struct drawn *drawn = &live[round < LIVE_WINDOWS ? round : random_below(LIVE_WINDOWS)];
        if (round >= LIVE_WINDOWS)
            MPI_Win_free(&drawn->win);
        MPI_Comm comm = comms[random_below(LENGTH(comms))];
        *drawn = draw_window(comm, may_share, random_below(4) ? 14 : 22);
        MPI_Win_set_attr(drawn->win, key, drawn);
    }
    for (int i = 0; i < LIVE_WINDOWS; i++)
        MPI_Win_free(&live[i].win);
    MPI_Win_free_keyval(&key);
    MPI_Comm_free(&comms[2]);
    MPI_Comm_free(&comms[3]);
}

#ifdef __SANITIZE_ADDRESS__
/* By default the sanitizer ends a program where malloc would fail. */
__attribute__((visibility("default"))) const char *__asan_default_options(void);
const char *__asan_default_options(void)
{
    return "allocator_may_return_null=1";
}
#endif

static void one_member_fails_all(void)
{
    bool is_last = world_rank == world_size - 1;
    MPI_Info info = hints(is_last ? "12" : "8", false);
    MPI_Aint too_much = (MPI_Aint)(UINTPTR_MAX / 2);
    MPI_Win win;
    void *base;
    return_errors();
    CHECK_ERROR(MPI_Win_allocate(1, 1, info, MPI_COMM_WORLD, &base, &win), MPI_ERR_INFO_VALUE);
    CHECK_ERROR(MPI_Win_allocate(is_last ? too_much : 1, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &win),
                MPI_ERR_NO_MEM);
    CHECK_ERROR(MPI_Win_allocate_shared(is_last ? too_much : 1, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &win),
                MPI_ERR_NO_MEM);
    if (!is_on_one_host())
        CHECK_ERROR(MPI_Win_allocate_shared(1, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &win), MPI_ERR_RMA_SHARED);
    MPI_Info_free(&info);
}

static int completed(int error, int rank, MPI_Win win)
{
    int later = MPI_Win_flush(rank, win);
    return error ? error : later;
}

/* Only the first bytes are attached, and a page that cannot be read follows the last. */
static void reads_past_attached(void)
{
    enum { ATTACHED = 100, BYTES = 65536, STRIDE = 50 };
    static unsigned char got[BYTES + 1];
    size_t page = (size_t)getpagesize();
    unsigned char *memory = mmap(NULL, BYTES + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(memory != MAP_FAILED && mprotect(memory + BYTES, page, PROT_NONE) == 0, "no memory");
    for (int i = 0; i < BYTES; i++)
        memory[i] = (unsigned char)(i % 251);
    int rank = (world_rank + 1) % world_size;
    MPI_Aint own, starts[MOST_RANKS];
    MPI_Win win;
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    MPI_Win_attach(win, memory, ATTACHED);
    MPI_Get_address(memory, &own);
    MPI_Allgather(&own, 1, MPI_AINT, starts, 1, MPI_AINT, MPI_COMM_WORLD);
    MPI_Aint at = starts[rank];
    MPI_Win_lock_all(0, win);

    CHECK_ERROR(completed(MPI_Get(got, BYTES + 1, MPI_BYTE, rank, at, BYTES + 1, MPI_BYTE, win), rank, win),
                MPI_ERR_RMA_RANGE);
    CHECK_ERROR(completed(MPI_Get(got, 1, MPI_BYTE, rank, 8, 1, MPI_BYTE, win), rank, win), MPI_ERR_RMA_RANGE);
    memset(got, 0, sizeof got);
    for (int bytes = ATTACHED + 1; bytes < BYTES; bytes *= 20) {
        CHECK_ERROR(completed(MPI_Put(got, bytes, MPI_BYTE, rank, at, bytes, MPI_BYTE, win), rank, win),
                    MPI_ERR_RMA_RANGE);
        CHECK_ERROR(completed(MPI_Get_accumulate(got, bytes, MPI_BYTE, got + BYTES - bytes, bytes, MPI_BYTE, rank, at,
                                                 bytes, MPI_BYTE, MPI_BAND, win),
                              rank, win),
                    MPI_ERR_RMA_RANGE);
    }
    CHECK_ERROR(completed(MPI_Get(got, BYTES, MPI_BYTE, rank, at, BYTES, MPI_BYTE, win), rank, win), MPI_SUCCESS);
    for (int i = 0; i < BYTES; i++)
        CHECK_EQUAL(got[i], i % 251);
    MPI_Datatype column;
    MPI_Type_vector(ATTACHED, 2, STRIDE, MPI_BYTE, &column);
    MPI_Type_commit(&column);
    CHECK_ERROR(completed(MPI_Get(got, 2 * ATTACHED, MPI_BYTE, rank, at, 1, column, win), rank, win), MPI_SUCCESS);
    for (int i = 0; i < 2 * ATTACHED; i++)
        CHECK_EQUAL(got[i], (i / 2 * STRIDE + i % 2) % 251);

    MPI_Type_free(&column);
    MPI_Win_unlock_all(win);
    MPI_Win_free(&win);
    munmap(memory, BYTES + page);
}

/* Programs expose a host's shared window to other hosts through a second one, and fence only that. */
static void fences_cover_shared_memory(void)
{
    int *own, *shared, unit, right = (world_rank + 1) % world_size, left = (world_rank + world_size - 1) % world_size;
    MPI_Aint size;
    MPI_Win under, over;
    MPI_Win_allocate_shared(sizeof(int), sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD, &own, &under);
    MPI_Win_shared_query(under, 0, &size, &unit, &shared);
    MPI_Win_create(own, sizeof(int), sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD, &over);
    for (int round = 1; round <= scaled(100); round++) {
        int got;
        shared[left] = -round;
        MPI_Win_fence(MPI_MODE_NOPRECEDE, over);
        MPI_Get(&got, 1, MPI_INT, right, 0, 1, MPI_INT, over);
        MPI_Win_fence(0, over);
        CHECK_EQUAL(got, -round);
        MPI_Put(&round, 1, MPI_INT, right, 0, 1, MPI_INT, over);
        MPI_Win_fence(MPI_MODE_NOSUCCEED, over);
        CHECK_EQUAL(shared[left], round);
    }
    MPI_Win_free(&over);
    MPI_Win_free(&under);
}

int main(void)
{
    test_start();
    CHECK(world_size <= MOST_RANKS, "too many ranks");
    windows_come_and_go();
    if (!is_checked()) /* which refuses such reads */
        reads_past_attached();
    if (is_on_one_host())
        fences_cover_shared_memory();
    one_member_fails_all();
    return test_finish();
}
