/* The collectives through shared memory that move data without combining it. */
#include "collective/area_step.h"
#include "collective/call.h"
#include "collective/shm_collective.h"
#include "message/core/wire.h"

enum {
    LEAST_BCAST = 8192,      /* smaller ones go by messages, which make no sender wait (sweep of broadcast) */
    CALLS_AFTER_MISFIT = 32, /* so that long all-to-alls seldom take a step in vain (sweep of alltoall) */
    LENGTH_BYTES = 32        /* before each block of an all-to-all whose blocks differ; it keeps the block aligned */
};

_Static_assert(STAGING_BYTES / 3 <= EAGER_LIMIT, "only two ranks may exchange long blocks in shared memory");

bool shm_collective_may_take(enum collective_kind kind, int64_t bytes, struct comm *comm, enum form form)
{
    if (!may_use_shm(comm, form))
        return false;
    bool has_area = shm_area_if_any(comm), may_have_area = has_area || shm_area_attempt_is_due(comm);
    switch (kind) {
    case COLLECTIVE_BCAST:
        return has_area && comm->size != 2;
    case COLLECTIVE_GATHER:
    case COLLECTIVE_SCATTER:
        return has_area && comm->size <= 2 && bytes <= STAGING_BYTES;
    case COLLECTIVE_ALLGATHER:
    case COLLECTIVE_ALLGATHERV:
        return may_have_area;
    case COLLECTIVE_ALLTOALL:
    case COLLECTIVE_ALLTOALLV:
        return may_have_area && comm->size <= 2;
    default:
        return false;
    }
}

bool shm_collective_barrier(struct comm *comm, enum form form, int *error)
{
    struct shm_area *area = shm_area_of(comm, error);
    if (!area)
        return *error;
    *error = step_take(area, steps_begin(area, form, COLLECTIVE_BARRIER, 0, NULL, 0));
    return *error != WITHDRAWN;
}

/* Two ranks are faster by messages, which the receiver reads while the sender writes. */
bool shm_collective_bcast(void *buffer, int64_t count, struct datatype *type, int root, struct comm *comm,
                          enum form form, int *error)
{
    int64_t bytes = count * type->size;
    struct shm_area *area = shm_area_if_any(comm);
    if (!area || area->size == 2 || bytes < LEAST_BCAST)
        return false;
    uint32_t signature = steps_begin(area, form, COLLECTIVE_BCAST, root, NULL, bytes);
    for (int64_t done = 0; done < bytes && !*error; done += STAGING_BYTES) {
        struct slices staged = {{&root, 1, 0}, STAGING_BYTES, piece_length(bytes, done, STAGING_BYTES)};
        if (area->rank == root)
            datatype_pack(type, buffer, done, own_staging(area), staged.bytes);
        if (!(*error = step_take(area, signature)))
            *error = slices_bring_near(area, signature, &staged);
        if (area->rank != root && !*error)
            slices_read(area, &staged, 0, staged.bytes, array_of(buffer, count, type), done);
    }
    return *error != WITHDRAWN;
}

static void copy_own(struct array to, struct array from)
{
    if (!arrays_are_same(to, from))
        datatype_copy(to.base, to.type, from.base, from.type, array_bytes(from));
}

/* A member whose own two sizes differ still takes the step, so that the others fail too and do not wait. */
static bool sizes_differ(struct shm_area *area, int64_t sent, int64_t received, int *error)
{
    if (likely(sent == received))
        return false;
    area->number = collective_take_number(area->comm, false);
    if ((*error = step_take(area, DISAGREEMENT)) != WITHDRAWN)
        *error = fail(MPI_ERR_TRUNCATE, OWN_SIZES_DIFFER, sent, received);
    return true;
}

