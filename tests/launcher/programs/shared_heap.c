/* Memory from MPI_Alloc_mem, for shared-heap.sh. The first argument says whether messages must take `one` copy or
 * `two`. The second names what to try besides: `blocks`, `slow` copies, a wrong `free`, or a limit that leaves no room
 * for the heap. */
#include "../../mpi/payload.h"

#include <sys/resource.h>
#include <sys/wait.h>

enum { MIB = 1 << 20, BYTES = MIB + 77 };

static MPI_T_pvar_session session;
static MPI_T_pvar_handle meter;

static unsigned char *take(bool from_mpi, size_t bytes)
{
    void *memory = from_mpi ? NULL : test_allocate(bytes);
    if (from_mpi)
        MPI_Alloc_mem((MPI_Aint)bytes, MPI_INFO_NULL, &memory);
    return memory;
}

static void write_message(unsigned char *bytes, int key)
{
    for (int i = 0; i < BYTES; i++)
        bytes[i] = payload_byte(key, i);
}

static bool is_message(const unsigned char *bytes, int key)
{
    int i = 0;
    while (i < BYTES && bytes[i] == payload_byte(key, i))
        i++;
    return i == BYTES;
}

static void count_copies(bool takes_one)
{
    MPI_T_pvar_reset(session, meter);
    for (int heaps = 0; heaps < 4; heaps++) {
        bool from_mpi = heaps >> world_rank & 1;
        unsigned char *buffer = take(from_mpi, BYTES);
        unsigned long long direct;
        if (world_rank == 0) {
            write_message(buffer, heaps);
            MPI_Send(buffer, BYTES, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
        } else {
            MPI_Recv(buffer, BYTES, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        }
        CHECK(is_message(buffer, heaps), "message %d differs", heaps);
        MPI_T_pvar_readreset(session, meter, &direct);
        MPI_Allreduce(MPI_IN_PLACE, &direct, 1, MPI_UNSIGNED_LONG_LONG, MPI_SUM, MPI_COMM_WORLD);
        CHECK_EQUAL(direct, heaps && takes_one ? BYTES : 0);
        from_mpi ? (void)MPI_Free_mem(buffer) : free(buffer);
    }
}

static void reduce_in_place(void)
{
    enum { COUNT = MIB / 4 + 3 };
    int *numbers = (int *)(void *)take(true, COUNT * sizeof(int));
    for (int i = 0; i < COUNT; i++)
        numbers[i] = i + world_rank;
    MPI_Allreduce(MPI_IN_PLACE, numbers, COUNT, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    for (int i = 0; i < COUNT; i++)
        CHECK_EQUAL(numbers[i], 2 * i + 1);
    MPI_Free_mem(numbers);
}

/* Taking single bytes apart is never as fast as a copy between near CPUs. */
static void give_up_when_slow(void)
{
    enum { MESSAGES = 10, SHORTER = 70000 };
    unsigned long long direct;
    MPI_T_pvar_reset(session, meter);
    for (int key = 0; key < MESSAGES; key++) {
        struct payload payload =
            world_rank ? payload_room(SHORTER, 0, 1, 1) : payload_share(payload_message(key, SHORTER));
        if (world_rank == 0)
            MPI_Send(payload.data, SHORTER, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
        else
            MPI_Recv(payload.data, payload.count, payload.type, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        payload_consume(payload, key, SHORTER);
    }
    MPI_T_pvar_read(session, meter, &direct);
    CHECK(direct < MESSAGES * SHORTER, "slow copies go on");
}

/* It is stored past the caches, in whole lines and two ragged ends. */
static void send_very_long(void)
{
    enum { LONG = 7 * MIB + 5 };
    struct payload payload = payload_room(LONG, 3 + 8 * world_rank, LONG + 1, 0);
    if (world_rank == 0)
        MPI_Send(payload_fill(payload, 1, LONG).data, LONG, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
    else
        MPI_Recv(payload.data, LONG, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    payload_consume(payload, 1, LONG);
}

/* The child looks only after its parent has written, and then writes and frees. */
static void fork_apart(void)
{
    unsigned char *unused = take(true, 4 * MIB), *block = take(true, BYTES);
    int gate[2], status;
    write_message(block, 1);
    CHECK_EQUAL(pipe(gate), 0);
    pid_t child = fork();
    if (child == 0) {
        bool is_right = read(gate[0], &status, 1) == 1 && is_message(block, 1);
        write_message(block, 3);
        memset(unused, 1, 4 * MIB);
        MPI_Free_mem(block);
        _exit(!is_right);
    }
    write_message(block, 2);
    CHECK_EQUAL(write(gate[1], "", 1), 1);
    CHECK_EQUAL(waitpid(child, &status, 0), child);
    CHECK_EQUAL(status, 0);
    CHECK(is_message(block, 2), "the child has written to its parent's memory");
    MPI_Free_mem(block);
    MPI_Free_mem(unused);
}

/* The number after `label`, or without one the count of lines. */
static long read_proc(const char *path, const char *label)
{
    FILE *file = fopen(path, "r");
    char line[4096];
    long result = 0;
    while (fgets(line, sizeof line, file))
        result += !label ? 1 : strncmp(line, label, strlen(label)) == 0 ? strtol(line + strlen(label), NULL, 10) : 0;
    (void)fclose(file);
    return result;
}

/* Blocks never overlap, also when the heap is full and freed ones are being given back. */
static void shuffle_blocks(void)
{
    enum { BLOCKS = 600, STEP = 16 << 10 };
    static struct {
        unsigned char *bytes;
        int length, key;
    } blocks[BLOCKS];
    for (int turn = 0; turn < 5 * BLOCKS; turn++) {
        __typeof__(blocks[0]) *block = &blocks[turn < 4 * BLOCKS ? random_below(BLOCKS) : turn % BLOCKS];
        for (int at = block->length - 1; at >= 0; at -= STEP)
            CHECK_EQUAL(block->bytes[at], payload_byte(block->key, at));
        MPI_Free_mem(block->bytes);
        block->length = turn < 4 * BLOCKS ? random_below(1 << (12 + random_below(10))) : 0;
        block->bytes = block->length ? take(true, (size_t)block->length) : NULL;
        block->key = turn;
        for (int at = block->length - 1; at >= 0; at -= STEP)
            block->bytes[at] = payload_byte(turn, at);
    }
}

static void spend_little(void)
{
    enum { BLOCKS = 1000, BIG = 48 * MIB };
    static void *blocks[BLOCKS];
    long mappings = read_proc("/proc/self/maps", NULL);
    for (int i = 0; i < BLOCKS; i++)
        blocks[i] = take(true, 20000);
    CHECK(read_proc("/proc/self/maps", NULL) < mappings + 10, "blocks have mappings of their own");
    for (int i = 0; i < BLOCKS; i++)
        MPI_Free_mem(blocks[i]);

    void *big = memset(take(true, BIG), 1, BIG);
    long held = read_proc("/proc/self/status", "RssShmem:");
    MPI_Free_mem(big);
    CHECK(held - read_proc("/proc/self/status", "RssShmem:") > BIG / 1024 * 3 / 4, "the memory is not given back");
}

/* Every word of the block before looks like the size with which malloc starts a small chunk. */
static void free_wrongly(void)
{
    enum { WORDS = 8 << 10, CHUNK_SIZE = 0x21 };
    uint64_t *before = (uint64_t *)(void *)take(true, WORDS * sizeof *before);
    for (int i = 0; i < WORDS; i++)
        before[i] = CHUNK_SIZE;
    free(take(true, BYTES));
}

static void limit(int resource, rlim_t most)
{
    CHECK_EQUAL(setrlimit(resource, &(struct rlimit){most, most}), 0);
}

int main(int argc, char **argv)
{
    const char *way = argc > 2 ? argv[2] : "";
    int index, ignored;
    test_start();
    MPI_T_init_thread(MPI_THREAD_SINGLE, &ignored);
    MPI_T_pvar_session_create(&session);
    CHECK_EQUAL(MPI_T_pvar_get_index("shared_heap_bytes", MPI_T_PVAR_CLASS_AGGREGATE, &index), MPI_SUCCESS);
    MPI_T_pvar_handle_alloc(session, index, NULL, &meter, &ignored);
    MPI_T_pvar_start(session, meter);
    if (strcmp(way, "file-size") == 0)
        limit(RLIMIT_FSIZE, MIB / 2);
    if (strcmp(way, "descriptors") == 0)
        limit(RLIMIT_NOFILE, 3);
    if (strcmp(way, "address-space") == 0)
        limit(RLIMIT_AS, RLIM_INFINITY - 1);
    if (strcmp(way, "free") == 0 && world_rank == 0)
        free_wrongly();
    count_copies(strcmp(argv[1], "one") == 0);
    reduce_in_place();
    if (strcmp(way, "slow") == 0) {
        give_up_when_slow();
        send_very_long();
    }
    if (strcmp(way, "blocks") == 0) {
        fork_apart();
        shuffle_blocks();
        spend_little();
        count_copies(true);
    }
    unsigned char *lasting = take(true, BYTES);
    write_message(lasting, 4);
    MPI_T_pvar_session_free(&session);
    MPI_T_finalize();
    int status = test_finish();
    CHECK(is_message(lasting, 4), "a block has not outlived MPI");
    MPI_Free_mem(lasting);
    return status;
}
