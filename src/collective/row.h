/* Rows of blocks, one block for each member of a team. */
#pragma once

#include "base/numbers.h"
#include "collective/schedule.h"

/* Blocks that lie anywhere. Without `counts` they are all like `first`: one after another, or the same memory if
 * `repeated`. Displacements count extents of the first's type, or bytes if each block has a type of its own. */
struct row {
    struct array first;
    struct numbers counts, displacements;
    const void *types; /* their handles, or if it `has_twins`, pointers to them */
    bool repeated, has_twins;
    int least; /* an exchange leaves out blocks of fewer bytes, but for the member's own */
};

static inline struct array row_block(const struct row *row, int64_t index)
{
    if (!row->counts.values)
        return row->repeated ? row->first : array_blocks(row->first, index, 1);
    int64_t count = numbers_at(row->counts, index), displacement = numbers_at(row->displacements, index);
    if (!row->types)
        return array_slice(row->first, displacement, count);
    struct datatype *type = NULL;
    if (count)
        type = unlikely(row->has_twins) ? ((struct datatype *const *)row->types)[index]
                                        : datatype_named(((const MPI_Datatype *)row->types)[index]);
    return (struct array){displace(row->first.base, displacement), count, type ? type : datatype_byte};
}

static inline bool row_is_gapless(const struct row *row, int size)
{
    for (int index = 1; row->counts.values && index < size; index++)
        if (numbers_at(row->displacements, index) !=
            numbers_at(row->displacements, index - 1) + numbers_at(row->counts, index - 1))
            return false;
    return true;
}

/* Blocks that follow one another, so that any run of them is one array. With `starts`, which has an entry for each
 * block and one for the end, they begin at those elements; without, they are all like `first`. */
struct shares {
    struct array first;
    const int64_t *starts;
};

static inline int64_t shares_start(struct shares shares, int64_t index)
{
    return shares.starts ? shares.starts[index] : index * shares.first.count;
}

static inline struct array shares_run(struct shares shares, int64_t first, int64_t count)
{
    int64_t start = shares_start(shares, first);
    return array_slice(shares.first, start, shares_start(shares, first + count) - start);
}

static inline int64_t row_bytes(const struct row *row, int64_t size)
{
    int64_t bytes = 0;
    for (int64_t index = 0; index < size; index++)
        bytes += array_bytes(row_block(row, index));
    return bytes;
}