/* The root copies its own block while the other member stages or reads, which a rendezvous would put off. */
static int rooted_in_pair(struct shm_area *area, uint32_t signature, bool gathers, struct array own,
                          struct array blocks, int root)
{
    bool is_root = area->rank == root;
    struct array data = is_root ? array_blocks(blocks, !root, 1) : own;
    if (is_root != gathers)
        datatype_pack(data.type, data.base, 0, own_staging(area), (size_t)array_bytes(data));
    else if (is_root)
        copy_own(array_blocks(blocks, root, 1), own);
    int error = step_take(area, signature);
    if (!error && is_root == gathers)
        datatype_unpack(data.type, data.base, 0, staging_of(area, !area->rank), (size_t)array_bytes(data));
    else if (!error && is_root)
        copy_own(own, array_blocks(blocks, root, 1));
    return error;
}

/* Shorter blocks go by messages, which make no sender wait. So do those of more ranks, which wait only for the root. */
bool shm_collective_rooted(enum collective_kind kind, struct array own, struct array blocks, int root,
                           struct comm *comm, enum form form, int *error)
{
    struct shm_area *area = shm_area_if_any(comm);
    int64_t bytes = array_bytes(comm->rank == root ? blocks : own);
    if (!area || area->size > 2 || job.oversubscribed || bytes <= EAGER_LIMIT || bytes > STAGING_BYTES)
        return false;
    bool gathers = kind == COLLECTIVE_GATHER;
    if (sizes_differ(area, gathers ? array_bytes(own) : bytes, gathers ? bytes : array_bytes(own), error))
        return *error != WITHDRAWN;
    *error = rooted_in_pair(area, steps_begin(area, form, kind, root, NULL, bytes), gathers, own, blocks, root);
    return *error != WITHDRAWN;
}

/* Each member begins with another, so that they do not all read from one at once. */
static int next_member(const struct shm_area *area, int rank)
{
    return rank + 1 < area->size ? rank + 1 : 0;
}

/* In each step, a piece of every block makes up one vector, which is brought into each group once. */
static int allgather_by_groups(struct shm_area *area, uint32_t signature, struct array own, struct array blocks)
{
    int64_t bytes = array_bytes(blocks), room = STAGING_BYTES / area->size / CACHE_LINE * CACHE_LINE;
    int error = MPI_SUCCESS;
    for (int64_t done = 0; done < bytes && !error; done += room) {
        size_t each = piece_length(bytes, done, room);
        struct slices staged = {{NULL, area->size, area->rank}, each, each * (size_t)area->size};
        datatype_pack(own.type, own.base, done, own_staging(area) + (size_t)area->rank * each, each);
        if (!(error = step_take(area, signature)))
            error = slices_bring_near(area, signature, &staged);
        for (int rank = 0; rank < area->size && !error; rank++)
            slices_read(area, &staged, (size_t)rank * each, (size_t)(rank + 1) * each, blocks,
                        rank * (bytes - (int64_t)each) + done);
    }
    return error;
}

static int allgather_directly(struct shm_area *area, uint32_t signature, struct array own, const struct row *row,
                              int64_t longest)
{
    int64_t done = 0, room = STAGING_BYTES;
    struct array place = row_block(row, area->rank);
    do {
        size_t bytes = piece_length(array_bytes(own), done, room);
        char *staged = staging_or_slot(area, area->rank, area->step + 1, longest);
        datatype_pack(own.type, own.base, done, staged, bytes);
        if (!arrays_are_same(own, place))
            datatype_unpack(place.type, place.base, done, staged, bytes);
        int error = step_take(area, signature);
        if (error)
            return error;
        for (int rank = next_member(area, area->rank); rank != area->rank; rank = next_member(area, rank)) {
            struct array block = row_block(row, rank);
            datatype_unpack(block.type, block.base, done, staging_or_slot(area, rank, area->step, longest),
                            piece_length(array_bytes(block), done, room));
        }
    } while ((done += room) < longest);
    return MPI_SUCCESS;
}

