/* Collectives through shared memory. All are made of one kind of step: a barrier that can also reduce a few bytes. */
#include "collective/shm_collective.h"

#include "base/copy.h"
#include "base/memory.h"
#include "collective/call.h"
#include "collective/mismatch.h"
#include "collective/shm_area.h"
#include "job/job.h"
#include "message/core/backoff.h"
#include "message/core/progress.h"
#include "object/error.h"

enum {
    PIECE = 2048,       /* vectors are combined in pieces, so that partial results stay in the first-level cache */
    TREE_DEPTH = 17,    /* for all the ranks that a host can have */
    READ_BY_ALL = 8192, /* up to this many bytes in all, each rank combines every vector itself, and saves a step */
    OVERSUBSCRIBED_READ_BY_ALL = 32768, /* where a step costs context switches (sweep of allreduce on 8 ranks) */
    PAIR_SHARES = 256 << 10,            /* for more, two members are faster by messages (sweep of reduce-scatter) */
    /* Smaller ones go by messages, which make no sender wait (sweeps of broadcast and reduce). */
    LEAST_BCAST = 8192,
    LEAST_REDUCE = 192 << 10, /* from all members together */
    DISAGREEMENT = 0          /* as a signature; real ones are odd */
};

/* At each level of a step, a member reads one sync slot from each of the blocks that make up the next larger block. */
struct sync_level {
    struct shm_area *area;
    int number;
    int first, end, width; /* the larger block, and the size of those within it */
    int unread;            /* the first block whose slot has not been seen */
};

/* Where the operands of a reduction lie: in sync slots, or else in staging buffers. */
struct operands {
    reduction_kernel *kernel;
    const struct shm_area *area;
    const struct sync_level *level;
    uint64_t step;
    size_t offset, bytes;
    const char *own; /* if not null, this member's operand, which it did not stage */
};

/* Begins a collective, and gives what all members must agree on. */
static uint32_t begin(struct shm_area *area, enum form form, enum collective_kind kind, int root, const struct op *op,
                      int64_t bytes)
{
    area->number = collective_take_number(area->comm, false);
    return (uint32_t)mix64((uint64_t)bytes << 26 ^ collective_call_signature(kind, root, op)) << 2 | form << 1 | 1;
}

static char *staging_of(const struct shm_area *area, int rank, uint64_t step)
{
    return area->members[rank].member_area->staging[step % 2];
}

/* The sync slot that this member reads of the block that starts at `first`. Readers spread over the block's members. */
static inline struct sync_slot *slot_in(const struct sync_level *level, int first)
{
    const struct shm_area *area = level->area;
    int rank = first + (area->rank & (level->width - 1));
    if (unlikely(rank >= area->size))
        rank = first + (rank - first) % (area->size - first);
    return &area->members[rank].member_area->slots[level->number][area->step % 2];
}

static inline bool all_have_written(void *subject)
{
    struct sync_level *level = subject;
    for (; level->unread < level->end; level->unread += level->width)
        if (atomic_load_explicit(&slot_in(level, level->unread)->step, memory_order_acquire) != level->area->step)
            return false;
    return true;
}

struct watched_level {
    struct pending_collective pending;
    struct sync_level *level;
    int error;
    char *why;
};

static void abandon(struct pending_collective *pending, int error, const char *why)
{
    struct watched_level *watched = CONTAINER_OF(pending, struct watched_level, pending);
    watched->error = error;
    watched->why = duplicate_text(why);
}

static bool is_settled(void *subject)
{
    struct watched_level *watched = subject;
    return watched->error || all_have_written(watched->level);
}

/* The last to arrive never waits, and its other operations must go on all the same. */
static inline void keep_up(void)
{
    if (unlikely(!progress_is_idle()))
        progress_keep_up();
}

/* A rank that sends messages for this collective will never write its sync slot. The step is then taken back. */
static NOINLINE int sleep_for_slots(struct sync_level *level)
{
    struct shm_area *area = level->area;
    struct watched_level watched = {{.is_in_shm = true, .abandon = abandon}, level, MPI_SUCCESS, NULL};
    pending_collective_assign(&watched.pending, area->comm, area->number);
    pending_collective_begin(&watched.pending);
    keep_up();
    progress_wait(is_settled, &watched);
    pending_collective_end(&watched.pending);
    if (!watched.error)
        return MPI_SUCCESS;
    for (int number = 0; number <= level->number; number++)
        atomic_store(&area->members[area->rank].member_area->slots[number][area->step % 2].step, area->step - 2);
    area->step--;
    fail(watched.error, "%s", watched.why);
    free(watched.why);
    return watched.error;
}

