/* Buffered sends. A message that cannot leave at once is packed into the attached buffer, and sent from there. */
#include "message/p2p/buffered.h"

#include "base/memory.h"
#include "base/reason.h"
#include "base/settings.h"
#include "datatype/device.h"
#include "message/core/channels.h"
#include "message/core/loss.h"
#include "message/core/sender.h"
#include "object/error.h"
#include "object/session.h"

#include <inttypes.h>

struct block {
    struct list link; /* in order of address, unless the buffer is automatic */
    struct list age;
    struct send_buffer *buffer;
    uint64_t number;
    int64_t bytes;
    const struct session *session; /* only compared */
    int64_t *countdown;            /* of a call that waits for this message among others, or null */
    _Alignas(8) char data[];
};

_Static_assert(sizeof(struct block) + _Alignof(struct block) <= MPI_BSEND_OVERHEAD, "a block must fit its overhead");

struct flush {
    struct list link;
    struct request *request;
    uint64_t last_number;
};

struct send_buffer {
    void *attached;
    char *memory; /* the same, or host memory that stands in for GPU memory */
    int64_t size;
    struct list blocks;
    struct list blocks_by_age, flushes; /* the oldest first */
    struct list *newest;                /* the search for room starts behind it */
    uint64_t last_number;
    int64_t block_count;
};

static bool is_automatic(const struct send_buffer *buffer)
{
    return buffer->memory == MPI_BUFFER_AUTOMATIC;
}

int send_buffer_attach(struct send_buffer **place, void *memory, int64_t size)
{
    if (*place)
        return fail(MPI_ERR_BUFFER, "a buffer is attached already; detach it first");
    if (memory == MPI_BUFFER_AUTOMATIC)
        size = 0;
    if (size < 0)
        return fail(MPI_ERR_ARG, "size is %" PRId64 ", but must be at least 0", size);
    if (!memory && size > 0)
        return fail(MPI_ERR_BUFFER, "buffer is a null pointer, but size is %" PRId64, size);
    struct gpu_place *gpu = NULL;
    int error = gpu_is_possible() && size > 0 ? gpu_locate(memory, &gpu) : MPI_SUCCESS;
    if (error)
        return error;
    char *host = gpu ? malloc(memory_size(size)) : memory;
    if (gpu && !host)
        return fail(MPI_ERR_NO_MEM, "there is no host memory to stand in for the %" PRId64 " bytes of GPU memory; %s",
                    size, memory_advice());
    struct send_buffer *buffer = allocate(1, sizeof *buffer);
    *buffer = (struct send_buffer){.attached = memory, .memory = host, .size = size, .newest = &buffer->blocks};
    list_init(&buffer->blocks);
    list_init(&buffer->blocks_by_age);
    list_init(&buffer->flushes);
    *place = buffer;
    return MPI_SUCCESS;
}

void send_buffer_flush_nonblocking(struct send_buffer **place, struct request **request)
{
    struct send_buffer *buffer = *place;
    *request = request_create(NULL, NULL);
    if (!buffer || buffer->block_count == 0) {
        request_complete(*request);
        return;
    }
    struct flush *flush = allocate(1, sizeof *flush);
    *flush = (struct flush){.request = *request, .last_number = buffer->last_number};
    list_append(&buffer->flushes, &flush->link);
}

int send_buffer_flush(struct send_buffer **place)
{
    struct request *request;
    send_buffer_flush_nonblocking(place, &request);
    return request_finish(request, NULL);
}

int send_buffer_detach(struct send_buffer **place, void *memory_out, int64_t *size)
{
    struct send_buffer *buffer = *place;
    *place = NULL;
    *(void **)memory_out = buffer ? buffer->attached : NULL;
    *size = buffer ? buffer->size : 0;
    int error = send_buffer_flush(&buffer);
    send_buffer_discard(&buffer);
    return error;
}

int send_buffer_release(struct send_buffer **place)
{
    void *memory;
    int64_t size;
    return *place ? send_buffer_detach(place, &memory, &size) : MPI_SUCCESS;
}

void send_buffer_discard(struct send_buffer **place)
{
    if (*place && (*place)->memory != (*place)->attached)
        free((*place)->memory);
    free(*place);
    *place = NULL;
}

static struct block *block_at(struct list *link)
{
    return CONTAINER_OF(link, struct block, link);
}

/* Room for a block between `link` and the next, or null. */
static struct block *room_behind(const struct send_buffer *buffer, struct list *link, int64_t bytes)
{
    uintptr_t start =
        (uintptr_t)(link == &buffer->blocks ? buffer->memory : block_at(link)->data + block_at(link)->bytes);
    uintptr_t end = (uintptr_t)(link->next == &buffer->blocks ? displace(buffer->memory, buffer->size) : link->next);
    start += -start % _Alignof(struct block);
    return start <= end && end - start >= sizeof(struct block) + (uint64_t)bytes ? (struct block *)start : NULL;
}

