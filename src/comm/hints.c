/* Between info objects and the bits of `comm->hints`. */
#include "comm/hints.h"

#include "base/words.h"
#include "comm/memory_kinds.h"

static const char *const assertions[] = {
    "mpi_assert_no_any_tag",
    "mpi_assert_no_any_source",
    "mpi_assert_exact_length",
    "mpi_assert_allow_overtaking",
    "mpi_assert_strict_persistent_collective_ordering",
};

/* The bits above those hold the number, from 1, of a value of mpi_assert_memory_alloc_kinds in this list. */
enum { KINDS_SHIFT = COUNT_OF(assertions) };
static struct words asserted_kinds;

static unsigned number_of_kinds(const char *kinds)
{
    int i = 0;
    while (i < asserted_kinds.count && strcmp(asserted_kinds.items[i], kinds) != 0)
        i++;
    if (i == asserted_kinds.count)
        words_add(&asserted_kinds, duplicate_text(kinds));
    return (unsigned)i + 1;
}

int hints_read(const struct info *info, unsigned *hints)
{
    unsigned changed = 0;
    for (size_t i = 0; i < COUNT_OF(assertions); i++) {
        bool holds = *hints >> i & 1;
        int error = info_read_bool(info, assertions[i], &holds);
        if (error)
            return error;
        changed |= (unsigned)holds << i;
    }
    const char *kinds = memory_kinds_assertion(info);
    *hints = changed | (kinds ? number_of_kinds(kinds) : *hints >> KINDS_SHIFT) << KINDS_SHIFT;
    return MPI_SUCCESS;
}

void comm_get_info(const struct comm *comm, struct info **created)
{
    info_create(created);
    for (size_t i = 0; i < COUNT_OF(assertions); i++)
        info_set(*created, assertions[i], comm->hints >> i & 1 ? "true" : "false");
    memory_kinds_describe(*created, comm->session);
    if (comm->hints >> KINDS_SHIFT)
        info_set(*created, MEMORY_ASSERTION_KEY, asserted_kinds.items[(comm->hints >> KINDS_SHIFT) - 1]);
}
