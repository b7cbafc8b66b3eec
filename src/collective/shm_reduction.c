/* The collectives through shared memory that combine data. */
#include "collective/area_step.h"
#include "collective/call.h"
#include "collective/shm_collective.h"

enum {
    READ_BY_ALL = 8192, /* up to this many bytes in all, each rank combines every vector itself, and saves a step */
    OVERSUBSCRIBED_READ_BY_ALL = 32768, /* where a step costs context switches (sweep of allreduce on 8 ranks) */
    OVERSUBSCRIBED_LEAST_SLICED = 8192,
    PAIR_ALLREDUCE = 1 << 20, /* for more, two members are as fast by messages (sweep of allreduce) */
    /* From all members together. Less goes by messages, which make no sender wait (sweep of reduce). */
    LEAST_REDUCE = 192 << 10
};

static struct operands operands_of_all(reduction_kernel *kernel, const struct shm_area *area, const char *own)
{
    return (struct operands){.kernel = kernel, .area = area, .width = 1, .count = area->size, .own = own};
}

/* Combines slice `number`, if there is one, into this member's staging buffer. */
static void combine_slice(const struct operands *operands, int number, size_t each, size_t bytes)
{
    size_t start = (size_t)number * each;
    operands_combine(operands, start, start + piece_length((int64_t)bytes, (int64_t)start, (int64_t)each),
                     own_staging(operands->area));
}

/* Each member combines one slice of all the vectors. */
static int reduce_at_once(struct shm_area *area, uint32_t signature, reduction_kernel *kernel, const char *in,
                          const struct slices *result)
{
    size_t start = piece_length((int64_t)result->bytes, 0, area->rank * (int64_t)result->each);
    size_t end = piece_length((int64_t)result->bytes, 0, (area->rank + 1) * (int64_t)result->each);
    memcpy(own_staging(area), in, start);
    memcpy(own_staging(area) + end, in + end, result->bytes - end);
    int error = step_take(area, signature);
    struct operands operands = operands_of_all(kernel, area, in);
    if (!error)
        combine_slice(&operands, area->rank, result->each, result->bytes);
    return error;
}

/* Each block of members combines its own vectors, so that only one vector for each block leaves a group. */
static int reduce_by_blocks(struct shm_area *area, uint32_t signature, reduction_kernel *kernel, const char *in,
                            const struct slices *result)
{
    int width = area->groups.width, first = area->rank & -width, count = (int)min64(width, area->size - first);
    memcpy(own_staging(area), in, result->bytes);
    int error = step_take(area, signature);
    struct operands operands = {.kernel = kernel, .area = area, .first = first, .width = 1, .count = count};
    for (int place = area->rank - first; place < width && !error; place += count)
        combine_slice(&operands, place, (size_t)(area->size / width) * result->each, result->bytes);
    operands = (struct operands){.kernel = kernel, .area = area, .width = width, .count = (area->size - 1) / width + 1};
    if (!error && !(error = step_take(area, signature)))
        combine_slice(&operands, result->holders.position, result->each, result->bytes);
    return error;
}

/* `root` is MPI_PROC_NULL if all want the result. */
static int reduce_in_slices(struct shm_area *area, uint32_t signature, reduction_kernel *kernel, const char *in,
                            char *out, size_t bytes, int root)
{
    bool by_blocks = area->groups.width > 1 && bytes >= LEAST_GROUPED_BYTES;
    struct holders holders = by_blocks ? area->groups.reducers : (struct holders){NULL, area->size, area->rank};
    struct slices result = {holders, slice_bytes(&holders, bytes), bytes};
    int error = (by_blocks ? reduce_by_blocks : reduce_at_once)(area, signature, kernel, in, &result);
    if (error || (error = step_take(area, signature)))
        return error;
    if (root == MPI_PROC_NULL)
        error = slices_bring_near(area, signature, &result);
    if (!error && (root == MPI_PROC_NULL || root == area->rank))
        slices_read(area, &result, 0, bytes, array_of(out, 0, datatype_byte), 0);
    return error;
}

static bool is_read_by_all(const struct shm_area *area, int64_t bytes)
{
    return bytes <= (job.oversubscribed ? OVERSUBSCRIBED_READ_BY_ALL : READ_BY_ALL) / area->size;
}

static const char *input_of(const void *sendbuf, const char *out, const struct datatype *type)
{
    return sendbuf == MPI_IN_PLACE ? out : displace(sendbuf, type->true_lb);
}

/* A call on GPU memory that has failed may have no operands. It takes only the step at which all members fail. */
static inline bool lacks_operands(struct shm_area *area UNUSED, int *error UNUSED)
{
#ifndef WITHOUT_GPUS
    if (unlikely(area->comm->step_spoiler)) {
        area->number = collective_take_number(area->comm, false);
        *error = step_take(area, DISAGREEMENT);
        return true;
    }
#endif
    return false;
}

static int reduce_staged(struct shm_area *area, uint32_t signature, reduction_kernel *kernel, const char *in, char *out,
                         int64_t bytes, int root)
{
    int error = MPI_SUCCESS;
    for (int64_t done = 0; done < bytes && !error; done += STAGING_BYTES)
        error = reduce_in_slices(area, signature, kernel, in + done, displace(out, done),
                                 piece_length(bytes, done, STAGING_BYTES), root);
    return error;
}

bool shm_collective_reduce(const void *sendbuf, void *recvbuf, int64_t count, struct datatype *type, struct op *op,
                           int root, struct comm *comm, enum form form, int *error)
{
    struct shm_area *area = comm->size > 2 ? shm_area_if_any(comm) : NULL;
    reduction_kernel *kernel = area ? op_kernel(op, type) : NULL;
    int64_t bytes = count * type->size;
    if (!kernel || bytes < LEAST_REDUCE / comm->size)
        return false;
    if (lacks_operands(area, error))
        return *error != WITHDRAWN;
    char *out = displace(recvbuf, type->true_lb);
    *error = reduce_staged(area, steps_begin(area, form, COLLECTIVE_REDUCE, root, op, bytes), kernel,
                           input_of(sendbuf, out, type), out, bytes, root);
    return *error != WITHDRAWN;
}

