/* Stops a call whose datatype lacks the size that the caller's compiler gave the type, as under -fdefault-real-8.
 *
 * MPI_REAL cannot follow the flag instead: such programs also use it for REAL(4), as do the libraries that they call.
 */
#include "bindings/fortran/kinds.h"

#include "base/diagnostic.h"
#include "base/memory.h"

#include <link.h>

/* clang-format off */
#define ROW(handle, type, size, resized, fitting) {handle, #handle, type, size, RESIZED_##resized, fitting}
/* clang-format on */

static const struct kind_row {
    MPI_Datatype handle;
    const char *name;
    enum element_type type;
    unsigned size; /* of a number, or of each part of a complex one */
    enum resized resized;
    const char *fitting;
} rows[] = {
    ROW(MPI_DOUBLE_PRECISION, TYPE_REAL, 8, DOUBLE, "MPI_REAL16"),
    ROW(MPI_INTEGER, TYPE_INTEGER, 4, INTEGER, "MPI_INTEGER8, or MPI_INTEGER4 for 4-byte ones"),
    ROW(MPI_REAL8, TYPE_REAL, 8, REAL8, "MPI_REAL16"),
    ROW(MPI_REAL, TYPE_REAL, 4, REAL, "MPI_REAL8, or MPI_REAL4 for 4-byte ones"),
    ROW(MPI_REAL4, TYPE_REAL, 4, REAL4, "MPI_REAL8"),
    ROW(MPI_INTEGER4, TYPE_INTEGER, 4, INTEGER4, "MPI_INTEGER8"),
    ROW(MPI_LOGICAL, TYPE_LOGICAL, 4, INTEGER, "MPI_LOGICAL8, or MPI_LOGICAL4 for 4-byte ones"),
    ROW(MPI_DOUBLE_COMPLEX, TYPE_COMPLEX, 8, DOUBLE, "MPI_COMPLEX32"),
    ROW(MPI_COMPLEX16, TYPE_COMPLEX, 8, REAL8, "MPI_COMPLEX32"),
    ROW(MPI_COMPLEX, TYPE_COMPLEX, 4, REAL, "MPI_COMPLEX16, or MPI_COMPLEX8 for 4-byte parts"),
    ROW(MPI_COMPLEX8, TYPE_COMPLEX, 4, REAL4, "MPI_COMPLEX16"),
    ROW(MPI_2INTEGER, TYPE_INTEGER, 4, INTEGER, "MPI_2INT with INTEGER(4)"),
    ROW(MPI_2REAL, TYPE_REAL, 4, REAL, "MPI_2DOUBLE_PRECISION"),
    ROW(MPI_2DOUBLE_PRECISION, TYPE_REAL, 8, DOUBLE, "MPI_2REAL with REAL(4)"),
};

/* The list only grows, so it is read without a lock. */
static _Atomic(struct caller *) callers;
static atomic_bool has_deferred;
static const struct caller nobody;
_Atomic(const struct caller *) fortran_usual_caller = &nobody;

static int find_segment(struct dl_phdr_info *object, size_t size UNUSED, void *argument)
{
    struct caller *caller = argument;
    for (const ElfW(Phdr) *segment = object->dlpi_phdr; segment < object->dlpi_phdr + object->dlpi_phnum; segment++) {
        uintptr_t start = object->dlpi_addr + segment->p_vaddr;
        if (segment->p_type == PT_LOAD && caller->start - start < segment->p_memsz) {
            *caller =
                (struct caller){.start = start, .size = segment->p_memsz, .path = duplicate_text(object->dlpi_name)};
            return 1;
        }
    }
    return 0;
}

COLD static const struct caller *add_caller(uintptr_t address)
{
    struct caller *caller = duplicate(&(struct caller){.start = address, .size = 1}, 1, sizeof *caller);
    if (dl_iterate_phdr(find_segment, caller))
        caller->compiled = fortran_compiled(*caller->path ? caller->path : "/proc/self/exe");
    caller->next = callers;
    while (!atomic_compare_exchange_weak(&callers, &caller->next, caller))
        continue;
    if (!caller->compiled.in_some_units)
        fortran_usual_caller = caller;
    return caller;
}

const struct caller *fortran_caller_at(const void *return_address)
{
    uintptr_t address = (uintptr_t)return_address;
    for (const struct caller *caller = callers; caller; caller = caller->next)
        if (address - caller->start < caller->size)
            return caller;
    return add_caller(address);
}

static const struct kind_row *row_of(int datatype)
{
    MPI_Datatype handle = HANDLE_FROM_INT(datatype, MPI_DATATYPE_NULL);
    for (const struct kind_row *row = rows; row < rows + COUNT_OF(rows); row++)
        if (row->handle == handle)
            return row;
    return NULL;
}

