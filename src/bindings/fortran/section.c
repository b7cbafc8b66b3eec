/* Buffers that an operation cannot use where they are. It works on a packed copy, for as long as it lasts. */
#include "base/memory.h"
#include "bindings/fortran/call.h"
#include "datatype/datatype.h"
#include "message/p2p/wrap_events.h"

#include <string.h>

struct section {
    struct section *next;
    struct descriptor *array; /* a copy; null if the buffer is gone once the call has returned */
    char *packed;
    char *original; /* what `packed` held at the start; null if the operation only reads */
    size_t bytes;
    intptr_t gpu; /* its place, if it is in GPU memory */
};

/* The program, or another receive, may meanwhile store to any byte that this one does not receive. A received byte
 * that equals the original is in place already. */
static void store_changes(char *place, const char *packed, const char *original, size_t bytes)
{
    for (size_t i = 0; i < bytes; i++)
        if (packed[i] != original[i])
            place[i] = packed[i];
}

/* Moves the first `rank` dimensions, which start at `offset` in the copy, and returns where they end. */
static size_t move(const struct section *section, int rank, char *place, size_t offset, bool packs)
{
    const struct descriptor *array = section->array;
    size_t bytes = array->element_bytes;
    if (rank == 1 && fortran_stride(array, 0) == (ptrdiff_t)bytes) {
        bytes *= (size_t)fortran_extent(array, 0);
    } else if (rank > 0) {
        for (ptrdiff_t i = 0; i < fortran_extent(array, rank - 1); i++)
            offset = move(section, rank - 1, place + i * fortran_stride(array, rank - 1), offset, packs);
        return offset;
    }
    if (packs)
        memcpy(section->packed + offset, place, bytes);
    else
        store_changes(place, section->packed + offset, section->original + offset, bytes);
    return offset + bytes;
}

/* A section with gaps has no empty dimension. */
static int64_t extent_of(const struct descriptor *array, int dimension)
{
    return array->dimensions[dimension].upper - array->dimensions[dimension].lower + 1;
}

/* Moves the elements from `first` to `end` between GPU memory and `packed`. */
static void move_on_gpu(const struct section *section, int64_t first, int64_t end, char *packed, bool packs)
{
    const struct descriptor *array = section->array;
    int64_t size = (int64_t)array->element_bytes, line = extent_of(array, 0), stride = fortran_stride(array, 0);
    struct runs *list = allocate((size_t)((end - first) / line + 2), sizeof *list);
    int64_t count = 0;
    for (int64_t length; first < end; first += length) {
        int64_t at = 0, rest = first;
        for (int i = 0; i < array->rank; rest /= extent_of(array, i++))
            at += rest % extent_of(array, i) * fortran_stride(array, i);
        length = min64(line - first % line, end - first);
        list[count++] =
            stride == size ? (struct runs){at, length * size, 1, 0} : (struct runs){at, size, length, stride};
    }
    tutti_Gpu_move_runs(section->gpu, array->base, list, count, packed, !packs);
    free(list);
}

/* Changed bytes would take a copy each, so all elements from the first changed to the last are read and written. */
static void store_on_gpu(const struct section *section)
{
    size_t size = section->array->element_bytes, from = 0, to = section->bytes;
    while (from < to && memcmp(section->packed + from, section->original + from, size) == 0)
        from += size;
    while (from < to && memcmp(section->packed + to - size, section->original + to - size, size) == 0)
        to -= size;
    if (from == to)
        return;
    char *current = duplicate(section->original + from, to - from, 1);
    move_on_gpu(section, (int64_t)(from / size), (int64_t)(to / size), current, true);
    store_changes(current, section->packed + from, section->original + from, to - from);
    move_on_gpu(section, (int64_t)(from / size), (int64_t)(to / size), current, false);
    free(current);
}

static void pack(const struct section *section)
{
    if (section->gpu)
        move_on_gpu(section, 0, fortran_elements(section->array), section->packed, true);
    else
        move(section, section->array->rank, section->array->base, 0, true);
    if (section->original)
        memcpy(section->original, section->packed, section->bytes);
}

static void *add(struct fortran_call *call, struct section section)
{
    section.next = call->sections;
    call->sections = duplicate(&section, 1, sizeof section);
    return section.packed;
}

void *fortran_section(struct fortran_call *call, const struct descriptor *array, bool is_written)
{
    if (!fortran_has_gaps(array))
        return fortran_address(array->base);
    size_t bytes = (size_t)fortran_elements(array) * array->element_bytes;
    struct section section = {.array = duplicate(array, 1, fortran_descriptor_size(array)),
                              .packed = allocate(bytes, 1),
                              .original = is_written ? allocate(bytes, 1) : NULL,
                              .bytes = bytes,
                              .gpu = tutti_Gpu_place(array->base)};
    pack(&section);
    return add(call, section);
}

bool fortran_may_be_temporary(const struct descriptor *array)
{
    for (int i = 0; i < array->rank; i++)
        if (array->dimensions[i].lower != 0 || array->dimensions[i].upper < 0)
            return false;
    return array->rank > 0 && !fortran_has_gaps(array);
}

/* Only what is sent is copied, since that may be one face of a large array. No temporary is in GPU memory. */
void *fortran_keep_message(struct fortran_call *call, const struct descriptor *array, MPI_Count *count,
                           MPI_Datatype *type)
{
    MPI_Count size, extent, bytes;
    int is_dense;
    tutti_Type_measure(HANDLE_TO_INT(*type, MPI_DATATYPE_NULL), &size, &extent, &is_dense);
    if (__builtin_mul_overflow(*count, size, &bytes) || bytes <= 0 ||
        bytes > fortran_elements(array) * (int64_t)array->element_bytes || tutti_Gpu_place(array->base))
        return array->base;
    char *packed = allocate((size_t)bytes, 1);
    tutti_Type_pack(*type, array->base, packed, bytes);
    if (!is_dense) {
        *count = bytes;
        *type = MPI_PACKED;
    }
    return add(call, (struct section){.packed = packed});
}

static void free_all(struct section *sections)
{
    for (struct section *next; sections; sections = next) {
        next = sections->next;
        free(sections->array);
        free(sections->packed);
        free(sections->original);
        free(sections);
    }
}

static void on_event(void *sections, enum request_event event)
{
    if (event == REQUEST_IS_FREED) {
        free_all(sections);
        return;
    }
    for (const struct section *section = sections; section; section = section->next)
        if (event == REQUEST_STARTS)
            pack(section);
        else if (section->original && section->gpu)
            store_on_gpu(section);
        else if (section->original)
            move(section, section->array->rank, section->array->base, 0, false);
}

int fortran_sections_end(struct fortran_call *call, int error, MPI_Comm comm)
{
    bool uses_gpu = false;
    for (const struct section *section = call->sections; section; section = section->next)
        uses_gpu |= section->gpu != 0;
    on_event(call->sections, REQUEST_COMPLETES);
    free_all(call->sections);
    call->sections = NULL;
    int outcome = uses_gpu ? tutti_Store_section(comm) : MPI_SUCCESS;
    return error ? error : outcome;
}

void fortran_sections_follow(struct fortran_call *call, int error, MPI_Request *request)
{
    if (call->sections && !error && tutti_Request_wrap(request, (void *)on_event, call->sections) == MPI_SUCCESS)
        call->sections = NULL;
}
