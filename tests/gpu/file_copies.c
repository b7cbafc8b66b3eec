/* Files and GPU memory: each way of access, in each representation, takes few copies; a read that ends early changes
 * only what it has read; and a copy that fails is an error, and leaves no wrong bytes in the file.
 * ranks: 3
 * marks: one-host */
#include "gpu/mirror.h"

enum { COUNT = 300000, BLOCK = 1000, LEAST_COPY = 128 << 10, UNTOUCHED = -1, ILLEGAL_ADDRESS = 700 };
enum way { INDEPENDENT, COLLECTIVE, NONBLOCKING, NONBLOCKING_COLLECTIVE, SPLIT, WAYS };

static MPI_Datatype triple, interleaved;
static int values[COUNT];

static int to_file(void *memory, MPI_Datatype type, int count, void *file, MPI_Offset position, void *state)
{
    (void)state;
    CHECK(type == triple, "the function has got a handle that the program does not know");
    for (int i = 0; i < count; i++)
        ((int *)file)[i] = -((int *)memory)[position + i];
    return MPI_SUCCESS;
}

static int from_file(void *memory, MPI_Datatype type, int count, void *file, MPI_Offset position, void *state)
{
    (void)state;
    CHECK(type == triple, "the function has got a handle that the program does not know");
    for (int i = 0; i < count; i++)
        ((int *)memory)[position + i] = -((int *)file)[i];
    return MPI_SUCCESS;
}

static int extent_in_file(MPI_Datatype type, MPI_Aint *extent, void *state)
{
    (void)type;
    (void)state;
    *extent = sizeof(int);
    return MPI_SUCCESS;
}

static int access_file(MPI_File file, enum way way, bool writes, void *buffer, MPI_Status *status)
{
#define ACCESS(read, write, ...) (writes ? MPI_File_##write(file, __VA_ARGS__) : MPI_File_##read(file, __VA_ARGS__))
#define DATA 0, buffer, COUNT / 3, triple
    MPI_Request request;
    if (way <= COLLECTIVE)
        return way == COLLECTIVE ? ACCESS(read_at_all, write_at_all, DATA, status)
                                 : ACCESS(read_at, write_at, DATA, status);
    int error = way == SPLIT         ? ACCESS(read_at_all_begin, write_at_all_begin, DATA)
                : way == NONBLOCKING ? ACCESS(iread_at, iwrite_at, DATA, &request)
                                     : ACCESS(iread_at_all, iwrite_at_all, DATA, &request);
    if (error)
        return error;
    return way == SPLIT ? ACCESS(read_at_all_end, write_at_all_end, buffer, status) : MPI_Wait(&request, status);
}

static int value_at(int index)
{
    return 1 + index * world_size + world_rank;
}

static void fill(struct mirror mirror, bool with_values)
{
    for (int i = 0; i < COUNT; i++)
        values[i] = with_values ? value_at(i) : UNTOUCHED;
    mirror_push(mirror);
}

static long count_copies(void)
{
    return is_standin() ? (long)cuda.standin_count("copies") : 0;
}

/* Rank 1's second copy fails. */
static void access_in_vain(MPI_File file, enum way way, bool writes, struct mirror mirror)
{
    char text[MPI_MAX_ERROR_STRING];
    int length;
    if (world_rank == 1)
        cuda.standin_fail("cuMemcpyAsync", ILLEGAL_ADDRESS, 1, 1);
    int error = access_file(file, way, writes, mirror.address, MPI_STATUS_IGNORE);
    MPI_Error_string(error, text, &length);
    if (error || world_rank == 1 || way == COLLECTIVE || way == SPLIT)
        CHECK(strstr(text, "cuMemcpyAsync"), "way %d: the error is \"%s\"", way, text);
    MPI_Barrier(MPI_COMM_WORLD);
}

static void play(const char *representation, enum way way, struct mirror mirror)
{
    enum { KEPT = COUNT - BLOCK }; /* not whole triples */
    MPI_File file;
    MPI_Status status;
    MPI_Info info;
    MPI_Count count;
    MPI_Info_create(&info);
    MPI_Info_set(info, "cb_buffer_size", "524288");
    CHECK_ERROR(
        MPI_File_open(MPI_COMM_WORLD, "data", MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, info, &file),
        MPI_SUCCESS);
    MPI_Info_free(&info);
    MPI_Offset start = (MPI_Offset)world_rank * BLOCK * (MPI_Offset)sizeof(int);
    CHECK_ERROR(MPI_File_set_view(file, start, MPI_INT, interleaved, representation, MPI_INFO_NULL), MPI_SUCCESS);
    fill(mirror, true);
    if (is_standin()) {
        access_in_vain(file, way, true, mirror);
        memset(values, 0, sizeof values);
        CHECK_ERROR(access_file(file, INDEPENDENT, false, values, &status), MPI_SUCCESS);
        for (int i = 0; i < COUNT; i++)
            CHECK(!values[i] || values[i] == value_at(i), "way %d has written %d at %d", way, values[i], i);
        MPI_Barrier(MPI_COMM_WORLD);
    }

    long copies = count_copies();
    CHECK_ERROR(access_file(file, way, true, mirror.address, &status), MPI_SUCCESS);
    MPI_Barrier(MPI_COMM_WORLD);
    CHECK_ERROR(MPI_File_set_size(file, ((MPI_Offset)world_size * KEPT) * (MPI_Offset)sizeof(int)), MPI_SUCCESS);
    fill(mirror, false);
    CHECK_ERROR(access_file(file, way, false, mirror.address, &status), MPI_SUCCESS);
    copies = count_copies() - copies;
    CHECK(copies * LEAST_COPY <= 2 * (long)sizeof values, "%s, way %d: %ld copies", representation, way, copies);
    MPI_Get_elements_x(&status, triple, &count);
    CHECK_EQUAL(count, KEPT);
    mirror_pull(mirror);
    for (int i = 0; i < COUNT; i++)
        CHECK_EQUAL(values[i], i < KEPT ? value_at(i) : UNTOUCHED);
    if (is_standin())
        access_in_vain(file, way, false, mirror);
    CHECK_ERROR(MPI_File_close(&file), MPI_SUCCESS);
}

int main(void)
{
    static const char *const representations[] = {"native", "external32", "negated"};
    MPI_Datatype block;
    test_start();
    return_errors();
    MPI_Register_datarep("negated", from_file, to_file, extent_in_file, NULL);
    MPI_Type_contiguous(3, MPI_INT, &triple);
    MPI_Type_commit(&triple);
    MPI_Type_contiguous(BLOCK, MPI_INT, &block);
    MPI_Type_create_resized(block, 0, (MPI_Aint)sizeof(int) * BLOCK * world_size, &interleaved);
    MPI_Type_commit(&interleaved);
    struct mirror mirror = mirror_of(values, sizeof values, ON_DEVICE);
    for (int representation = 0; representation < LENGTH(representations); representation++)
        for (enum way way = 0; way < WAYS; way++)
            play(representations[representation], way, mirror);
    mirror_free(mirror);
    MPI_Type_free(&block);
    MPI_Type_free(&triple);
    MPI_Type_free(&interleaved);
    return test_finish();
}