/* For blocks that come with the sync slots, as those of MPI_Comm_split do (row "split, barrier and free"). */
static int allgather_in_slots(struct shm_area *area, uint32_t signature, struct array own, struct array blocks)
{
    size_t bytes = (size_t)array_bytes(own), row = shm_area_slot_row(area, 0, area->step + 1);
    datatype_pack(own.type, own.base, 0, area->members[area->rank].slots[row].data, bytes);
    int error = step_take(area, signature);
    char *to = displace(blocks.base, blocks.type->true_lb);
    for (int rank = 0, size = error ? 0 : area->size; rank < size; rank++)
        copy_small(displace(to, rank * (int64_t)bytes), area->members[rank].slots[row].data, bytes);
    return error;
}

bool shm_collective_allgather(struct array own, const struct row *row, struct comm *comm, enum form form, int *error)
{
    struct shm_area *area = shm_area_of(comm, error);
    if (!area)
        return *error;
    bool differ = row->counts.values;
    int64_t longest = differ ? 0 : array_bytes(row->first);
    uint64_t digest = (uint64_t)longest;
    for (int rank = 0; differ && rank < area->size; rank++) {
        longest = max64(longest, array_bytes(row_block(row, rank)));
        digest += mix64((uint64_t)array_bytes(row_block(row, rank)) << 16 ^ (uint64_t)rank);
    }
    if (sizes_differ(area, array_bytes(own), array_bytes(row_block(row, area->rank)), error))
        return *error != WITHDRAWN;
    uint32_t signature =
        steps_begin(area, form, differ ? COLLECTIVE_ALLGATHERV : COLLECTIVE_ALLGATHER, 0, NULL, (int64_t)digest);
    if (!differ && row->first.type->direct && fits_slots(area, longest))
        *error = allgather_in_slots(area, signature, own, row->first);
    else if (area->groups.tier_count && !differ && longest * area->size >= LEAST_GROUPED_BYTES &&
             area->size <= STAGING_BYTES / CACHE_LINE)
        *error = allgather_by_groups(area, signature, own, row->first);
    else
        *error = allgather_directly(area, signature, own, row, longest);
    return *error != WITHDRAWN;
}

static COLD int fail_in_size(int rank, int64_t sent, int64_t expected)
{
    return fail(MPI_ERR_TRUNCATE,
                "rank %d sent %" PRId64 " bytes where %" PRId64
                " were expected; the ranks disagree on a count or a datatype",
                rank, sent, expected);
}

/* Of any size. The first step's sync slots bring the lengths, and short blocks too. */
static int exchange_in_pair(struct shm_area *area, uint32_t signature, struct array sent, struct array received)
{
    enum { IN_SLOT = COPY_SMALL_LIMIT - sizeof(int64_t) };
    int64_t bytes = array_bytes(sent), coming = 0, done = 0;
    char *own_slot = shm_area_slot(area, area->rank, 0, area->step + 1)->data;
    const char *other_slot = shm_area_slot(area, !area->rank, 0, area->step + 1)->data;
    memcpy(own_slot, &bytes, sizeof bytes);
    do {
        datatype_pack(sent.type, sent.base, done,
                      bytes <= IN_SLOT && !done ? own_slot + sizeof bytes : own_staging(area),
                      piece_length(bytes, done, STAGING_BYTES));
        int error = step_take(area, signature);
        if (error)
            return error;
        if (!done)
            memcpy(&coming, other_slot, sizeof coming);
        if (coming == array_bytes(received))
            datatype_unpack(received.type, received.base, done,
                            coming <= IN_SLOT ? other_slot + sizeof coming : staging_of(area, !area->rank),
                            piece_length(coming, done, STAGING_BYTES));
    } while ((done += STAGING_BYTES) < max64(bytes, coming));
    return coming == array_bytes(received) ? MPI_SUCCESS : fail_in_size(!area->rank, coming, array_bytes(received));
}

