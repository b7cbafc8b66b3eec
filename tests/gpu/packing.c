/* Datatypes over GPU memory, against the same calls on host memory: packing, local reductions, the number of copies,
 * absolute addresses, and the driver's failures.
 * ranks: 1 */
#include "mirror.h"

enum { MOST_BLOCKS = 40, CONSTRUCTORS = 7 };

static MPI_Datatype committed(MPI_Datatype type)
{
    MPI_Type_commit(&type);
    return type;
}

/* Its blocks never overlap, and come in any order. */
static MPI_Datatype random_type(int depth)
{
    MPI_Datatype old, type, basics[] = {MPI_CHAR, MPI_INT, MPI_DOUBLE, MPI_SHORT_INT}, types[MOST_BLOCKS];
    if (!depth) {
        MPI_Type_dup(basics[random_below(LENGTH(basics))], &type);
        return type;
    }
    old = random_type(depth - 1);
    MPI_Aint lb, extent, places[MOST_BLOCKS], end = 0;
    MPI_Type_get_extent(old, &lb, &extent);
    int count = 1 + random_below(extent > 2000 ? 3 : MOST_BLOCKS), length = 1 + random_below(3), lengths[MOST_BLOCKS];
    int kind = random_below(CONSTRUCTORS), stride = length + random_below(3);
    for (int i = 0; i < count; i++) {
        int other = random_below(i + 1), own = kind == 2 ? length : random_below(4);
        lengths[i] = i == other ? own : lengths[other];
        places[i] = i == other ? end : places[other];
        lengths[other] = own;
        places[other] = end;
        types[i] = old;
        end += own * extent + (random_below(2) ? 0 : random_below(60) ? random_below(50) : 40000);
    }
    if (kind < 2)
        MPI_Type_vector(count, length, kind ? stride : -stride, old, &type);
    else if (kind < 4)
        MPI_Type_create_hindexed(count, lengths, places, old, &type);
    else if (kind == 4)
        MPI_Type_create_struct(count, lengths, places, types, &type);
    else if (kind == 5)
        MPI_Type_create_resized(old, lb, extent + random_below(9), &type);
    else
        MPI_Type_create_subarray(2, (int[]){count + 1, 4}, (int[]){count, length}, (int[]){1, 1}, MPI_ORDER_C, old,
                                 &type);
    MPI_Type_free(&old);
    return type;
}

static char *random_bytes(size_t bytes)
{
    char *memory = test_allocate(bytes + sizeof(uint64_t));
    for (size_t i = 0; i < bytes; i += sizeof(uint64_t))
        memcpy(memory + i, &(uint64_t){random_next(&random_state)}, sizeof(uint64_t));
    return memory;
}

static struct mirror random_mirror(size_t bytes, bool on_gpu)
{
    enum memory_kind kind = on_gpu ? ON_DEVICE + random_below(MEMORY_KINDS - ON_DEVICE) : random_below(ON_DEVICE);
    return mirror_on(random_bytes(bytes), bytes, kind, random_below(3));
}

static void discard(struct mirror mirror)
{
    mirror_free(mirror);
    free(mirror.host);
}

static void check_and_discard(struct mirror mirror, const char *expected)
{
    mirror_pull(mirror);
    CHECK(memcmp(mirror.host, expected, mirror.bytes) == 0, "of %zu bytes of kind %d", mirror.bytes, mirror.kind);
    discard(mirror);
}

static void convert(int call, void *data, int count, MPI_Datatype type, void *packed, int room)
{
    int position = 3;
    MPI_Aint far_position = 3;
    if (call == 0)
        MPI_Pack(data, count, type, packed, room, &position, MPI_COMM_SELF);
    else if (call == 1)
        MPI_Unpack(packed, room, &position, data, count, type, MPI_COMM_SELF);
    else if (call == 2)
        MPI_Pack_external("external32", data, count, type, packed, room, &far_position);
    else
        MPI_Unpack_external("external32", packed, room, &far_position, data, count, type);
    CHECK_EQUAL(call < 2 ? position : far_position, room - 5);
}