/* Goes once round the buffer, as the standard's model of a circular queue does. `*before` is what it would follow. */
static struct block *find_room(const struct send_buffer *buffer, int64_t bytes, struct list **before)
{
    *before = buffer->newest;
    do {
        struct block *block = room_behind(buffer, *before, bytes);
        if (block)
            return block;
        *before = (*before)->next;
    } while (*before != buffer->newest);
    return NULL;
}

static void on_block_sent(struct request *request)
{
    struct block *block = request->state;
    struct send_buffer *buffer = block->buffer;
    if (buffer->newest == &block->link)
        buffer->newest = block->link.previous;
    list_remove(&block->link);
    list_remove(&block->age);
    buffer->block_count--;
    messaging.buffered_messages--;
    if (block->countdown)
        --*block->countdown;
    LIST_FOR_EACH(link, &buffer->flushes) {
        struct flush *flush = CONTAINER_OF(link, struct flush, link);
        if (buffer->block_count &&
            CONTAINER_OF(buffer->blocks_by_age.next, struct block, age)->number <= flush->last_number)
            break;
        list_remove(link);
        request_complete(flush->request);
        free(flush);
    }
    if (is_automatic(buffer))
        free(block);
    request_free(request);
}

struct selection {
    const struct comm *comm;
    const struct session *session;
    int64_t left;
};

static void select_block(struct request *request, void *subject)
{
    struct selection *selection = subject;
    struct block *block = request->on_complete == on_block_sent ? request->state : NULL;
    if (block && !block->countdown &&
        (selection->comm ? request->transfer.envelope.context == selection->comm->context
                         : block->session == selection->session)) {
        block->countdown = &selection->left;
        selection->left++;
    }
}

static bool have_left(void *selection)
{
    return ((struct selection *)selection)->left == 0;
}

void buffered_await(const struct comm *comm, const struct session *session)
{
    if (messaging.buffered_messages == 0)
        return;
    struct selection selection = {.comm = comm, .session = session};
    requests_visit_active(select_block, &selection);
    progress_wait(have_left, &selection);
}

static COLD int no_room(const struct send_buffer *buffer, int64_t bytes)
{
    if (is_automatic(buffer))
        return fail(MPI_ERR_NO_MEM, "there is no memory to buffer a message of %" PRId64 " bytes; %s", bytes,
                    memory_advice());
    return fail(MPI_ERR_BUFFER,
                "a message of %" PRId64 " bytes, plus MPI_BSEND_OVERHEAD, does not fit the attached buffer of %" PRId64
                " bytes, which holds %" PRId64 " messages; attach a larger one, or MPI_BUFFER_AUTOMATIC",
                bytes, buffer->size, buffer->block_count);
}

static struct send_buffer *buffer_for(const struct comm *comm)
{
    if (comm->send_buffer)
        return comm->send_buffer;
    return comm->session && comm->session->send_buffer ? comm->session->send_buffer : messaging.send_buffer;
}

int buffered_send(struct comm *comm, int peer_number, struct envelope envelope, const void *base, struct datatype *type,
                  int64_t bytes)
{
    /* Earlier messages may be able to leave now. */
    if (!progress_is_idle())
        progress_poll();
    if (unlikely(!comm_is_whole(comm)) && (comm->is_revoked || loss_has_failed(peer_number)))
        return comm->is_revoked ? loss_refuse(comm) : fail(loss_class(), "%s", peer_get(peer_number)->loss);
    struct peer *peer = peer_for_context(envelope.context, peer_number);
    struct send_buffer *buffer = buffer_for(comm);
    if (!buffer)
        return fail(MPI_ERR_BUFFER, "no buffer is attached; call MPI_Buffer_attach first");
    struct list *before = buffer->newest;
    struct block *block = is_automatic(buffer) ? NULL : find_room(buffer, bytes, &before);
    if ((block || is_automatic(buffer)) && sender_try_whole(peer, envelope, 0, base, type, bytes))
        return MPI_SUCCESS;
    if (is_automatic(buffer))
        block = malloc(sizeof *block + memory_size(bytes));
    if (!block)
        return no_room(buffer, bytes);

    *block =
        (struct block){.buffer = buffer, .number = ++buffer->last_number, .bytes = bytes, .session = comm->session};
    list_append(before->next, &block->link);
    list_append(&buffer->blocks_by_age, &block->age);
    buffer->newest = &block->link;
    buffer->block_count++;
    messaging.buffered_messages++;
    datatype_pack(type, base, 0, block->data, (size_t)bytes);
    int error = datatype_is_twin(type) ? device_take_failure() : MPI_SUCCESS;

    struct request *request = request_create(NULL, comm); /* which a revoke must still find if it is freed */
    request->state = block;
    request->on_complete = on_block_sent;
    sender_prepare(request, peer, envelope, block->data, datatype_byte, bytes, SEND_FROM_BUFFER);
    if (error)
        sender_set_failed(request, error);
    if (unlikely(settings.check))
        sender_declare_type(request, type);
    sender_start(request);
    return error;
}