bool shm_collective_alltoall(struct array outgoing, struct array incoming, struct comm *comm, enum form form,
                             int *error)
{
    struct shm_area *area = shm_area_of(comm, error);
    int64_t bytes = array_bytes(incoming);
    if (!area || (area->size > 2 && bytes > STAGING_BYTES / area->size))
        return *error;
    if (sizes_differ(area, array_bytes(outgoing), bytes, error))
        return *error != WITHDRAWN;
    uint32_t signature = steps_begin(area, form, COLLECTIVE_ALLTOALL, 0, NULL, bytes);
    if (area->size == 2) {
        copy_own(array_blocks(incoming, area->rank, 1), array_blocks(outgoing, area->rank, 1));
        *error = exchange_in_pair(area, signature, array_blocks(outgoing, !area->rank, 1),
                                  array_blocks(incoming, !area->rank, 1));
        return *error != WITHDRAWN;
    }
    int64_t total = bytes * area->size;
    datatype_pack(outgoing.type, outgoing.base, 0, staging_or_slot(area, area->rank, area->step + 1, total),
                  (size_t)total);
    *error = step_take(area, signature);
    for (int turn = 0, rank = area->rank; turn < area->size && !*error; turn++, rank = next_member(area, rank))
        datatype_unpack(incoming.type, incoming.base, rank * bytes,
                        staging_or_slot(area, rank, area->step, total) + area->rank * bytes, (size_t)bytes);
    return *error != WITHDRAWN;
}

static void either(void *out, const void *left, const void *right, size_t bytes)
{
    (void)bytes;
    *(bool *)out = *(const bool *)left || *(const bool *)right;
}

/* A member knows only its own sizes, so the step also tells whether all blocks fit. If not, the call starts again by
 * messages. */
bool shm_collective_alltoallv(const struct row *outgoing, const struct row *incoming, struct comm *comm, enum form form,
                              int *error)
{
    struct shm_area *area = shm_area_of(comm, error);
    if (!area || area->size > STAGING_BYTES / CACHE_LINE || comm->collectives[false] < area->next_alltoallv)
        return *error;
    struct array own = row_block(outgoing, area->rank), place = row_block(incoming, area->rank);
    if (sizes_differ(area, array_bytes(own), array_bytes(place), error))
        return *error != WITHDRAWN;
    uint32_t signature = steps_begin(area, form, COLLECTIVE_ALLTOALLV, 0, NULL, 0);
    if (area->size == 2) {
        copy_own(place, own);
        *error = exchange_in_pair(area, signature, row_block(outgoing, !area->rank), row_block(incoming, !area->rank));
        return *error != WITHDRAWN;
    }
    int64_t room = STAGING_BYTES / area->size / CACHE_LINE * CACHE_LINE;
    bool objection = false;
    for (int rank = next_member(area, area->rank); rank != area->rank; rank = next_member(area, rank))
        objection |=
            max64(array_bytes(row_block(outgoing, rank)), array_bytes(row_block(incoming, rank))) > room - LENGTH_BYTES;
    for (int rank = next_member(area, area->rank); rank != area->rank && !objection; rank = next_member(area, rank)) {
        struct array block = row_block(outgoing, rank);
        int64_t bytes = array_bytes(block);
        char *staged = own_staging(area) + rank * room;
        memcpy(staged, &bytes, sizeof bytes);
        datatype_pack(block.type, block.base, 0, staged + LENGTH_BYTES, (size_t)bytes);
    }
    *error = step_reduce(area, signature, either, &objection, &objection, sizeof objection);
    if (!*error && objection)
        area->next_alltoallv = comm->collectives[false] + CALLS_AFTER_MISFIT;
    if (*error || objection)
        return *error && *error != WITHDRAWN;
    for (int rank = next_member(area, area->rank); rank != area->rank; rank = next_member(area, rank)) {
        struct array block = row_block(incoming, rank);
        const char *staged = staging_of(area, rank) + area->rank * room;
        int64_t bytes;
        memcpy(&bytes, staged, sizeof bytes);
        if (likely(bytes == array_bytes(block)))
            datatype_unpack(block.type, block.base, 0, staged + LENGTH_BYTES, (size_t)bytes);
        else
            *error = fail_in_size(rank, bytes, array_bytes(block));
    }
    copy_own(place, own);
    return *error != WITHDRAWN;
}
