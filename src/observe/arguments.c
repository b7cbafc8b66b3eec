/* Reads the arguments of an observed call by its descriptor. */
#include "observe/arguments.h"

#include "base/memory.h"
#include "collective/collective.h"
#include "message/core/request.h"
#include "observe/layout.h"

#include <string.h>

static const uint8_t kinds[ROLES] = {
    [ARG_SEND_TYPE] = OBJECT_DATATYPE,
    [ARG_RECEIVE_TYPE] = OBJECT_DATATYPE,
    [ARG_TARGET_TYPE] = OBJECT_DATATYPE,
    [ARG_COMM] = OBJECT_COMM,
    [ARG_WIN] = OBJECT_WIN,
    [ARG_FILE] = OBJECT_FILE,
    [ARG_SESSION] = OBJECT_SESSION,
    [ARG_GROUP] = OBJECT_GROUP,
    [ARG_OP] = OBJECT_OP,
    [ARG_REQUEST] = OBJECT_REQUEST,
};

static uintptr_t handle_at(const void *pointer, enum object_kind kind)
{
    if (!pointer)
        return object_null_handle(kind);
    if (kind == OBJECT_FILE) /* the only one that may be wider than the others */
        return (uintptr_t) * (const MPI_File *)pointer;
    MPI_Comm handle;
    memcpy(&handle, pointer, sizeof(MPI_Comm));
    return (uintptr_t)handle;
}

void call_keep_freed(struct call *call)
{
    enum object_kind kind = call->function->handle_kinds >> 4;
    call->freed = handle_at(call_pointer(call, ARG_FREED), kind);
    for (int role = ARG_COMM; role <= ARG_OP; role++) {
        if (kinds[role] == kind) {
            call->roles |= (uint64_t)1 << role;
            call->arguments[role] = (int64_t)call->freed;
        }
    }
}

void *call_object(const struct call *call, enum role role)
{
    if (!call_has(call, role))
        return NULL;
    if (kinds[role])
        return object_look_up(kinds[role], (uintptr_t)call->arguments[role]);
    if (role == ARG_FREED)
        return object_look_up(call->function->handle_kinds >> 4, call->freed);
    bool is_request = role == ARG_SECOND_NEW && call->function->flags & CALL_IS_NONBLOCKING; /* of MPI_Comm_idup */
    enum object_kind kind = is_request ? OBJECT_REQUEST : call->function->handle_kinds & 15;
    return object_look_up(kind, handle_at(call_pointer(call, role), kind));
}

static bool is_in_place(const struct call *call)
{
    return call_pointer(call, ARG_SEND_BUFFER) == MPI_IN_PLACE;
}

static bool is_user(const struct call *call, const struct comm *comm, enum buffer_users users)
{
    int root = (int)call_number(call, ARG_ROOT, 0);
    bool is_member = comm && root >= 0 && root < comm->peer_count;
    switch (users) {
    case USED_BY_ROOT:
        return comm && collective_is_root(root, comm);
    case USED_BY_SHARERS:
        return is_member;
    case USED_BY_ROOT_AND_OTHERS:
        return comm && (is_member || collective_is_root(root, comm));
    case USED_BY_LATER_RANKS:
        return comm && (comm->rank > 0 || is_in_place(call));
    case USED_BY_SENDERS:
        return comm && collective_destinations(comm) > 0;
    case USED_BY_RECEIVERS:
        return comm && collective_sources(comm) > 0;
    default:
        return true;
    }
}

/* Negative if it cannot be told. */
static int64_t count_blocks(const struct call *call, const struct comm *comm, enum buffer_blocks blocks)
{
    if (blocks == BLOCKS_ONE || blocks == BLOCKS_PARTITIONS)
        return call_number(call, ARG_PARTITIONS, 1);
    return !comm                           ? -1
           : blocks == BLOCKS_PEERS        ? comm->peer_count
           : blocks == BLOCKS_DESTINATIONS ? collective_destinations(comm)
           : blocks == BLOCKS_SOURCES      ? collective_sources(comm)
                                           : comm->size;
}

/* `role` is the first of a buffer's four. */
static bool find_extent(const struct call *call, const struct comm *comm, enum role role, enum buffer_blocks shape,
                        struct call_buffer *buffer)
{
    enum role count = role + ARG_SEND_COUNT, displacements = role + ARG_SEND_DISPLACEMENTS, type = role + ARG_SEND_TYPE;
    bool is_wide = call->function->flags & CALL_IS_WIDE, has_types = call->function->flags & CALL_HAS_TYPE_ARRAYS;
    int64_t blocks = count_blocks(call, comm, shape);
    buffer->types = has_types ? call_pointer(call, type) : NULL;
    buffer->type = has_types ? NULL : call_object(call, type);
    if (blocks <= 0 || (!buffer->types && !buffer->type))
        return false;
    buffer->counts = (struct numbers){call_pointer(call, count), is_wide ? sizeof(MPI_Count) : sizeof(int)};
    buffer->neighbors = NULL;
    if (call_has(call, displacements)) {
        if (shape != BLOCKS_PEERS)
            buffer->neighbors = shape == BLOCKS_SOURCES ? comm->neighbors->sources : comm->neighbors->destinations;
        bool are_addresses = is_wide || (has_types && shape != BLOCKS_PEERS);
        buffer->displacements =
            (struct numbers){call_pointer(call, displacements), are_addresses ? sizeof(MPI_Aint) : sizeof(int)};
        buffer->blocks = (int)blocks;
        return buffer->counts.values && buffer->displacements.values;
    }
    buffer->blocks = 1;
    buffer->displacements.values = NULL;
    bool is_own = shape == BLOCKS_OWN_SHARE && !is_in_place(call);
    if (!(call->function->flags & CALL_HAS_SHARES))
        return !__builtin_mul_overflow(call_number(call, count, 1), is_own ? 1 : blocks, &buffer->count);
    buffer->count = 0;
    for (int i = 0; buffer->counts.values && i < blocks; i++) {
        int64_t share = numbers_at(buffer->counts, i);
        if (share < 0 || ((!is_own || i == comm->rank) && __builtin_add_overflow(buffer->count, share, &buffer->count)))
            return false;
    }
    return true;
}

