/* Calls each function that takes a buffer, in all its forms, with several kinds of memory, lengths and layouts, and
 * then checks every int of every buffer. Rank 0 prints the functions that have passed with all buffers in device
 * memory. */
#include "buffers.h"

#include <endian.h>

#define SEND(blocking, nonblocking)                                                                \
    (EITHER(Irecv, at(out, 0), n, type, previous, 0, comm, &receive), MPI_Barrier(comm),           \
     form == BLOCKING      ? EITHER(blocking, at(in, 0), n, type, next, 0, comm)                   \
     : form == NONBLOCKING ? EITHER(nonblocking, at(in, 0), n, type, next, 0, comm, &request)      \
                           : EITHER(blocking##_init, at(in, 0), n, type, next, 0, comm, &request), \
     complete(form), MPI_Wait(&receive, MPI_STATUS_IGNORE))

static void sends(void)
{
    MPI_Comm comm = MPI_COMM_WORLD;
    MPI_Request receive;
    SEND(Send, Isend), arrives(sent(previous, 0));
    SEND(Ssend, Issend), arrives(sent(previous, 0));
    SEND(Rsend, Irsend), arrives(sent(previous, 0));
}

static MPI_Comm comm_of(MPI_Session session)
{
    MPI_Group group;
    MPI_Comm comm;
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "every call", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    MPI_Group_free(&group);
    return comm;
}

/* The attached buffer is on the GPU too. Each form has another owner for it. */
static void buffered_send(void)
{
    int bytes = n * (int)sizeof(int) + MPI_BSEND_OVERHEAD;
    struct mirror room = mirror_of(test_allocate(bytes), bytes, exposed.mirror.kind);
    union numbers size;
    void *address;
    MPI_Request receive;
    MPI_Session session;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Comm own = comm_of(session), comm = form == BLOCKING ? MPI_COMM_WORLD : own;
    form == BLOCKING      ? EITHER(Buffer_attach, room.address, bytes)
    : form == NONBLOCKING ? EITHER(Comm_attach_buffer, comm, room.address, bytes)
                          : EITHER(Session_attach_buffer, session, room.address, bytes);
    SEND(Bsend, Ibsend);
    form == BLOCKING      ? EITHER(Buffer_detach, &address, (void *)&size)
    : form == NONBLOCKING ? EITHER(Comm_detach_buffer, comm, &address, (void *)&size)
                          : EITHER(Session_detach_buffer, session, &address, (void *)&size);
    CHECK(address == room.address && first_count(&size) == bytes, "another buffer was detached");
    arrives(sent(previous, 0));
    MPI_Comm_free(&own);
    MPI_Session_finalize(&session);
    mirror_free(room);
    free(room.host);
}

static void receives(void)
{
    MPI_Comm comm = MPI_COMM_WORLD;
    for (int way = 0; way < 4; way++) {
        MPI_Request send;
        MPI_Message message;
        MPI_Isend(at(in, 0), n, type, next, 0, comm, &send);
        if (way >= 2)
            MPI_Mprobe(previous, 0, comm, &message, MPI_STATUS_IGNORE);
        way == 0   ? EITHER(Recv, at(out, 0), n, type, previous, 0, comm, MPI_STATUS_IGNORE)
        : way == 1 ? EITHER(Recv_init, at(out, 0), n, type, previous, 0, comm, &request)
        : way == 2 ? EITHER(Mrecv, at(out, 0), n, type, &message, MPI_STATUS_IGNORE)
                   : EITHER(Imrecv, at(out, 0), n, type, &message, &request);
        complete(way == 1 ? PERSISTENT : NONBLOCKING);
        MPI_Wait(&send, MPI_STATUS_IGNORE);
        arrives(sent(previous, 0));
    }
    EITHER(Sendrecv, at(in, 0), n, type, next, 0, at(out, 0), n, type, previous, 0, comm, MPI_STATUS_IGNORE);
    arrives(sent(previous, 0));
    EITHER(Isendrecv, at(in, 0), n, type, next, 0, at(out, 0), n, type, previous, 0, comm, &request);
    complete(NONBLOCKING), arrives(sent(previous, 0));
    EITHER(Sendrecv_replace, at(in, 0), n, type, next, 0, previous, 0, comm, MPI_STATUS_IGNORE);
    expect(in, 0, sent(previous, 0)), verify();
    EITHER(Isendrecv_replace, at(in, 0), n, type, next, 0, previous, 0, comm, &request);
    complete(NONBLOCKING), expect(in, 0, sent(previous, 0)), verify();
}

#ifdef MPI_ABI_VERSION
#define PARTITIONED EITHER
#else
#define PARTITIONED CALL
#endif

static void partitions(void)
{
    MPI_Request both[2];
    PARTITIONED(Psend_init, at(in, 0), 2, n, type, next, 0, MPI_COMM_WORLD, MPI_INFO_NULL, &both[0]);
    PARTITIONED(Precv_init, at(out, 0), 2, n, type, previous, 0, MPI_COMM_WORLD, MPI_INFO_NULL, &both[1]);
    MPI_Startall(2, both);
    MPI_Pready_range(0, 1, both[0]);
    for (int i = 0; i < 2; i++) {
        MPI_Wait(&both[i], MPI_STATUS_IGNORE);
        MPI_Request_free(&both[i]);
        expect(out, i, sent(previous, i));
    }
    verify();
}

#define TOGETHER(blocking, nonblocking, ...)                                                \
    (form == BLOCKING      ? EITHER(blocking, __VA_ARGS__)                                  \
     : form == NONBLOCKING ? EITHER(nonblocking, __VA_ARGS__, &request)                     \
                           : EITHER(blocking##_init, __VA_ARGS__, MPI_INFO_NULL, &request), \
     complete(form))

static void gathered(bool here, int block)
{
    for (int rank = 0; here && rank < world_size; rank++)
        expect(out, rank, sent(rank, block));
    verify();
}

static void from_neighbours(int block_of_previous)
{
    expect(out, 0, sent(previous, block_of_previous));
    expect(out, 1, sent(next, 0));
    verify();
}

static void collectives(MPI_Comm ring)
{
    union numbers lengths, starts, bytes;
    MPI_Aint addresses[MOST_RANKS];
    MPI_Datatype types[MOST_RANKS];
    for (int i = 0; i < blocks; i++) {
        set_count(&lengths, i, n);
        addresses[i] = (MPI_Aint)sizeof(int) * i * n * step;
        wide ? (starts.aints[i] = (MPI_Aint)i * n) : (starts.ints[i] = i * n);
        wide ? (bytes.aints[i] = addresses[i]) : (bytes.ints[i] = (int)addresses[i]);
        types[i] = type;
    }
    void *from = at(in, 0), *to = at(out, 0), *counts = &lengths, *places = &starts, *offsets = &bytes;
    MPI_Comm comm = MPI_COMM_WORLD;
    int root = serial % world_size;
    bool is_root = world_rank == root;
    TOGETHER(Bcast, Ibcast, from, n, type, root, comm), expect(in, 0, sent(root, 0)), verify();
    TOGETHER(Gather, Igather, from, n, type, to, n, type, root, comm), gathered(is_root, 0);
    TOGETHER(Gatherv, Igatherv, from, n, type, to, counts, places, type, root, comm), gathered(is_root, 0);
    TOGETHER(Scatter, Iscatter, from, n, type, to, n, type, root, comm), arrives(sent(root, world_rank));
    TOGETHER(Scatterv, Iscatterv, from, counts, places, type, to, n, type, root, comm), arrives(sent(root, world_rank));
    TOGETHER(Allgather, Iallgather, from, n, type, to, n, type, comm), gathered(true, 0);
    TOGETHER(Allgatherv, Iallgatherv, from, n, type, to, counts, places, type, comm), gathered(true, 0);
    TOGETHER(Alltoall, Ialltoall, from, n, type, to, n, type, comm), gathered(true, world_rank);
    TOGETHER(Alltoallv, Ialltoallv, from, counts, places, type, to, counts, places, type, comm),
        gathered(true, world_rank);
    TOGETHER(Alltoallw, Ialltoallw, from, counts, offsets, types, to, counts, offsets, types, comm),
        gathered(true, world_rank);

    TOGETHER(Reduce, Ireduce, from, to, n, type, MPI_SUM, root, comm),
        is_root ? arrives(sum_below(world_size, 0)) : verify();
    TOGETHER(Allreduce, Iallreduce, from, to, n, type, MPI_SUM, comm), arrives(sum_below(world_size, 0));
    TOGETHER(Reduce_scatter_block, Ireduce_scatter_block, from, to, n, type, MPI_SUM, comm);
    arrives(sum_below(world_size, world_rank));
    TOGETHER(Reduce_scatter, Ireduce_scatter, from, to, counts, type, MPI_SUM, comm);
    arrives(sum_below(world_size, world_rank));
    TOGETHER(Scan, Iscan, from, to, n, type, MPI_SUM, comm), arrives(sum_below(world_rank + 1, 0));
    TOGETHER(Exscan, Iexscan, from, to, n, type, MPI_SUM, comm),
        world_rank ? arrives(sum_below(world_rank, 0)) : verify();

    TOGETHER(Neighbor_allgather, Ineighbor_allgather, from, n, type, to, n, type, ring), from_neighbours(0);
    TOGETHER(Neighbor_allgatherv, Ineighbor_allgatherv, from, n, type, to, counts, places, type, ring),
        from_neighbours(0);
    TOGETHER(Neighbor_alltoall, Ineighbor_alltoall, from, n, type, to, n, type, ring), from_neighbours(1);
    TOGETHER(Neighbor_alltoallv, Ineighbor_alltoallv, from, counts, places, type, to, counts, places, type, ring);
    from_neighbours(1);
    TOGETHER(Neighbor_alltoallw, Ineighbor_alltoallw, from, counts, addresses, types, to, counts, addresses, types,
             ring);
    from_neighbours(1);
}

static void expect_packed(struct line line, bool is_external)
{
    for (int i = 0; i < n; i++)
        out.expected[i] = is_external ? (int)htobe32(value(line, i)) : value(line, i);
}

static void local_calls(void)
{
    int bytes = n * (int)sizeof(int);
    for (int external = 0; external < 2; external++) {
        union numbers position = {.counts = {0}};
        external ? EITHER(Pack_external, "external32", at(in, 1), n, type, at(out, 0), bytes, (void *)&position)
                 : EITHER(Pack, at(in, 1), n, type, at(out, 0), bytes, (void *)&position, MPI_COMM_WORLD);
        CHECK_EQUAL(external && !wide ? position.aints[0] : first_count(&position), bytes);
        position.counts[0] = 0;
        external ? EITHER(Unpack_external, "external32", at(out, 0), bytes, (void *)&position, at(in, 0), n, type)
                 : EITHER(Unpack, at(out, 0), bytes, (void *)&position, at(in, 0), n, type, MPI_COMM_WORLD);
        expect_packed(sent(world_rank, 1), external);
        expect(in, 0, sent(world_rank, 1));
        verify();
    }
    EITHER(Reduce_local, at(in, 0), at(exposed, 0), n, type, MPI_SUM);
    expect(exposed, 0, plus(sent(world_rank, 0), exposed_by(world_rank))), verify();
}

static void lock(MPI_Win win)
{
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, next, 0, win);
}

static void unlock(MPI_Win win)
{
    complete(NONBLOCKING);
    MPI_Win_unlock(next, win);
    MPI_Barrier(MPI_COMM_WORLD);
}

#define ACCESS(plain, with_request, ...)                                                                               \
    (lock(win), form == BLOCKING ? EITHER(plain, __VA_ARGS__, win) : EITHER(with_request, __VA_ARGS__, win, &request), \
     unlock(win))

static void window_calls(MPI_Win win, MPI_Aint place)
{
    void *from = at(in, 0), *to = at(out, 0);
    struct line own = exposed_by(world_rank), added = plus(own, sent(previous, 0));
    ACCESS(Put, Rput, from, n, type, next, place, n, type), expect(exposed, 0, sent(previous, 0)), verify();
    ACCESS(Get, Rget, to, n, type, next, place, n, type), arrives(exposed_by(next));
    ACCESS(Accumulate, Raccumulate, from, n, type, next, place, n, type, MPI_SUM), expect(exposed, 0, added), verify();
    ACCESS(Get_accumulate, Rget_accumulate, from, n, type, to, n, type, next, place, n, type, MPI_SUM);
    expect(exposed, 0, added), arrives(exposed_by(next));

    lock(win), CALL(Fetch_and_op, from, to, MPI_INT, next, place, MPI_SUM, win), unlock(win);
    exposed.expected[0] = value(added, 0);
    out.expected[0] = value(exposed_by(next), 0);
    verify();
    expect(in, 1, exposed_by(next)), push(in);
    lock(win), CALL(Compare_and_swap, from, at(in, 1), to, MPI_INT, next, place, win), unlock(win);
    exposed.expected[0] = value(sent(previous, 0), 0);
    out.expected[0] = value(exposed_by(next), 0);
    verify();
}

static void windows(void)
{
    MPI_Win win;
    MPI_Aint bytes = (MPI_Aint)exposed.mirror.bytes, place;
    EITHER(Win_create, at(exposed, 0), bytes, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    form = BLOCKING;
    window_calls(win, 0);
    MPI_Win_free(&win);

    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    CALL(Win_attach, win, at(exposed, 0), bytes);
    MPI_Get_address(at(exposed, 0), &place);
    MPI_Sendrecv_replace(&place, 1, MPI_AINT, previous, 0, next, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    form = NONBLOCKING;
    window_calls(win, place);
    CALL(Win_detach, win, at(exposed, 0));
    CHECK(MPI_Win_attach(win, at(exposed, 0), bytes) == MPI_SUCCESS, "the memory is still attached");
    MPI_Win_free(&win);
    verify();
}

enum {
    AT,
    AT_ALL,
    I_AT,
    I_AT_ALL,
    AT_SPLIT,
    OWN,
    OWN_ALL,
    I_OWN,
    I_OWN_ALL,
    OWN_SPLIT,
    ORDERED,
    ORDERED_SPLIT,
    SHARED,
    I_SHARED,
    WAYS
};

#define FILE_ACCESS(verb, data)                                                                                    \
    (way == AT          ? EITHER(File_##verb##_at, file, offset, data, n, type, status)                            \
     : way == AT_ALL    ? EITHER(File_##verb##_at_all, file, offset, data, n, type, status)                        \
     : way == I_AT      ? EITHER(File_i##verb##_at, file, offset, data, n, type, &request)                         \
     : way == I_AT_ALL  ? EITHER(File_i##verb##_at_all, file, offset, data, n, type, &request)                     \
     : way == AT_SPLIT  ? (EITHER(File_##verb##_at_all_begin, file, offset, data, n, type),                        \
                          CALL(File_##verb##_at_all_end, file, data, status))                                     \
     : way == OWN       ? EITHER(File_##verb, file, data, n, type, status)                                         \
     : way == OWN_ALL   ? EITHER(File_##verb##_all, file, data, n, type, status)                                   \
     : way == I_OWN     ? EITHER(File_i##verb, file, data, n, type, &request)                                      \
     : way == I_OWN_ALL ? EITHER(File_i##verb##_all, file, data, n, type, &request)                                \
     : way == OWN_SPLIT                                                                                            \
         ? (EITHER(File_##verb##_all_begin, file, data, n, type), CALL(File_##verb##_all_end, file, data, status)) \
     : way == ORDERED       ? EITHER(File_##verb##_ordered, file, data, n, type, status)                           \
     : way == ORDERED_SPLIT ? (EITHER(File_##verb##_ordered_begin, file, data, n, type),                           \
                               CALL(File_##verb##_ordered_end, file, data, status))                                \
     : way == SHARED        ? EITHER(File_##verb##_shared, file, data, n, type, status)                            \
                            : EITHER(File_i##verb##_shared, file, data, n, type, &request))

/* Every way reaches the rank's own block of the file. At the shared pointer, the ranks take turns for that. */
static void access_file(MPI_File file, int way, bool writes)
{
    MPI_Offset offset = (MPI_Offset)world_rank * n;
    MPI_Status *status = MPI_STATUS_IGNORE;
    MPI_File_seek(file, offset, MPI_SEEK_SET);
    MPI_File_seek_shared(file, 0, MPI_SEEK_SET);
    for (int turn = 0; turn < (way >= SHARED ? world_size : 1); turn++) {
        if (way < SHARED || turn == world_rank)
            writes ? FILE_ACCESS(write, at(in, 0)) : FILE_ACCESS(read, at(out, 0));
        complete(NONBLOCKING);
        MPI_Barrier(MPI_COMM_WORLD);
    }
}

static void files(void)
{
    MPI_File file;
    int *stored = test_allocate(n * sizeof(int));
    MPI_File_open(MPI_COMM_WORLD, "every_call", MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE,
                  MPI_INFO_NULL, &file);
    MPI_File_set_view(file, 0, MPI_INT, MPI_INT, wide ? "external32" : "native", MPI_INFO_NULL);
    for (int way = 0; way < WAYS; way++) {
        access_file(file, way, true);
        CHECK_EQUAL(MPI_File_read_at(file, (MPI_Offset)world_rank * n, stored, n, MPI_INT, MPI_STATUS_IGNORE),
                    MPI_SUCCESS);
        for (int i = 0; i < n; i++)
            CHECK(stored[i] == value(sent(world_rank, 0), i), "%s has written %d at %d", pending[0], stored[i], i);
        access_file(file, way, false);
        arrives(sent(world_rank, 0));
    }
    MPI_File_close(&file);
    free(stored);
}

/* It ends with an int that nothing may write. */
static struct buffer buffer_on(enum memory_kind kind, int length, int context)
{
    size_t bytes = ((size_t)length * n * step + 1) * sizeof(int);
    return (struct buffer){memset(test_allocate(bytes), 0xdd, bytes),
                           mirror_on(test_allocate(bytes), bytes, kind, context)};
}

static void buffer_free(struct buffer buffer)
{
    mirror_free(buffer.mirror);
    free(buffer.mirror.host);
    free(buffer.expected);
}

/* The program has another context current in the _c forms, and none in the others. */
static void call_all(enum memory_kind from, enum memory_kind to, int length, int stride, int context)
{
    MPI_Comm ring;
    MPI_Cart_create(MPI_COMM_WORLD, 1, &world_size, &(int){1}, 0, &ring);
    n = length;
    step = stride;
    type = MPI_INT;
    if (step > 1) {
        MPI_Type_create_resized(MPI_INT, 0, step * (MPI_Aint)sizeof(int), &type);
        MPI_Type_commit(&type);
    }
    is_on_device = from == ON_DEVICE && to == ON_DEVICE;
    in = buffer_on(from, blocks, 0);
    out = buffer_on(to, blocks, context);
    exposed = buffer_on(to, 1, 2 * context);
    prepare();
    for (int pass = 0; pass < 2; pass++) {
        wide = pass;
        CU(cuCtxSetCurrent, wide ? gpu_contexts[1] : NULL);
        for (form = 0; form < FORMS; form++) {
            sends();
            buffered_send();
            collectives(ring);
        }
        receives();
        partitions();
        local_calls();
        windows();
        files();
    }
    buffer_free(in);
    buffer_free(out);
    buffer_free(exposed);
    if (step > 1)
        MPI_Type_free(&type);
    MPI_Comm_free(&ring);
}

int main(void)
{
    driver_start();
    test_start();
    CHECK(world_size <= MOST_RANKS, "too many ranks");
    blocks = world_size < 2 ? 2 : world_size;
    next = (world_rank + 1) % world_size;
    previous = (world_rank + world_size - 1) % world_size;
    request = MPI_REQUEST_NULL;
    call_all(ON_DEVICE, ON_DEVICE, SHORT, 1, 0);
    call_all(ON_DEVICE, ON_DEVICE, LONG, 1, 0);
    call_all(ON_POOL, ON_VMM, SHORT, 2, 1);
    call_all(ON_HOST, ON_MANAGED, SHORT, 1, 2);
    call_all(ON_DEVICE, ON_HOST, SHORT, 2, 0);
    for (int round = 1; round < scaled(1); round++) {
        enum memory_kind from = random_below(MEMORY_KINDS), to = random_below(MEMORY_KINDS);
        int length = 1 + random_below(2 << random_below(17)), stride = 1 + random_below(2);
        call_all(from, to, length, stride, random_below(3) + world_rank);
    }
    return test_finish();
}