/* The fence comes after the spinning, when the store that it waits for has long gone out. */
static inline int wait_for_slots(struct sync_level *level)
{
    unsigned spins = lock.held_by_mutex || progress_has_work() ? 0 : backoff_policy.spins;
    for (; !all_have_written(level) && spins && !shared_memory_peek(); spins--)
        cpu_relax();
    atomic_thread_fence(memory_order_seq_cst);
    if (unlikely(shared_memory_has_sleepers()))
        for (int rank = level->first; rank < level->end; rank++)
            shared_memory_wake(level->area->members[rank].member);
    if (level->unread < level->end)
        return sleep_for_slots(level);
    keep_up();
    return MPI_SUCCESS;
}

static inline const char *operand(const struct operands *operands, int index)
{
    if (operands->level)
        return slot_in(operands->level, operands->level->first + index * operands->level->width)->data;
    if (operands->own && index == operands->area->rank)
        return displace(operands->own, (int64_t)operands->offset);
    return staging_of(operands->area, index, operands->step) + operands->offset;
}

/* Combines at least two operands into `out`, in the fixed tree. */
static void combine_tree(const struct operands *operands, int first, int count, char *out, char *scratch)
{
    int half = 1 << (31 - __builtin_clz((unsigned)count - 1));
    const char *left = half == 1 ? operand(operands, first) : out;
    const char *right = count - half == 1 ? operand(operands, first + half) : scratch;
    if (half > 1)
        combine_tree(operands, first, half, out, scratch);
    if (count - half > 1)
        combine_tree(operands, first + half, count - half, scratch, scratch + PIECE);
    operands->kernel(out, left, right, operands->bytes);
}

static void combine(const struct operands *operands, int count, char *out)
{
    static alignas(CACHE_LINE) char scratch[TREE_DEPTH * PIECE];
    combine_tree(operands, 0, count, out, scratch);
}

/* Returns once all members have begun this step. With a kernel, it reduces their `bytes` at `in` into `out`. */
static inline ALWAYS_INLINE int take_step(struct shm_area *area, uint32_t signature, reduction_kernel *kernel,
                                          const void *in, void *out, size_t bytes)
{
    area->step++;
    struct sync_level level = {.area = area};
    for (level.width = 1; level.width < area->size; level.width *= area->radix, level.number++) {
        level.unread = level.first = area->rank & -(level.width * area->radix);
        level.end = (int)min64(level.first + (int64_t)level.width * area->radix, area->size);
        if (level.end - level.first <= level.width)
            continue;
        struct sync_slot *own = slot_in(&level, area->rank & -level.width);
        if (kernel)
            copy_small(own->data, in, bytes);
        own->signature = signature;
        atomic_store_explicit(&own->tag, collective_tag(area->number), memory_order_relaxed);
        atomic_store_explicit(&own->step, area->step, memory_order_release);
        int error = wait_for_slots(&level);
        if (unlikely(error))
            return error;

        int blocks = 0;
        for (int first = level.first; first < level.end; first += level.width, blocks++)
            if (unlikely(slot_in(&level, first)->signature != signature))
                signature = DISAGREEMENT;
        if (kernel && likely(signature != DISAGREEMENT)) {
            combine(&(struct operands){.kernel = kernel, .level = &level, .bytes = bytes}, blocks, out);
            in = out;
        }
    }
    if (likely(signature != DISAGREEMENT))
        return MPI_SUCCESS;
    return fail(MPI_ERR_NOT_SAME, "the ranks are in different collective calls, or disagree on the root, the op or the "
                                  "number of bytes");
}

static int synchronize(struct shm_area *area, uint32_t signature)
{
    return take_step(area, signature, NULL, NULL, NULL, 0);
}

/* Where this member writes for the coming step. */
static char *own_staging(const struct shm_area *area)
{
    return staging_of(area, area->rank, area->step + 1);
}

