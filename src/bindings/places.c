/* Finds the places of the buffers that entry points are given. */
#include "bindings/places.h"

#include "object/error.h"

int place_buffer(struct datatype **type, const void *base, int64_t count)
{
    struct datatype *found = *type;
    int error = found ? datatype_locate(&found, base, count) : MPI_SUCCESS;
    if (found && found->place)
        *type = found;
    return error;
}

int place_blocks(struct datatype **type, const void *base, int64_t blocks, struct numbers counts,
                 struct numbers displacements)
{
    if (!*type || !displacements.values)
        return place_buffer(type, base, *type ? numbers_sum(counts, blocks) > 0 : 0);
    for (int64_t i = 0, first = -1; i < blocks; i++) {
        struct datatype *found = *type;
        if (!numbers_at(counts, i))
            continue;
        int error = datatype_locate(&found, displace(base, numbers_at(displacements, i) * found->extent),
                                    numbers_at(counts, i));
        if (error)
            return error;
        if (first >= 0 && found != *type)
            return fail(MPI_ERR_BUFFER,
                        "blocks %d and %d of a buffer lie in different kinds of memory, such as host and GPU memory; "
                        "only the w forms of collectives allow that",
                        (int)first, (int)i);
        first = first < 0 ? i : first;
        *type = found;
    }
    return MPI_SUCCESS;
}

int place_typed_blocks(const MPI_Datatype *types, const void *base, int64_t blocks, struct numbers counts,
                       struct numbers displacements)
{
    int error = MPI_SUCCESS;
    for (int64_t i = 0; types && !error && i < blocks; i++) {
        struct datatype *type = numbers_at(counts, i) ? datatype_named(types[i]) : NULL;
        if (type && type->committed)
            error = datatype_locate(&type, displace(base, numbers_at(displacements, i)), numbers_at(counts, i));
    }
    return error;
}