/* One rank speaks for the job. */
static bool is_first_warning(void)
{
    static atomic_flag has_warned = ATOMIC_FLAG_INIT;
    int has_world = 0, has_ended = 0, rank = 0;
    if (atomic_flag_test_and_set(&has_warned))
        return false;
    PMPI_Initialized(&has_world);
    PMPI_Finalized(&has_ended);
    if (has_world && !has_ended)
        PMPI_Comm_rank(MPI_COMM_WORLD, &rank);
    return rank == 0;
}

COLD static void judge_by_flags(const struct caller *caller, const char *function, const struct kind_row *row)
{
    if (!row || !(caller->compiled.in_some_units & row->resized))
        return;
    /* Programs rightly use MPI_DOUBLE_PRECISION for the REAL that -fdefault-real-8 gives them. */
    if (row->resized == RESIZED_DOUBLE && !(caller->compiled.in_some_units & RESIZED_REAL8)) {
        if (is_first_warning())
            report(DOUBLE_PRECISION_WARNING);
        return;
    }
    bool is_certain = caller->compiled.in_all_units & row->resized;
    if (!is_certain && !is_first_warning())
        return;
    char *text =
        format_text("%s: %s is for numbers of %u bytes, but %s%s was compiled with a flag like "
                    "-fdefault-real-8 or -fdefault-integer-8 that gives its type another size; compile without "
                    "the flag, or use a datatype that names the size, such as %s",
                    function, row->name, row->size, is_certain ? "" : "a part of ",
                    *caller->path ? caller->path : "the program", row->fitting);
    if (is_certain)
        tutti_End_job(text);
    report("warning: %s", text);
    free(text);
}

static bool is_floating(int type)
{
    return type == TYPE_REAL || type == TYPE_COMPLEX;
}

/* `buffer` is null where the binding cannot see it. */
static void judge(const struct caller *caller, const char *function, const struct kind_row *row,
                  const struct descriptor *buffer, int64_t count)
{
    if (!row || !buffer) {
        judge_by_flags(caller, function, row);
        return;
    }
    bool is_alike = buffer->type == (int)row->type || (is_floating(buffer->type) && is_floating(row->type));
    size_t size = buffer->element_bytes >> (buffer->type == TYPE_COMPLEX);
    if ((is_alike && size == row->size) || fortran_address(buffer->base) == MPI_IN_PLACE)
        return;
    /* Whatever the flags, a count of all the elements shows that one of each is meant. A lone integer is let through,
     * since its low half is often all that matters. */
    bool means_elements = size > row->size && count == fortran_elements(buffer) && count > !is_floating(row->type);
    if (buffer->type == (int)row->type && (means_elements || caller->compiled.in_all_units & row->resized))
        tutti_End_job(
            format_text("%s: %s is for numbers of %u bytes, but those in the buffer have %zu; compile without "
                        "flags like -fdefault-real-8, or use a datatype that names the size, such as %s",
                        function, row->name, row->size, size, row->fitting));
    judge_by_flags(caller, function, row);
}

/* Judges each predefined datatype that `type` is made of. */
static void judge_parts(const struct caller *caller, const char *function, MPI_Datatype type,
                        const struct descriptor *buffer)
{
    MPI_Count integers, addresses, counts, types;
    int combiner;
    if (type == MPI_DATATYPE_NULL ||
        PMPI_Type_get_envelope_c(type, &integers, &addresses, &counts, &types, &combiner) || !types)
        return;
    struct fortran_call call = {0};
    MPI_Datatype *parts = fortran_scratch(&call, types, sizeof(MPI_Datatype));
    PMPI_Type_get_contents_c(type, integers, addresses, counts, types, fortran_scratch(&call, integers, sizeof(int)),
                             fortran_scratch(&call, addresses, sizeof(MPI_Aint)),
                             fortran_scratch(&call, counts, sizeof(MPI_Count)), parts);
    for (MPI_Datatype *part = parts, *end = parts + types; part < end; part++) {
        judge(caller, function, row_of(HANDLE_TO_INT(*part, MPI_DATATYPE_NULL)), buffer, 0);
        judge_parts(caller, function, *part, buffer);
        PMPI_Type_get_envelope_c(*part, &integers, &addresses, &counts, &types, &combiner);
        if (types)
            PMPI_Type_free(part);
    }
    fortran_finish(&call);
}

void fortran_examine(const void *return_address, const char *function, int datatype, const struct descriptor *buffer,
                     int64_t count)
{
    const struct caller *caller = fortran_caller_at(return_address);
    const struct kind_row *row = row_of(datatype);
    judge(caller, function, row, buffer, count);
    if (!row && has_deferred && caller->compiled.in_some_units)
        judge_parts(caller, function, HANDLE_FROM_INT(datatype, MPI_DATATYPE_NULL), buffer);
}

void fortran_defer(const void *return_address, int datatype)
{
    unsigned resized = fortran_caller_at(return_address)->compiled.in_some_units;
    const struct kind_row *row = resized ? row_of(datatype) : NULL;
    if (row && resized & row->resized)
        has_deferred = true;
}
