/* Random views, buffers and hints through every form of access with an offset or an individual pointer, against a plain
 * array of bytes.
 * ranks: 1 2 3 5
 * gpu: 3
 */
#include "../gpu/mirror.h"
#include "check.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

enum { MOST_BYTES = 1 << 17, MOST_BLOCKS = 24, UNTOUCHED = 0x5a };
enum manner { BLOCKING, NONBLOCKING, COLLECTIVE, NONBLOCKING_COLLECTIVE, SPLIT, MANNERS };

static const char path[] = "views";
static unsigned char oracle[MOST_BYTES];
static int oracle_size;

/* The file is tiled with blocks, each of which is one rank's or nobody's. */
static struct {
    int displacement, extent, blocks;
    int start[MOST_BLOCKS], length[MOST_BLOCKS], owner[MOST_BLOCKS];
} tile;

struct access {
    enum manner manner;
    int at, wide;
    MPI_Offset offset;
    void *buffer;
    int count;
    MPI_Datatype type;
};

/* Calls the plain or the large-count form, with an offset or without. */
#define CALL(plain, at_offset, ...)                                                                        \
    (a.at ? (a.wide ? at_offset##_c(file, a.offset, __VA_ARGS__) : at_offset(file, a.offset, __VA_ARGS__)) \
          : (a.wide ? plain##_c(file, __VA_ARGS__) : plain(file, __VA_ARGS__)))

static void write_somehow(MPI_File file, struct access a, MPI_Request *request, MPI_Status *status)
{
    if (a.manner == BLOCKING) {
        CALL(MPI_File_write, MPI_File_write_at, a.buffer, a.count, a.type, status);
    } else if (a.manner == NONBLOCKING) {
        CALL(MPI_File_iwrite, MPI_File_iwrite_at, a.buffer, a.count, a.type, request);
    } else if (a.manner == COLLECTIVE) {
        CALL(MPI_File_write_all, MPI_File_write_at_all, a.buffer, a.count, a.type, status);
    } else if (a.manner == NONBLOCKING_COLLECTIVE) {
        CALL(MPI_File_iwrite_all, MPI_File_iwrite_at_all, a.buffer, a.count, a.type, request);
    } else {
        CALL(MPI_File_write_all_begin, MPI_File_write_at_all_begin, a.buffer, a.count, a.type);
        (a.at ? MPI_File_write_at_all_end : MPI_File_write_all_end)(file, a.buffer, status);
    }
}

static void read_somehow(MPI_File file, struct access a, MPI_Request *request, MPI_Status *status)
{
    if (a.manner == BLOCKING) {
        CALL(MPI_File_read, MPI_File_read_at, a.buffer, a.count, a.type, status);
    } else if (a.manner == NONBLOCKING) {
        CALL(MPI_File_iread, MPI_File_iread_at, a.buffer, a.count, a.type, request);
    } else if (a.manner == COLLECTIVE) {
        CALL(MPI_File_read_all, MPI_File_read_at_all, a.buffer, a.count, a.type, status);
    } else if (a.manner == NONBLOCKING_COLLECTIVE) {
        CALL(MPI_File_iread_all, MPI_File_iread_at_all, a.buffer, a.count, a.type, request);
    } else {
        CALL(MPI_File_read_all_begin, MPI_File_read_at_all_begin, a.buffer, a.count, a.type);
        (a.at ? MPI_File_read_at_all_end : MPI_File_read_all_end)(file, a.buffer, status);
    }
}

/* Returns the bytes that the status tells. */
static int transfer(MPI_File file, int writes, struct access a)
{
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Status status;
    MPI_Offset before, after;
    int bytes;
    if (!a.at)
        MPI_File_seek(file, a.offset, MPI_SEEK_SET);
    MPI_File_get_position(file, &before);
    (writes ? write_somehow : read_somehow)(file, a, &request, &status);
    if (request != MPI_REQUEST_NULL)
        MPI_Wait(&request, &status);
    MPI_Get_elements(&status, a.type, &bytes);
    MPI_File_get_position(file, &after);
    if (a.at || bytes == a.count)
        CHECK_EQUAL(after - before, a.at ? 0 : bytes);
    return bytes;
}

static void draw_tile(void)
{
    int longest = 1 << random_below(11), has_holes = random_below(2), shift = random_below(world_size);
    tile.displacement = random_below(5000);
    tile.blocks = world_size + random_below(2) * random_below(MOST_BLOCKS - world_size);
    tile.extent = 0;
    for (int i = 0; i < tile.blocks; i++) {
        tile.start[i] = tile.extent;
        tile.extent += tile.length[i] = 1 + random_below(longest);
        tile.owner[i] = i < world_size ? (i + shift) % world_size : random_below(world_size + has_holes);
    }
    if (has_holes)
        tile.extent += random_below(1 << random_below(16));
}

/* Where the bytes of a rank's view are, as far as the oracle goes. Returns how many there are. */
static int list_places(int rank, int *places)
{
    int count = 0;
    for (int base = tile.displacement; base + tile.extent <= MOST_BYTES; base += tile.extent)
        for (int i = 0; i < tile.blocks; i++)
            for (int j = 0; tile.owner[i] == rank && j < tile.length[i]; j++)
                places[count++] = base + tile.start[i] + j;
    return count;
}

static void set_view(MPI_File file, int rank)
{
    int starts[MOST_BLOCKS], lengths[MOST_BLOCKS], count = 0;
    MPI_Datatype blocks, filetype;
    for (int i = 0; i < tile.blocks; i++)
        if (tile.owner[i] == rank) {
            starts[count] = tile.start[i];
            lengths[count++] = tile.length[i];
        }
    MPI_Type_indexed(count, lengths, starts, MPI_BYTE, &blocks);
    MPI_Type_create_resized(blocks, 0, tile.extent, &filetype);
    MPI_Type_commit(&filetype);
    MPI_File_set_view(file, tile.displacement, MPI_BYTE, filetype, "native", MPI_INFO_NULL);
    MPI_Type_free(&blocks);
    MPI_Type_free(&filetype);
}

static void set_random_hint(MPI_Info info, const char *key, int limit)
{
    char value[16];
    (void)snprintf(value, sizeof value, "%d", 1 + random_below(limit));
    if (random_below(4))
        MPI_Info_set(info, key, value);
}

static MPI_File open_with_random_hints(void)
{
    MPI_File file;
    MPI_Info info;
    MPI_Info_create(&info);
    set_random_hint(info, "cb_buffer_size", 20000);
    set_random_hint(info, "cb_nodes", world_size + 1);
    set_random_hint(info, "striping_unit", 3000);
    MPI_File_open(MPI_COMM_WORLD, path, MPI_MODE_CREATE | MPI_MODE_RDWR, info, &file);
    MPI_File_set_errhandler(file, MPI_ERRORS_ARE_FATAL);
    MPI_Info_free(&info);
    return file;
}

static void publish(MPI_File file)
{
    MPI_File_sync(file);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_File_sync(file);
}

static void check_whole_file(void)
{
    static unsigned char actual[MOST_BYTES + 1];
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    CHECK_EQUAL(read(descriptor, actual, sizeof actual), oracle_size);
    close(descriptor);
    for (int i = 0; i < oracle_size; i++)
        CHECK(actual[i] == oracle[i], "byte %d is %d, not %d", i, actual[i], oracle[i]);
}

/* Every rank draws every rank's part, so that all of them know the whole file. */
static void random_access(MPI_File file, int writes, int same_view)
{
    static int places[MOST_BYTES];
    static unsigned char buffer[3 * MOST_BYTES], expected[3 * MOST_BYTES];
    struct access access = {.manner = random_below(2) ? COLLECTIVE : random_below(MANNERS)};
    access.at = random_below(2);
    access.wide = random_below(2);
    int expected_bytes = 0, whole = random_below(2);
    memset(expected, UNTOUCHED, sizeof expected);
    for (int rank = 0; rank < world_size; rank++) {
        int limit = list_places(same_view ? 0 : rank, places), step = 1 + random_below(3);
        int offset = whole ? 0 : random_below(limit), count = whole ? limit : random_below(limit - offset + 1);
        count = random_below(8) ? count : 0;
        for (int i = 0; i < count; i++) {
            int place = places[offset + i];
            if (writes) {
                oracle[place] = (unsigned char)random_below(256);
                oracle_size = place < oracle_size ? oracle_size : place + 1;
            }
            if (rank == world_rank && place < oracle_size)
                expected[(ptrdiff_t)step * expected_bytes++] = oracle[place];
        }
        if (rank == world_rank) {
            access.offset = offset;
            access.count = count;
            MPI_Type_create_resized(MPI_BYTE, 0, step, &access.type);
        }
    }
    MPI_Type_commit(&access.type);
    if (writes)
        memcpy(buffer, expected, sizeof buffer);
    else
        memset(buffer, UNTOUCHED, sizeof buffer);
    struct mirror mirror = mirror_any(buffer, sizeof buffer);
    access.buffer = mirror.address;
    set_view(file, same_view ? 0 : world_rank);
    CHECK_EQUAL(transfer(file, writes, access), expected_bytes);
    mirror_close(mirror);
    CHECK(memcmp(buffer, expected, sizeof buffer) == 0, "manner %d, writes %d", access.manner, writes);
    MPI_Type_free(&access.type);
}

/* A terabyte of holes between interleaved pieces takes no time. */
static void far_apart(void)
{
    enum { CLUSTERS = 16, PIECES = 8 };
    int values[CLUSTERS * PIECES], back[CLUSTERS * PIECES] = {0};
    MPI_Datatype cluster, filetype;
    MPI_File file = open_with_random_hints();
    MPI_Type_vector(PIECES, 1, world_size, MPI_INT, &cluster);
    MPI_Type_create_hvector(CLUSTERS, 1, sizeof(MPI_Aint) < 8 ? 1 << 26 : (MPI_Aint)(1LL << 36), cluster, &filetype);
    MPI_Type_commit(&filetype);
    for (int i = 0; i < LENGTH(values); i++)
        values[i] = i * world_size + world_rank;
    MPI_File_set_view(file, world_rank * (MPI_Offset)sizeof(int), MPI_INT, filetype, "native", MPI_INFO_NULL);
    MPI_File_write_at_all(file, 0, values, LENGTH(values), MPI_INT, MPI_STATUS_IGNORE);
    MPI_File_read_at_all(file, 0, back, LENGTH(back), MPI_INT, MPI_STATUS_IGNORE);
    CHECK(memcmp(values, back, sizeof back) == 0, "the pieces differ");
    MPI_File_close(&file);
    MPI_Type_free(&cluster);
    MPI_Type_free(&filetype);
}

int main(void)
{
    test_start();
    for (int round = 0; round < scaled(40); round++) {
        MPI_File file = open_with_random_hints();
        oracle_size = random_below(oracle_size + 1);
        memset(oracle + oracle_size, 0, (size_t)(MOST_BYTES - oracle_size));
        MPI_File_set_size(file, oracle_size);
        draw_tile();
        random_access(file, 1, 0);
        publish(file);
        check_whole_file();
        draw_tile();
        random_access(file, 0, random_below(4) == 0);
        MPI_File_close(&file);
        MPI_Barrier(MPI_COMM_WORLD);
    }
    far_apart();
    return test_finish();
}
