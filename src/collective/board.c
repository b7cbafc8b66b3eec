/* Collectives on a board. All are made of one kind of step: a barrier that can also reduce a few bytes. */
#include "collective/board.h"

#include "base/copy.h"
#include "base/memory.h"
#include "collective/board_area.h"
#include "collective/call.h"
#include "collective/discord.h"
#include "job/job.h"
#include "message/core/patience.h"
#include "message/core/progress.h"
#include "object/error.h"

enum {
    PIECE = 2048,       /* vectors are combined in pieces, so that partial results stay in the first-level cache */
    TREE_DEPTH = 17,    /* for all the ranks that a host can have */
    READ_BY_ALL = 8192, /* up to this many bytes in all, each rank combines every vector itself, and saves a step */
    CROWDED_READ_BY_ALL = 32768, /* where a step costs context switches (sweep of allreduce on 8 ranks) */
    PAIR_SHARES = 256 << 10,     /* two members reduce and scatter more than this faster by messages */
    /* Smaller ones go by messages, which make no sender wait. */
    LEAST_BCAST = 8192,
    LEAST_REDUCE = 192 << 10, /* from all members together */
    DISAGREEMENT = 0          /* as a signature; real ones are odd */
};

enum operation { BARRIER, BCAST, REDUCE, ALLREDUCE, REDUCE_SCATTER, ALLGATHER, ALLTOALL };

/* At each level of a step, a member reads one note from each of the blocks that make up the next larger block. */
struct level {
    struct board *board;
    int number;
    int first, end, width; /* the larger block, and the size of those within it */
    int unread;            /* the first block whose note has not been seen */
};

/* Where the operands of a reduction lie: in notes, or else in stages. */
struct operands {
    reduction_kernel *kernel;
    const struct board *board;
    const struct level *level;
    uint64_t step;
    size_t offset, bytes;
    const char *own; /* if not null, this member's operand, which it did not stage */
};

/* Begins a collective, and gives what all members must agree on. */
static uint32_t begin(struct board *board, enum form form, enum operation operation, int root_or_op, int64_t bytes)
{
    board->number = collective_take_number(board->comm, false);
    return (uint32_t)mix64((uint64_t)bytes << 20 ^ (uint64_t)root_or_op << 4 ^ operation) << 2 | form << 1 | 1;
}

static char *stage_of(const struct board *board, int rank, uint64_t step)
{
    return board->seats[rank].panel->stages[step % 2];
}

/* The note that this member reads of the block that starts at `first`. Readers spread over the block's members. */
static inline struct note *note_in(const struct level *level, int first)
{
    const struct board *board = level->board;
    int rank = first + (board->rank & (level->width - 1));
    if (unlikely(rank >= board->size))
        rank = first + (rank - first) % (board->size - first);
    return &board->seats[rank].panel->notes[level->number][board->step % 2];
}

static inline bool all_have_written(void *subject)
{
    struct level *level = subject;
    for (; level->unread < level->end; level->unread += level->width)
        if (atomic_load_explicit(&note_in(level, level->unread)->step, memory_order_acquire) != level->board->step)
            return false;
    return true;
}

struct watched_level {
    struct lookout lookout;
    struct level *level;
    int error;
    char *why;
};