static void pack_at_random(int round)
{
    MPI_Datatype type = committed(random_type(random_below(4)));
    MPI_Aint lb, extent, true_lb, true_extent;
    int size, call = random_below(4), sides = 1 + random_below(3);
    MPI_Type_get_extent(type, &lb, &extent);
    MPI_Type_get_true_extent(type, &true_lb, &true_extent);
    MPI_Type_size(type, &size);
    int count = round % 60 ? random_below(4) : 1 + (int)((1 << 20) / (extent + 1));
    struct mirror data = random_mirror((size_t)(true_extent + count * extent), sides & 1);
    struct mirror packed = random_mirror((size_t)count * size + 8, sides & 2);
    char *data_copy = memcpy(test_allocate(data.bytes), data.host, data.bytes);
    char *packed_copy = memcpy(test_allocate(packed.bytes), packed.host, packed.bytes);
    convert(call, (void *)((uintptr_t)data_copy - true_lb), count, type, packed_copy, (int)packed.bytes);
    convert(call, (void *)((uintptr_t)data.address - true_lb), count, type, packed.address, (int)packed.bytes);
    MPI_Type_free(&type);
    check_and_discard(data, data_copy);
    check_and_discard(packed, packed_copy);
    free(data_copy);
    free(packed_copy);
}

static MPI_Datatype expected_type;

static void subtract(void *in, void *inout, int *count, MPI_Datatype *type)
{
    CHECK(*type == expected_type, "a user's op gets another handle");
    for (int i = 0; i < *count * 6; i += 2)
        ((unsigned *)inout)[i] = ((unsigned *)in)[i] - ((unsigned *)inout)[i];
}

static void reduce_locally(void)
{
    enum { COUNT = 700, BYTES = COUNT * 6 * sizeof(unsigned) };
    MPI_Datatype strided;
    MPI_Op own;
    MPI_Type_vector(3, 1, 2, MPI_UNSIGNED, &strided);
    MPI_Type_create_resized(strided, 0, 6 * sizeof(unsigned), &expected_type);
    MPI_Type_commit(&expected_type);
    MPI_Op_create(subtract, 0, &own);
    for (int round = 0; round < 9; round++) {
        MPI_Datatype type = round < 3 ? MPI_DOUBLE : expected_type;
        MPI_Op op = round < 6 ? MPI_SUM : own;
        struct mirror in = random_mirror(BYTES, round % 3 != 0), inout = random_mirror(BYTES, round % 3 != 1);
        char *expected = memcpy(test_allocate(BYTES), inout.host, BYTES);
        MPI_Reduce_local(in.host, expected, COUNT, type, op);
        MPI_Reduce_local(in.address, inout.address, COUNT, type, op);
        check_and_discard(inout, expected);
        discard(in);
        free(expected);
    }
    MPI_Op_free(&own);
    MPI_Type_free(&strided);
    MPI_Type_free(&expected_type);
}

static void check_copies(MPI_Datatype type, int count, int to_pack, int to_unpack)
{
    enum { BYTES = 1 << 18 };
    static char host[BYTES], packed[BYTES];
    struct mirror data = mirror_of(host, BYTES, ON_DEVICE);
    char *middle = mirror_at(data, host + BYTES / 2);
    int size;
    MPI_Type_commit(&type);
    MPI_Type_size(type, &size);
    int64_t copies = cuda.standin_count("copies");
    MPI_Pack(middle, count, type, packed, BYTES, &(int){0}, MPI_COMM_SELF);
    CHECK_EQUAL(cuda.standin_count("copies") - copies, to_pack);
    int64_t written = cuda.standin_count("bytes to device");
    MPI_Unpack(packed, BYTES, &(int){0}, middle, count, type, MPI_COMM_SELF);
    copies = cuda.standin_count("copies") - copies - to_pack;
    CHECK(copies <= to_unpack, "%d copies, not %d", (int)copies, to_unpack);
    CHECK_EQUAL(cuda.standin_count("bytes to device") - written, count * size); /* no gap */
    MPI_Type_free(&type);
    mirror_free(data);
}

static void count_copies(void)
{
    enum { BLOCKS = 500 };
    MPI_Datatype type;
    MPI_Type_contiguous(1000, MPI_INT, &type);
    check_copies(type, 3, 1, 1);
    MPI_Type_vector(BLOCKS, 1, 7, MPI_DOUBLE, &type);
    check_copies(type, 1, 1, 1);
    MPI_Type_vector(BLOCKS, 1, -7, MPI_DOUBLE, &type);
    check_copies(type, 1, 1, 1);
    MPI_Type_create_subarray(3, (int[]){8, 40, 40}, (int[]){5, 30, 2}, (int[]){1, 2, 3}, MPI_ORDER_C, MPI_INT, &type);
    check_copies(type, 1, 5, 5);
    MPI_Type_indexed(3, (int[]){1, 2, 1}, (int[]){0, 2, 7}, MPI_INT, &type);
    check_copies(type, BLOCKS, 1, 5);
    int places[BLOCKS];
    for (int i = 0; i < BLOCKS; i++)
        places[i] = i * 7 % BLOCKS;
    MPI_Type_create_indexed_block(BLOCKS, 1, places, MPI_INT, &type);
    check_copies(type, 1, 1, 1);
    for (int i = 0, at = 0; i < BLOCKS; i++)
        places[i] = at += 2 + random_below(40);
    MPI_Type_create_indexed_block(BLOCKS, 1, places, MPI_INT, &type);
    check_copies(type, 1, 1, BLOCKS / 2);
}