/* How many of `bytes` the step takes that follows `done` of them. */
static size_t staging_length(int64_t bytes, int64_t done)
{
    return (size_t)min64(STAGING_BYTES, bytes - done);
}

bool shm_collective_barrier(struct comm *comm, enum form form, int *error)
{
    struct shm_area *area = shm_area_of(comm);
    if (area)
        *error = synchronize(area, begin(area, form, COLLECTIVE_BARRIER, 0, NULL, 0));
    return area;
}

/* Two ranks move bulk data faster by messages, whose buffers stay in their caches. */
static struct shm_area *area_for_bulk(struct comm *comm)
{
    return comm->size > 2 ? shm_area_of(comm) : NULL;
}

bool shm_collective_bcast(void *buffer, int64_t count, struct datatype *type, int root, struct comm *comm,
                          enum form form, int *error)
{
    struct shm_area *area = area_for_bulk(comm);
    int64_t bytes = count * type->size;
    if (!area || bytes < LEAST_BCAST)
        return false;
    uint32_t signature = begin(area, form, COLLECTIVE_BCAST, root, NULL, bytes);
    for (int64_t done = 0; done < bytes && !*error; done += STAGING_BYTES) {
        size_t length = staging_length(bytes, done);
        if (area->rank == root)
            datatype_pack(type, buffer, done, own_staging(area), length);
        *error = synchronize(area, signature);
        if (area->rank != root && !*error)
            datatype_unpack(type, buffer, done, staging_of(area, root, area->step), length);
    }
    return true;
}

/* Combines the bytes from `start` to `end` of what all members staged for the last step. */
static void combine_staging(struct operands *operands, size_t start, size_t end, char *out)
{
    operands->step = operands->area->step;
    for (operands->offset = start; operands->offset < end; operands->offset += PIECE) {
        operands->bytes = (size_t)min64(PIECE, (int64_t)(end - operands->offset));
        combine(operands, operands->area->size, displace(out, (int64_t)operands->offset));
    }
}

static size_t slice_start(const struct shm_area *area, int rank, size_t bytes)
{
    int64_t lines = round_up((int64_t)bytes, CACHE_LINE) / CACHE_LINE;
    return (size_t)min64(lines * rank / area->size * CACHE_LINE, (int64_t)bytes);
}

/* Each member combines one slice of all the vectors, and then those that want the result collect the slices. */
static int reduce_in_slices(struct shm_area *area, uint32_t signature, reduction_kernel *kernel, const char *in,
                            char *out, size_t bytes, bool wants_result)
{
    size_t start = slice_start(area, area->rank, bytes), end = slice_start(area, area->rank + 1, bytes);
    memcpy(own_staging(area), in, start);
    memcpy(own_staging(area) + end, in + end, bytes - end);
    int error = synchronize(area, signature);
    if (error)
        return error;
    combine_staging(&(struct operands){.kernel = kernel, .area = area, .own = in}, start, end, own_staging(area));
    error = synchronize(area, signature);
    for (int rank = 0; wants_result && rank < area->size; rank++) {
        start = slice_start(area, rank, bytes);
        memcpy(out + start, staging_of(area, rank, area->step) + start, slice_start(area, rank + 1, bytes) - start);
    }
    return error;
}

static int reduce_staged(struct shm_area *area, uint32_t signature, reduction_kernel *kernel, const char *in, char *out,
                         int64_t bytes, bool wants_result)
{
    int error = MPI_SUCCESS;
    if (bytes * area->size <= (job.oversubscribed ? OVERSUBSCRIBED_READ_BY_ALL : READ_BY_ALL)) {
        memcpy(own_staging(area), in, (size_t)bytes);
        error = synchronize(area, signature);
        if (!error && wants_result)
            combine_staging(&(struct operands){.kernel = kernel, .area = area}, 0, (size_t)bytes, out);
        return error;
    }
    for (int64_t done = 0; done < bytes && !error; done += STAGING_BYTES)
        error = reduce_in_slices(area, signature, kernel, in + done, displace(out, done), staging_length(bytes, done),
                                 wants_result);
    return error;
}

static const char *input_of(const void *sendbuf, const char *out, const struct datatype *type)
{
    return sendbuf == MPI_IN_PLACE ? out : displace(sendbuf, type->true_lb);
}