static bool find_buffer(const struct call *call, enum role role, struct call_buffer *buffer)
{
    bool receives = role == ARG_RECEIVE_BUFFER;
    unsigned layout = call->function->layouts[receives], users = layout & USERS_MASK;
    if (!call_has(call, role) || (buffer->base = call_pointer(call, role)) == MPI_IN_PLACE ||
        call_number(call, ARG_TARGET_RANK, 0) == MPI_PROC_NULL ||
        (!receives && call_pointer(call, ARG_OP) == (void *)(uintptr_t)MPI_NO_OP) ||
        (call_has(call, ARG_FREED) && call->freed == (uintptr_t)MPI_MESSAGE_NO_PROC))
        return false;
    const struct comm *comm = layout == USED_BY_ALL ? NULL : call_object(call, ARG_COMM);
    if (!is_user(call, comm, users))
        return false;
    if (users == USED_BY_ROOT_AND_OTHERS) {
        buffer->is_read = is_user(call, comm, USED_BY_ROOT);
        buffer->is_written = !buffer->is_read;
    } else {
        buffer->is_read = (!receives || call->function->flags & CALL_UPDATES_BUFFER || is_in_place(call)) &&
                          call_number(call, ARG_DEST, 0) != MPI_PROC_NULL;
        buffer->is_written = receives && call_number(call, ARG_SOURCE, 0) != MPI_PROC_NULL;
    }
    buffer->role = receives && !buffer->is_written ? ARG_SEND_BUFFER : role;
    return (buffer->is_read || buffer->is_written) &&
           find_extent(call, comm, receives ? role : ARG_SEND_BUFFER, layout - users, buffer);
}

int call_buffers(const struct call *call, struct call_buffer buffers[MOST_CALL_BUFFERS])
{
    int count = 0;
    for (int role = ARG_SEND_BUFFER; role <= ARG_COMPARE_BUFFER; role += ARG_RECEIVE_BUFFER)
        count += call_has(call, role) && find_buffer(call, role, &buffers[count]);
    return count;
}

struct call_block call_block(const struct call_buffer *buffer, int index)
{
    if (buffer->neighbors && buffer->neighbors[index] == MPI_PROC_NULL)
        return (struct call_block){NULL, 0, datatype_byte};
    bool is_listed = buffer->displacements.values;
    struct datatype *type =
        buffer->type ? buffer->type : object_look_up(OBJECT_DATATYPE, (uintptr_t)buffer->types[index]);
    int64_t count = is_listed ? numbers_at(buffer->counts, index) : buffer->count, offset = 0, bytes;
    if (!type || !type->committed || count <= 0 || __builtin_mul_overflow(count, type->size, &bytes) ||
        (is_listed &&
         __builtin_mul_overflow(numbers_at(buffer->displacements, index), buffer->types ? 1 : type->extent, &offset)) ||
        (!buffer->base && !offset && !type->true_lb))
        return (struct call_block){NULL, 0, datatype_byte};
    return (struct call_block){displace(buffer->base, offset), count, type};
}

int64_t call_bytes(const struct call *call, enum role role)
{
    /* MPI_Bcast and MPI_Sendrecv_replace send from the buffer that they can also receive into. */
    bool is_shared = call->function->flags & CALL_UPDATES_BUFFER && !call_has(call, ARG_SEND_BUFFER);
    struct call_buffer buffer;
    if (!find_buffer(call, is_shared ? ARG_RECEIVE_BUFFER : role, &buffer) ||
        !(role == ARG_RECEIVE_BUFFER ? buffer.is_written : buffer.is_read))
        return 0;
    uint64_t bytes = 0;
    for (int i = 0; i < buffer.blocks; i++) {
        struct call_block block = call_block(&buffer, i);
        bytes += (uint64_t)(block.count * block.type->size);
    }
    return (int64_t)bytes;
}

int call_request_count(const struct call *call)
{
    return call_pointer(call, ARG_REQUESTS) ? (int)max64(call_number(call, ARG_REQUEST_COUNT, 1), 0) : 0;
}

struct request *call_request(const struct call *call, int index)
{
    return object_look_up(OBJECT_REQUEST, (uintptr_t)((const MPI_Request *)call_pointer(call, ARG_REQUESTS))[index]);
}

static uintptr_t handle_if_active(const struct call *call, int index)
{
    const struct request *request = call_request(call, index);
    return request && request->phase != REQUEST_INACTIVE ? request->object.handle : 0;
}

void call_keep_requests(struct call *call)
{
    int count = call_request_count(call);
    if ((size_t)count > call->request_room) {
        call->request_room = (size_t)count;
        call->requests = reallocate(call->requests, call->request_room, sizeof *call->requests);
    }
    for (int i = 0; i < count; i++)
        call->requests[i] = handle_if_active(call, i);
}

uintptr_t call_next_completed(const struct call *call, int *index)
{
    int count = call->function->flags & CALL_COMPLETES_REQUESTS ? call_request_count(call) : 0;
    for (; *index < count; ++*index)
        if (call->requests[*index] && !handle_if_active(call, *index))
            return call->requests[*index];
    return 0;
}