/* Each member combines all the vectors itself. */
static int allreduce_whole(struct shm_area *area, uint32_t signature, reduction_kernel *kernel, const char *in,
                           char *out, int64_t bytes)
{
    for (int64_t done = 0; done < bytes; done += STAGING_BYTES) {
        size_t length = piece_length(bytes, done, STAGING_BYTES);
        memcpy(own_staging(area), in + done, length);
        int error = step_take(area, signature);
        if (error)
            return error;
        struct operands operands = operands_of_all(kernel, area, area->size == 2 ? in + done : NULL);
        operands_combine(&operands, 0, length, out + done);
    }
    return MPI_SUCCESS;
}

/* When oversubscribed, messages up and down a tree beat slices of a cache line or two (sweep on 32 ranks). */
static bool allreduce_prefers_messages(const struct shm_area *area, int64_t bytes)
{
    if (area->size == 2)
        return bytes > PAIR_ALLREDUCE;
    return job.oversubscribed && bytes < OVERSUBSCRIBED_LEAST_SLICED && !is_read_by_all(area, bytes);
}

bool shm_collective_allreduce(const void *sendbuf, void *recvbuf, int64_t count, struct datatype *type, struct op *op,
                              struct comm *comm, enum form form, int *error)
{
    struct shm_area *area = shm_area_of(comm, error);
    reduction_kernel *kernel = area ? op_kernel(op, type) : NULL;
    int64_t bytes = count * type->size;
    if (!kernel || (bytes > COPY_SMALL_LIMIT && allreduce_prefers_messages(area, bytes)))
        return *error;
    if (lacks_operands(area, error))
        return *error != WITHDRAWN;
    uint32_t signature = steps_begin(area, form, COLLECTIVE_ALLREDUCE, 0, op, bytes);
    char *out = displace(recvbuf, type->true_lb);
    const char *in = input_of(sendbuf, out, type);
    if (bytes <= COPY_SMALL_LIMIT)
        *error = step_reduce(area, signature, kernel, in, out, (size_t)bytes);
    else if (area->size == 2 || is_read_by_all(area, bytes))
        *error = allreduce_whole(area, signature, kernel, in, out, bytes);
    else
        *error = reduce_staged(area, signature, kernel, in, out, bytes, MPI_PROC_NULL);
    return *error != WITHDRAWN;
}

/* What is left of a member's share after `done` bytes, up to `most`. */
static size_t piece_of_share(struct shares shares, int rank, int64_t done, int64_t most)
{
    return piece_length(array_bytes(shares_run(shares, rank, 1)), done, most);
}

static const char *share_at(struct shares shares, int rank, int64_t done)
{
    return displace(shares_run(shares, rank, 1).base, shares.first.type->true_lb + done);
}

/* In each step, every member stages one piece of each share, and combines the pieces of its own. In place, the
 * result overwrites only input that has been staged, or this member's own piece, so it takes a detour. */
static int reduce_shares(struct shm_area *area, enum form form, reduction_kernel *kernel, const struct op *op,
                         struct shares shares, void *recvbuf)
{
    bool in_place = recvbuf == shares.first.base;
    char *out = displace(recvbuf, shares.first.type->true_lb);
    int64_t longest = 0, room = STAGING_BYTES / area->size / CACHE_LINE * CACHE_LINE;
    uint64_t digest = 0;
    for (int rank = 0; rank < area->size; rank++) {
        int64_t bytes = array_bytes(shares_run(shares, rank, 1));
        longest = max64(longest, bytes);
        digest += mix64((uint64_t)bytes << 16 ^ (uint64_t)rank);
    }
    room = min64(room, round_up(longest, CACHE_LINE));
    int64_t stride = area->size == 2 ? 0 : room; /* of two, each stages only the other's piece */
    uint32_t signature = steps_begin(area, form, COLLECTIVE_REDUCE_SCATTER, 0, op, (int64_t)digest);
    int error = longest ? MPI_SUCCESS : step_take(area, signature);
    for (int64_t done = 0; done < longest && !error; done += room) {
        for (int rank = 0; rank < area->size; rank++)
            if (rank != area->rank && piece_of_share(shares, rank, done, room))
                memcpy(own_staging(area) + rank * stride, share_at(shares, rank, done),
                       piece_of_share(shares, rank, done, room));
        if ((error = step_take(area, signature)))
            break;
        size_t start = (size_t)(area->rank * stride), bytes = piece_of_share(shares, area->rank, done, room);
        struct operands operands =
            operands_of_all(kernel, area, displace(share_at(shares, area->rank, done), -(int64_t)start));
        operands_combine(&operands, start, start + bytes,
                         in_place ? own_staging(area) : displace(out, done - (int64_t)start));
        if (in_place && bytes)
            memcpy(out + done, own_staging(area) + start, bytes);
    }
    return error;
}

bool shm_collective_reduce_scatter(struct shares shares, void *recvbuf, struct op *op, struct comm *comm,
                                   enum form form, int *error)
{
    struct shm_area *area = shm_area_of(comm, error);
    reduction_kernel *kernel = area ? op_kernel(op, shares.first.type) : NULL;
    if (!kernel || area->size > STAGING_BYTES / CACHE_LINE)
        return *error;
    if (!lacks_operands(area, error))
        *error = reduce_shares(area, form, kernel, op, shares, recvbuf);
    return *error != WITHDRAWN;
}
