/* What the generated Fortran wrappers convert their arguments with. */
#pragma once

#include "bindings/conversions.h"

#include <hooks.h>

enum { FORTRAN_MAX_RANK = 15 };

/* gfortran's numbers, and two of our own. */
enum element_type {
    TYPE_OTHER = 0,
    TYPE_INTEGER = 1,
    TYPE_LOGICAL = 2,
    TYPE_REAL = 3,
    TYPE_COMPLEX = 4,
    TYPE_DERIVED = 5,
    TYPE_CLASS = 7,
    TYPE_VOID = 10,      /* class(*) or c_ptr */
    TYPE_UNSIZED = 100,  /* class(*) in a c_descriptor */
    TYPE_UNSIZED_DERIVED /* class(t) in one */
};

/* gfortran's description of an array. Only `rank` of the dimensions exist. */
struct descriptor {
    char *base;
    size_t offset, element_bytes;
    int version;
    signed char rank, type;
    short attribute;
    ptrdiff_t span;
    struct {
        ptrdiff_t stride, lower, upper;
    } dimensions[FORTRAN_MAX_RANK];
};

/* What it passes to a bind(c) procedure instead: CFI_cdesc_t, whose header only GCC finds. flang passes its
 * own CFI_cdesc_t to every procedure, which differs in the version, and in the type. */
struct c_descriptor {
    char *base;
    size_t element_bytes;
    int version;
    signed char rank;
    signed char attribute; /* flang has the type here */
    short type;
    struct {
        ptrdiff_t lower, extent, stride_bytes;
    } dimensions[];
};

/* flang's version is a date, where gfortran has 1, or else the low half of an element's size. The high half of that
 * would be where flang has its type, which is never 0. */
static inline bool fortran_is_from_flang(const void *descriptor)
{
    struct c_descriptor given;
    __builtin_memcpy(&given, descriptor, sizeof given);
    return sizeof(size_t) == 8 && given.version >= 20180515 && given.attribute != 0;
}

/* Fills and returns `array`. */
struct descriptor *fortran_descriptor(struct descriptor *array, const struct c_descriptor *given);

static inline size_t fortran_descriptor_size(const struct descriptor *array)
{
    return (size_t)((const char *)&array->dimensions[array->rank] - (const char *)array);
}

static inline ptrdiff_t fortran_extent(const struct descriptor *array, int dimension)
{
    return (ptrdiff_t)max64(0, array->dimensions[dimension].upper - array->dimensions[dimension].lower + 1);
}

/* In bytes. */
static inline ptrdiff_t fortran_stride(const struct descriptor *array, int dimension)
{
    return array->dimensions[dimension].stride * (array->span ? array->span : (ptrdiff_t)array->element_bytes);
}

int64_t fortran_elements(const struct descriptor *array);

static inline bool fortran_has_gaps(const struct descriptor *array)
{
    ptrdiff_t bytes = (ptrdiff_t)array->element_bytes;
    bool has_gaps = false;
    for (int i = 0; i < array->rank; i++) {
        has_gaps |= fortran_extent(array, i) > 1 && fortran_stride(array, i) != bytes;
        bytes *= fortran_extent(array, i);
    }
    return has_gaps && bytes > 0;
}

/* What one call has allocated. */
struct fortran_call {
    struct scratch *scratch;
    struct section *sections;
    const char *refusal; /* why a buffer cannot be used, worded to follow the function's name */
};

/* Zeroed, and kept until fortran_finish. */
void *fortran_scratch(struct fortran_call *call, int64_t count, size_t size);
void fortran_finish(struct fortran_call *call);

/* Both drop trailing blanks, and the second leading ones too. */
char *fortran_text(struct fortran_call *call, const char *text, size_t length);
char *fortran_string(struct fortran_call *call, const char *text, size_t length);
char *fortran_string_room(struct fortran_call *call, size_t length);
/* Leaves `text` as it is if C has written nothing to `room`. */
void fortran_string_return(char *text, size_t length, const char *room);

/* The attribute key that C has for `key`. */
int fortran_key(int key);

/* How many blocks an all-to-all sends or receives. */
int fortran_blocks(int comm, bool to_neighbors, bool sends, const void *sendbuf);

const struct descriptor *fortran_settle(struct fortran_call *call, const struct descriptor *array, int64_t count,
                                        int datatype);

/* `array`, or a copy: for flang's in gfortran's form, and for a polymorphic one with the true size of its elements. It
 * may set the call's refusal. */
static inline const struct descriptor *fortran_sized(struct fortran_call *call, const struct descriptor *array,
                                                     int64_t count, int datatype)
{
    if (fortran_is_from_flang(array))
        return fortran_descriptor(fortran_scratch(call, 1, sizeof *array), (const void *)array);
    if (likely(array->type < TYPE_DERIVED || array->rank == 0))
        return array;
    bool may_be_polymorphic = array->type == TYPE_DERIVED || array->type == TYPE_CLASS || array->type == TYPE_VOID;
    bool is_doubtful = may_be_polymorphic && array->span && array->span != (ptrdiff_t)array->element_bytes;
    return is_doubtful || array->type >= TYPE_UNSIZED ? fortran_settle(call, array, count, datatype) : array;
}

/* The address of a buffer of mpi_f08. A section with gaps gets a copy, whose changes fortran_finish writes back. */
void *fortran_section(struct fortran_call *call, const struct descriptor *array, bool is_written);
/* Writes them back now. Returns the call's `error`, or else that of a copy to a GPU, which it raises on `comm`. */
int fortran_sections_end(struct fortran_call *call, int error, MPI_Comm comm);

/* For an operation that outlasts its call: hands the copies to its request. */
void fortran_sections_follow(struct fortran_call *call, int error, MPI_Request *request);

/* Unless a procedure is bind(c), gfortran passes p(:)%x as a temporary array, which it frees after the call. Only its
 * lower bounds of 0 tell it from most other arrays. */
bool fortran_may_be_temporary(const struct descriptor *array);
/* Copies a message out of such an array, and may change its count and type to suit the copy. */
void *fortran_keep_message(struct fortran_call *call, const struct descriptor *array, MPI_Count *count,
                           MPI_Datatype *type);

/* Each turns Fortran's special addresses into C's. */
void *fortran_address(void *address);
MPI_Status *fortran_status(void *status);
int *fortran_weights(int *weights);
int *fortran_errcodes(int *codes);
bool fortran_is_no_arguments(const void *arguments);