static void abandon(struct lookout *lookout, int error, const char *why)
{
    struct watched_level *watched = CONTAINER_OF(lookout, struct watched_level, lookout);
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

/* A rank that sends messages for this collective will never write its note. The step is then taken back. */
static NOINLINE int sleep_for_notes(struct level *level)
{
    struct board *board = level->board;
    struct watched_level watched = {{.is_on_board = true, .abandon = abandon}, level, MPI_SUCCESS, NULL};
    lookout_assign(&watched.lookout, board->comm, board->number);
    lookout_begin(&watched.lookout);
    keep_up();
    progress_wait(is_settled, &watched);
    lookout_end(&watched.lookout);
    if (!watched.error)
        return MPI_SUCCESS;
    for (int number = 0; number <= level->number; number++)
        atomic_store(&board->seats[board->rank].panel->notes[number][board->step % 2].step, board->step - 2);
    board->step--;
    fail(watched.error, "%s", watched.why);
    free(watched.why);
    return watched.error;
}

/* The fence comes after the spinning, when the store that it waits for has long gone out. */
static inline int wait_for_notes(struct level *level)
{
    unsigned spins = lock.held_by_mutex || progress_has_work() ? 0 : patience_spins;
    for (; !all_have_written(level) && spins && !shm_peek(&shm_host); spins--)
        cpu_relax();
    atomic_thread_fence(memory_order_seq_cst);
    if (unlikely(shm_has_sleepers(&shm_host)))
        for (int rank = level->first; rank < level->end; rank++)
            shm_wake(&shm_host, level->board->seats[rank].member);
    if (level->unread < level->end)
        return sleep_for_notes(level);
    keep_up();
    return MPI_SUCCESS;
}

static inline const char *operand(const struct operands *operands, int index)
{
    if (operands->level)
        return note_in(operands->level, operands->level->first + index * operands->level->width)->data;
    if (operands->own && index == operands->board->rank)
        return displace(operands->own, (int64_t)operands->offset);
    return stage_of(operands->board, index, operands->step) + operands->offset;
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
static inline ALWAYS_INLINE int take_step(struct board *board, uint32_t signature, reduction_kernel *kernel,
                                          const void *in, void *out, size_t bytes)
{
    board->step++;
    struct level level = {.board = board};
    for (level.width = 1; level.width < board->size; level.width *= board->radix, level.number++) {
        level.unread = level.first = board->rank & -(level.width * board->radix);
        level.end = (int)min64(level.first + (int64_t)level.width * board->radix, board->size);
        if (level.end - level.first <= level.width)
            continue;
        struct note *own = note_in(&level, board->rank & -level.width);
        if (kernel)
            copy_small(own->data, in, bytes);
        own->signature = signature;
        atomic_store_explicit(&own->tag, collective_tag(board->number), memory_order_relaxed);
        atomic_store_explicit(&own->step, board->step, memory_order_release);
        int error = wait_for_notes(&level);
        if (unlikely(error))
            return error;

        int blocks = 0;
        for (int first = level.first; first < level.end; first += level.width, blocks++)
            if (unlikely(note_in(&level, first)->signature != signature))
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

static int synchronize(struct board *board, uint32_t signature)
{
    return take_step(board, signature, NULL, NULL, NULL, 0);
}

/* Where this member writes for the coming step. */
static char *own_stage(const struct board *board)
{
    return stage_of(board, board->rank, board->step + 1);
}

/* How many of `bytes` the step takes that follows `done` of them. */
static size_t stage_length(int64_t bytes, int64_t done)
{
    return (size_t)min64(STAGE_BYTES, bytes - done);
}

bool board_barrier(struct comm *comm, enum form form, int *error)
{
    struct board *board = board_of(comm);
    if (board)
        *error = synchronize(board, begin(board, form, BARRIER, 0, 0));
    return board;
}

/* Two ranks move bulk data faster by messages, whose cells go back and forth. */
static struct board *board_for_bulk(struct comm *comm)
{
    return comm->size > 2 ? board_of(comm) : NULL;
}

bool board_bcast(void *buffer, int64_t count, struct datatype *type, int root, struct comm *comm, enum form form,
                 int *error)
{
    struct board *board = board_for_bulk(comm);
    int64_t bytes = count * type->size;
    if (!board || bytes < LEAST_BCAST)
        return false;
    uint32_t signature = begin(board, form, BCAST, root, bytes);
    for (int64_t done = 0; done < bytes && !*error; done += STAGE_BYTES) {
        size_t length = stage_length(bytes, done);
        if (board->rank == root)
            datatype_pack(type, buffer, done, own_stage(board), length);
        *error = synchronize(board, signature);
        if (board->rank != root && !*error)
            datatype_unpack(type, buffer, done, stage_of(board, root, board->step), length);
    }
    return true;
}

/* Combines the bytes from `start` to `end` of what all members staged for the last step. */
static void combine_stages(struct operands *operands, size_t start, size_t end, char *out)
{
    operands->step = operands->board->step;
    for (operands->offset = start; operands->offset < end; operands->offset += PIECE) {
        operands->bytes = (size_t)min64(PIECE, (int64_t)(end - operands->offset));
        combine(operands, operands->board->size, displace(out, (int64_t)operands->offset));
    }
}

static size_t slice_start(const struct board *board, int rank, size_t bytes)
{
    int64_t lines = round_up((int64_t)bytes, CACHE_LINE) / CACHE_LINE;
    return (size_t)min64(lines * rank / board->size * CACHE_LINE, (int64_t)bytes);
}

/* Each member combines one slice of all the vectors, and then those that want the result collect the slices. */
static int reduce_in_slices(struct board *board, uint32_t signature, reduction_kernel *kernel, const char *in,
                            char *out, size_t bytes, bool wants_result)
{
    size_t start = slice_start(board, board->rank, bytes), end = slice_start(board, board->rank + 1, bytes);
    memcpy(own_stage(board), in, start);
    memcpy(own_stage(board) + end, in + end, bytes - end);
    int error = synchronize(board, signature);
    if (error)
        return error;
    combine_stages(&(struct operands){.kernel = kernel, .board = board, .own = in}, start, end, own_stage(board));
    error = synchronize(board, signature);
    for (int rank = 0; wants_result && rank < board->size; rank++) {
        start = slice_start(board, rank, bytes);
        memcpy(out + start, stage_of(board, rank, board->step) + start, slice_start(board, rank + 1, bytes) - start);
    }
    return error;
}

static int reduce_staged(struct board *board, uint32_t signature, reduction_kernel *kernel, const char *in, char *out,
                         int64_t bytes, bool wants_result)
{
    int error = MPI_SUCCESS;
    if (bytes * board->size <= (job.crowded ? CROWDED_READ_BY_ALL : READ_BY_ALL)) {
        memcpy(own_stage(board), in, (size_t)bytes);
        error = synchronize(board, signature);
        if (!error && wants_result)
            combine_stages(&(struct operands){.kernel = kernel, .board = board}, 0, (size_t)bytes, out);
        return error;
    }
    for (int64_t done = 0; done < bytes && !error; done += STAGE_BYTES)
        error = reduce_in_slices(board, signature, kernel, in + done, displace(out, done), stage_length(bytes, done),
                                 wants_result);
    return error;
}

static const char *input_of(const void *sendbuf, const char *out, const struct datatype *type)
{
    return sendbuf == MPI_IN_PLACE ? out : displace(sendbuf, type->true_lb);
}

bool board_reduce(const void *sendbuf, void *recvbuf, int64_t count, struct datatype *type, struct op *op, int root,
                  struct comm *comm, enum form form, int *error)
{
    struct board *board = board_for_bulk(comm);
    reduction_kernel *kernel = board ? op_kernel(op, type) : NULL;
    int64_t bytes = count * type->size;
    if (!kernel || bytes < LEAST_REDUCE / comm->size)
        return false;
    char *out = displace(recvbuf, type->true_lb);
    const char *in = input_of(sendbuf, out, type);
    *error = reduce_staged(board, begin(board, form, REDUCE, root * OP_CODES + (int)op->code, bytes), kernel, in, out,
                           bytes, board->rank == root);
    return true;
}

/* On a crowded host, messages up a tree and down again beat slices of a line or two (sweep on 32 ranks). */
static bool allreduce_prefers_messages(const struct board *board, int64_t bytes)
{
    return board->size == 2 || (job.crowded && bytes < LEAST_BCAST && bytes * board->size > CROWDED_READ_BY_ALL);
}

bool board_allreduce(const void *sendbuf, void *recvbuf, int64_t count, struct datatype *type, struct op *op,
                     struct comm *comm, enum form form, int *error)
{
    struct board *board = board_of(comm);
    reduction_kernel *kernel = board ? op_kernel(op, type) : NULL;
    int64_t bytes = count * type->size;
    if (!kernel || (bytes > COPY_SMALL_LIMIT && allreduce_prefers_messages(board, bytes)))
        return false;
    uint32_t signature = begin(board, form, ALLREDUCE, op->code, bytes);
    char *out = displace(recvbuf, type->true_lb);
    const char *in = input_of(sendbuf, out, type);
    *error = bytes <= COPY_SMALL_LIMIT ? take_step(board, signature, kernel, in, out, (size_t)bytes)
                                       : reduce_staged(board, signature, kernel, in, out, bytes, true);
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
static int reduce_shares(struct board *board, enum form form, reduction_kernel *kernel, int code, struct shares shares,
                         char *out)
{
    int64_t longest = 0, room = STAGE_BYTES / board->size / CACHE_LINE * CACHE_LINE;
    uint64_t digest = 0;
    for (int rank = 0; rank < board->size; rank++) {
        int64_t bytes = array_bytes(shares_run(shares, rank, 1));
        longest = max64(longest, bytes);
        digest += mix64((uint64_t)bytes << 16 ^ (uint64_t)rank);
    }
    room = min64(room, round_up(longest, CACHE_LINE));
    uint32_t signature = begin(board, form, REDUCE_SCATTER, code, (int64_t)digest);
    int error = longest ? MPI_SUCCESS : synchronize(board, signature);
    for (int64_t done = 0; done < longest && !error; done += room) {
        for (int rank = 0; rank < board->size; rank++)
            if (rank != board->rank && piece_of_share(shares, rank, done, room))
                memcpy(own_stage(board) + rank * room, share_at(shares, rank, done),
                       piece_of_share(shares, rank, done, room));
        error = synchronize(board, signature);
        int64_t start = board->rank * room;
        struct operands operands = {
            .kernel = kernel, .board = board, .own = displace(share_at(shares, board->rank, done), -start)};
        if (!error)
            combine_stages(&operands, (size_t)start, (size_t)start + piece_of_share(shares, board->rank, done, room),
                           displace(out, done - start));
    }
    return error;
}

bool board_reduce_scatter(struct shares shares, void *recvbuf, struct op *op, struct comm *comm, enum form form,
                          int *error)
{
    struct board *board = board_of(comm);
    reduction_kernel *kernel = board ? op_kernel(op, shares.first.type) : NULL;
    if (!kernel || board->size > STAGE_BYTES / CACHE_LINE ||
        (board->size == 2 && array_bytes(shares_run(shares, 0, 2)) > PAIR_SHARES))
        return false;
    /* In place, the result would overwrite input that is still to be staged. */
    size_t bytes = piece_of_share(shares, board->rank, 0, INT64_MAX);
    char *out = displace(recvbuf, shares.first.type->true_lb);
    char *result = recvbuf == shares.first.base && bytes ? allocate(bytes, 1) : out;
    *error = reduce_shares(board, form, kernel, (int)op->code, shares, result);
    if (result != out) {
        if (!*error)
            memcpy(out, result, bytes);
        free(result);
    }
    return true;
}

/* Unpacks `bytes` from `offset` in each member's stage to `done` in its block, beginning with a different member on
 * each rank. */
static void collect(const struct board *board, struct array blocks, int64_t done, int64_t offset, size_t bytes)
{
    for (int turn = 0, rank = board->rank; turn < board->size; turn++, rank = rank + 1 < board->size ? rank + 1 : 0)
        datatype_unpack(blocks.type, blocks.base, rank * array_bytes(blocks) + done,
                        stage_of(board, rank, board->step) + offset, bytes);
}

/* A member whose own two sizes differ still takes the step, so that the others fail too and do not wait. */
static bool sizes_differ(struct board *board, const void *sendbuf, int64_t sendcount, const struct datatype *sendtype,
                         int64_t bytes, int *error)
{
    if (likely(sendbuf == MPI_IN_PLACE || sendcount * sendtype->size == bytes))
        return false;
    board->number = collective_take_number(board->comm, false);
    synchronize(board, DISAGREEMENT);
    *error = fail(MPI_ERR_TRUNCATE, OWN_SIZES_DIFFER, sendcount * sendtype->size, bytes);
    return true;
}

bool board_allgather(const void *sendbuf, int64_t sendcount, struct datatype *sendtype, void *recvbuf,
                     int64_t recvcount, struct datatype *recvtype, struct comm *comm, enum form form, int *error)
{
    struct board *board = board_for_bulk(comm);
    int64_t bytes = recvcount * recvtype->size;
    if (!board)
        return false;
    if (sizes_differ(board, sendbuf, sendcount, sendtype, bytes, error))
        return true;
    uint32_t signature = begin(board, form, ALLGATHER, 0, bytes);
    int64_t done = 0;
    do {
        size_t length = stage_length(bytes, done);
        if (sendbuf == MPI_IN_PLACE)
            datatype_pack(recvtype, recvbuf, board->rank * bytes + done, own_stage(board), length);
        else
            datatype_pack(sendtype, sendbuf, done, own_stage(board), length);
        *error = synchronize(board, signature);
        if (!*error)
            collect(board, array_of(recvbuf, recvcount, recvtype), done, 0, length);
    } while ((done += STAGE_BYTES) < bytes && !*error);
    return true;
}

bool board_alltoall(const void *sendbuf, int64_t sendcount, struct datatype *sendtype, void *recvbuf, int64_t recvcount,
                    struct datatype *recvtype, struct comm *comm, enum form form, int *error)
{
    struct board *board = board_for_bulk(comm);
    int64_t bytes = recvcount * recvtype->size;
    if (!board || bytes > STAGE_BYTES / board->size)
        return false;
    if (sizes_differ(board, sendbuf, sendcount, sendtype, bytes, error))
        return true;
    bool in_place = sendbuf == MPI_IN_PLACE;
    datatype_pack(in_place ? recvtype : sendtype, in_place ? recvbuf : sendbuf, 0, own_stage(board),
                  (size_t)(bytes * board->size));
    *error = synchronize(board, begin(board, form, ALLTOALL, 0, bytes));
    if (!*error)
        collect(board, array_of(recvbuf, recvcount, recvtype), 0, board->rank * bytes, (size_t)bytes);
    return true;
}