bool shm_collective_reduce(const void *sendbuf, void *recvbuf, int64_t count, struct datatype *type, struct op *op,
                           int root, struct comm *comm, enum form form, int *error)
{
    struct shm_area *area = area_for_bulk(comm);
    reduction_kernel *kernel = area ? op_kernel(op, type) : NULL;
    int64_t bytes = count * type->size;
    if (!kernel || bytes < LEAST_REDUCE / comm->size)
        return false;
    char *out = displace(recvbuf, type->true_lb);
    const char *in = input_of(sendbuf, out, type);
    *error = reduce_staged(area, begin(area, form, COLLECTIVE_REDUCE, root, op, bytes), kernel, in, out, bytes,
                           area->rank == root);
    return true;
}

/* When oversubscribed, messages up and down a tree beat slices of a cache line or two (sweep on 32 ranks). */
static bool allreduce_prefers_messages(const struct shm_area *area, int64_t bytes)
{
    return area->size == 2 ||
           (job.oversubscribed && bytes < LEAST_BCAST && bytes * area->size > OVERSUBSCRIBED_READ_BY_ALL);
}

bool shm_collective_allreduce(const void *sendbuf, void *recvbuf, int64_t count, struct datatype *type, struct op *op,
                              struct comm *comm, enum form form, int *error)
{
    struct shm_area *area = shm_area_of(comm);
    reduction_kernel *kernel = area ? op_kernel(op, type) : NULL;
    int64_t bytes = count * type->size;
    if (!kernel || (bytes > COPY_SMALL_LIMIT && allreduce_prefers_messages(area, bytes)))
        return false;
    uint32_t signature = begin(area, form, COLLECTIVE_ALLREDUCE, 0, op, bytes);
    char *out = displace(recvbuf, type->true_lb);
    const char *in = input_of(sendbuf, out, type);
    *error = bytes <= COPY_SMALL_LIMIT ? take_step(area, signature, kernel, in, out, (size_t)bytes)
                                       : reduce_staged(area, signature, kernel, in, out, bytes, true);
    return true;
}

/* What is left of a member's share after `done` bytes, up to `most`. */
static size_t piece_of_share(struct shares shares, int rank, int64_t done, int64_t most)
{
    return (size_t)max64(0, min64(most, array_bytes(shares_run(shares, rank, 1)) - done));
}

static const char *share_at(struct shares shares, int rank, int64_t done)
{
    return displace(shares_run(shares, rank, 1).base, shares.first.type->true_lb + done);
}

/* In each step, every member stages one piece of each share, and combines the pieces of its own. */
static int reduce_shares(struct shm_area *area, enum form form, reduction_kernel *kernel, const struct op *op,
                         struct shares shares, char *out)
{
    int64_t longest = 0, room = STAGING_BYTES / area->size / CACHE_LINE * CACHE_LINE;
    uint64_t digest = 0;
    for (int rank = 0; rank < area->size; rank++) {
        int64_t bytes = array_bytes(shares_run(shares, rank, 1));
        longest = max64(longest, bytes);
        digest += mix64((uint64_t)bytes << 16 ^ (uint64_t)rank);
    }
    room = min64(room, round_up(longest, CACHE_LINE));
    uint32_t signature = begin(area, form, COLLECTIVE_REDUCE_SCATTER, 0, op, (int64_t)digest);
    int error = longest ? MPI_SUCCESS : synchronize(area, signature);
    for (int64_t done = 0; done < longest && !error; done += room) {
        for (int rank = 0; rank < area->size; rank++)
            if (rank != area->rank && piece_of_share(shares, rank, done, room))
                memcpy(own_staging(area) + rank * room, share_at(shares, rank, done),
                       piece_of_share(shares, rank, done, room));
        error = synchronize(area, signature);
        int64_t start = area->rank * room;
        struct operands operands = {
            .kernel = kernel, .area = area, .own = displace(share_at(shares, area->rank, done), -start)};
        if (!error)
            combine_staging(&operands, (size_t)start, (size_t)start + piece_of_share(shares, area->rank, done, room),
                            displace(out, done - start));
    }
    return error;
}