static void check_message(int error, const char *expected)
{
    char text[MPI_MAX_ERROR_STRING];
    MPI_Error_string(error, text, &(int){0});
    CHECK(error && strstr(text, expected), "the message is: %s", text);
}

/* Each block is an allocation of its own. Block `on_host` is not on the GPU. */
static void use_absolute_addresses(int on_host)
{
    enum { BLOCKS = 20, INTS = 128 };
    static int host[BLOCKS][INTS], packed[BLOCKS][INTS];
    struct mirror mirrors[BLOCKS];
    MPI_Aint places[BLOCKS];
    MPI_Datatype type;
    for (int i = 0; i < BLOCKS; i++) {
        host[i][0] = host[i][INTS - 1] = i;
        mirrors[i] = mirror_of(host[i], sizeof host[i], i == on_host ? ON_HOST : ON_DEVICE);
        MPI_Get_address(mirrors[i].address, &places[i]);
    }
    MPI_Type_create_hindexed_block(BLOCKS, INTS, places, MPI_INT, &type);
    MPI_Type_commit(&type);
    int error = MPI_Pack(MPI_BOTTOM, 1, type, packed, sizeof packed, &(int){0}, MPI_COMM_SELF);
    if (on_host >= 0) {
        CHECK_ERROR(error, MPI_ERR_BUFFER);
        check_message(error, "lies partly in");
        CHECK_ERROR(MPI_Send(MPI_BOTTOM, 1, type, 0, 0, MPI_COMM_SELF), MPI_ERR_BUFFER);
    } else {
        CHECK(!error && memcmp(host, packed, sizeof host) == 0, "error %d", error);
        memset(packed, 7, sizeof packed);
        CHECK_EQUAL(MPI_Unpack_external("external32", packed, sizeof packed, &(MPI_Aint){0}, MPI_BOTTOM, 1, type), 0);
    }
    for (int i = 0; i < BLOCKS; i++)
        mirror_close(mirrors[i]);
    CHECK(on_host >= 0 || memcmp(host, packed, sizeof host) == 0, "after unpacking");
    MPI_Type_free(&type);
}