bool shm_collective_reduce_scatter(struct shares shares, void *recvbuf, struct op *op, struct comm *comm,
                                   enum form form, int *error)
{
    struct shm_area *area = shm_area_of(comm);
    reduction_kernel *kernel = area ? op_kernel(op, shares.first.type) : NULL;
    if (!kernel || area->size > STAGING_BYTES / CACHE_LINE ||
        (area->size == 2 && array_bytes(shares_run(shares, 0, 2)) > PAIR_SHARES))
        return false;
    /* In place, the result would overwrite input that is still to be staged. */
    size_t bytes = piece_of_share(shares, area->rank, 0, INT64_MAX);
    char *out = displace(recvbuf, shares.first.type->true_lb);
    char *result = recvbuf == shares.first.base && bytes ? allocate(bytes, 1) : out;
    *error = reduce_shares(area, form, kernel, op, shares, result);
    if (result != out) {
        if (!*error)
            memcpy(out, result, bytes);
        free(result);
    }
    return true;
}

/* Unpacks `bytes` from `offset` in each member's staging buffer to `done` in its block, beginning with a different
 * member on each rank. */
static void collect(const struct shm_area *area, struct array blocks, int64_t done, int64_t offset, size_t bytes)
{
    for (int turn = 0, rank = area->rank; turn < area->size; turn++, rank = rank + 1 < area->size ? rank + 1 : 0)
        datatype_unpack(blocks.type, blocks.base, rank * array_bytes(blocks) + done,
                        staging_of(area, rank, area->step) + offset, bytes);
}

/* A member whose own two sizes differ still takes the step, so that the others fail too and do not wait. */
static bool sizes_differ(struct shm_area *area, const void *sendbuf, int64_t sendcount, const struct datatype *sendtype,
                         int64_t bytes, int *error)
{
    if (likely(sendbuf == MPI_IN_PLACE || sendcount * sendtype->size == bytes))
        return false;
    area->number = collective_take_number(area->comm, false);
    synchronize(area, DISAGREEMENT);
    *error = fail(MPI_ERR_TRUNCATE, OWN_SIZES_DIFFER, sendcount * sendtype->size, bytes);
    return true;
}

bool shm_collective_allgather(const void *sendbuf, int64_t sendcount, struct datatype *sendtype, void *recvbuf,
                              int64_t recvcount, struct datatype *recvtype, struct comm *comm, enum form form,
                              int *error)
{
    struct shm_area *area = area_for_bulk(comm);
    int64_t bytes = recvcount * recvtype->size;
    if (!area)
        return false;
    if (sizes_differ(area, sendbuf, sendcount, sendtype, bytes, error))
        return true;
    uint32_t signature = begin(area, form, COLLECTIVE_ALLGATHER, 0, NULL, bytes);
    int64_t done = 0;
    do {
        size_t length = staging_length(bytes, done);
        if (sendbuf == MPI_IN_PLACE)
            datatype_pack(recvtype, recvbuf, area->rank * bytes + done, own_staging(area), length);
        else
            datatype_pack(sendtype, sendbuf, done, own_staging(area), length);
        *error = synchronize(area, signature);
        if (!*error)
            collect(area, array_of(recvbuf, recvcount, recvtype), done, 0, length);
    } while ((done += STAGING_BYTES) < bytes && !*error);
    return true;
}

bool shm_collective_alltoall(const void *sendbuf, int64_t sendcount, struct datatype *sendtype, void *recvbuf,
                             int64_t recvcount, struct datatype *recvtype, struct comm *comm, enum form form,
                             int *error)
{
    struct shm_area *area = area_for_bulk(comm);
    int64_t bytes = recvcount * recvtype->size;
    if (!area || bytes > STAGING_BYTES / area->size)
        return false;
    if (sizes_differ(area, sendbuf, sendcount, sendtype, bytes, error))
        return true;
    bool in_place = sendbuf == MPI_IN_PLACE;
    datatype_pack(in_place ? recvtype : sendtype, in_place ? recvbuf : sendbuf, 0, own_staging(area),
                  (size_t)(bytes * area->size));
    *error = synchronize(area, begin(area, form, COLLECTIVE_ALLTOALL, 0, NULL, bytes));
    if (!*error)
        collect(area, array_of(recvbuf, recvcount, recvtype), 0, area->rank * bytes, (size_t)bytes);
    return true;
}