/* The type joins the two allocations' blocks into one run, but no copy may span them. */
static void span_allocations(int half, int gap)
{
    int bytes = 2 * half, lengths[] = {half, half - gap - 1, 1};
    char *expected = random_bytes(bytes);
    struct mirror data = mirror_of(memcpy(test_allocate(bytes), expected, bytes), bytes, ON_DEVICE);
    struct mirror packed = mirror_of(random_bytes(bytes), bytes, ON_DEVICE);
    MPI_Aint first = (MPI_Aint)data.address, places[] = {first, first + half, first + bytes - 1};
    MPI_Datatype type;
    cuda.standin_split((CUdeviceptr)data.address + half);
    MPI_Type_create_hindexed(3, lengths, places, MPI_BYTE, &type);
    MPI_Type_commit(&type);
    MPI_Pack(MPI_BOTTOM, 1, type, packed.address, bytes, &(int){0}, MPI_COMM_SELF);
    mirror_pull(packed);
    CHECK(memcmp(packed.host, expected, bytes - gap - 1) == 0, "packed from %d bytes", bytes);
    memset(expected, 7, bytes);
    MPI_Sendrecv(expected, bytes - gap, MPI_BYTE, 0, 0, MPI_BOTTOM, 1, type, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
    MPI_Sendrecv(MPI_BOTTOM, 1, type, 0, 0, packed.address, bytes, MPI_BYTE, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
    mirror_pull(packed);
    CHECK(memcmp(packed.host, expected, bytes - gap) == 0, "sent from %d bytes", bytes);
    MPI_Type_free(&type);
    discard(packed);
    discard(data);
    data.address = (char *)data.address + half;
    mirror_free(data);
    free(expected);
}

static int pack_when_deleted(MPI_Datatype type, int key, void *buffer, void *state)
{
    (void)key, (void)state;
    return MPI_Pack(buffer, 1, type, &(int){0}, sizeof(int), &(int){0}, MPI_COMM_SELF);
}

/* A type that has leaked keeps its handle from being used again. */
static void use_a_dying_type(void)
{
    enum { ROUNDS = 300 };
    struct mirror data = mirror_of(&(int){0}, sizeof(int), ON_DEVICE);
    MPI_Datatype types[ROUNDS], type;
    int key, repeats = 0;
    MPI_Type_create_keyval(MPI_TYPE_NULL_COPY_FN, pack_when_deleted, &key, NULL);
    for (int i = 0; i < ROUNDS; i++) {
        MPI_Type_dup(MPI_INT, &type);
        MPI_Type_set_attr(types[i] = type, key, data.address);
        MPI_Type_free(&type);
        for (int j = 0; j < i; j++)
            repeats += types[j] == types[i];
    }
    CHECK(repeats > 0, "none of %d types was destroyed", ROUNDS);
    MPI_Type_free_keyval(&key);
    mirror_free(data);
}

/* In a ring of one, a rank is both of its neighbours. */
static void mix_blocks(void)
{
    char sent = 5, on_host = 0, on_gpu = 0;
    struct mirror data = mirror_of(&on_gpu, 1, ON_DEVICE);
    MPI_Aint places[] = {0, (MPI_Aint)((uintptr_t)data.address - (uintptr_t)&on_host)};
    MPI_Count ones[] = {1, 1};
    MPI_Datatype types[] = {MPI_CHAR, MPI_CHAR};
    MPI_Comm ring;
    MPI_Cart_create(MPI_COMM_SELF, 1, (int[]){1}, (int[]){1}, 0, &ring);
    CHECK_ERROR(MPI_Neighbor_allgatherv_c(&sent, 1, MPI_CHAR, &on_host, ones, places, MPI_CHAR, ring), MPI_ERR_BUFFER);
    CHECK_ERROR(MPI_Neighbor_alltoallw_c(&sent, ones, (MPI_Aint[]){0, 0}, types, &on_host, ones, places, types, ring),
                MPI_SUCCESS);
    mirror_close(data);
    CHECK(on_host == 5 && on_gpu == 5, "%d and %d", on_host, on_gpu);
    MPI_Comm_free(&ring);
}

/* The type of a pending receive is freed, and its handle is used again. */
static void outlive_the_type(void)
{
    int host[4] = {0};
    struct mirror data = mirror_of(host, sizeof host, ON_DEVICE);
    MPI_Datatype type;
    MPI_Request request;
    MPI_Type_vector(2, 1, 2, MPI_INT, &type);
    MPI_Type_commit(&type);
    MPI_Irecv(data.address, 1, type, 0, 0, MPI_COMM_SELF, &request);
    MPI_Type_free(&type);
    MPI_Type_vector(2, 1, 3, MPI_INT, &type);
    MPI_Send((int[]){5, 6}, 2, MPI_INT, 0, 0, MPI_COMM_SELF);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    mirror_close(data);
    CHECK(memcmp(host, (int[]){5, 0, 6, 0}, sizeof host) == 0, "%d %d %d %d", host[0], host[1], host[2], host[3]);
    MPI_Type_free(&type);
}

static void meet_failures(void)
{
    int host[4] = {1, 2, 3, 4}, packed[4], position = 0;
    struct mirror data = mirror_of(host, sizeof host, ON_DEVICE);
    cuda.standin_fail("cuMemcpyAsync", CUDA_ERROR_UNKNOWN, 0, 1);
    check_message(MPI_Pack(data.address, 4, MPI_INT, packed, sizeof packed, &position, MPI_COMM_SELF), "cuMemcpyAsync");
    CHECK_EQUAL(position, 0);
    cuda.standin_fail("cuMemcpyAsync", CUDA_ERROR_UNKNOWN, 1, 1);
    check_message(MPI_Reduce_local(packed, data.address, 4, MPI_INT, MPI_SUM), "cuMemcpyAsync");
    CHECK_EQUAL(MPI_Pack(data.address, 4, MPI_INT, packed, sizeof packed, &position, MPI_COMM_SELF), MPI_SUCCESS);
    CHECK(memcmp(host, packed, sizeof host) == 0, "after the failures");
    mirror_free(data);
}

int main(void)
{
    test_start();
    for (int round = 0; round < scaled(240); round++)
        pack_at_random(round);
    reduce_locally();
    outlive_the_type();
    use_a_dying_type();
    if (is_standin())
        count_copies();
    for (int round = 0; is_standin() && round < 4; round++)
        span_allocations(round < 2 ? 512 : 1 << 17, round % 2);
    return_errors();
    use_absolute_addresses(-1);
    use_absolute_addresses(0);
    use_absolute_addresses(9);
    mix_blocks();
    if (is_standin())
        meet_failures();
    return test_finish();
}
